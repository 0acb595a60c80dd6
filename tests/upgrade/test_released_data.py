"""What the release stored reads the same after an upgrade, and its open work finishes once."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from copy import deepcopy
from types import SimpleNamespace

import psycopg
import pytest

from omnigent.server.startup import SHIPPED_AGENTS
from tests.support import event_schema
from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.database import execute
from tests.support.model import ScriptedModel
from tests.support.servers import Server
from tests.support.waiting import until
from tests.upgrade import stored

SOURCES = [
    "sqlite",
    "postgres",
    "backup-to-sqlite",
    pytest.param("backup-to-postgres", marks=pytest.mark.long),
]
CHECK_INVARIANTS = """
from sessions_app.lifecycle.invariants import invariants
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session

for root in list(Session.objects.filter(depth=0)):
    with locked(root.id) as tree:
        for problem in invariants(tree):
            print(f"{root.agent.name}: {problem}")
"""


def broken_invariants(server):
    checked = server.manage("shell", "--no-imports", "--command", CHECK_INVARIANTS)
    assert checked.returncode == 0, checked.stderr
    return checked.stdout.splitlines()


@pytest.fixture(scope="module", params=SOURCES)
def upgraded(request, tmp_path_factory):
    """A running server with the release's data, and what it answered before any work went on."""
    mode = "postgres" if request.param.endswith("postgres") else "default"
    database = "postgres" if request.param == "postgres" else "sqlite"
    recorded, folder = stored.recorded(database), tmp_path_factory.mktemp("upgrade")
    with (
        ScriptedModel() as model,
        closing(Server(folder, mode, flags=(), env=stored.settings(model))) as server,
    ):
        if request.param == database:
            stored.unpack(server, database)
        else:
            restored = server.manage("restore", stored.FOLDER / "sqlite" / "backup.tar.gz")
            assert restored.returncode == 0, restored.stderr
        stored.renew_deadlines(server)
        with stored.reader(server) as api:
            answers = {path: stored.answer_to(api, path) for path in recorded["answers"]}
            roots = recorded["roots"].items()
            streams = {name: stored.replay(server, api, root_id) for name, root_id in roots}
        broken_at_first = broken_invariants(server)
        model.script("chat_with_child-child", "The report.", "Fine, thanks.")
        model.script("question_to_parent", calls(send("child", "Blue.", "one")))
        for name in recorded["roots"]:
            model.always(name, "Done.")
            model.always(f"{name}-child", "The report.")
        with server.start().api() as api:
            yield SimpleNamespace(
                server=server,
                api=api,
                model=model,
                recorded=recorded,
                answers=answers,
                streams=streams,
                broken_at_first=broken_at_first,
            )
            assert broken_invariants(server) == []
    assert "Traceback" not in server.output, server.output
    assert model.rejected == []


@pytest.fixture
def scene(upgraded):
    """Gives a scene's root. Its `model_calls()` counts those of the root and of its child."""

    def get(name):
        session = Session(upgraded.api, upgraded.recorded["roots"][name])
        session.requests = lambda: upgraded.model.requests(name)
        session.child_requests = lambda: upgraded.model.requests(f"{name}-child")
        session.model_calls = lambda: (len(session.requests()), len(session.child_requests()))
        return session

    return get


