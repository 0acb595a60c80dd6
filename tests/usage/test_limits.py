"""Limits on a tree's depth, size and spending."""

import threading

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.api import bundle, ok
from tests.support.model import Reply, call
from tests.support.providers import add_provider, through

PRICE = {"price": {"input": 1000, "output": 2000}}  # Two cents a call.
WORK = Reply(calls=[call("add", {"a": 1})])


def tree_of(session):
    return [session, *(member for child in session.children() for member in tree_of(child))]


@pytest.mark.parametrize(
    ("limits", "size", "named"),
    [({"max_sessions": 20}, 20, "max_sessions (20)"), ({"max_depth": 2}, 13, "max_depth (2)")],
)
def test_a_team_in_which_everyone_spawns_three_more_stops_at_the_cap(
    api, actor, limits, size, named
):
    agent = actor(spawn=True, limits=limits)
    session = api.start(agent.file)
    arguments = {"agent_id": session.get()["agent_id"], "message": "Multiply."}
    agent.always(
        lambda asked: (
            "Done."
            if asked.outputs
            else calls(*(call("sys_session_create", arguments) for _ in range(3)))
        )
    )

    session.ask("Multiply.")

    members = tree_of(session)
    assert len(members) == size
    refusals = [
        output for member in members for output in member.outputs() if output.startswith("Error: ")
    ]
    assert len(refusals) == 3 * size - (size - 1)
    assert all(named in refusal for refusal in refusals)


def test_subtasks_that_do_not_all_fit_start_none(api, actor):
    agent = actor(subtasks=True, limits={"max_sessions": 3})
    session = api.start(agent.says(calls(call("run_subtasks", {"tasks": list("abc")}))).file)
    session.ask("Go.")

    assert "max_sessions (3)" in session.outputs()[0]
    assert session.children() == []


def test_the_server_has_a_default_depth(api, actor):
    session = api.start(actor().file)
    body = {"agent_id": session.get()["agent_id"]}
    for _ in range(8):
        session = api.create(parent_session_id=session.id, **body)

    answer = api.post("/v1/sessions", json=body | {"parent_session_id": session.id})

    assert answer.status_code == 409
    assert answer.json()["error"]["code"] == "limit_exceeded"


def test_a_sub_agents_max_sessions_caps_how_many_work_at_once(api, actor):
    lead = actor("lead", tools={"scout": actor("scout", max_sessions=2)})
    session = api.start(lead.says(calls(*(send("scout", "Go.", title) for title in "abca"))).file)
    session.ask("Go.")

    assert ["max_sessions (2)" in output for output in session.outputs()] == [
        False,
        False,
        True,
        False,
    ]
    lead.says(calls(send("scout", "Go.", "c")))
    session.ask("Now there is room.")
    assert len(session.children()) == 3


@pytest.mark.both_modes
@pytest.mark.parametrize(
    ("limit", "low", "high"), [("max_tokens", 60, 1000), ("max_cost_usd", 0.079, 5)]
)
def test_a_spent_budget_pauses_the_tree_until_it_is_raised(api, actor, limit, low, high):
    clerk = actor("clerk", PRICE, call="task", tools={"add": function("add")}).says(
        *[WORK] * 5, "Sum."
    )
    lead = actor("lead", PRICE, tools={"clerk": clerk}, limits={limit: low})
    session = api.start(lead.says(calls(task("clerk", "Add.")), "Finished.").file)
    session.send("Go.")

    error = session.settled("failed")["last_task_error"]
    assert error["code"] == "budget_exceeded"
    assert limit in error["message"]
    assert len(lead.requests) == 1
    assert len(clerk.requests) == 3
    assert (
        session.patch(limits={limit: low / 2 if limit == "max_cost_usd" else 30}).json()["status"]
        == "failed"
    )

    raised = session.patch(limits={limit: high}).json()

    assert raised["status"] == "running"
    assert raised["limits"] == {limit: high}
    assert session.settled()["last_task_error"] is None
    assert session.outputs() == ["Sum."]
    assert session.texts("assistant") == ["Finished."]
    assert len(clerk.requests) == 6


def test_a_budget_overshoots_by_no_more_than_the_calls_in_flight(api, actor):
    release = threading.Event()
    scout = actor("scout", tools={"add": function("add")}).always(
        Reply(calls=WORK.calls, hold=release)
    )
    lead = actor("lead", tools={"scout": scout}, limits={"max_tokens": 40})
    session = api.start(lead.says(calls(*(send("scout", "Go.") for _ in range(4)))).file)
    session.send("Go.")
    scout.wait(4)
    session.wait(lambda now: now["active_response_id"] is None)

    release.set()
    session.wait(lambda _: all(row["last_task_error"] for row in session.child_rows()))

    assert len(lead.requests) == 2
    assert len(scout.requests) == 4
    assert session.get()["last_task_error"]["code"] == "budget_exceeded"
    session.event("stop_session")
    assert {member.get()["status"] for member in tree_of(session)} == {"idle"}


