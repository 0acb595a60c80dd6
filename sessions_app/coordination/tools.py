"""Groups the operations into tools: one for each noun, whose `action` argument is the verb."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from django.db.models import QuerySet

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.coordination.operations import OPERATIONS
from sessions_app.coordination.operations.base import Caller, Operation, Right
from sessions_app.coordination.serialization import serialize

MAX_LISTED = 100
_ENVIRONMENT = {"type": "string", "description": "Its name. By default the one that you are in."}


@dataclass(frozen=True)
class RecordTool:
    name: str
    actions: dict[str, Operation]

    @cached_property
    def description(self) -> str:
        lines = ["Part of the record that agents and people share. Its actions:"]
        for verb, operation in self.actions.items():
            schema = operation.signature.schema()
            required = schema.get("required", ())
            names = (name if name in required else f"{name}?" for name in schema["properties"])
            lines.append(f"{verb}({', '.join(names)}): {operation.description}")
        return "\n".join(lines)

    def schema(self) -> Json:
        properties: Json = {"action": {"type": "string", "enum": list(self.actions)}}
        for operation in self.actions.values():
            for name, schema in operation.signature.schema()["properties"].items():
                # Bounds cost tokens and some providers reject them. Errors state them instead.
                properties[name] = {
                    k: v for k, v in schema.items() if k in ("type", "enum", "items")
                }
        properties["environment"] = _ENVIRONMENT
        return {"type": "object", "properties": properties, "required": ["action"]}

    def operation(self, arguments: Json) -> Operation:
        action = arguments.get("action")
        if not isinstance(action, str) or action not in self.actions:
            raise Invalid(f"action must be one of {', '.join(self.actions)}.")
        return self.actions[action]

    def call(self, caller: Caller, arguments: Json) -> Any:
        result = self.operation(arguments).run(caller, arguments)
        if not isinstance(result, QuerySet):
            return _without_empty(serialize(result))
        latest = list(result.order_by("-created_at")[: MAX_LISTED + 1])
        rows = [_without_empty(serialize(row)) for row in reversed(latest[:MAX_LISTED])]
        return {"data": rows, "has_older": len(latest) > MAX_LISTED}


def _without_empty(row: Json) -> Json:
    return {key: value for key, value in row.items() if value not in (None, "", [])}


@cache
def record_tools() -> dict[str, RecordTool]:
    tools: dict[str, RecordTool] = {}
    for name, operation in OPERATIONS.items():
        noun, _, verb = name.partition(".")
        if operation.right is not Right.PERSON:
            tool = tools.setdefault(f"sys_{noun}", RecordTool(f"sys_{noun}", {}))
            tool.actions[verb] = operation
    return tools
