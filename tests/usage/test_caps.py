"""An admin's caps bind users who are not admins, whatever they try, on the server's key."""

import base64
import csv
import io
import json
import secrets
import sqlite3
import threading
from contextlib import closing

import pytest
from PIL import Image

from tests.support.agents import Actor, calls, send
from tests.support.api import Session, ok
from tests.support.model import Reply, ScriptedModel, call
from tests.support.policies import declared, posted
from tests.support.servers import Server
from tests.support.using import WRITABLE, shell, use
from tests.support.waiting import until

CENT = {"input": 1000, "output": 0}  # For a call that reads 10 tokens.
LOOP = Reply(calls=[call("sys_timer_cancel", {"timer_id": "none"})])
JUDGE, LISTED = "gpt-4o-mini", "gpt-4o"
CEILINGS = {
    "OMNIGENT_CEILING_SESSIONS": "3",
    "OMNIGENT_CEILING_DEPTH": "2",
    "OMNIGENT_CEILING_ITERATIONS": "8",
    "OMNIGENT_MIN_TIMER_SECONDS": "0.05",
}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model
    assert model.rejected == []


@pytest.fixture(scope="module")
def shared_servers(tmp_path_factory, model):
    env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "ours", "OMNIGENT_POLICY_MODEL": JUDGE}
    server = Server(tmp_path_factory.mktemp("caps"), env=env | CEILINGS).start()
    yield lambda mode: server
    server.close()


@pytest.fixture
def user(server):
    with server.api(name := f"user-{secrets.token_hex(4)}") as client:
        client.limits = f"/v1/users/{ok(client.get('/v1/me')) and name}/limits"
        client.name = name
        yield client


@pytest.fixture
def agent(api, model):
    """Makes an agent on the server's provider, where the admin has priced a call at a cent."""
    name = f"team-{secrets.token_hex(4)}"
    provider = {"name": name, "api": "responses", "base_url": model.url, "api_key": "ours"}
    ok(api.post("/v1/providers", json=provider | {"prices": {"*": CENT}}))

    def make(role="agent", executor=None, **keys):
        auth = {"auth": {"type": "provider", "name": name}}
        return Actor(model, role, auth | (executor or {}), **{"timers": True, **keys})

    return make


@pytest.fixture
def cap(api, user):
    def put(path=user.limits, **limits):
        return ok(api.put(path, json=limits))

    yield put
    put("/v1/limits/default")
    put("/v1/limits/server")


def on_environment_key(model, /, **executor):
    actor = Actor(model, executor=executor)
    del actor.executor["auth"]
    return actor


def paused(session):
    return session.wait(lambda now: now["outcome"] == "over_budget")["last_task_error"]


def spent(user):
    return ok(user.get("/v1/usage"))["cost_today"]


def exported(client, **params):
    text = client.get("/v1/usage.csv", params=params).content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def sql(server, statement, *parameters):
    with closing(sqlite3.connect(server.data / "omnigent.sqlite3", timeout=30)) as db, db:
        db.execute(statement, parameters)


@pytest.mark.parametrize(
    ("path", "limit"),
    [(None, "max_cost_usd_per_day"), ("/v1/limits/default", "max_cost_usd_per_month")],
)
def test_a_loop_pauses_at_the_cap_and_goes_on_when_it_is_raised(user, agent, cap, path, limit):
    cap(path or user.limits, **{limit: 0.05})
    looping = agent().says(*[LOOP] * 6, "Done.")
    session = user.start(looping.file)
    session.send("Go.")

    assert limit in paused(session)["message"]
    assert len(looping.requests) == 5
    assert ok(user.get(user.limits))["quotas"] == [
        {"name": limit, "scope": "user", "limit": 0.05, "used": 0.05, "left": 0}
    ]
    assert session.patch(limits={"max_cost_usd": 100}).json()["outcome"] == "over_budget"
    assert limit in session.post("/events", {"type": "retry"}).json()["error"]["message"]
    assert user.put(user.limits, json={}).status_code == 403

    cap(**{limit: 1})

    session.settled()
    assert session.texts("assistant") == ["Done."]
    assert len(looping.requests) == 7


