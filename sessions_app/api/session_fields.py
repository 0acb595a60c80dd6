"""The serializers for creating, changing and forking a session."""

from typing import get_args

from rest_framework import serializers

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import content
from sessions_app.agents.spec import MAX_TREE_DEPTH, Effort
from sessions_app.api.agents import BundleForm
from sessions_app.api.parsing import InputSerializer, StrictSerializer, Text, optional_text
from sessions_app.lifecycle.sessions import History
from sessions_app.workspaces.repositories import MAX_URL

MAX_INITIAL_ITEMS = 100_000


class Limits(StrictSerializer):
    max_depth = serializers.IntegerField(
        min_value=1, max_value=MAX_TREE_DEPTH, required=False, allow_null=True
    )
    max_sessions = serializers.IntegerField(min_value=1, required=False, allow_null=True)
    max_tokens = serializers.IntegerField(
        min_value=1, max_value=10**15, required=False, allow_null=True
    )
    max_cost_usd = serializers.FloatField(
        min_value=1e-9, max_value=1e9, required=False, allow_null=True
    )


class EditableFields(InputSerializer):
    limits = Limits(required=False)
    title = optional_text()
    labels = serializers.DictField(
        child=Text(4000, allow_blank=True), required=False, allow_null=True
    )
    reasoning_effort = optional_text()

    def validate_labels(self, labels: Json | None) -> Json:
        if ours := [key for key in labels or () if key.startswith("omnigent.")]:
            raise Invalid(
                f"labels.{ours[0]}: keys that start with `omnigent.` belong to the server."
            )
        return labels or {}

    def validate_reasoning_effort(self, effort: str | None) -> str | None:
        if effort and effort not in (*get_args(Effort), "default"):
            raise Invalid(f"reasoning_effort must be one of {', '.join(get_args(Effort))}.")
        return _override(effort)

    def validate_model_override(self, model: str | None) -> str | None:
        return _override(model)


def _override(value: str | None) -> str | None:
    return None if value in ("", "default") else value


class Repository(StrictSerializer):
    url = Text(MAX_URL, help_text="An https:// URL or, for an admin, a path on the server.")
    ref = Text(
        required=False, allow_null=True, allow_blank=True, help_text="A branch, tag or commit."
    )
    secret = Text(
        required=False,
        allow_null=True,
        allow_blank=True,
        help_text="The name of your stored secret that holds a token, or `USER:TOKEN`.",
    )


class CreationFields(EditableFields):
    repository = Repository(required=False, allow_null=True)
    parent_session_id = optional_text()
    workspace = optional_text(4096)
    variables = serializers.DictField(required=False)


class NewSession(CreationFields):
    agent_id = Text()
    sub_agent_name = optional_text()
    model_override = optional_text()
    initial_items = serializers.ListField(
        required=False, allow_null=True, max_length=MAX_INITIAL_ITEMS
    )

    def validate_initial_items(self, events: list[object] | None) -> History:
        history = []
        for index, event in enumerate(events or ()):
            if not isinstance(event, dict):
                raise Invalid(f"initial_items.{index} must be an object with `type` and `data`.")
            data = content.item_data(
                event.get("type"), event.get("data"), f"initial_items.{index}.data"
            )
            history.append((event["type"], data))
        return history


class NewSessionForm(BundleForm):
    metadata = Text(None)


class Metadata(CreationFields):
    """The `metadata` part of an upload."""

    IGNORED = ("project_id", "host_id", "host_type", "sandbox_provider")

    def validate(self, attrs: Json) -> Json:
        if unknown := set(self.initial_data) - {*self.fields, *self.IGNORED}:
            raise Invalid(f"metadata has an unknown key: {min(unknown)}.")
        return attrs


class SessionChange(EditableFields, StrictSerializer):
    runner_id = optional_text()
    archived = serializers.BooleanField(required=False, allow_null=True)
    model_override = optional_text()
    external_session_id = optional_text()
    silent = serializers.BooleanField(required=False, allow_null=True)

    def validate(self, attrs: Json) -> Json:
        """A null leaves its field alone, and an empty string clears it."""
        given = {
            key: value
            for key, value in super().validate(attrs).items()
            if self.initial_data.get(key) is not None
        }
        given.pop("silent", None)
        return {key: None if value == "" else value for key, value in given.items()}


class Fork(InputSerializer):
    title = optional_text()
    up_to_response_id = optional_text()
    agent_id = optional_text()
    model_override = optional_text()

    def validate_model_override(self, model: str | None) -> str | None:
        return _override(model)
