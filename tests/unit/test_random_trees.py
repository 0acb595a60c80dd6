"""Whatever models and people do to a tree, in whatever order, it comes to rest with nothing open.

OMNIGENT_TEST_WALKS=500 tries more seeds.
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest
from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Refusal
from omnigent.core.text import to_json
from runners import history, turn
from runners.harnesses import scripted
from runners.harnesses.base import Answer, Message, ModelError, ToolCall, ToolOutput
from runners.work import Work
from sessions_app import accounts, catalog, content
from sessions_app.agents import archive
from sessions_app.lifecycle import (
    budgets,
    dispatches,
    elicitations,
    endings,
    leases,
    requests,
    rescues,
    scheduling,
    sessions,
    timers,
    verdicts,
)
from sessions_app.lifecycle.tree import locked, write
from sessions_app.models import Call, Dispatch, Item, Session, Timer, Turn
from sessions_app.policies.evaluation import Decision
from sessions_app.spend import Spend
from tests.support.agents import function
from tests.support.api import bundle
from tests.support.policies import fixed
from tests.support.stepping import bring_runner_online, run_turn

pytestmark = pytest.mark.django_db(transaction=True)

PHASES = ("request", "llm_request", "llm_response", "response", "tool_call", "tool_result")
RESCUABLE = (*Turn.OPEN, Turn.State.FAILED)


def team(chance, depth=0):
    agent = {
        "prompt": "Work.",
        "executor": {"harness": "scripted"},
        "tools": {"add": function("add"), "interview": function("interview")},
        "timers": True,
        "subtasks": {"max_concurrency": 1},
    }
    if chance.random() < 0.4:
        verdict = chance.choice(["ask", "ask", "allow"])
        agent["policies"] = {"gate": fixed(verdict, *chance.sample(PHASES, 2))}
    if depth < 2:
        agent["tools"][f"w{depth}"] = team(chance, depth + 1) | {
            "type": "agent",
            "description": "Works.",
            "timeout": 3600,
            "call": ["send", "task", "background"],
            "history": chance.choice(["fresh", "persistent"]),
            **chance.choice([{}, {}, {"output_schema": {"type": "object"}}]),
        }
    return agent


class Walk:
    """Plays every model and person of one tree. People also act in the middle of a turn."""

    def __init__(self, seed):
        self.chance, self.moves = random.Random(seed), 60
        files = archive.unpack(bundle({"name": "lead", **team(self.chance)}))
        agent = catalog.register(accounts.admin(), catalog.Upload(files, trusted=True))
        self.root_id = sessions.create(accounts.admin(), agent).id

    def pick(self, rows):
        return self.chance.choice(list(rows.order_by("id")) or [None])

    def model(self, request, listener, abort):
        last = request.history[-1]
        assert isinstance(last, ToolOutput) or last.role == "user", "There is nothing to answer."
        assert history.NO_OUTPUT not in [getattr(each, "output", "") for each in request.history]
        self.person()
        luck = self.chance.random() if self.moves else 1
        if luck < 0.05:
            raise ModelError("provider_error", "Down.")
        output = [Message("assistant", ["No JSON." if luck < 0.7 else "{}"])]
        if luck < 0.6 and (possible := self.calls(request)):
            for name, arguments in self.chance.choices(possible, k=int(luck * 4) + 1):
                output.append(ToolCall("", name, to_json(arguments)))
        return Answer(output, Spend("scripted", "scripted", 1, 1))

    def calls(self, request):
        child = self.pick(Session.objects.filter(parent=request.cache_key))
        child_id = child.id if child else "nobody"
        known = [
            ("sys_ask_parent", {"question": "Why?"}),
            ("sys_answer_child", {"session_id": child_id, "answer": "Because."}),
            ("sys_session_send", {"session_id": child_id, "args": "More."}),
            ("sys_session_close", {"conversation_id": child_id}),
            ("sys_cancel_task", {"task_id": child_id}),
            ("sys_call_async", {"tool": "interview", "args": {"questions": ["Who?"]}}),
            ("sys_read_inbox", {}),
            ("sys_timer_set", {"seconds": 3600, "repeat": self.chance.random() < 0.5}),
            ("run_subtasks", {"tasks": ["One.", "Two."], "parallel": self.chance.random() < 0.5}),
        ]
        offered = {tool.name for tool in request.tools}
        for name in ("w0", "w1"):
            if f"task_{name}" in offered:
                known.append(("sys_session_send", {"agent": name, "title": "a", "args": "Go."}))
                known.append((f"task_{name}", {"objective": "Go."}))
                known.append((f"background_task_{name}", {"objective": "Go."}))
        return [each for each in known if each[0] in offered]

    def person(self, eagerness=0.2):
        if self.moves and self.chance.random() < eagerness:
            self.moves -= 1
            with locked(self.root_id) as tree, suppress(Refusal):
                self.act(tree, tree.adopt(self.pick(Session.objects.all())))
            if self.chance.random() < 0.2:
                self.let_time_pass()

    def let_time_pass(self):
        if timer := self.pick(Timer.objects.all()):
            write(timer, due_at=timezone.now())
            timers.fire_due()
        if late := self.pick(dispatches.open_ones().exclude(deadline=None)):
            write(late, deadline=timezone.now())
            endings.time_out()

    def act(self, tree, session):
        asked, task = self.pick(elicitations.pending()), self.pick(dispatches.open_ones())
        held = Decision(result="ASK", reason="Sure?", ask_timeout=600)
        match self.chance.randrange(24):
            case 0 | 1:
                self.chance.choice([endings.interrupt, endings.stop])(tree, session)
            case 2 if session.parent_id:
                self.chance.choice([sessions.close, sessions.delete])(tree, session)
            case 3 if task:
                endings.cancel(tree, task)
            case 4 if not session.closed:
                scheduling.wake(tree, session, compact=True)
            case 5 | 6:
                capped = self.chance.choice([session, tree.root])
                budgets.set_limits(tree, capped, {"max_tokens": self.chance.choice([1, 1, None])})
            case 7:
                requests.submit(tree, session, content.user_message("May I?"), held)
            case 8 if asked:
                action = self.chance.choice(["decline", "cancel", "expired"])
                verdicts.resolve(tree, tree.root, asked.id, action, None, "ann")
            case 9 if unfinished := self.pick(Turn.objects.filter(state__in=RESCUABLE)):
                self.chance.choice([rescues.retry, rescues.cancel])(tree, unfinished)
            case number if asked and number > 11:
                verdicts.resolve(tree, tree.root, asked.id, "accept", {"answer": "Yes."}, "ann")
            case _:
                budgets.set_limits(tree, tree.root, {"max_tokens": None})
                requests.submit(tree, session, content.user_message("Go."), None)

    def between_steps(self):
        self.person()
        return bool(self.moves) and self.chance.random() < 0.1  # The runner hands the turn back.

    def run_a_turn(self):
        if queued := self.pick(Turn.objects.filter(state="queued")):
            run_turn(self.root_id, queued.id, self.between_steps)
        return queued

    def finish(self):
        """Give all that is asked for, and nothing else."""
        with locked(self.root_id) as tree:
            budgets.set_limits(tree, tree.root, {"max_tokens": None})
        while self.run_a_turn() or self.accept():
            pass

    def accept(self):
        if asked := self.pick(elicitations.pending()):
            with locked(self.root_id) as tree:
                verdicts.resolve(tree, tree.root, asked.id, "accept", {"answer": "Yes."}, "ann")
        return asked


@pytest.mark.parametrize("seed", range(int(os.environ.get("OMNIGENT_TEST_WALKS", 4))))
def test_a_tree_comes_to_rest(seed, monkeypatch, caplog):
    bring_runner_online()
    walk = Walk(seed)
    monkeypatch.setattr(scripted, "run", walk.model)

    while walk.moves:
        walk.person(0.3 if walk.run_a_turn() else 1)
    walk.finish()

    assert "Traceback" not in caplog.text, caplog.text
    assert list(Turn.objects.filter(finished_at=None).values()) == []
    assert list(Call.objects.exclude(state="done").values()) == []
    assert list(dispatches.open_ones().values()) == []
    assert [each for each in Session.objects.all() if each.busy or each.unseen] == []
    items = list(Item.objects.all())
    calls, outputs = (
        Counter(item.data["call_id"] for item in items if item.type == type_)
        for type_ in ("function_call", "function_call_output")
    )
    assert calls == outputs
    notices = [item.data["notice"] for item in items if "notice" in item.data]
    results = [notice["task_id"] for notice in notices if notice["status"] != "asking"]
    assert len(results) == len(set(results))
    assert {notice["status"] for notice in notices}.isdisjoint(Dispatch.OPEN)
    assert not any(each.unscreened for each in Session.objects.filter(task_status="completed"))
    assert Session.objects.get(id=walk.root_id).tree_size == Session.objects.count()


def test_a_turn_whose_ancestor_is_deleted_between_steps_ends_quietly(caplog):
    bring_runner_online()
    root = Session.objects.get(id=Walk(0).root_id)
    child = sessions.create(root.owner, root.agent, parent=root)
    grandchild = sessions.create(root.owner, root.agent, parent=child)
    with locked(root.id) as tree:
        requests.submit(tree, tree.session(grandchild.id), content.user_message("Go."), None)
    lease, open_calls = leases.claim(root.id, Turn.objects.get().id, "runner")

    with pytest.raises(Aborted):
        turn.run(Work(lease, Abort()), open_calls, lambda: sessions.delete_all(root.children.all()))

    assert "Traceback" not in caplog.text
