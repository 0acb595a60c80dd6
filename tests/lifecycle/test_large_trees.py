"""Stops, deletions and forks use short transactions, and survive a crash before any of them."""

from contextlib import contextmanager, suppress
from datetime import timedelta
from io import BytesIO
from itertools import count, pairwise
from threading import RLock

import pytest
from django.apps import apps
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection

from files.models import File
from omnigent.core.errors import Conflict, NotFound
from runners.worker.keeper import SWEEPS
from sessions_app import content
from sessions_app.accounts import access
from sessions_app.api.streaming import replay
from sessions_app.lifecycle import (
    forks,
    leases,
    messages,
    outputs,
    purging,
    scheduling,
    sessions,
    stopping,
)
from sessions_app.lifecycle.invariants import invariants
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Event, Item, Runner, Session, Turn, Usage, WholeOutput
from sessions_app.workspaces import attachments
from tests.support.stepping import CHILD, ROOT, Team, call, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)

LONG = "x" * (outputs.MAX_INLINE + 1)


class Crash(BaseException):
    """No handler of errors runs, as when the process is killed."""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(stopping, "BATCH", 2)
    monkeypatch.setattr(purging, "SESSIONS", 2)
    monkeypatch.setattr(purging, "ROWS", 10)
    monkeypatch.setattr(forks, "ROWS", 10)
    monkeypatch.setattr(forks, "ABANDONED_AFTER", timedelta(0))
    monkeypatch.setattr("sessions_app.lifecycle.transactions.PAUSE_SECONDS", 0)


@contextmanager
def before_each_transaction(action):
    numbers = count()

    def watch(execute, sql, *arguments):
        if sql.startswith("BEGIN"):
            action(next(numbers))
        return execute(sql, *arguments)

    with connection.execute_wrapper(watch):
        yield


def crashes(number, operation, *arguments):
    """Run it, and crash before its transaction `number`. False if it has no such transaction."""

    def crash(current):
        if current == number:
            raise Crash

    with suppress(Crash), before_each_transaction(crash):
        operation(*arguments)
        return False
    return True


def most_in_one_transaction(counter, operation, *arguments):
    marks = []
    with before_each_transaction(lambda _: marks.append(counter())):
        operation(*arguments)
    return max(abs(after - before) for before, after in pairwise([*marks, counter()]))


def most_rows(*operation):
    """Added or removed. The search index merges its own pages at times, which is not counted."""
    return most_in_one_transaction(lambda: sum(row_counts().values()), *operation)


def most_statements(*operation):
    seen = []
    with connection.execute_wrapper(lambda run, *sql: seen.append(sql) or run(*sql)):
        return most_in_one_transaction(seen.__len__, *operation)


def sweep():
    for each in SWEEPS:
        each()


def row_counts():
    """Without the ledger, which outlives sessions."""
    models = (model for model in apps.get_models() if model is not Usage)
    return {model.__name__: model._base_manager.count() for model in models}


def delete(session):
    sessions.delete_all(Session.objects.filter(id=session.id))


def stop(session):
    with locked(session.root_id) as tree:
        stopping.stop(tree, tree.session(session.id))


def fork(session):
    return forks.fork(session, session.owner)


def attach(session):
    return attachments.upload(session, "a.txt", None, 4, BytesIO(b"text"))


def blocking(agent):
    return call(f"task_{agent}", objective="Dig.")


def new_tree(team):
    team.root_id = sessions.create(team.agent.owner, team.agent).id
    root = Session.objects.get(id=team.root_id)
    with locked(root.id) as tree:
        messages.post(tree, tree.root, content.user_message("Go."))
    return root


def fan_out(team, children, hand_off=None):
    """A new tree, whose children all have a queued turn."""
    root = new_tree(team)
    if hand_off:
        team.run(ROOT, [hand_off("scout") for _ in range(children)])
    else:
        sends = [call("sys_session_send", agent="scout", args="Dig.") for _ in range(children)]
        team.run(ROOT, sends, "Sent.")
    assert root.children.count() == children
    return root


def long_session(team, items):
    history = [("message", content.user_message(f"Line {number}")) for number in range(items)]
    history.append(("function_call_output", {"call_id": "c", "output": LONG}))
    return sessions.create(team.agent.owner, team.agent, history=history)


def transcript(session):
    items = session.items.order_by("seq")
    return [outputs.read(i.id, i.data) if "output" in i.data else i.data for i in items]


@pytest.fixture
def team(monkeypatch):
    """With its first tree removed."""
    team = Team(
        monkeypatch, tools={"scout": sub_agent(call=["send", "task"], tools={"leaf": sub_agent()})}
    )
    delete(team.at(ROOT))
    return team


@pytest.mark.parametrize("operation", [stop, delete])
@pytest.mark.parametrize("hand_off", [None, blocking])
def test_a_transaction_has_no_more_statements_in_a_wider_tree(team, operation, hand_off):
    narrow = most_statements(operation, fan_out(team, 6, hand_off))
    wide = most_statements(operation, fan_out(team, 30, hand_off))

    assert wide <= narrow


@pytest.mark.parametrize("operation", [fork, delete])
def test_a_transaction_writes_no_more_rows_in_a_longer_session(team, operation):
    short = most_rows(operation, long_session(team, 20))
    long = most_rows(operation, long_session(team, 200))

    assert long <= short


