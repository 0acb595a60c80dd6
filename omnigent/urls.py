"""All routes."""

from django.contrib import admin
from django.urls import include, path

from sessions_app.web import errors

urlpatterns = [
    path("", include("sessions_app.api.urls")),
    path("", include("sessions_app.web.urls")),
    path("admin/", admin.site.urls),
]
handler404 = errors.not_found
handler500 = errors.server_error
