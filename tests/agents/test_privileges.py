import pytest

from sessions_app.agents.privileges import privileges
from tests.agents.writing import child, config, executor, single, spec_of


def at(url):
    return executor(auth={"api_key": "k", "base_url": url})


def test_an_agent_that_stays_in_its_sandbox_needs_none():
    files = single(
        executor=at("https://api.example.com/v1"),
        os_env={"cwd": "src", "sandbox": {"write_paths": ["."], "mask_paths": ["/etc"]}},
        tools={
            "wiki": {"type": "mcp", "url": "https://example.com/mcp"},
            "pick": {"runtime": "client", "parameters": {}},
            "coder": child(executor={"harness": "scripted"}),
        },
    )
    assert privileges(spec_of(files)) == []


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"executor": {"harness": "codex"}}, "executor.harness"),
        ({"executor": {"allowed_harnesses": ["claude"]}}, "executor.allowed_harnesses"),
        ({"executor": {"command": ["agent"]}}, "executor.command"),
        ({"tools": {"f": {"callable": "a.f"}}}, "tools.f.callable"),
        ({"tools": {"m": {"type": "mcp", "command": "srv"}}}, "tools.m.command"),
        ({"tools": {"m": {"type": "mcp", "url": "http://localhost/"}}}, "tools.m.url"),
        ({"subtasks": {"executor": {"harness": "codex"}}}, "subtasks.executor.harness"),
        (
            {"subtasks": {"extra_tools": {"f": {"callable": "a.f"}}}},
            "subtasks.extra_tools.f.callable",
        ),
        ({"os_env": {"cwd": "a/../.."}}, "os_env.cwd"),
        ({"os_env": {"sandbox": {"type": "none"}}}, "os_env.sandbox.type"),
        ({"os_env": {"sandbox": {"read_paths": ["~"]}}}, "os_env.sandbox.read_paths"),
        ({"os_env": {"sandbox": {"write_paths": ["/tmp"]}}}, "os_env.sandbox.write_paths"),
        ({"os_env": {"sandbox": {"write_files": ["../a"]}}}, "os_env.sandbox.write_files"),
        ({"os_env": {"sandbox": {"allow_network": True}}}, "os_env.sandbox.allow_network"),
        ({"os_env": {"sandbox": {"env_passthrough": ["A"]}}}, "os_env.sandbox.env_passthrough"),
    ],
)
def test_each_reason_names_its_agent_and_key_at_any_depth(keys, key):
    (reason,) = privileges(spec_of(single(tools={"a": child(tools={"deep": child(**keys)})})))
    assert reason.startswith(f"deep: {key} ")


def test_python_files_are_privileged():
    spec = spec_of({"config.yaml": config(), "tools/python/a.py": b""})
    assert privileges(spec) == ["lead: tools/python/a.py is Python code"]


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "0x7f000001", "2130706433", "[::1]", "[::ffff:127.0.0.1]"),
        *("LOCALHOST.", "app.localhost", "example.com@localhost", "ollama", "10.0.0.1"),
    ],
)
def test_private_addresses_are_known_by_their_spelling(host):
    spec = spec_of(single(executor=at(f"http://{host}:9/v1")))
    assert privileges(spec) == ["lead: executor.auth.base_url is a private address"]