def test_a_timer_stops_at_the_cap_and_the_next_day_resumes_it(server, user, agent, cap):
    cap(max_cost_usd_per_day=0.04)
    timer = call("sys_timer_set", {"seconds": 0.05, "repeat": True})
    ticking = agent().says(calls(timer)).always("Tick.")
    session = user.start(ticking.file)
    session.send("Go.")
    paused(session)
    assert len(ticking.requests) == 4

    yesterday = "finished_at = datetime(finished_at, '-1 day')"
    sql(server, f"UPDATE sessions_app_usage SET {yesterday} WHERE root_id = ?", session.id)

    ticking.wait(8)
    paused(session)
    assert len(ticking.requests) == 8


def test_spending_outlives_its_session(user, agent, cap):
    cap(max_cost_usd_per_day=0.01)
    talker = agent().always("Hello.")
    first = user.start(talker.file)
    first.ask("Hi.")
    ok(user.delete(first.path))

    second = user.start(talker.file)
    second.send("Hi.")

    paused(second)
    assert len(talker.requests) == 1
    assert spent(user) == pytest.approx(0.01)
    assert "Left today" in user.get("/usage").text


def test_a_team_overshoots_only_by_its_calls_in_flight(user, agent, cap):
    cap(max_cost_usd_per_day=0.03)
    release = threading.Event()
    scout = agent("scout").always(Reply(calls=LOOP.calls, hold=release))
    lead = agent("lead", tools={"scout": scout})
    lead.says(calls(send("scout", "Go.", "a"), send("scout", "Go.", "b")))
    session = user.start(lead.file)
    session.send("Go.")
    scout.wait(2)
    session.wait(lambda now: now["active_response_id"] is None)

    release.set()
    session.wait(lambda _: all(row["last_task_error"] for row in session.child_rows()))

    assert len(scout.requests) == 2
    assert paused(session)["cap"] == "user"


def test_a_retry_is_not_sent_once_the_cap_is_reached(user, agent, cap):
    release = threading.Event()
    flaky = agent().says(Reply("Busy.", status=500, hold=release), "Done.")
    session = user.start(flaky.file)
    session.send("Go.")
    flaky.wait()

    cap(max_cost_usd_per_day=0)
    release.set()

    paused(session)
    assert len(flaky.requests) == 1


def test_the_servers_cap_stops_its_own_keys_and_no_user_can_inflate_it(api, user, agent, cap):
    cap("/v1/limits/server", max_cost_usd_per_day=10**6)
    (quota,) = ok(api.get(user.limits))["quotas"]
    cap("/v1/limits/server", max_cost_usd_per_day=quota["used"] + 0.005)
    dear = {"harness": "scripted", "price": {"input": 10**6, "output": 10**6}}
    own = user.start({"name": "own", "prompt": "Hi.", "executor": dear})
    own.ask("This costs the server nothing.")

    session = user.start(agent().always("Hello.").file)
    session.ask("One.")
    session.send("Two.")

    assert paused(session)["cap"] == "server"
    bill = f"${quota['used'] + 0.01:.2f} on the server's keys"
    assert bill in api.get("/usage/everyone").text
    own.ask("And it still works.")
    assert ok(user.get(user.limits))["quotas"] == []
    cap("/v1/limits/server")
    session.settled()


def test_a_users_price_and_billing_options_are_ignored_on_the_servers_key(user, model):
    options = {"service_tier": "priority", "background": True, "temperature": 0.5}
    free = on_environment_key(model, model=LISTED, price={"input": 0, "output": 0}, extra=options)
    model.always(LISTED, "Hello.")

    made = ok(user.upload(free.file))
    Session(user, made["session_id"]).ask("Hi.")

    assert "executor.price is ignored" in made["warnings"][0]
    assert spent(user) > 0
    assert options.keys() & model.requests(LISTED)[-1].body.keys() == {"temperature"}


