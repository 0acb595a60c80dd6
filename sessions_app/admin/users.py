"""Users, their tokens and the log of admin actions. There are no groups or permissions."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from files.models import File
from omnigent.core.errors import Refusal
from sessions_app.accounts import users as accounts
from sessions_app.admin import user_deletion
from sessions_app.admin.base import EditableAdmin, ReadOnlyAdmin, related_links
from sessions_app.api.links import base_url
from sessions_app.lifecycle import inactive_owners
from sessions_app.models import Agent, Environment, Session, Share, Token

admin.site.unregister([Group, User])


class NewUserForm(forms.ModelForm):
    """Asks only for a name. The user sets a password after following a login link."""

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        if name == accounts.EVERYONE:
            raise forms.ValidationError("That name stands for everyone.")
        return name

    def save(self, commit: bool = True) -> Any:
        self.instance.set_unusable_password()
        return super().save(commit)


@admin.register(User)
class UserAdmin(EditableAdmin, auth_admin.UserAdmin):
    editable_fields = ("is_active", "is_superuser")
    add_form = NewUserForm
    add_fieldsets = ((None, {"fields": ("username",)}),)
    list_display = ("username", "is_active", "is_superuser", "last_login", "related")
    list_filter = ("is_active", "is_superuser")
    fieldsets = (
        (None, {"fields": ("username", "is_active", "is_superuser", "password_link", "related")}),
        (None, {"fields": ("date_joined", "last_login")}),
    )
    show_facets = admin.ShowFacets.NEVER
    actions = ("login_links",)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """The name is fixed because transcripts store it. Admins cannot lock themselves out."""
        if obj is None:
            return []
        fixed = ["username", "password_link", "related", "date_joined", "last_login"]
        return [*fixed, "is_active", "is_superuser"] if obj == request.user else fixed

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        self.require_unchanged(request, obj)
        obj.is_staff = obj.is_superuser
        super().save_model(request, obj, form, change)
        if not obj.is_active:  # Do not wait for a runner's sweep: there may be no runner.
            transaction.on_commit(inactive_owners.stop_their_trees)

    @admin.display(description="Password")
    def password_link(self, user: User) -> str:
        url = reverse("admin:auth_user_password_change", args=[user.pk])
        words = "Change it" if user.has_usable_password() else "None yet; set one"
        return format_html('<a href="{}">{}</a>', url, words)

    def related(self, user: User) -> str:
        owned = (("sessions", Session, "owner"), ("agents", Agent, "owner"))
        return related_links(user.pk, *owned, ("tokens", Token, "user"), ("shares", Share, "user"))

    @admin.action(description="Make one-time login links")
    def login_links(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse:
        """Return the links as a page, because a Django message would store them in a cookie."""
        lines = []
        for user in users:
            self.log_change(request, user, "Made a login link")
            lines.append(f"{user.username} {accounts.login_link(base_url(request), user)}\n")
        return HttpResponse(lines, content_type="text/plain; charset=utf-8")

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj is None or not self._is_protected(request, obj)

    def _is_protected(self, request: HttpRequest, user: User) -> bool:
        return user == request.user or user.username == accounts.ADMIN

    def get_deleted_objects(self, objs: Iterable[User], request: HttpRequest) -> Any:
        """Show counts. Django would list every row, and refuse because sessions are read-only."""
        users = list(objs)
        counts = {
            "users": len(users),
            "sessions": Session.objects.filter(owner__in=users).count(),
            "files": File.objects.filter(session__owner__in=users).count(),
            "agents": Agent.objects.filter(owner__in=users).count(),
            "environments": Environment.objects.filter(owner__in=users).count(),
        }
        protected = [f"The account {user}" for user in users if self._is_protected(request, user)]
        forks = user_deletion.sessions_using_their_agents(users).select_related("owner")[:100]
        protected += [f"Session {fork.id} of {fork.owner}, which has their agent" for fork in forks]
        return list(map(str, users)), counts, set(), protected

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        """Skip Django's enclosing transaction, because each tree is deleted in its own."""
        return self._delete_view(request, object_id, extra_context)  # type: ignore[attr-defined]

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        self.delete_queryset(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: Iterable[User]) -> None:
        for user in queryset:
            try:
                user_deletion.remove(user)
            except Refusal as refusal:
                self.message_user(request, refusal.message, "error")


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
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


@admin.register(LogEntry)
class LogEntryAdmin(ReadOnlyAdmin):
    list_display = ("action_time", "user", "action", "content_type", "object_repr")
    list_select_related = ("user", "content_type")
    search_fields = ("user__username", "object_repr", "=object_id")

    def action(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
