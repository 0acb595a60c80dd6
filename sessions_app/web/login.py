"""Logging in, with a password or a one-time link, and out."""

import re
import time

from django.contrib import auth
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from omnigent.core.errors import Forbidden
from sessions_app.accounts import login_attempts, users
from sessions_app.web.errors import error_page

LINK_USED_AT = "link_used_at"  # A key in `request.session`.
COMMAND_LINE_CLIENT = re.compile(r"curl/|Wget/|HTTPie/|python-", re.IGNORECASE)


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "Wrong name or password.",
    }


class Login(views.LoginView):
    template_name = "accounts/login.html"
    form_class = LoginForm
    redirect_authenticated_user = True

    def post(self, request: HttpRequest, *args: str, **kwargs: str) -> HttpResponse:
        form = self.get_form()
        name = form.fields["username"].to_python(request.POST.get("username")) or ""
        try:
            valid = login_attempts.check_with_limits(request, name, form.is_valid)
        except login_attempts.TooManyAttempts as refusal:
            # Rendering the bound form would validate it, and so check the password.
            blank = LoginForm(request, initial={"username": name})
            context = self.get_context_data(form=blank, refusal=refusal)
            return self.render_to_response(context, status=refusal.status)
        return self.form_valid(form) if valid else self.form_invalid(form)


@never_cache
@require_http_methods(["GET", "POST"])
def link(request: HttpRequest, secret: str) -> HttpResponse:
    """Log in. A GET that may be a chat app's preview gets a button, and leaves the link unused."""
    if request.method == "GET" and not _opened_by_user(request):
        return render(request, "accounts/link.html")
    user = users.redeem_link(secret)
    if user is None:
        message = "This link was used or has expired. The `login` command prints another."
        return error_page(request, Forbidden(message))
    auth.login(request, user)
    request.session[LINK_USED_AT] = time.time()
    return redirect("/")


def _opened_by_user(request: HttpRequest) -> bool:
    headers = request.headers
    clicked = headers.get("Sec-Fetch-User") == "?1" and "Sec-Purpose" not in headers
    return clicked or bool(COMMAND_LINE_CLIENT.match(headers.get("User-Agent", "")))
