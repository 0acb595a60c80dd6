"""The manual names every key that the parser asks for."""

import re

from sessions_app.agents.section import Section
from tests.agents.writing import child, config, executor, single, spec_of
from tests.support import manual

# Every kind of block, so that the parser asks for each key that it knows. Free names start with x.
EXECUTOR = executor(auth={"api_key": "k"}, price={"input": 1, "output": 1}, retry={}, extra={})
POLICIES = {
    "x1": {"type": "function", "callable": "a.b"},
    "x2": {"type": "function", "function": {"path": "a.b"}},
    "x3": {"type": "prompt", "prompt": "Be kind."},
}
SINGLE = single(
    executor=EXECUTOR,
    os_env={},
    subtasks={"executor": {"harness": "scripted", "script": [{"calls": [{"tool": "x"}]}]}},
    policies=POLICIES,
    labels={"x1": {"initial": "a"}},
    label_schema={"x2": {}},
    tools={
        "x1": child(executor={"auth": {"type": "provider", "name": "x"}}),
        "x2": {"callable": "a.b"},
        "x3": {"type": "mcp", "command": "x"},
        "x4": {"type": "mcp", "url": "https://example.com"},
    },
)
BUNDLE = {
    "config.yaml": config(llm={"connection": {}}, guardrails={"policies": POLICIES}),
    "tools/mcp/x.yaml": b"{name: x, transport: stdio, command: x}",
    "skills/x/SKILL.md": b"---\nname: x\ndescription: Does.\n---\n",
}


def test_no_key_is_left_out(monkeypatch):
    sections, made = [], Section.__init__

    def record(section, *arguments):
        made(section, *arguments)
        sections.append(section)

    monkeypatch.setattr(Section, "__init__", record)
    spec_of(SINGLE), spec_of(BUNDLE)
    asked = {key for section in sections for key in section._read_keys if not key.startswith("x")}

    sandbox_keys = manual.page("reference/sandbox.md").partition("## Keys")[2].partition("\n## ")[0]
    page = manual.page("reference/agent-files.md") + sandbox_keys
    code = " ".join(re.findall(r"```.*?```|`.*?`", page, re.DOTALL))
    assert {"responder", "task_events", "cache_read", "after_results"} <= asked
    assert asked - set(re.findall(r"[\w-]+", code)) == set()
