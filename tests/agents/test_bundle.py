import pytest

from sessions_app.agents.load import load
from tests.agents.writing import config, refused, single, spec_of

SKILL = b"---\nname: Pretty\ndescription: Says how.\nuser-invocable: false\n---\n\nDo it.\n"
TOOL = b"raise SystemExit\n@tool(strict=False)\nasync def add(a: int): ...\n"


def test_the_smallest_bundle_wins_over_a_single_file():
    text = b"""
spec_version: 1
name: small
llm: {model: m, connection: {api_key: test-key}}
executor: {config: {harness: claude-sdk}}
"""
    loaded = load({"config.yaml": text} | single())
    assert loaded.spec.name == "small"
    assert loaded.spec.prompt == ""
    assert loaded.warnings == ()
    assert loaded.spec.executor.model == "m"
    assert loaded.spec.executor.api_key == "test-key"


def test_executor_wins_over_llm_and_never_mixes_credentials():
    llm = {"model": "old", "connection": {"api_key": "k"}, "temperature": 0, "request_timeout": 9}
    block = {
        "model": "new",
        "connection": {"base_url": "https://example.com"},
        "config": {
            "harness": "open-responses",
            "use_responses": False,
            "allowed_harnesses": "claude",
        },
    }
    read = spec_of({"config.yaml": config(llm=llm, executor=block)}).executor
    assert read.model == "new"
    assert read.api_key is None
    assert read.use_responses is False
    assert read.options == {"temperature": 0}
    assert read.retry.timeout_per_request_s == 9
    assert read.allowed_harnesses == ("claude-sdk",)


@pytest.mark.parametrize(
    ("keys", "prompt"),
    [({}, "Agents"), ({"prompt": "CLAUDE.md"}, "Claude"), ({"instructions": "Own"}, "Own")],
)
def test_where_the_prompt_comes_from(keys, prompt):
    files = {"config.yaml": config(**keys), "AGENTS.md": b"Agents", "CLAUDE.md": b"Claude"}
    assert spec_of(files).prompt == prompt


def test_sub_agents_are_bundles_known_by_name():
    coder = config("coder", description="Codes.", call="task", tools={"agents": ["tester"]})
    loaded = load(
        {
            "config.yaml": config(tools={"agents": ["coder"]}),
            "agents/a/config.yaml": coder,
            "agents/a/AGENTS.md": b"Code.",
            "agents/a/tools/python/sums.py": TOOL,
            "agents/a/agents/b/config.yaml": config("tester", executor={}),
            "agents/spare/config.yaml": config("spare"),
        }
    )
    coder, tester = loaded.spec.descendants()
    assert coder.name == "coder"
    assert coder.prompt == "Code."
    assert coder.delegation.call == ("task",)
    assert coder.python_files == ("agents/a/tools/python/sums.py",)
    assert tester.executor.harness == "openai-agents"
    assert tester.executor.model is None
    assert [warning.split(":")[0] for warning in loaded.warnings] == ["agents/spare/config.yaml"]


def test_skills_go_by_their_folder():
    files = {
        "config.yaml": config(),
        "skills/group/how/SKILL.md": b"\xef\xbb\xbf" + SKILL.replace(b"\n", b"\r\n"),
        "skills/plain/SKILL.md": SKILL,
        "skills/plain/template/SKILL.md": b"Not a skill",
    }
    how, plain = spec_of(files).skills
    assert how.name == "how"
    assert how.text == "Do it."
    assert how.user_invocable is False
    assert plain.folder == "skills/plain"
    assert plain.files == ("template/SKILL.md",)


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("argument-hint: [file] [pages]\ndescription: 'Reads.'", "Reads."),
        ("description: Use when: a PDF is given", "Use when: a PDF is given"),
        ('description: "Quoted" words\n  go on: here\nname: @x', '"Quoted" words go on: here'),
        ("description: [beta]", "[beta]"),
        ("description: >\n  Folded: yes\nallowed-tools: Bash(git: *), *", "Folded: yes\n"),
        ("description: " + "x" * 1068, "x" * 1068),
        ("description: " + "x" * 5000, "x" * 1536),
        ("user-invocable: yes", "Title"),
        (None, "Title"),
    ],
    ids=range(9),
)
def test_a_skill_written_for_claude_code_loads(front, description):
    text = ("" if front is None else f"---\n{front}\n---\n") + "# Title\n\nDo it."
    (skill,) = spec_of({"config.yaml": config(), "skills/My_PDF/SKILL.md": text.encode()}).skills
    assert skill.description == description
    assert skill.text == "# Title\n\nDo it."
    assert skill.user_invocable


def test_mcp_servers_inline_and_in_files():
    tools = {"git": {"type": "mcp", "command": "srv", "tools": ["log"]}, "timeout": 5}
    server = b"name: wiki\ntransport: http\nurl: https://example.com/mcp\nheaders: {A: b}"
    loaded = load({"config.yaml": config(tools=tools), "tools/mcp/w.yml": server})
    git, wiki = loaded.spec.mcp_servers
    assert git.tools == ("log",)
    assert wiki.name == "wiki"
    assert wiki.headers == {"A": "b"}
    assert loaded.spec.tool_timeout == 5
    assert loaded.warnings == ()


def test_policies_count_only_under_guardrails():
    policies = {"cap": {"type": "function", "function": "a.cap"}}
    guardrails = {"policies": policies, "labels": {"a": {"initial": "x", "values": ["x"]}, "b": 1}}
    spec = spec_of({"config.yaml": config(guardrails=guardrails)})
    assert spec.policies[0].handler == "a.cap"
    assert spec.labels == {"a": "x", "b": "1"}
    loaded = load({"config.yaml": config(policies=policies)})
    assert loaded.spec.policies == ()
    assert loaded.warnings == ("config.yaml: policies is ignored outside guardrails",)


@pytest.mark.parametrize(
    ("keys", "start"),
    [
        ({"spec_version": None}, "spec_version is missing"),
        ({"spec_version": 2}, "spec_version must be 1"),
        ({"executor": {"model": "gpt-5"}}, "executor.config.harness is missing"),
        ({"tools": {"agents": ["ghost"]}}, "tools.agents[0] is 'ghost', which is not the name"),
        ({"tools": {"sandbox": {"container_image": "x"}}}, "tools.sandbox.container_image cannot"),
        ({"guardrails": {"policies": {"p": {}}}}, "guardrails.policies.p.type is missing"),
    ],
)
def test_bad_config(keys, start):
    assert refused({"config.yaml": config(**keys)}).message.startswith(f"config.yaml: {start}")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("skills/a b/SKILL.md", SKILL, "folder's name"),
        ("skills/a/SKILL.md", b"---\nname: a", "between two --- lines"),
        ("skills/a/SKILL.md", b"---\nname: a\n---\n", "description is missing"),
        ("tools/mcp/a.yaml", b"name: a\ntransport: http", "url is missing"),
        ("tools/python/b.py", b"\ndef (", "line 2 is not valid Python"),
        ("tools/python/b.py", TOOL, "add, which collides with a tool in tools/python/a.py"),
        ("agents/x/agents/y/config.yaml", b"[", "not valid YAML"),
    ],
)
def test_a_bad_file_is_named(file, content, cause):
    error = refused({"config.yaml": config(), "tools/python/a.py": TOOL, file: content})
    assert error.details["file"] == file
    assert cause in error.message
