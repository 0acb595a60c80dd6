import anthropic
import openai
import pytest

from runners.harnesses.base import ModelError
from tests.support.asking import ask, executor
from tests.support.model import Reply, ScriptedModel


@pytest.fixture
def own(monkeypatch):
    """The server's own provider, with everything that the vendors' clients read."""
    with ScriptedModel() as own:
        for vendor in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{vendor}_BASE_URL", own.url)
            monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Gateway: server-header")
            for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{vendor}_{name}", f"server-{name}")
        yield own


def key_sent(model):
    headers = model.requests("m")[-1].headers
    return headers["X-Api-Key"] or headers["Authorization"].removeprefix("Bearer ")


def test_any_agent_may_use_the_servers_provider(own, wire):
    for url in (None, own.url + "/"):
        ask(executor(wire, url), trusted=False)
        assert key_sent(own) == "server-API_KEY"
        assert own.requests("m")[-1].headers["X-Gateway"] == "server-header"


def test_the_headers_are_those_of_the_vendors_own_client(own, wire, monkeypatch):
    monkeypatch.delenv("OPENAI_ADMIN_KEY")
    ask(executor(wire, None))
    client = anthropic.Anthropic() if wire == "anthropic" else openai.OpenAI()
    theirs = {
        name.lower(): value
        for name, value in {**client.default_headers, **client.auth_headers}.items()
        if isinstance(value, str) and not name.startswith(("X-Stainless", "User-Agent"))
    }
    ours = own.requests("m")[0].headers
    assert len(theirs) >= 5
    assert {name: ours[name] for name in theirs} == theirs


def test_an_agents_key_wins(own, wire):
    ask(executor(wire, None, api_key=" mine\n"), trusted=False)
    assert key_sent(own) == "mine"


@pytest.mark.parametrize("fields", [{}, {"api_key": "mine"}, {"provider": "lab"}])
def test_nothing_of_the_servers_goes_to_an_agents_url(own, model, wire, fields, monkeypatch):
    monkeypatch.setenv("OMNIGENT_PROVIDER_LAB_API_KEY", "server-lab")
    ask(executor(wire, model.url, **fields))
    assert "server-" not in str(model.requests("m")[0].headers)


def test_a_named_provider(own, model, wire, monkeypatch):
    monkeypatch.setenv("OMNIGENT_PROVIDER_MY_LAB_API_KEY", "lab-key")
    monkeypatch.setenv("OMNIGENT_PROVIDER_MY_LAB_BASE_URL", model.url)
    answer = ask(executor(wire, None, provider="my-lab"), trusted=False)
    assert key_sent(model) == "lab-key"
    assert answer.usage.provider == "my-lab"
    assert "server-" not in str(model.requests("m")[0].headers)


def test_a_missing_key_names_the_variable(wire):
    with pytest.raises(ModelError, match=r"Set (OPENAI|ANTHROPIC)_API_KEY"):
        ask(executor(wire, None))
    with pytest.raises(ModelError, match="Set OMNIGENT_PROVIDER_LAB_API_KEY"):
        ask(executor(wire, None, provider="lab"))


@pytest.mark.parametrize("url", ["localhost/v1", "ftp://127.0.0.1", "http://", "http://[::1"])
def test_a_malformed_url(url):
    with pytest.raises(ModelError, match="base URL must be like"):
        ask(executor("responses", url))


def test_a_malformed_key(model):
    with pytest.raises(ModelError, match="invalid character"):
        ask(executor("responses", model.url, api_key="sk-…"))


def test_an_untrusted_agent_cannot_reach_a_private_address(model, wire):
    ask(executor(wire, model.url))
    with pytest.raises(ModelError, match="private address"):
        ask(executor(wire, model.url), trusted=False)
    assert len(model.requests("m")) == 1
    assert model.connections == 1


def test_neither_a_redirect_nor_a_cookie_is_followed(own, model, wire):
    model.script("m", Reply(status=307, headers={"Location": f"{own.url}/responses"}))
    with pytest.raises(ModelError, match="307"):
        ask(executor(wire, model.url))
    model.script("m", Reply("ok", headers={"Set-Cookie": "account=first; Path=/"}))
    ask(executor(wire, model.url))
    ask(executor(wire, model.url))
    assert own.connections == 0
    assert model.requests("m")[-1].headers["Cookie"] is None
