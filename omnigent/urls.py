"""All routes."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from sessions_app.admin import site
from sessions_app.web import errors

urlpatterns = [
    path("", include("sessions_app.api.urls")),
    path("", include("sessions_app.web.urls")),
    path("admin/", admin.site.admin_view(site.overview)),
    path("admin/login/", site.login),
    path("admin/password_change/", RedirectView.as_view(pattern_name="account")),
    path("admin/", admin.site.urls),
]
handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
