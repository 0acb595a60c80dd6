"""Home: the user's sessions, and what waits for them."""

from django.http import HttpResponse
from django.shortcuts import render

from sessions_app.web.base import PageRequest, page


@page
def home(request: PageRequest) -> HttpResponse:
    return render(request, "base.html")
