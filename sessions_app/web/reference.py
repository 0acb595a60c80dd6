"""The page on which the API's schema is browsed."""

from django.http import HttpResponse
from django.shortcuts import render

from sessions_app.web.base import POLICY, PageRequest, page


@page
def reference(request: PageRequest) -> HttpResponse:
    response = render(request, "reference.html")
    # Swagger UI's style sheet holds its icons.
    response["Content-Security-Policy"] = f"{POLICY}; img-src 'self' data:"
    return response
