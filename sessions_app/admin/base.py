"""The base classes and functions that the admin's lists share."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import admin, messages
from django.db.models import CASCADE, Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.http import urlencode

from omnigent.core.errors import Refusal
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.web import actions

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


class EditableAdmin(admin.ModelAdmin):
    """A form sends all of its fields, so a stale one would undo another person's change. Call
    `require_unchanged` in `save_model`."""

    change_form_template = "admin/edit.html"
    editable_fields: tuple[str, ...]

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except Refusal as refusal:
            self.message_user(request, refusal.message, messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if row := context["original"]:
            shown = actions.seen_value(*(getattr(row, name) for name in self.editable_fields))
            # A form that comes back with errors still has the values that it was opened with.
            context["seen"] = request.POST.get("seen", shown)
        return super().render_change_form(request, context, *args, **kwargs)

    def require_unchanged(self, request: HttpRequest, row: Model) -> None:
        """Lock the stored row, and raise `Conflict` if the form was opened with other values."""
        stored = self.model._default_manager.select_for_update(no_key=True).filter(pk=row.pk)
        message = (
            f"Someone has changed this {self.opts.verbose_name} since you opened the form, so "
            "nothing was saved. Check the current values, and make your change again."
        )
        values = stored.values_list(*self.editable_fields).first() or ()
        actions.require_unchanged(request, *values, message=message)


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
