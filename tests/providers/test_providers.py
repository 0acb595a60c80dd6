"""Providers are added, used, restricted and removed while the server runs."""

import threading

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import ok
from tests.support.model import Reply, call
from tests.support.providers import add_provider, failure, key_of, through


def change(api, name, /, **fields):
    return api.patch(f"/v1/providers/{name}", json=fields)


def names(api):
    return [each["name"] for each in ok(api.get("/v1/providers"))["data"]]


@pytest.mark.parametrize(
    ("wire", "api_name"),
    [("responses", "responses"), ("chat", "chat_completions"), ("anthropic", "anthropic")],
)
def test_a_user_calls_an_admins_provider_on_its_api(api, person, model, actor, wire, api_name):
    prices = {"*": {"input": 1000, "output": 2000}}
    name = add_provider(api, model, api=api_name, prices=prices)
    agent, user = actor(executor=through(name.upper())).says("Hello."), person()
    session = user.start(agent.file)

    assert session.ask("Hi.") == "Hello."
    assert agent.requests[0].wire == wire
    assert key_of(agent.requests[0]) == f"key-of-{name}"
    assert session.get()["total_cost_usd"] == pytest.approx(0.02)
    assert "key-of" not in api.get("/v1/providers").text
    assert "base_url" not in ok(user.get(f"/v1/providers/{name}"))


@pytest.mark.both_modes
def test_changes_reach_a_turn_that_is_running(api, model, actor):
    name, hold = add_provider(api, model), threading.Event()
    agent = actor(executor=through(name), tools={"add": function("add")})
    agent.says(Reply(calls=[call("add", {"a": 1})], hold=hold), "Done.")
    session = api.start(agent.file)
    session.send("Go.")
    agent.wait()
    ok(change(api, name, api_key=" new-key\n"))
    hold.set()
    session.settled()
    assert list(map(key_of, agent.requests)) == [f"key-of-{name}", "new-key"]

    ok(api.delete(f"/v1/providers/{name}"))
    assert failure(session)["code"] == "harness_not_configured"


def test_the_admin_says_who_may_use_a_provider(api, person, model, actor):
    ann, bob = person(), person()
    assert ok(ann.get("/v1/me"))
    name = add_provider(api, model, allowed_users=[ann.name])
    agent = actor(executor=through(name))
    refused = bob.start(agent.file)

    assert failure(refused)["code"] == "provider_not_allowed"
    assert name not in names(bob)
    assert agent.requests == []
    assert ann.start(agent.file).ask("Go.")
    assert api.start(agent.file).ask("Go.")
    ok(change(api, name, allowed_users=None))
    assert refused.ask("Again.")


def test_a_private_provider_is_its_owners_alone(api, person, model, actor):
    name, user = add_provider(api, model, private=True), person()
    agent = actor(executor=through(name))

    assert api.start(agent.file).ask("Go.")
    assert failure(user.start(agent.file))["code"] == "harness_not_configured"
    assert len(agent.requests) == 1
    at_loopback = {"name": "mine", "api": "responses", "base_url": model.url}
    assert user.post("/v1/providers", json=at_loopback).status_code == 403


def test_a_key_does_not_follow_a_provider_to_another_address(api, model):
    name = add_provider(api, model)

    for url in (f"{model.url}/other", None):
        assert "enter the API key again" in change(api, name, base_url=url).text
    ok(change(api, name, base_url=f" {model.url}/", api="chat_completions"))
    assert ok(change(api, name, base_url=f"{model.url}/other", api_key="other"))["has_api_key"]


def test_a_test_makes_one_call_and_hides_the_key(api, model):
    name = add_provider(api, model)
    path = f"/v1/providers/{name}/test"
    model.script("m", "OK", Reply(f"Wrong key: key-of-{name}", status=401))

    assert "Name a model" in api.post(path).text
    assert ok(api.post(path, json={"model": "m"}))["ok"]
    failed = ok(api.post(path, json={"model": "m"}))
    assert not failed["ok"]
    assert failed["code"] == "authentication_failed"
    assert "key-of" not in failed["message"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "my lab"}, "no spaces"),
        ({"api": "openai"}, "not a valid choice"),
        ({"base_url": "example.com/v1"}, "must look like"),
        ({"base_url": "https://me:secret@example.com"}, "no user name"),
        ({"base_url": "https://example.com/v1/chat/completions"}, "Leave /chat/completions off"),
        ({"api_key": "sk-…"}, "ASCII"),
        ({"api_key": ""}, "Give an API key"),
        ({"max_concurrency": 0}, "greater than or equal to 1"),
        ({"prices": {"m": {"input": 1}}}, "prices.m"),
        ({"prices": {"m": {"input": 1, "output": 1, "cached": 1}}}, "prices.m"),
        ({"allowed_users": ["nobody-at-all"]}, "no user named nobody-at-all"),
        ({"rpm": 5}, "no such field"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(api, fields, cause):
    body = {"name": "mistaken", "api": "responses", "api_key": "sk-hidden"} | fields
    refused = api.post("/v1/providers", json=body)

    assert refused.is_client_error
    assert cause in refused.text
    assert "sk-hidden" not in refused.text
    assert "mistaken" not in names(api)


def test_providers_from_the_environment_are_open_until_restricted(own_server, model, actor):
    env = {
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "plain",
        "OMNIGENT_PROVIDER_MY_LAB_BASE_URL": model.url,
        "OMNIGENT_PROVIDER_MY_LAB_API_KEY": "named",
    }
    server = own_server(env=env).start()
    admin, user = server.api(), server.api(user="ann")
    spellings = [{"auth": None}, *map(through, ["openai", "my-lab", "My_Lab", "my.lab"])]
    agents = [actor(executor=each) for each in spellings]
    sessions = [user.start(agent.file) for agent in agents]

    assert names(user) == ["openai", "my-lab"]
    assert all(session.ask("Go.") for session in sessions)
    assert [key_of(agent.requests[0]) for agent in agents] == ["plain"] * 2 + ["named"] * 3
    for name in names(admin):
        ok(change(admin, name, allowed_users=[]))
        assert admin.delete(f"/v1/providers/{name}").status_code == 409
    # Its own key would still reach the server's address, which may need no key at all.
    sessions.append(user.start(actor(executor={"auth": {"api_key": "mine"}}).file))
    assert {failure(session)["code"] for session in sessions} == {"provider_not_allowed"}
    assert admin.start(agents[0].file).ask("Go.")


def test_the_shipped_agents_run_on_the_default_model(own_server, model):
    server = own_server().start()
    admin, user = server.api(), server.api(user="ann")
    ids = {agent["name"]: agent["id"] for agent in ok(user.get("/v1/agents"))["data"]}
    assistant = user.create(agent_id=ids["assistant"])
    assert "Providers page" in failure(assistant)["message"]

    add_provider(admin, model, default_model="replaced")
    add_provider(admin, model, api="chat_completions", default_model="m")
    model.script("m", "Hello.")
    assert assistant.ask("Hi.") == "Hello."

    research = user.create(agent_id=ids["research-team"])
    asking = [
        calls(call(f"task_{name}", {"objective": "Go."})) for name in ("researcher", "checker")
    ]
    model.script("m", asking[0], "Found.", asking[1], "Supported.", "The brief.")
    assert research.ask("Why?") == "The brief."
    assert research.outputs() == ["Found.", "Supported."]

    review = user.create(agent_id=ids["code-review-team"])
    model.script("m", calls(send("bugs", "A diff."), send("security", "A diff.")))
    review.ask("Review this.")
    assert len(review.notices()) == 2
    assert list(review.get()["usage_by_model"]) == ["m"]
