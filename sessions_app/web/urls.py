"""The pages' routes."""

from django.urls import path

from sessions_app.web import home, login

urlpatterns = [
    path("", home.home),
    path("login/<secret>", login.link),
]
