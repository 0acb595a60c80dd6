"""All routes."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from sessions_app.api import errors
from sessions_app.web import login

urlpatterns = [
    path("", include("sessions_app.api.urls")),
    path("", RedirectView.as_view(url="/admin/")),
    path("login/<secret>", login.link),
    path("admin/", admin.site.urls),
]
handler404 = errors.not_found
handler500 = errors.server_error