def test_an_admins_price_does_not_cover_another_model_that_a_user_picks(
    api, server, user, model, tmp_path
):
    free = on_environment_key(model, price={"input": 0, "output": 0}).always("Hello.")
    (tmp_path / "a.yaml").write_text(json.dumps(free.file))
    agent_id = server.manage("install", tmp_path / "a.yaml").stdout.split()[-1]
    model.always(LISTED, "Hello.")

    user.create(agent_id=agent_id).ask("Hi.")
    assert spent(user) == 0
    user.create(agent_id=agent_id, model_override=LISTED).ask("Hi.")
    assert spent(user) > 0


def test_under_a_cap_a_model_with_no_price_is_refused(user, model, cap):
    cap(max_cost_usd_per_month=5)
    unknown = on_environment_key(model, price=CENT)
    session = user.start(unknown.file)
    session.send("Hi.")

    error = session.settled("failed")["last_task_error"]

    assert error["code"] == "price_unknown"
    assert unknown.model_name in error["message"]
    assert unknown.requests == []


def test_an_answer_that_is_interrupted_is_still_charged(user, agent):
    release = threading.Event()
    session = user.start(agent().says(Reply("Nearly all of it.", stall=release)).file)
    with session.stream() as stream:
        session.send("Go.")
        stream.wait("response.output_text.delta")
        session.event("interrupt")

    (row,) = until(lambda: exported(user), "a row in the ledger")
    release.set()

    assert row["estimated"] == "True"
    assert float(row["cost_usd"]) > 0


def test_an_answer_that_comes_with_no_usage_is_still_charged(user, agent):
    user.start(agent().says(Reply("Free of charge?", usage=(0, 0))).file).ask("Go.")

    (row,) = (row for row in exported(user) if float(row["cost_usd"] or 0))
    assert row["estimated"] == "True"


def test_an_answer_with_no_usage_counts_its_arguments_against_the_budget(user, agent):
    long_call = call("sys_timer_cancel", {"timer_id": "four" * 1000})
    unreported = agent(limits={"max_cost_usd": 0.01}).always(Reply(calls=[long_call], usage=(0, 0)))
    session = user.start(unreported.file)
    session.send("Go.")

    paused(session)

    (row,) = exported(user)
    assert int(row["output_tokens"]) == pytest.approx(1000, abs=20)
    assert len(unreported.requests) == 1


def test_a_refused_request_is_not_charged_for_the_text_of_the_one_before(api, user, agent):
    searching = agent()
    path = f"/v1/providers/{searching.executor['auth']['name']}"
    ok(api.patch(path, json={"api": "anthropic"}))
    searching.says(Reply(reasoning="Searching.", ending="pause_turn"), Reply("No.", status=401))
    session = user.start(searching.file)

    session.send("Go.")

    session.settled("failed")
    assert [(row["input_tokens"], row["estimated"]) for row in exported(user)] == [("10", "False")]


def test_a_servers_cost_policy_stops_model_calls_and_survives_a_deletion(api, user, agent):
    policy = posted("cost.user_daily_cost_budget", max_cost_usd=0.03) | {"name": "daily"}
    path = f"/v1/policies/{ok(api.post('/v1/policies', json=policy))['id']}"
    looping = agent().always(LOOP)
    try:
        session = user.start(looping.file)
        assert "cost budget is $0.03" in session.ask("Go.")
        assert len(looping.requests) == 3
        ok(user.delete(session.path))
        assert user.start(looping.file).send("Again.")["denied"]
    finally:
        api.delete(path)


def test_a_cost_policy_stops_the_model_calls_of_a_repeating_timer(user, agent):
    budget = declared("cost.user_daily_cost_budget", max_cost_usd=0.03)
    timer = call("sys_timer_set", {"seconds": 0.05, "repeat": True})
    ticking = agent(policies={"budget": budget}).says(calls(timer)).always("Tick.")
    session = user.start(ticking.file)
    session.send("Go.")

    until(lambda: str(session.items()).count("cost budget is") >= 3, "three denied ticks")

    assert len(ticking.requests) == 3
    ok(user.delete(session.path))


def test_a_summary_waits_at_the_cap_and_is_recorded(user, agent, cap):
    cap(max_cost_usd_per_day=0.01)
    talker = agent().says("Hello.", "They greeted each other.")
    session = user.start(talker.file)
    session.ask("Hi.")

    session.event("compact")
    paused(session)
    assert len(talker.requests) == 1
    cap()

    session.settled()
    assert [row["purpose"] for row in exported(user)] == ["turn", "summary"]
    assert spent(user) == pytest.approx(0.02)