def differences(old, new, place=""):
    """Where `new` does not say what `old` said. It may have further keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "<missing>"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif old != new:
        yield f"{place}: {old!r} became {new!r}"


def task_states(session):
    return [task["status"] for task in session.get("/tasks")["data"]]


def first_answer(upgraded, name, route=""):
    return upgraded.answers[f"/v1/sessions/{upgraded.recorded['roots'][name]}{route}"]["body"]


def test_the_api_gives_the_same_answers(upgraded):
    assert {answer["status"] for answer in upgraded.recorded["answers"].values()} == {200}
    answers = deepcopy(upgraded.answers)
    installed = answers["/v1/agents"]["body"]
    released, *shipped_since = installed["data"]  # The released one is still the first.
    assert [agent["name"] for agent in shipped_since] == list(SHIPPED_AGENTS[1:])
    installed.update(data=[released], last_id=released["id"])
    assert list(differences(upgraded.recorded["answers"], answers)) == []


def test_stored_titles_and_messages_can_be_searched(upgraded):
    for root_id in upgraded.recorded["roots"].values():
        session = Session(upgraded.api, root_id)
        for text in (session.get().get("title") or "", *session.texts("user")[:1]):
            query = {"search_query": text.upper(), "limit": 100, "include_archived": True}
            found = ok(upgraded.api.get("/v1/sessions", params=query))["data"]
            assert root_id in [row["id"] for row in found], text


def test_every_tree_meets_the_engines_invariants(upgraded):
    assert upgraded.broken_at_first == []


def test_ended_work_has_its_outcome_and_open_work_has_none(upgraded):
    found = {name: first_answer(upgraded, name)["outcome"] for name in upgraded.recorded["roots"]}
    assert {name: outcome for name, outcome in found.items() if outcome} == {
        "finished": "completed",
        "timer": "completed",
        "child_over_budget": "completed",
        "failed": "failed",
        "interrupted": "cancelled",
        "denied": "denied",
        "paused": "over_budget",
    }
    tasks = {"finished": "completed", "child_over_budget": "over_budget", "killed_child": None}
    for name, outcome in tasks.items():
        (task,) = first_answer(upgraded, name, "/tasks")["data"]
        assert task["outcome"] == outcome


def test_a_stored_denial_is_marked_and_an_answer_is_not(upgraded):
    for name, outcome in (("denied", "denied"), ("finished", None)):
        items = first_answer(upgraded, name)["items"]
        said = [item for item in items if item["data"].get("role") == "assistant"]
        assert said[-1].get("outcome") == outcome


def test_an_old_runner_cannot_report_itself_as_online(upgraded):
    heartbeat = (
        "INSERT INTO sessions_app_runner (id, hostname, harnesses, load, started_at, online_until) "
        "SELECT id, hostname, harnesses, load, started_at, online_until FROM sessions_app_runner "
        "WHERE true ON CONFLICT (id) DO UPDATE SET online_until = excluded.online_until"
    )
    with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="version"):
        execute(upgraded.server, heartbeat)


def test_streams_replay_the_same_events(upgraded):
    assert all(upgraded.recorded["streams"].values())
    assert list(differences(upgraded.recorded["streams"], upgraded.streams)) == []


def test_replayed_events_match_the_published_schema(upgraded):
    for events in upgraded.streams.values():
        assert event_schema.problems(events) == []


def test_a_guests_token_and_share_give_them_the_files(upgraded, scene):
    with upgraded.server.api(token=upgraded.recorded["guest_token"]) as guest:
        session = Session(guest, scene("finished").id)
        for member in (session, *session.children(1)):
            (file,) = member.get("/resources/files")["data"]
            content = guest.get(f"{member.path}/resources/files/{file['id']}/content")
            assert content.content == stored.NOTES
        assert guest.get(scene("timer").path).status_code == 404


def test_a_request_is_not_repeated_under_its_old_idempotency_key(scene):
    session = scene("finished")
    answer = session.api.post(f"{session.path}/events", **stored.KEYED)
    assert answer.is_success
    assert answer.headers["Idempotent-Replayed"] == "true"
    assert session.texts("user").count("Count the birds.") == 1


@pytest.mark.parametrize("name", ["finished", "failed", "interrupted"])
def test_work_that_had_ended_stays_so_until_the_next_message(scene, name):
    session = scene(name)
    assert session.ask("Again.") == "Done."
    assert session.model_calls() == (1, 0)


def test_an_approval_lets_the_childs_call_run(scene):
    session = scene("approval")
    session.resolve(session.asked())
    session.settled()
    assert session.children()[0].outputs() == ["2"]
    assert session.outputs() == ["The report."]
    assert session.model_calls() == (1, 1)


def test_a_tools_question_gets_its_answer(scene):
    session = scene("question")
    session.resolve(session.asked(), content={"answer": "Ada"})
    session.settled()
    assert session.outputs() == ['["Ada"]']
    assert session.model_calls() == (1, 0)


def test_a_parent_answers_its_childs_question(scene):
    session = scene("question_to_parent")
    session.settled()
    assert [asked.outputs for asked in session.child_requests()] == [["Blue."]]
    question, result = session.notices()
    assert "Which colour?" in question
    assert "The report." in result
    assert task_states(session) == ["completed"]


def test_a_timer_fires(upgraded, scene):
    session = scene("timer")
    stored.set_time(upgraded.server, "timer", "due_at", seconds=-1)
    until(session.requests, "the timer")
    session.settled()
    assert sum("note: 'Tea.'" in text for text in session.texts("user")) == 1
    assert session.model_calls() == (1, 0)


def test_a_held_message_is_answered_once_approved(scene):
    session = scene("held_message")
    session.resolve(session.asked())
    session.settled()
    assert session.texts("user") == ["Held."]
    assert session.texts("assistant") == ["Done."]


def test_a_failure_shows_again_if_the_held_message_after_it_is_declined(scene):
    session = scene("held_after_failure")
    session.resolve(session.asked(), "decline")
    assert "No." in session.settled("failed")["last_task_error"]["message"]
    assert session.model_calls() == (0, 0)


def test_a_childs_reply_to_a_person_is_not_its_result(scene):
    session = scene("chat_with_child")
    session.settled()
    (child,) = session.children()
    child.settled()
    assert child.texts("assistant") == ["The report.", "Fine, thanks."]
    (notice,) = session.notices()
    assert "The report." in notice
    assert "Fine" not in notice


def test_a_killed_child_goes_on_from_its_last_step(scene):
    session = scene("killed_child")
    session.settled()
    assert session.children()[0].outputs() == ["2"]
    (notice,) = session.notices()
    assert "The report." in notice
    assert task_states(session) == ["completed"]
    assert session.model_calls() == (1, 1)


def test_a_paused_tree_goes_on_with_more_budget(scene):
    session = scene("paused")
    assert session.get()["last_task_error"]["code"] == "budget_exceeded"
    assert session.model_calls() == (0, 0)
    ok(session.patch(limits={"max_tokens": 1000}))
    session.settled()
    assert session.outputs() == ["The report."]
    assert session.model_calls() == (1, 1)


def test_a_result_and_a_message_are_read_after_the_turn_that_they_waited_for(scene):
    session = scene("queued")
    session.settled()
    resumed, following = session.requests()
    assert resumed.user_texts == ["Go."]
    _, result, question = following.user_texts
    assert "A secret." in result
    assert question == "And then?"
    assert len(session.notices()) == 1


@pytest.mark.parametrize("name", ["unscreened", "result_approval"])
def test_a_result_reaches_the_parent_only_through_its_policy(scene, name):
    session = scene(name)
    approval = session.asked()
    assert session.notices() == []
    assert "A secret." not in json.dumps([asked.body for asked in session.requests()])
    session.resolve(approval)
    session.settled()
    (notice,) = session.notices()
    assert "A secret." in notice
    assert session.requests()[-1].user_texts.count(notice) == 1
    assert session.model_calls()[1] == 0


def test_old_model_calls_are_in_their_owners_ledger(upgraded):
    exported = upgraded.api.get("/v1/usage.csv?everyone=true").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(exported)))

    assert {row["session_id"] for row in rows} >= {upgraded.recorded["roots"]["chat_with_child"]}
    assert all(row["username"] for row in rows)
    assert {(row["purpose"], row["server_pays"]) for row in rows} >= {("turn", "True")}
