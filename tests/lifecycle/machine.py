"""A state machine that plays every person, model, runner and clock of one tree.

People act through the HTTP API. Each rule is one such act, after which the runners move a little.
After every move, the engine's own invariants and the promises in `promises.py` are checked.
"""

import json
import random
from collections import Counter
from contextlib import ExitStack

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse
from django.utils import timezone
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RULE_MARKER, RuleBasedStateMachine, initialize, rule

from omnigent.core.bus import ABORTS, bus
from runners.harnesses.base import Answer
from runners.worker import keeper, recovery
from sessions_app.accounts import users
from sessions_app.lifecycle.invariants import invariants
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Call, Dispatch, Elicitation, Item, Timer, Turn
from tests.lifecycle.promises import OPEN, Witness, require
from tests.lifecycle.runners import BETWEEN_STEPS, IN_MODEL_CALL, Run
from tests.lifecycle.stopwatch import Stopwatch
from tests.lifecycle.teams import HOUR, Writer, team, tokens
from tests.support.api import bundle, message

SEEDS = st.integers(0, 2**32)
MOVES_TO_REST = 2000


def act(method):
    """A rule whose details, and the runners' moves after it, follow from one drawn seed."""

    def step(self, seed):
        self.sound, self.moves = False, self.moves + 1
        self.dice = random.Random(f"{self.salt} {seed} {self.moves}")
        method(self)
        self.check()
        for _ in range(self.dice.choice([0, 1, 2, 3, 5, 8])):
            self.move_a_runner()
        self.sound = True

    step.__name__ = method.__name__
    return rule(seed=SEEDS)(step)


