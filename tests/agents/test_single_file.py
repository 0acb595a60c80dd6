import pytest

from sessions_app.agents.load import load
from tests.agents.writing import child, executor, refused, single, spec_of, written

AUTH = {"type": "api_key", "api_key": "sk-lead", "base_url": "http://127.0.0.1:9000/v1"}
FUNCTION = {"callable": "shop.tools.price"}


def test_a_child_takes_the_harness_but_neither_credentials_nor_prompt():
    lead = executor(auth=AUTH, profile="")
    loaded = load(single(executor=lead, tools={"coder": {"type": "agent"}}))
    own, coder = loaded.spec.executor, loaded.spec.sub_agent("coder")
    assert own.api_key == "sk-lead"
    assert own.base_url == "http://127.0.0.1:9000/v1"
    assert coder.executor.model_dump(exclude_defaults=True) == {"harness": "openai-agents"}
    assert coder.prompt == ""
    assert loaded.warnings == ()


@pytest.mark.parametrize(
    ("block", "harness"),
    [
        ("gpt-5", "openai-agents"),
        ({"model": "anthropic/claude-x"}, "claude-sdk"),
        (executor(harness="OpenAI-Agents-SDK"), "openai-agents"),
        ({"harness": "claude"}, "claude-sdk"),
        ({"harness": "native-kiro"}, "kiro-native"),
        ({"harness": "acp:gemini"}, "acp:gemini"),
    ],
)
def test_harness_names_become_canonical(block, harness):
    assert spec_of(single(executor=block)).executor.harness == harness


def test_executor_settings():
    block = executor(
        auth={"type": "provider", "name": "gateway"},
        use_responses=False,
        extra={"temperature": 0.2, "reasoning_effort": "low"},
        price={"input": 1, "output": 2.5},
        retry={"max_retries": 1},
        fallback_models=["small"],
        context_window=8000,
        command="agent --name 'a b'",
    )
    assert spec_of(single(executor=block)).executor.model_dump(exclude_defaults=True) == {
        **executor(),
        "provider": "gateway",
        "use_responses": False,
        "options": {"temperature": 0.2},
        "reasoning_effort": "low",
        "price": {"input": 1, "output": 2.5},
        "retry": {"max_retries": 1},
        "fallback_models": ("small",),
        "context_window": 8000,
        "command": ("agent", "--name", "a b"),
    }


def test_a_script_needs_no_model_and_takes_bare_strings():
    script = ["Hello", {"calls": [{"tool": "t", "args": {"n": 1}}], "after_results": 2}]
    read = spec_of(single(executor={"harness": "scripted", "script": script})).executor
    assert read.model == "scripted"
    assert read.script[0].say == "Hello"
    assert read.script[1].calls[0].args == {"n": 1}
    assert read.script[1].after_results == 2


def test_instructions_name_a_file_and_prompt_does_not():
    notes = {"notes.md": b"\xef\xbb\xbfOne\r\nTwo"}
    assert spec_of(single(instructions="./notes.md") | notes).prompt == "One\nTwo"
    assert spec_of(single(prompt="notes.md") | notes).prompt == "notes.md"


def test_tools_of_every_kind():
    tools = {
        "price": FUNCTION,
        "pick": {"runtime": "client", "parameters": {"type": "object"}},
        "git": {"type": "mcp", "command": "srv", "args": ["-p", 80], "env": {"DEBUG": True}},
        "builtins": ["list_files", {"name": "web_search"}, "list_files"],
    }
    spec = spec_of(single(tools=tools))
    assert {f.name: f.callable for f in spec.functions} == {
        "price": "shop.tools.price",
        "pick": None,
    }
    assert spec.mcp_servers[0].args == ("-p", "80")
    assert spec.mcp_servers[0].env == {"DEBUG": "true"}
    assert spec.builtins == ("list_files", "web_search")


def test_self_copies_the_agent_without_its_self_tools():
    again = {"type": "agent", "spec": "self", "description": "Again.", "call": "task"}
    spec = spec_of(single(tools={"twin": "self", "again": again, "coder": child(), "f": FUNCTION}))
    for name in ("twin", "again"):
        copy = spec.sub_agent(name)
        assert copy.prompt == "Lead."
        assert copy.functions == spec.functions
        assert [below.name for below in copy.sub_agents] == ["coder"]
    assert spec.sub_agent("again").delegation.call == ("task",)


def test_os_env_is_inherited_only_on_request():
    tools = {"a": child(os_env="inherit"), "b": child()}
    spec = spec_of(single(os_env={"sandbox": {"write_paths": ["."]}}, tools=tools))
    assert spec.sub_agent("a").os_env.sandbox.write_paths == (".",)
    assert spec.sub_agent("b").os_env is None


