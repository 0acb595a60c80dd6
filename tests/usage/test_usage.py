"""Each model call is one record, and counts once in every sum above it."""

import secrets

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.model import Reply, call

PRICE = {"price": {"input": 1000, "output": 2000}}
WORK = Reply(calls=[call("add", {"a": 1})], usage=(10, 5))


def clerk_of(actor, **keys):
    return actor("clerk", call="task", tools={"add": function("add")}, **keys)


def test_a_childs_calls_count_once_each_under_their_own_model(api, actor):
    clerk = clerk_of(actor, executor=PRICE).says(WORK, Reply("Two.", usage=(20, 8)))
    lead = actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Add.")))
    session = api.start(lead.file)
    session.ask("Go.")

    spent = session.get("/tasks")["data"][0]["usage"]
    assert spent["input_tokens"] == 30
    assert spent["output_tokens"] == 13
    snapshot = session.get()
    by_model = {name: used["total_tokens"] for name, used in snapshot["usage_by_model"].items()}
    assert by_model == {clerk.model_name: 43, lead.model_name: 30}
    assert snapshot["total_cost_usd"] == pytest.approx(0.056)
    records = session.get("/usage", order="asc")["data"]
    assert [(each["model"], each["input_tokens"]) for each in records[1:3]] == [
        (clerk.model_name, 10),
        (clerk.model_name, 20),
    ]
    assert len(records) == 4
    assert all(each["provider"] for each in records)
    assert len(session.children()[0].get("/usage")["data"]) == 2


def test_one_childs_calls_on_two_models_keep_their_own_model_and_provider(api, actor):
    spare = actor("spare").says(Reply("Two.", usage=(20, 8)))
    clerk = clerk_of(actor, executor={"fallback_models": [spare.model_name]})
    clerk.says(WORK).always(Reply(status=503))
    script = {
        "harness": "scripted",
        "script": [{"calls": [{"tool": "task_clerk", "args": {"objective": "Add."}}]}],
    }
    session = api.start({**actor("lead", tools={"clerk": clerk}).file, "executor": script})
    session.ask("Go.")

    first, *childs, _ = session.get("/usage", order="asc")["data"]
    assert [(each["model"], each["input_tokens"], each["output_tokens"]) for each in childs] == [
        (clerk.model_name, 10, 5),
        (spare.model_name, 20, 8),
    ]
    assert first["provider"] == "scripted"
    assert childs[0]["provider"] == "127.0.0.1"


def test_a_failed_child_keeps_its_spend_which_is_published_first(api, actor):
    clerk = clerk_of(actor).says(WORK, Reply("Down.", status=400))
    session = api.start(
        actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Add."))).file
    )

    with session.stream() as stream:
        session.send("Go.")
        (failed,) = stream.wait("session.task.failed")

    before = stream.events[stream.events.index(failed) - 1]
    assert (
        before["usage_by_model"][clerk.model_name]["total_tokens"]
        == failed["usage"]["total_tokens"]
        == 15
    )


def test_unreadable_storage_fails_the_child_and_its_spend_still_counts(server, api, actor):
    marker = secrets.token_hex().encode()

    def lose_the_file(asked):
        for path in (server.data / "files").glob("*/*"):
            if path.read_bytes() == marker:
                path.unlink()
        return WORK

    clerk = actor("clerk", tools={"add": function("add")}).says(lose_the_file)
    lead = actor("lead", tools={"clerk": clerk})
    session = api.start(lead.file)
    file_id = session.attach("notes.txt", marker).json()["id"]
    lead.says(calls(send("clerk", {"input": "Read.", "file_ids": [file_id]})))
    session.ask("Go.")

    (outcome,) = session.get("/tasks")["data"]
    assert outcome["status"] == "failed"
    assert outcome["usage"]["total_tokens"] == 15
    assert "storage" in outcome["error"]


def test_without_task_events_usage_still_counts(api, actor):
    clerk = clerk_of(actor, task_events=False)
    session = api.start(
        actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Add."))).file
    )

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="idle")

    assert not [type_ for type_ in stream.types if ".task." in type_]
    assert session.get()["usage_by_model"][clerk.model_name]["total_tokens"] == 15


def test_the_report_sums_a_users_trees_and_keeps_what_a_deleted_child_spent(server):
    script = {"harness": "scripted", **PRICE}
    clerk = {"type": "agent", "call": "task", "description": "Helps.", "executor": script}
    steps = [{"calls": [{"tool": "task_clerk", "args": {"objective": "Help."}}]}, "Done."]
    api = server.api(user=f"{secrets.token_hex(4)}@example.com")
    session = api.start(
        {
            "name": "lead",
            "prompt": "Lead.",
            "executor": script | {"script": steps},
            "tools": {"clerk": clerk},
        }
    )
    session.ask("Go.")
    api.delete(session.children()[0].path).raise_for_status()

    report, cost = api.get("/v1/usage").json(), session.get()["total_cost_usd"]

    assert cost > 0
    assert report["total_cost_usd"] == report["cost_last_7d"] == pytest.approx(cost)
    assert sum(day["model_calls"] for day in report["daily_costs"]) == 3
    assert [(row["id"], row["cost_usd"]) for row in report["sessions"]] == [(session.id, cost)]