def test_a_providers_price_comes_before_the_cost_that_it_reports(api, user, model):
    provider = {"name": "openrouter", "api": "chat_completions", "base_url": model.url}
    ok(api.post("/v1/providers", json=provider | {"api_key": "ours", "prices": {"*": CENT}}))
    routed = Actor(model, executor={"auth": {"type": "provider", "name": "openrouter"}})

    user.start(routed.says(Reply("Hello.", more_usage={"cost": 0})).file).ask("Hi.")

    assert spent(user) == pytest.approx(0.01)


def test_a_cost_policy_stops_an_expensive_fallback_and_not_the_cheap_model(user, agent, model):
    budget = declared("cost.cost_budget", max_cost_usd=0.01, expensive_models=["dear"])
    cheap = agent("cheap", {"fallback_models": ["dear"]}, policies={"budget": budget})
    session = user.start(cheap.says("One.", "Two.", Reply("Gone.", status=404)).file)

    assert [session.ask("Go.") for _ in range(2)] == ["One.", "Two."]
    assert "cost budget" in session.ask("Go.")
    assert model.requests("dear") == []


def test_a_policys_model_calls_are_recorded_and_capped(user, agent, model, cap):
    cap(max_cost_usd_per_day=0.01)
    model.always(JUDGE, '{"action": "allow"}')
    judged = agent(policies={"nice": {"type": "prompt", "prompt": "Be nice."}}).says("Hello.")
    session = user.start(judged.file)
    session.send("Hi.")

    paused(session)  # The answer is kept until it can be judged.
    assert "cap is reached" in user.start(judged.file).send("Hi.")["reason"]
    assert [row["purpose"] for row in exported(user)] == ["policy", "turn"]

    cap()
    session.settled()
    assert session.texts("assistant") == ["Hello."]
    assert len(judged.requests) == 1


def test_a_providers_test_is_recorded_and_capped(api, agent, model, cap):
    tested = agent().always("OK.")
    path = f"/v1/providers/{tested.executor['auth']['name']}/test"

    assert ok(api.post(path, json={"model": tested.model_name}))["ok"]
    cap("/v1/limits/server", max_cost_usd_per_day=0.01)
    assert ok(api.post(path, json={"model": tested.model_name}))["code"] == "budget_exceeded"

    assert len(tested.requests) == 1
    assert exported(api)[-1]["purpose"] == "provider_test"


def test_a_tool_call_waits_until_a_policy_can_judge_it(user, agent, model, cap):
    cap(max_cost_usd_per_day=0.01)
    model.always(JUDGE, '{"action": "allow"}')
    policy = {"type": "prompt", "prompt": "Be nice.", "on": ["tool_call", "tool_result"]}
    session = user.start(agent(policies={"nice": policy}).says(LOOP, "Done.").file)
    session.send("Go.")
    paused(session)

    cap()

    session.settled()
    assert session.texts("assistant") == ["Done."]
    assert "policy" not in session.outputs()[0]


def test_a_cap_that_is_reached_between_two_policies_denies_nothing(user, agent, model, cap):
    model.always(JUDGE, '{"action": "allow"}')
    policies = {name: {"type": "prompt", "prompt": f"Be {name}."} for name in ("nice", "brief")}
    may_answer = threading.Event()
    judged = agent(policies=policies).says(Reply("Hello.", hold=may_answer))
    session = user.start(judged.file)
    session.send("Hi.")
    judged.wait()
    before = len(exported(user))
    cap(max_cost_usd_per_day=spent(user) + 0.010001)  # For the answer, and less than one verdict.
    may_answer.set()
    paused(session)
    assert [row["purpose"] for row in exported(user)[before:]] == ["turn", "policy"]

    cap()

    session.settled()
    assert session.texts("assistant") == ["Hello."]


