"""Users and their tokens. A user is an admin or not: there are no groups or permissions."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as stock
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from files.models import File
from omnigent.core.errors import Refusal
from sessions_app import accounts, departures
from sessions_app.admin.base import ReadOnly, links
from sessions_app.models import Agent, Environment, Session, Share, Token

admin.site.unregister([Group, User])


class NewUserForm(forms.ModelForm):
    """A name alone: the user sets a password after their login link."""

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        if name == accounts.EVERYONE:
            raise forms.ValidationError("That name stands for everyone.")
        return name

    def save(self, commit: bool = True) -> Any:
        self.instance.set_unusable_password()
        return super().save(commit)


@admin.register(User)
class UserAdmin(stock.UserAdmin):
    add_form = NewUserForm
    add_fieldsets = ((None, {"fields": ("username",)}),)
    list_display = ("username", "is_active", "is_superuser", "last_login", "related")
    list_filter = ("is_active", "is_superuser")
    fieldsets = (
        (None, {"fields": ("username", "is_active", "is_superuser", "log_in", "related")}),
        (None, {"fields": ("date_joined", "last_login")}),
    )
    show_facets = admin.ShowFacets.NEVER
    actions = ("login_links",)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """Transcripts name their authors, so a name stays. Nobody locks themselves out."""
        if obj is None:
            return []
        fixed = ["username", "log_in", "related", "date_joined", "last_login"]
        return [*fixed, "is_active", "is_superuser"] if obj == request.user else fixed

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_superuser
        super().save_model(request, obj, form, change)

    @admin.display(description="Password")
    def log_in(self, user: User) -> str:
        url = reverse("admin:auth_user_password_change", args=[user.pk])
        words = "Change it" if user.has_usable_password() else "None yet; set one"
        return format_html('<a href="{}">{}</a>', url, words)

    def related(self, user: User) -> str:
        owned = (("sessions", Session, "owner"), ("agents", Agent, "owner"))
        return links(user.pk, *owned, ("tokens", Token, "user"), ("shares", Share, "user"))

    @admin.action(description="Make one-time login links")
    def login_links(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse:
        """As an answer of its own: a message would pass through a cookie."""
        base = request.build_absolute_uri("/").rstrip("/")
        lines = []
        for user in users:
            self.log_change(request, user, "Made a login link")
            lines.append(f"{user.username} {accounts.login_link(base, user)}\n")
        return HttpResponse(lines, content_type="text/plain; charset=utf-8")

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj is None or not self._must_stay(request, obj)

    def _must_stay(self, request: HttpRequest, user: User) -> bool:
        return user == request.user or user.username == accounts.ADMIN

    def get_deleted_objects(self, objs: Iterable[User], request: HttpRequest) -> Any:
        """Counts, where Django would list every row and stop at the first session."""
        users = list(objs)
        counts = {
            "users": len(users),
            "sessions": Session.objects.filter(owner__in=users).count(),
            "files": File.objects.filter(session__owner__in=users).count(),
            "agents": Agent.objects.filter(owner__in=users).count(),
            "environments": Environment.objects.filter(owner__in=users).count(),
        }
        stay = [f"The account {user}" for user in users if self._must_stay(request, user)]
        forks = departures.borrowers(users).select_related("owner")[:100]
        stay += [f"Session {fork.id} of {fork.owner}, which has their agent" for fork in forks]
        return list(map(str, users)), counts, set(), stay

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        """Without the one transaction around it all: each tree goes in its own."""
        return self._delete_view(request, object_id, extra_context)  # type: ignore[attr-defined]

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        self.delete_queryset(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: Iterable[User]) -> None:
        for user in queryset:
            try:
                departures.remove(user)
            except Refusal as refusal:
                self.message_user(request, refusal.message, "error")


@admin.register(Token)
class TokenAdmin(ReadOnly):
    list_display = ("__str__", "user", "kind", "created_at", "used_at")
    list_select_related = ("user",)
    list_filter = ("kind",)
    search_fields = ("name", "user__username")
    actions = ("revoke",)

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        self.log_deletions(request, tokens)
        self.message_user(request, f"Revoked: {tokens.count()}.")
        accounts.revoke(tokens)
