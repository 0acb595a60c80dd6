"""The page on which the API's schema is browsed."""

from django.http import HttpResponse
from django.shortcuts import render

from sessions_app.web.base import CONTENT_SECURITY_POLICY, PageRequest, page


@page
def reference(request: PageRequest) -> HttpResponse:
    response = render(request, "reference.html")
    # Swagger UI's style sheet embeds its icons as data URLs.
    response["Content-Security-Policy"] = f"{CONTENT_SECURITY_POLICY}; img-src 'self' data:"
    return response