@pytest.mark.parametrize(
    ("sandbox", "enabled"),
    [({}, True), ({"type": "auto"}, True), ({"type": "none"}, False), ({"type": None}, False)],
)
def test_the_sandbox_is_on_unless_switched_off(sandbox, enabled):
    assert spec_of(single(os_env={"sandbox": sandbox})).os_env.sandbox.enabled is enabled


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, {}),
        ({"call": ["send", "task"]}, {"task": "task_lead"}),
        ({"call": "background"}, {"background": "background_task_lead"}),
        ({"call": "background", "tool_name": "ask"}, {"background": "ask"}),
        (
            {"call": ["task", "background"], "tool_name": "ask"},
            {"task": "ask", "background": "background_ask"},
        ),
    ],
)
def test_a_child_may_have_the_roots_name_and_names_its_tools(keys, names):
    below = spec_of(single(tools={"lead": child(**keys)})).sub_agent("lead")
    assert below.delegation.tool_names("lead") == names


@pytest.mark.parametrize(("value", "on"), [(True, True), ({}, True), (False, False), (None, False)])
def test_subtasks_switch(value, on):
    assert (spec_of(single(subtasks=value)).subtasks is not None) is on


def test_subtasks_keep_the_agents_key_only_at_its_address():
    def read(block):
        return spec_of(single(executor=executor(auth=AUTH), subtasks={"executor": block})).subtasks

    assert read({"model": "small"}).executor.api_key == "sk-lead"
    assert read({"connection": {"base_url": "https://example.com"}}).executor.api_key is None
    assert read({"harness": "anthropic", "model": "c"}).executor.api_key is None


def test_an_extra_tool_may_replace_one_that_subtasks_do_not_inherit():
    block = {"include_tools": [], "extra_tools": {"f": {"callable": "other.f"}}}
    subtasks = spec_of(single(tools={"f": FUNCTION}, subtasks=block)).subtasks
    assert subtasks.include_tools == ()
    assert subtasks.extra_tools[0].callable == "other.f"


def test_policies_in_every_spelling():
    spec = spec_of(
        written("""
labels: {tainted: 0}
label_schema: {tainted: {values: [0, 1]}}
ask_timeout: 30
policies:
  cap: {handler: a.cap, factory_params: {limit: 20}}
  old: {callable: a.old, condition: {tainted: 1, team: [x, y]}, set_labels: []}
  gate: {type: function, function: {path: a.gate, arguments: {}}}
  judge: {type: prompt, prompt: No secrets.}
""")
    )
    assert [(policy.handler, policy.params) for policy in spec.policies] == [
        ("a.cap", {"limit": 20}),
        ("a.old", None),
        ("a.gate", {}),
        ("omnigent.policies.builtins.prompt.prompt_policy", {"prompt": "No secrets."}),
    ]
    assert spec.policies[1].condition == {"tainted": ("1",), "team": ("x", "y")}
    assert spec.policies[1].set_labels == ()
    assert spec.labels == {"tainted": "0"}
    assert spec.label_values == {"tainted": ("0", "1")}
    assert spec.ask_timeout == 30


def test_a_file_cannot_claim_that_a_schedule_started_its_session():
    loaded = load(single(labels={"omnigent.schedule_id": "nightly", "omnigent.ui": "chat"}))
    assert loaded.spec.labels == {"omnigent.ui": "chat"}
    (warning,) = loaded.warnings
    assert "omnigent.schedule_id is ignored" in warning


def test_switches():
    keys = {"async": True, "async_enabled": False, "agent_session_sharing": "public"}
    spec = spec_of(single(coordination=True, limits={"max_depth": 2}, **keys))
    assert spec.async_enabled is False
    assert spec.sharing == "public"
    assert spec.coordination is True
    assert spec.limits.max_depth == 2


def test_each_key_without_effect_is_one_warning():
    files = written("""
timer: true
memories: [1]
7: seven
tools:
  old: {type: handoff, target: x}
  coder: {type: agent, pass_history: true}
  builtins: [nimble_research]
""")
    assert sorted(load(files).warnings) == [
        "lead.yaml: memories has no effect",
        "lead.yaml: the key on line 7 is not a string, and is ignored",
        "lead.yaml: timer is not a known key, and is ignored (is timers meant?)",
        "lead.yaml: tools.builtins[0] is skipped: there is no builtin 'nimble_research'",
        "lead.yaml: tools.coder.pass_history has no effect",
        "lead.yaml: tools.old has no effect",
    ]


def coder(**keys):
    return {"tools": {"coder": child(**keys)}}


def sandbox(**keys):
    return {"os_env": {"sandbox": keys}}


