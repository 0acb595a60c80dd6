"""Logging in, with a password or a one-time link, and out."""

import time

from django.contrib import auth
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from omnigent.core.errors import Forbidden
from sessions_app import accounts, throttle
from sessions_app.web.errors import error_page

LINK_USED_AT = "link_used_at"  # A key of the browser's session.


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
            valid = throttle.guess(request, name, form.is_valid)
        except throttle.TooManyAttempts as refusal:
            # A new form: showing the given one would check its password.
            blank = LoginForm(request, initial={"username": name})
            context = self.get_context_data(form=blank, refusal=refusal)
            return self.render_to_response(context, status=refusal.status)
        return self.form_valid(form) if valid else self.form_invalid(form)


@never_cache
@require_GET
def link(request: HttpRequest, secret: str) -> HttpResponse:
    user = accounts.redeem_link(secret)
    if user is None:
        message = "This link was used or has expired. The `login` command prints another."
        return error_page(request, Forbidden(message))
    auth.login(request, user)
    request.session[LINK_USED_AT] = time.time()
    return redirect("/")
