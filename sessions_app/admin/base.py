"""The base class and functions that the admin's lists share."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import admin, messages
from django.db.models import CASCADE, Model, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.http import urlencode

from omnigent.core.errors import Refusal
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session

Row = TypeVar("Row", bound=Model)


def without_hidden(rows: QuerySet[Row]) -> QuerySet[Row]:
    """Leave out the rows that belong to a deleted session or to a fork that is being made."""
    for field in rows.model._meta.concrete_fields:
        if (
            field.related_model is Session
            and getattr(field.remote_field, "on_delete", None) is CASCADE
        ):
            rows = rows.filter(**{f"{field.name}__hidden": None})
    return rows


class ReadOnlyAdmin(admin.ModelAdmin):
    """A list whose rows change only through its actions. Name in `list_select_related` each
    relation that a row shows."""

    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return without_hidden(super().get_queryset(request))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def run_on_rows(
    model_admin: admin.ModelAdmin,
    request: HttpRequest,
    rows: QuerySet[Row],
    root_field: str,
    action: Callable[[Tree, Row], object],
    done: str,
) -> None:
    """Run a `lifecycle` action on each row under its tree's lock, and report the results."""
    count = 0
    for key, root_id in list(rows.values_list("pk", root_field)):
        try:
            with locked(root_id) as tree:
                if row := rows.model._default_manager.filter(pk=key).first():
                    model_admin.log_change(request, row, done)
                    action(tree, row)
            count += 1
        except Refusal as refusal:
            model_admin.message_user(request, f"{key}: {refusal.message}", messages.WARNING)
    if count:
        model_admin.message_user(request, f"{done}: {count}.", messages.SUCCESS)


def related_links(key: object, *lists: tuple[str, type[Model], str]) -> str:
    """For each (label, model, field), a link to the model's rows whose field is `key`."""
    rows = (
        (_list_url(model), urlencode({field: str(key)}), label) for label, model, field in lists
    )
    return format_html_join(" · ", '<a href="{}?{}">{}</a>', rows)


def _list_url(model: type[Model]) -> str:
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
