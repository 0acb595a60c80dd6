"""What the console's lists share."""

from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.http import urlencode


class ReadOnly(admin.ModelAdmin):
    """A list whose rows change only through its actions. Name in `list_select_related` each
    relation that a row shows."""

    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def links(key: object, *lists: tuple[str, type[Model], str]) -> str:
    """For each (label, model, field), a link to the model's rows whose field is `key`."""
    rows = (
        (_list_url(model), urlencode({field: str(key)}), label) for label, model, field in lists
    )
    return format_html_join(" · ", '<a href="{}?{}">{}</a>', rows)


def _list_url(model: type[Model]) -> str:
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