@pytest.mark.parametrize(
    ("keys", "start"),
    [
        ({"name": "a b"}, "name must be 1 to 128"),
        ({"name": "ui"}, "name cannot be ui"),
        ({"prompt": None, "promt": "x"}, "prompt is missing (is promt meant?)"),
        ({"spec_version": 1}, "spec_version belongs in a bundle"),
        ({"timers": "yes"}, "timers must be true or false"),
        ({"executor": "llama"}, "executor.harness is missing"),
        ({"executor": {"harness": "anthropic"}}, "executor.model is missing"),
        ({"executor": executor(harness="nope")}, "executor.harness names the unknown harness"),
        ({"executor": executor(type="omnigent")}, "executor.type belongs in a bundle"),
        ({"executor": executor(auth={"type": "api_key"})}, "executor.auth.api_key is missing"),
        (
            {"executor": executor(auth=AUTH | {"api_key": ["sk-lead"]})},
            "executor.auth.api_key must",
        ),
        (
            {"executor": executor(auth=AUTH | {"base_url": "sk-lead"})},
            "executor.auth.base_url must",
        ),
        ({"executor": executor(price={"input": 1})}, "executor.price.output is missing"),
        ({"executor": executor(script=[{"calls": [{}]}])}, "executor.script[0].calls[0].tool is"),
        ({"limits": {"max_depth": 0}}, "limits.max_depth must be greater than 0"),
        ({"limits": {"max_tokens": True}}, "limits.max_tokens must be a whole number"),
        ({"subtasks": {"max_concurrency": 0}}, "subtasks.max_concurrency must be greater than 0"),
        (
            {"subtasks": {"extra_tools": {"a": child()}}},
            "subtasks.extra_tools.a must be a function",
        ),
        (coder(executor={"harness": "anthropic"}), "tools.coder.executor.model is missing"),
        (coder(call="shout"), "tools.coder.call must be one or more of"),
        (coder(call=[]), "tools.coder.call must be one or more of"),
        (coder(call="task", description=" "), "tools.coder.description is missing"),
        (coder(history="all"), "tools.coder.history must be 'fresh' or 'persistent'"),
        (coder(timeout=1e300), "tools.coder.timeout must be less than"),
        (coder(spec="self"), "tools.coder.prompt cannot be given with spec: self"),
        (coder(tools={"coder": child()}), "tools.coder.tools.coder repeats the sub-agent name"),
        (coder(call="task", tool_name="load_skill"), "tools.coder.tool_name gives the tool name"),
        (coder(output_schema={"type": "thing"}), "tools.coder.output_schema.type is not valid"),
        (coder(output_schema={"$ref": "other.json"}), "tools.coder.output_schema.$ref must start"),
        (coder(output_schema={"$ref": "#/no"}), "tools.coder.output_schema.$ref points to nothing"),
        (coder(output_schema={"$ref": "#"}), "tools.coder.output_schema has a $ref that never"),
        ({"tools": {"task_a": FUNCTION, "a": child(call="task")}}, "tools.a.call gives the tool"),
        ({"tools": {"run_subtask": FUNCTION}, "subtasks": True}, "subtasks gives the tool name"),
        ({"tools": {"sys_os_read": FUNCTION}}, "tools.sys_os_read gives the tool name"),
        ({"tools": {"f": {"prompt": "x"}}}, "tools.f.callable is missing; or give type: agent"),
        ({"tools": {"f": {"callable": "f"}}}, "tools.f.callable must be a dotted import path"),
        ({"tools": {"f": {"runtime": "client"}}}, "tools.f.parameters is missing"),
        ({"tools": {"f": FUNCTION | {"runtime": "client"}}}, "tools.f.callable cannot be given"),
        ({"tools": {"m": {"type": "mcp"}}}, "tools.m.command is missing"),
        ({"policies": {"p": {}}}, "policies.p.handler is missing"),
        ({"labels": {"a": "x"}, "label_schema": {"a": {"values": ["y"]}}}, "labels.a starts with"),
        ({"os_env": {"fork": True, "start_in_scratch": True}}, "os_env.start_in_scratch cannot"),
        ({"model_egress": ["* example.com/**"]}, "model_egress cannot be enforced"),
        (sandbox(type="darwin_seatbelt"), "os_env.sandbox.type 'darwin_seatbelt' cannot be"),
        (sandbox(git_ssh=True), "os_env.sandbox.git_ssh cannot be enforced"),
    ],
)
def test_a_refusal_names_file_key_and_cause(keys, start):
    error = refused(single(**keys))
    assert error.message.startswith(f"lead.yaml: {start}")
    assert error.details == {"file": "lead.yaml", "key": start.split()[0]}
    assert "sk-lead" not in error.message


def test_the_agent_is_found_among_other_yaml_files():
    assert spec_of(single() | {"data.yml": b"- 1", "broken.yaml": b"["}).name == "lead"
    assert "second agent" in refused(single() | {"b.yaml": single()["lead.yaml"]}).message
    assert "pack the contents of team/" in refused({"team/config.yaml": b""}).message
