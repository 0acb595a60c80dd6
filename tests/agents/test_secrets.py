import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnigent.core.errors import Invalid
from omnigent.core.text import clean
from sessions_app.agents.masking import MASK, mask, unmask
from sessions_app.agents.variables import expand
from tests.agents.writing import config, spec_of

TEAM = """\
name: lead  # The lead.
prompt: Costs $KEY; see https://user:word@example.com
executor:
  harness: openai-agents
  model: $KEY
  auth: &auth
    api_key: &key SECRET  # Rotate yearly.
    base_url: https://me:SECRET@example.com/v1
tools:
  builtins: [{name: web_search, engine_id: "SECRET"}]
  env:
    type: agent
    executor: {auth: *auth}
    output_schema: {properties: {env: {type: string}}}
  wiki:
    type: mcp
    url: https://wiki.example.com/?access_token=SECRET&page=1
    headers:
      Authorization: >-
        Bearer
        SECRET

  git: {type: mcp, command: srv, env: {TOKEN: *key, OTHER: 'SECRET'}}
"""


def team(secret):
    return {"lead.yaml": TEAM.replace("SECRET", secret).encode()}


def edited(files, old, new):
    assert old.encode() in files["lead.yaml"]
    return {"lead.yaml": files["lead.yaml"].replace(old.encode(), new.encode(), 1)}


@pytest.mark.parametrize("variable", ["$KEY", "${KEY}"])
def test_variables_are_expanded_in_credentials_only(variable):
    assert spec_of(expand(team(variable), {"KEY": "sk-1"})) == spec_of(team("sk-1"))


def test_an_upload_keeps_its_variables():
    assert spec_of(team("${HOME}")).executor.api_key == "${HOME}"


@pytest.mark.parametrize(
    ("variable", "cause"), [("$KEY", "needs the environment variable KEY"), ("${A:-b}", "has a")]
)
def test_a_variable_that_cannot_be_expanded_is_named(variable, cause):
    with pytest.raises(Invalid, match=f"lead.yaml: executor.auth.api_key {cause}"):
        expand(team(variable), {})


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_any_value_survives_expansion_and_masking(value):
    server = b"name: a\r\ntransport: stdio\r\ncommand: $V\r\nenv:\r\n  A: <$V>\r\n  B: b\r\n"
    files = expand({"config.yaml": config(), "tools/mcp/a.yaml": server}, {"V": value})
    (read,) = spec_of(unmask(mask(files), files)).mcp_servers
    assert read.command == "$V"
    assert read.env == {"A": f"<{clean(value)}>", "B": "b"}


def test_a_mask_hides_every_secret_and_keeps_the_rest():
    files = mask(team("sk-1"))
    text = files["lead.yaml"].decode()
    assert "sk-1" not in text
    assert text.splitlines()[:6] == TEAM.splitlines()[:6]
    assert f'api_key: &key "{MASK}"  # Rotate yearly.' in text
    assert f'"https://wiki.example.com/?access_token={MASK}&page=1"' in text
    assert spec_of(files).sub_agent("env").delegation.output_schema["properties"] == {
        "env": {"type": "string"}
    }


def test_a_bundle_is_masked_in_every_file():
    arguments = ["--api-key", "sk-1", "--token=sk-1", "postgres://me:sk-1@db/x", "--verbose"]
    files = {
        "config.yaml": config(tools={"db": {"type": "mcp", "command": "srv", "args": arguments}}),
        "agents/a/config.yaml": config("a", llm={"connection": {"api_key": "sk-1"}}),
        "agents/a/tools/mcp/b.yaml": b"headers: {X-Auth: sk-1}",
    }
    assert b"sk-1" not in b"".join(mask(files).values())
    assert spec_of(unmask(mask(files), files)) == spec_of(files)


def test_saving_a_mask_keeps_the_key_and_a_new_key_replaces_it():
    saved = team("sk-1")
    shown = edited(mask(saved), "Costs", "Is worth")
    renamed = {"other.yml": shown["lead.yaml"]}
    assert spec_of(unmask(renamed, saved)) == spec_of(edited(saved, "Costs", "Is worth"))
    retyped = edited(shown, f'&key "{MASK}"', "&key sk-2")
    assert spec_of(unmask(retyped, saved)).executor.api_key == "sk-2"


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        (f"me:{MASK}@example.com", "other.example", "executor.auth.api_key"),
        ("@example.com/v1", "@other.example/v1", "executor.auth.base_url"),
        (f"/?access_token={MASK}", "/other?", "tools.wiki.headers.Authorization"),
        ("{auth: *auth}", "{auth: {api_key: *key, base_url: 'https://b.example'}}", "tools.env"),
        ("    type: agent", "    type: agent\n    prompt: *key", "tools.env.prompt"),
        ("OTHER", "RENAMED", "tools.git.env.RENAMED"),
    ],
)
def test_a_masked_key_cannot_be_sent_elsewhere(old, new, key):
    saved = team("sk-1")
    with pytest.raises(Invalid, match="is masked") as caught:
        unmask(edited(mask(saved), old, new), saved)
    assert caught.value.details["key"].startswith(key)
