"""The policies of sessions and of the server, and what they have decided."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from omnigent.core.errors import Refusal
from sessions_app.admin.base import EditableAdmin, ReadOnlyAdmin, without_hidden
from sessions_app.models import Policy, Ruling
from sessions_app.policies import editing, stored_decisions
from sessions_app.policies.registry import REGISTRY


class PolicyForm(forms.ModelForm):
    handler = forms.ChoiceField(choices=[(handler, handler) for handler in REGISTRY])

    def clean_factory_params(self) -> Any:
        params = self.cleaned_data["factory_params"]
        if not isinstance(params, dict | None):
            raise forms.ValidationError('Give a JSON object, such as {"limit": 20}.')
        return params

    def clean(self) -> None:
        if self.errors:
            return
        for name, value in self.cleaned_data.items():
            setattr(self.instance, name, value)
        try:
            editing.check(self.instance, trusted=True)
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None


@admin.register(Policy)
class PolicyAdmin(EditableAdmin):
    form = PolicyForm
    editable_fields = ("name", "handler", "factory_params", "enabled")
    list_display = ("name", "handler", "session", "enabled", "created_at")
    list_select_related = ("session",)
    list_filter = ("enabled", ("session", admin.EmptyFieldListFilter))
    search_fields = ("name", "handler", "=session__id")
    raw_id_fields = ("session",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Policy]:
        return without_hidden(super().get_queryset(request))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("session",) if obj else ()

    def save_model(self, request: HttpRequest, obj: Policy, form: Any, change: Any) -> None:
        editing.save(obj, trusted=True, precondition=lambda: self.require_unchanged(request, obj))

    def delete_model(self, request: HttpRequest, obj: Policy) -> None:
        editing.remove(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Policy]) -> None:
        for policy in queryset:
            editing.remove(policy)


@admin.register(Ruling)
class RulingAdmin(ReadOnlyAdmin):
    list_display = ("created_at", "session", "phase", "result", "reason")
    list_select_related = ("session", "approval")
    list_filter = ("phase",)
    search_fields = ("=session__id", "=subject")

    def result(self, ruling: Ruling) -> str:
        return stored_decisions.outcome(ruling).result

    def reason(self, ruling: Ruling) -> str:
        return stored_decisions.outcome(ruling).reason