def test_a_fork_of_large_items_takes_fewer_at_a_time(team, monkeypatch):
    monkeypatch.setattr(forks, "CHARACTERS", 10_000)
    history = [("message", content.user_message("x" * 4000))] * 9

    assert most_rows(fork, sessions.create(team.agent.owner, team.agent, history=history)) <= 6


def test_moving_a_tree_to_another_runner_takes_no_more_statements_if_it_is_wider(team):
    def move(root):
        Session.objects.update(runner_id="gone")
        with locked(root.id) as tree:
            scheduling.assign_runner(tree, tree.root)

    narrow = most_statements(move, fan_out(team, 2))
    stop(Session.objects.get(depth=ROOT))
    wide = most_statements(move, root := fan_out(team, 12))

    assert wide <= narrow
    assert {member.runner_id for member in root.tree.all()} == {Runner.objects.get().id}


@pytest.mark.parametrize("operation", [stop, delete])
@pytest.mark.parametrize("hand_off", [None, blocking])
def test_no_turn_can_call_the_model_after_the_first_transaction(team, operation, hand_off):
    root = fan_out(team, 10, hand_off)
    turns = list(Turn.objects.filter(state="queued").values_list("id", flat=True))
    running = [leases.claim(root.id, turn_id, "runner")[0] for turn_id in turns[::2]]

    assert crashes(1, operation, root)

    assert Turn.objects.filter(finished_at=None).count() > stopping.BATCH
    assert [leases.claim(root.id, turn_id, "runner") for turn_id in turns] == [None] * 10
    for lease in running:
        with pytest.raises(leases.LeaseLost):
            lease.check()
    sweep()
    assert not Turn.objects.filter(finished_at=None).exists()


def test_a_sweep_finishes_a_deletion_after_a_crash_at_any_point(team):
    empty = row_counts()
    for number in count(1):
        root = fan_out(team, 3)
        file, folder = attach(root.children.first()), settings.WORKSPACES_DIR / root.id
        folder.mkdir(parents=True)
        members = list(root.tree.all())
        if not crashes(number, delete, root):
            break
        for member in members:
            with pytest.raises(NotFound):
                access.session_for(root.owner, member.id)
        assert not access.visible_to(root.owner).exists()

        sweep()

        assert row_counts() == empty
        assert not default_storage.exists(file.blob)
        assert not folder.exists()
    assert number > 10


def test_a_parent_goes_on_while_its_deleted_child_is_still_stored(team):
    root = new_tree(team)
    team.run(ROOT, send("scout"), "Sent.")
    child = team.at(CHILD)
    team.run(CHILD, [call("sys_session_send", agent="leaf", args="Dig.")] * 7, "Sent.")

    assert crashes(1, delete, child)

    frames, _ = replay.batch(root.id, 0, 10**6, None)
    assert {frame.session_id for frame in frames} == {root.id}
    with pytest.raises(NotFound):
        attach(child)
    with pytest.raises(NotFound):
        sessions.create(root.owner, root.agent, parent=child)
    with pytest.raises(NotFound):
        fork(child)
    team.run(ROOT, send("scout"), "Sent under the same title.")
    assert "The session was deleted." in team.notices(ROOT)[0]
    sweep()
    assert set(Session.with_hidden.all()) == {root, team.at(CHILD)}
    assert not Event.objects.filter(session_id=child.id).exists()
    with locked(root.id) as tree:
        assert invariants(tree) == []


def test_a_fork_is_whole_or_unseen_after_a_crash_at_any_point(team):
    source = long_session(team, 25)
    expected, file = transcript(source), attach(source)
    before = row_counts()
    for number in count(1):
        if not crashes(number, fork, source):
            break
        assert list(access.visible_to(source.owner)) == [source]
        sweep()
        assert row_counts() == before
        assert default_storage.exists(file.blob)

    copy = Session.objects.exclude(id=source.id).get()
    assert number > 5
    assert transcript(copy)[:-1] == expected
    assert expected[-1] == LONG
    delete(source)
    assert default_storage.exists(copy.files.get().blob)
    delete(copy)
    assert not default_storage.exists(file.blob)


def meanwhile(number, action):
    """Runs `action` before a transaction. Its own transactions are numbered on."""
    return before_each_transaction(lambda current: current == number and action())


@pytest.fixture
def one_writer(monkeypatch):
    """Lets a test write at the moment when another transaction holds the locks and will begin."""
    monkeypatch.setattr("omnigent.core.db._sqlite_writer", RLock())
    monkeypatch.setattr("omnigent.core.db._row_locks", Forgetful())


class Forgetful(dict):
    def setdefault(self, key, default):
        return default


@pytest.mark.usefixtures("one_writer")
@pytest.mark.parametrize("number", range(1, 6))
def test_a_fork_whose_source_is_deleted_meanwhile_fails_and_leaves_nothing(team, number):
    source = long_session(team, 25)
    file = attach(source)

    with pytest.raises((NotFound, Conflict)), meanwhile(number, lambda: delete(source)):
        fork(source)

    assert not any(rows.exists() for rows in (Session.with_hidden, Item.objects, File.objects))
    assert not WholeOutput.objects.exists()
    assert not default_storage.exists(file.blob)


@pytest.mark.usefixtures("one_writer")
def test_the_sweep_leaves_a_fork_that_is_being_made(team, monkeypatch):
    monkeypatch.setattr(forks, "ABANDONED_AFTER", timedelta(minutes=1))
    source = long_session(team, 25)

    with meanwhile(2, sweep):
        copy = fork(source)

    assert transcript(copy) == transcript(source)
