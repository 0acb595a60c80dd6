"""A script that describes or calls a bundle's Python tools: JSON on stdin, the answer on stdout.

A call's answer is one line of JSON, with the variables or a question, and then the tool's result.
It runs apart from the server, perhaps in a sandbox, and imports nothing of the server's.
"""

import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, get_type_hints

import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

STATE = "tool_state"
Function = Callable[..., Any]


class ArgumentError(Exception):
    pass


class Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def tools_in(file: Path) -> dict[str, Function]:
    sys.path.append(str(file.parent))  # Last, so that a tool named json.py shadows nothing.
    loader = SourceFileLoader(f"bundle_{file.stem}", str(file))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    marked = (each for each in vars(module).values() if hasattr(each, "strict_tool"))
    return {each.__name__: each for each in marked if each.__module__ == spec.name}


def contexts_of(function: Function) -> list[str]:
    kind = importlib.import_module("omnigent_client").Context
    return [name for name, hint in get_type_hints(function).items() if hint is kind]


def arguments_of(function: Function) -> type[pydantic.BaseModel]:
    """Fields use aliases, because a parameter may have a name that pydantic keeps for itself."""
    hints = get_type_hints(function, include_extras=True)
    hidden = (STATE, *contexts_of(function))
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hidden and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"p_{name}"] = hints.get(name, Any), default
    config = pydantic.ConfigDict(alias_generator=lambda name: name[2:], extra="forbid")
    return pydantic.create_model(function.__name__, __config__=config, **fields)


def describe(function: Any) -> dict[str, Any]:
    import docstring_parser

    docstring = docstring_parser.parse(function.__doc__ or "")
    schema = arguments_of(function).model_json_schema(schema_generator=Untitled)
    del schema["title"]
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            described = schema["properties"][parameter.arg_name]
            described.setdefault("description", parameter.description.strip())
    if function.strict_tool:
        for each in (schema, *schema.get("$defs", {}).values()):
            if "properties" in each:
                each.update(required=list(each["properties"]), additionalProperties=False)
    else:
        del schema["additionalProperties"]
    description = (docstring.description or "").strip()
    return {
        "name": function.__name__,
        "description": description,
        "parameters": schema,
        "idempotent": function.idempotent_tool,
    }


def call(function: Function, arguments: dict[str, Any], state: Path, context: Any) -> str:
    try:
        given = arguments_of(function).model_validate(arguments)
    except pydantic.ValidationError as error:
        errors = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ArgumentError("; ".join(errors)) from None
    keywords = {name[2:]: value for name, value in given}
    keywords |= dict.fromkeys(contexts_of(function), context)
    if STATE in inspect.signature(function).parameters:
        keywords[STATE] = importlib.import_module("omnigent_client").ToolState(state)
    result = function(**keywords)
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    if isinstance(result, str):
        return result
    return pydantic_core.to_json(result, fallback=str, inf_nan_mode="null").decode()


def outcome(function: Function, request: dict[str, Any]) -> str:
    client = importlib.import_module("omnigent_client.tools")
    context = client.Context(**request["context"])
    try:
        result = call(function, request["arguments"], Path(request["state"]), context)
    except client.AwaitingAnswer as asked:
        return json.dumps({"question": asked.args[0], "timeout": asked.args[1]})
    return f"{json.dumps({'variables': context.variables}, allow_nan=False)}\n{result}"


def main() -> None:
    request = json.load(sys.stdin)
    answer = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # What a tool prints is not its answer.
    sys.path.insert(0, str(Path(__file__).parent))
    status = 0
    try:
        tools = tools_in(Path(request["file"]))
        if "name" in request:
            answer.write(outcome(tools[request["name"]], request))
        else:
            json.dump([describe(function) for function in tools.values()], answer)
    except ArgumentError as error:
        answer.write(f"TypeError: {error}")
        status = 3
    except BaseException as error:
        answer.write(f"{type(error).__name__}: {error}")
        status = 2
    answer.close()
    os._exit(status)  # Without waiting for threads that the tool left running.


if __name__ == "__main__":
    main()