class Engine(RuleBasedStateMachine):
    def __init__(self, errors, seen, salt=0):
        """`errors` gives the log's error records. `seen` counts what the walks have met.

        Hypothesis's first walk draws only zeros whatever its seed, so `salt` varies that one too.
        """
        super().__init__()
        self.errors, self.seen, self.salt = errors, seen, salt
        self.runs, self.writer, self.moves = [], Writer(), 0
        self.sound = False  # No check has failed, and no step is half done.
        self.acted = True  # A person has changed something since the last check.
        self.cleanup = ExitStack()

    @initialize(seed=SEEDS)
    def start(self, seed):
        self.dice = random.Random(f"{self.salt} {seed}")
        admin = users.admin()
        headers = {"Authorization": f"Bearer {users.issue_token(admin)}"}
        self.api = Client(HTTP_HOST="localhost", headers=headers | {"Prefer": "respond-async"})
        self.console = Client(HTTP_HOST="localhost")
        self.console.force_login(admin)
        self.cleanup.enter_context(bus().subscribe(ABORTS, self._abort))

        agent = team(self.dice)
        note(f"The team: {agent}")
        upload = {"bundle": SimpleUploadedFile("agent.tar.gz", bundle(agent)), "metadata": "{}"}
        made = self.api.post("/v1/sessions", upload)
        assert made.status_code < 300, made.content
        self.root_id = made.json()["session_id"]
        has_policies = '"gate"' in json.dumps(agent) or "marks" in agent["policies"]
        self.stopwatch = Stopwatch(self.root_id)
        self.witness = Witness(self.root_id, has_policies)
        self.check()
        self.say(self.root_id)
        self.check()
        for _ in range(6):
            self.move_a_runner()
        self.sound = True

    def _abort(self, turn_ids):
        """As the keeper does."""
        for run in self.runs:
            if run.turn_id in turn_ids and not run.lost:
                run.abort.trigger()

    # People.

    @act
    def message_the_root(self):
        self.say(self.root_id)

    @act
    def message_anyone(self):
        self.say(self.pick_session())

    @act
    def message_a_child_at_work(self):
        working = [t.child_id for t in self.witness.tasks.values() if t.state == "running"]
        self.say(self.dice.choice([each for each in working if each] or [self.root_id]))

    @act
    def use_runs(self):
        """One rule, because Hypothesis leaves some rules out of each walk."""
        luck = self.dice.random()
        if luck < 0.3:
            self.start_a_run()
        elif luck < 0.45:
            self.end_a_run()
        elif luck < 0.65:
            self.say(self.root_id, steer=luck < 0.5)
        else:
            self.resolve("accept")

    def start_a_run(self):
        text = self.writer.text(self.dice, "job", "request", "llm_request")
        run = {"session_id": self.root_id, "input": text, "timeout": HOUR}
        self.call_api("POST", "/v1/runs", run)

    def end_a_run(self):
        """It is cancelled, or its time runs out. It may have ended already."""
        runs = Dispatch.objects.filter(child=self.root_id)
        if self.dice.random() < 0.5 and runs.exclude(deadline=None).update(deadline=timezone.now()):
            note("  The time of a run has come")
            self.sweep()
        elif run := self.pick(self.open_runs()) or self.pick(runs):
            self.call_api("POST", f"/v1/runs/{run.id}/cancel", shown=f"{run.objective}/cancel")

    @act
    def steer(self):
        self.say(self.pick_session(), steer=True)

    @act
    def interrupt(self):
        session_id, keep = self.pick_session(), self.dice.random() < 0.5
        session = self.witness.sessions[session_id]
        self.send(session_id, {"type": "interrupt", "data": {"keep_messages": keep}})
        if keep:
            return
        if session.active_turn_id:
            self.witness.dropped(session_id)
        if session_id == self.root_id and not self.open_runs().exists():
            snapshot = self.request("GET", session_id)
            require(not snapshot["active_response_id"], "An interrupt starts no turn")

    @act
    def end_some_work(self):
        session_id = self.pick_session()
        how = self.dice.choice(["stop", "cancel", "delete", "archive"])
        task = self.pick(Dispatch.objects.filter(parent__root=self.root_id, state__in=OPEN))
        if how == "cancel" and task:
            self.request("POST", task.parent_id, f"/tasks/{task.id}/cancel")
        elif how == "delete" and session_id != self.root_id:
            self.request("DELETE", session_id)
        elif how == "archive":
            self.request("PATCH", self.root_id, body={"archived": True})
            self.check()
            self.witness.stopped(self.root_id)
            self.request("PATCH", self.root_id, body={"archived": False})
        else:
            self.send(session_id, {"type": "stop_session"})
            self.check()
            self.witness.stopped(session_id)

    @act
    def compact(self):
        self.witness.asked(session_id := self.pick_session())
        self.witness.members[session_id].compacting = True
        self.send(session_id, {"type": "compact"}, refusable=True)

    @act
    def retry(self):
        failed = [each.id for each in self.witness.sessions.values() if each.status == "failed"]
        session_id = self.dice.choice(sorted(failed) or [self.root_id])
        if self.send(session_id, {"type": "retry"}, refusable=True):
            self.witness.asked(session_id)

    @act
    def set_a_budget(self):
        session_id = self.dice.choice([self.root_id, self.pick_session()])
        self.set_budget(session_id, self.dice.choice([1, None]))
        if self.dice.random() < 0.7:  # Or little else would happen in this walk.
            self.check()
            for _ in range(4):
                self.move_a_runner()
            self.set_budget(session_id, None)

    @act
    def accept(self):
        for _ in range(3):
            if self.resolve("accept"):
                self.check()

    @act
    def refuse(self):
        self.resolve(self.dice.choice(["decline", "cancel"]))

    @act
    def use_the_console(self):
        turn = self.pick(self.turns().filter(state__in=(*Turn.OPEN, "failed")))
        if turn is None:
            return
        action = self.dice.choice(["retry", "retry", "cancel"])
        note(f"  An operator's {action} of a {turn.state} turn of {self.name(turn.session_id)}")
        form = {"action": action, "_selected_action": turn.id}
        answer = self.console.post(reverse("admin:sessions_app_turn_changelist"), form)
        assert answer.status_code == 302, answer.content
        if action == "retry":
            self.witness.asked(turn.session_id)
            self.lose(turn.id)
        elif turn.state != "failed" and not turn.background:
            self.witness.dropped(turn.session_id)

    # Clocks and machines.

    @act
    def let_time_pass(self):
        """A timer, a task's timeout or the wait for a person runs out."""
        timers = Timer.objects.filter(session__root=self.root_id)
        tasks = Dispatch.objects.filter(parent__root=self.root_id).exclude(deadline=None)
        clocks = [(timers, "due_at")] * 3 + [(tasks, "deadline"), (self.pending(), "expires_at")]
        if running := [each for each in clocks if each[0].exists()]:
            rows, field = self.dice.choice(running)
            row = self.pick(rows)
            note(f"  The time of a {type(row).__name__} has come")
            rows.filter(id=row.id).update(**{field: timezone.now()})
        self.sweep()

    def sweep(self):
        for sweep in keeper.SWEEPS:
            sweep()

    @act
    def lose_a_runner(self):
        """It dies, or it freezes and later goes on as if it still had the turn."""
        if not (live := [run for run in self.runs if not run.lost]):
            return
        run, dies = self.dice.choice(live), self.dice.random() < 0.5
        note(f"  The runner of {self.name(run.session_id)} is lost {run.place}; dead: {dies}")
        self.seen[f"runners lost {run.place}"] += 1
        self.lose(run.turn_id)
        if dies:
            run.kill()
            self.runs.remove(run)
        held = self.turns().filter(id=run.turn_id, state="running")
        if self.dice.random() < 0.15:
            held.update(lapses=recovery.MAX_LAPSES - 1)
        held.update(due_at=timezone.now())
        recovery.requeue_lost_turns()

    @act
    def work(self):
        for _ in range(6):
            self.move_a_runner()

    def move_a_runner(self):
        """Claim a turn, or take one to its next pause. False if there is nothing to do."""
        queued = list(self.turns().filter(state="queued").order_by("id"))
        if not (queued or self.runs):
            return False
        run = self.dice.choice([*queued, *self.runs])
        if isinstance(run, Turn):
            self.runs.append(run := Run(self.root_id, run.id))
            self.check()
            run.began_over_budget = self.witness.is_over_budget()
            if run.place and self.dice.random() < 0.8:
                self.resume(run)
        else:
            self.resume(run)
        self.runs = [each for each in self.runs if each.place]
        return True

    def resume(self, run):
        order = None
        if run.place == IN_MODEL_CALL:
            sessions = self.witness.sessions
            children = sorted(s.id for s in sessions.values() if s.parent_id == run.session_id)
            order = self.writer.reply(self.dice, run.detail, children, run.lease.session.depth)
            if isinstance(order, Answer):
                self.witness.model_answered(run, order)
            note(f"  {self.name(run.session_id)} answers {_short(order)}; lost: {run.lost}")
        elif run.place == BETWEEN_STEPS:  # True: the runner shuts down, and hands the turn back.
            order = not self.writer.calm and self.dice.random() < 0.05
        run.resume(order)
        self.check(mover=run)
        if run.place == IN_MODEL_CALL and not run.lost:
            said = [e.text for e in run.detail.history if getattr(e, "role", None) == "user"]
            note(f"  {self.name(run.session_id)} reads {[each[-90:] for each in said[-3:]]}")
            self.witness.model_called(run, run.detail)
        run.began_over_budget = self.witness.is_over_budget()

    def lose(self, turn_id):
        for run in self.runs:
            run.lost |= run.turn_id == turn_id

    # Checks.

    def check(self, mover=None):
        self.stopwatch.look(self.runs, mover)
        require(not self.errors(), "The server logs no error", *self.errors())
        with locked(self.root_id) as tree:
            broken = invariants(tree)
        require(not broken, "The invariants hold", broken)
        for session_id in sorted(self.witness.look(anyway=self.acted)):
            self.witness.check_snapshot(self.request("GET", session_id, "?include_items=false"))
        self.check_runs(self.witness.runs_to_check())
        self.acted = False

    def check_runs(self, run_ids):
        for run_id in run_ids:
            self.witness.check_run(self.call_api("GET", f"/v1/runs/{run_id}"))

    def teardown(self):
        with self.cleanup:
            try:
                if self.sound:
                    self.come_to_rest()
            finally:
                for run in self.runs:
                    if run.place:
                        run.kill()

    def come_to_rest(self):
        """Give all that is asked for, and nothing else."""
        note("Everything may finish now.")
        self.stopwatch.check()
        self.writer.calm = True
        self.set_budget(self.root_id, None)
        self.check()
        for _ in range(MOVES_TO_REST):
            if not (self.move_a_runner() or self.resolve("accept")):
                break
            if self.acted:
                self.check()
        self.witness.look(anyway=True)  # A background call ends without an event.
        for session_id in self.witness.sessions:
            self.witness.check_snapshot(self.request("GET", session_id, "?include_items=false"))
        self.witness.check_rest()
        self.check_runs(task.id for task in self.witness.tasks.values() if not task.parent_id)
        self.seen.update(self.witness.seen)
        self.seen.update(self.stopwatch.check())

        assert not self.turns().filter(finished_at=None)
        assert not Call.objects.filter(turn__in=self.turns()).exclude(state="done")
        items = Item.objects.filter(session__root=self.root_id)
        calls, outputs = (
            Counter(item.data["call_id"] for item in items if item.type == type_)
            for type_ in ("function_call", "function_call_output")
        )
        assert calls == outputs
        assert self.witness.sessions[self.root_id].tree_size == len(self.witness.sessions)
        self.request("DELETE", self.root_id)

    # The API, and choosing what to use it on.

    def request(self, method, session_id, route="", body=None, refusable=False):
        """The answer's JSON. If the request is `refusable`, None for a 409."""
        path, shown = f"/v1/sessions/{session_id}{route}", self.name(session_id) + route
        return self.call_api(method, path, body, refusable, shown)

    def call_api(self, method, path, body=None, refusable=False, shown=None):
        if method != "GET":
            self.acted = True
            note(f"  {method} {shown or path} {body or ''}")
        answer = self.api.generic(method, path, json.dumps(body or {}), "application/json")
        if refusable and answer.status_code == 409:
            return None
        assert answer.status_code < 300, answer.content
        return answer.json()

    def send(self, session_id, event, refusable=False):
        return self.request("POST", session_id, "/events", event, refusable)

    def say(self, session_id, steer=False):
        text = self.writer.text(self.dice, "person", "request", "request", "llm_request")
        if steer:
            self.witness.steers.update(tokens(text))
        event = message(text) | ({"steer": True} if steer else {})
        self.send(session_id, event, refusable=self.witness.sessions[session_id].closed)

    def set_budget(self, session_id, limit):
        self.request("PATCH", session_id, body={"limits": {"max_tokens": limit}})

    def resolve(self, action):
        if asked := self.pick(self.pending()):
            note(f"  {self.name(asked.session_id)} has a {asked.kind}: {asked.params.get('phase')}")
            if action == "decline" and asked.params.get("phase") == "tool_call":
                self.witness.declining = asked.session_id
            verdict = {"action": action, "content": {"answer": "Yes."}}
            self.request("POST", self.root_id, f"/elicitations/{asked.id}/resolve", verdict)
        return asked

    def turns(self):
        return Turn.objects.filter(session__root=self.root_id)

    def open_runs(self):
        return Dispatch.objects.filter(child=self.root_id, state__in=OPEN)

    def pending(self):
        return Elicitation.objects.filter(session__root=self.root_id, resolved_at=None)

    def pick(self, rows):
        return self.dice.choice(list(rows.order_by("id")) or [None])

    def pick_session(self):
        """More often one that is at work."""
        sessions = sorted(self.witness.sessions.values(), key=lambda each: each.id)
        weights = [4 if each.active_turn_id else 1 for each in sessions]
        return self.dice.choices(sessions, weights)[0].id

    def name(self, session_id):
        """The same in every replay, as an id is not."""
        return self.witness.names.get(session_id, "a deleted session")


def with_only(*names):
    """The machine with only these rules, to reach one kind of situation sooner."""
    rules = [name for name, value in vars(Engine).items() if hasattr(value, RULE_MARKER)]
    return type("Engine", (Engine,), {name: None for name in rules if name not in names})


def _short(reply):
    if not isinstance(reply, Answer):
        return reply.code
    return [getattr(each, "text", None) or f"{each.name} {each.arguments}" for each in reply.output]
