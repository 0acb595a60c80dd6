"""The tools that a client sends with a message."""

from typing import Literal

from pydantic import Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.agents.spec import AgentSpec
from sessions_app.content import Payload, explain

MAX_TOOLS = 128


class Function(Payload):
    name: str = Field(pattern=r"^[a-zA-Z0-9_-]{1,128}$")
    description: str | None = None
    parameters: Json | None = None


class ClientTool(Payload):
    type: Literal["function"] = "function"
    function: Function


def validate(given: list[Json], spec: AgentSpec) -> list[str]:
    """Returns the name, description and parameters of each tool. Raises `Invalid`.

    Each is JSON text, because PostgreSQL would reorder the properties of a schema.
    """
    if len(given) > MAX_TOOLS:
        raise Invalid(f"tools: a message can have at most {MAX_TOOLS}.")
    taken = {*spec.builtins, *(function.name for function in spec.functions if function.callable)}
    tools = []
    for index, tool in enumerate(given):
        try:
            function = ClientTool.model_validate({"function": tool} | tool).function
        except ValidationError as error:
            raise Invalid(explain(error, f"tools.{index}")) from None
        if function.name in taken or function.name.startswith("sys_"):
            raise Invalid(f"tools.{index}: the name {function.name} is taken; choose another.")
        if (function.parameters or {}).get("type", "object") != "object":
            raise Invalid(f"tools.{index}.function.parameters.type must be `object`.")
        taken.add(function.name)
        tools.append(function.model_dump_json(exclude_none=True))
    return tools