@pytest.mark.parametrize(("limit", "made"), [(8005, 2), (8010, 3)])
def test_a_spent_budget_stops_a_summary_and_the_call_after_it(api, actor, limit, made):
    agent = actor(executor={"context_window": 10_000}, limits={"max_tokens": 15 + limit})
    session = api.start(agent.says("One.", Reply("Two.", usage=(8000, 5)), "Gist.", "Three.").file)
    session.ask("First.")
    session.ask("Second.")
    session.send("Third.")

    assert session.settled("failed")["last_task_error"]["code"] == "budget_exceeded"
    assert len(agent.requests) == made
    session.patch(limits={"max_tokens": 100_000})
    session.settled()
    assert session.texts("assistant")[-1] == "Three."


def test_a_budget_that_is_raised_in_the_agent_file_holds_from_the_next_message(api, actor):
    agent = actor(tools={"add": function("add")}, limits={"max_tokens": 1}).says(WORK, "Two.")
    session = api.start(agent.file)
    session.send("Add.")
    session.settled("failed")

    agent.keys["limits"] = {"max_tokens": 1000}
    ok(api.put(f"{session.path}/agent", files={"bundle": ("agent.tar.gz", bundle(agent.file))}))
    session.ask("Go on.")

    assert session.texts("assistant")[0] == "Two."


@pytest.mark.parametrize(
    ("budget", "named"),
    [
        ('{"max_cost": 1}', "max_cost"),
        ('{"max_cost_usd": 0}', "max_cost_usd"),
        ('{"ask_thresholds_usd": [1e999]}', "finite"),
    ],
)
def test_a_bad_cost_budget_starts_no_child(api, actor, budget, named):
    arguments = f'{{"agent": "scout", "args": {{"input": "Go.", "cost_budget": {budget}}}}}'
    lead = actor("lead", tools={"scout": actor("scout")})
    session = api.start(lead.says(calls(call("sys_session_send", arguments))).file)
    session.ask("Go.")

    assert session.outputs()[0].startswith("Error: ")
    assert named in session.outputs()[0]
    assert session.children() == []


def test_a_child_takes_a_budget_but_no_limit_that_it_could_not_keep(api, actor):
    root = api.start(actor().file)
    under = {"agent_id": root.get()["agent_id"], "parent_session_id": root.id}
    child = api.create(**under, limits={"max_tokens": 5})

    for answer in (
        child.patch(limits={"max_depth": 1}),
        api.post("/v1/sessions", json=under | {"limits": {"max_sessions": 1}}),
    ):
        assert answer.status_code == 400
        assert "top-level session" in answer.json()["error"]["message"]
    assert child.get()["limits"] == {"max_tokens": 5}


def test_a_sends_cost_budget_fails_that_child_alone(api, actor):
    scout = actor("scout", PRICE, tools={"add": function("add")}).always(WORK)
    message = {"input": "Go.", "cost_budget": {"max_cost_usd": 0.05}}
    session = api.start(
        actor("lead", tools={"scout": scout}).says(calls(send("scout", message))).file
    )
    session.ask("Go.")

    assert len(scout.requests) == 3
    assert "(failed)" in session.notices()[0]
    assert "max_cost_usd is 0.05" in session.notices()[0]


def test_a_cost_limit_on_a_model_with_no_price_says_how_to_give_one(api, actor):
    agent = actor(limits={"max_cost_usd": 1})
    session = api.start(agent.file)
    session.send("Go.")

    assert "executor.price" in session.settled("failed")["last_task_error"]["message"]
    assert agent.requests == []


@pytest.mark.parametrize(
    ("key", "value"),
    [("max_depth", 65), ("max_sessions", 0), ("max_cost_usd", -1), ("max_tokens", "lots")],
)
def test_a_bad_limit_is_refused_by_its_key(api, actor, key, value):
    answer = api.upload(actor(limits={key: value}).file)
    assert answer.status_code == 400
    assert f"limits.{key}" in answer.json()["error"]["message"]

    answer = api.start(actor().file).patch(limits={key: value})
    assert answer.status_code == 422
    assert answer.json()["detail"][0]["loc"] == ["body", "limits", key]


def test_a_fallback_model_takes_over_when_retries_run_out(api, actor):
    spare = actor("spare").says("From the spare.")
    agent = actor(executor={"fallback_models": [spare.model_name]}).always(Reply(status=503))
    session = api.start(agent.file)

    assert session.ask("Go.") == "From the spare."
    assert len(agent.requests) == 3
    assert list(session.get()["usage_by_model"]) == [spare.model_name]


@pytest.mark.both_modes
def test_an_admins_limits_hold_on_both_databases(api, person, actor, model):
    provider = add_provider(api, model, prices={"*": PRICE["price"]})
    user, agent = person(), actor(executor=through(provider)).always("Hello.")
    session, limits = user.start(agent.file), f"/v1/users/{user.name}/limits"
    ok(api.put(limits, json={"max_cost_usd_per_month": 0.02, "max_storage_mb": 0.001}))
    ok(session.attach("a.txt", b"a" * 1000))
    assert session.attach("b.txt", b"b" * 1000).status_code == 413
    session.ask("One.")

    session.send("Two.")
    session.wait(lambda now: now["outcome"] == "over_budget")
    assert len(agent.requests) == 1
    ok(api.put(limits, json={"max_cost_usd_per_month": 1}))
    session.settled()

    ok(user.delete(session.path))
    assert ok(user.get(limits))["quotas"][0]["used"] == pytest.approx(0.04)
    assert user.get("/v1/usage.csv").text.count(agent.model_name) == 2