def test_the_export_keeps_text_as_text_and_others_spending_private(api, user, agent):
    formula = '=HYPERLINK("x"),\nZoë'
    session = user.start(agent().file)
    ok(session.patch(model_override=formula))
    session.ask("Hi.")

    (row,) = exported(user)

    assert row["model"] == f"'{formula}"
    assert row["username"] == user.name
    assert float(row["cost_usd"]) == pytest.approx(0.01)
    assert row in exported(api, everyone=True)
    assert row not in exported(api)
    assert exported(user, since="2999-01-01") == []
    assert user.get("/v1/usage.csv?everyone=true").status_code == 403


@pytest.mark.parametrize("value", [-1, "nan", True, 1e30, [1]])
def test_a_bad_limit_changes_nothing(api, user, cap, value):
    cap(max_storage_mb=1)
    assert api.put(user.limits, json={"max_cost_usd_per_day": value}).status_code == 422
    assert api.put(user.limits, json={"max_cost_per_day": 1}).status_code == 422
    assert ok(user.get(user.limits))["max_storage_mb"] == 1


def test_the_storage_quota_counts_all_sessions_and_a_copy_once(server, user, agent, cap):
    cap(max_storage_mb=1)
    first, second = (user.start(agent().file) for _ in range(2))
    text = b"a" * 600_000
    ok(first.attach("a.txt", text))
    fork = Session(user, ok(first.post("/fork", {}))["id"])
    ok(second.attach("small.txt", b"a" * 400_000))
    blobs = set((server.data / "files").glob("*/*"))

    refused = second.attach("b.txt", text)

    assert refused.status_code == 413
    assert "max_storage_mb" in refused.json()["error"]["message"]
    assert set((server.data / "files").glob("*/*")) == blobs
    ok(user.delete(first.path))
    ok(user.delete(fork.path))
    ok(second.attach("b.txt", text))


def test_an_image_that_a_tool_reads_must_fit_the_storage_quota(user, agent, cap, bubblewrap):
    painter = agent(os_env=WRITABLE)
    session = user.start(painter.file)
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    paint = shell(f"echo {base64.b64encode(png.getvalue()).decode()} | base64 -d > a.png")
    cap(max_storage_mb=0)

    _, read = use(session, painter, paint, call("sys_os_read", {"path": "a.png"}))

    assert "max_storage_mb" in read["content"]
    assert ok(user.get(user.limits))["quotas"][0]["used"] == 0


def test_ceilings_refuse_a_file_or_a_request_that_asks_for_more(user, agent):
    session = user.start(agent().file)
    refusals = [
        user.upload(agent(limits={"max_sessions": 10**6}).file),
        user.upload(agent(tools={"a": agent("a", {"max_iterations": 10**9})}).file),
        user.upload(agent().file, limits={"max_depth": 3}),
        session.patch(limits={"max_sessions": 4}),
        user.post(
            "/v1/runs",
            json={"agent": session.get()["agent_id"], "input": "Hi", "limits": {"max_depth": 3}},
        ),
    ]
    for refusal in refusals:
        assert refusal.status_code == 400, refusal.text
        assert "allows at most" in refusal.json()["error"]["message"]


def test_the_ceiling_on_depth_lowers_the_default(user, agent):
    root = user.start(agent().file)
    agent_id = root.get()["agent_id"]
    child = user.create(agent_id=agent_id, parent_session_id=root.id)
    grandchild = user.create(agent_id=agent_id, parent_session_id=child.id)

    body = {"agent_id": agent_id, "parent_session_id": grandchild.id}
    assert "max_depth (2)" in user.post("/v1/sessions", json=body).text


def test_ceilings_lower_the_defaults_and_an_admins_file(api, agent):
    scout = agent("scout").always("Done.")
    lead = agent("lead", tools={"scout": scout}, limits={"max_sessions": 50}).always(LOOP)
    timer = call("sys_timer_set", {"seconds": 0.001})
    lead.says(calls(timer, *(send("scout", "Go.", title) for title in "abc")))
    made = ok(api.upload(lead.file))
    session = Session(api, made["session_id"])
    session.send("Go.")

    session.wait(lambda _: any("8 model calls" in e["message"] for e in session.items("error")))

    assert "allows at most 3" in made["warnings"][0]
    assert "at least 0.05 seconds" in session.outputs()[0]
    assert len(session.children()) == 2
    ok(api.delete(session.path))
