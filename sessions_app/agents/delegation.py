"""Parses the delegation settings: a sub-agent's `call` keys, and `subtasks`."""

from typing import get_args

from sessions_app.agents.executors import read_executor
from sessions_app.agents.section import Section
from sessions_app.agents.spec import CallForm, Delegation, Executor, Subtasks
from sessions_app.agents.tools import ToolNames, kind_of, read_function, read_schema

_FORMS = get_args(CallForm)
_CREDENTIALS = ("api_key", "base_url", "provider", "use_responses")


def read_delegation(child: Section, name: str, names: ToolNames) -> Delegation:
    """Parses how the sub-agent `name` is called, and adds its tools to the parent's `names`."""
    child.warn_if_set("pass_history", "pass_histories")
    written = child.strings("call") if child.has("call") else ("send",)
    call = tuple(dict.fromkeys(form.lower() for form in written))
    if not call or not set(call) <= set(_FORMS):
        raise child.refusal("call", f"must be one or more of: {', '.join(_FORMS)}")
    schema = read_schema(child, "output_schema")
    delegation = child.build(Delegation, call=call, output_schema=schema)
    tools = delegation.tool_names(name)
    if tools and not child.get("description", str, "").strip():
        cause = "is missing; call: task and call: background need it to describe their tool"
        raise child.refusal("description", cause)
    if delegation.tool_name:
        child.name("tool_name", delegation.tool_name)
        if not tools:
            child.warn("tool_name", "has no effect without call: task or call: background")
    for tool in tools.values():
        names.reserve(
            tool, child.file, (*child.path, "tool_name" if delegation.tool_name else "call")
        )
    return delegation


def read_subtasks(agent: Section, own: Executor, names: ToolNames) -> Subtasks | None:
    """Call this last, when `names` has every tool that a subtask can inherit."""
    if not agent.has("subtasks") or agent.peek("subtasks") is False:
        return None
    for tool in ("run_subtask", "run_subtasks"):
        names.reserve(tool, agent.file, (*agent.path, "subtasks"))
    if agent.peek("subtasks") is True:
        return Subtasks()
    block = agent.section("subtasks")
    subtasks = block.build(Subtasks, executor=_executor(block, own), extra_tools=())
    for key in ("include_tools", "exclude_tools"):
        for tool in getattr(subtasks, key) or ():
            if not names.may_have(tool):
                block.warn(key, f"names {tool[:130]}, which is not a tool of this agent")
    inherited = names.only(subtasks.inherits)
    extra = block.section("extra_tools")
    for name in extra.keys:
        if kind_of(extra, name) != "function":
            raise extra.refusal(name, "must be a function tool")
    functions = tuple(read_function(extra, name, inherited) for name in extra.keys)
    return subtasks.model_copy(update={"extra_tools": functions})


def _executor(block: Section, own: Executor) -> Executor | None:
    """A subtask on the agent's harness uses the agent's credentials unless it has its own."""
    if not block.has("executor"):
        return None
    as_bundle = block.node.get("executor").get("config").value is not None
    executor = read_executor(block, own, bundle=as_bundle)
    given = executor.model_fields_set
    if executor.harness != own.harness or "api_key" in given:
        return executor
    same_model = executor.model is None and not executor.has_auth
    fields = (*_CREDENTIALS, "context_window", "price") if same_model else _CREDENTIALS
    kept = {field: getattr(own, field) for field in fields if field not in given}
    return executor.model_copy(update=kept)
