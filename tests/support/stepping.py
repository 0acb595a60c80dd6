"""A tree whose turns a test runs one at a time, in its own process, to fix the order of events."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from omnigent.core.text import to_json
from runners import turn
from runners.harnesses import scripted
from runners.harnesses.base import Answer, Message, ModelError, ToolCall
from runners.turn_context import TurnContext
from sessions_app import catalog, content, wire
from sessions_app.accounts import users
from sessions_app.agents import archive
from sessions_app.lifecycle import elicitations, leases, messages, resolutions, sessions
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Runner, Session, Turn
from sessions_app.models.usage import TokenUsage
from tests.support.api import bundle

AGENT = {"prompt": "Work.", "executor": {"harness": "scripted"}}
ROOT, CHILD, GRANDCHILD = range(3)


def sub_agent(**keys):
    return AGENT | {"type": "agent", "description": "Works."} | keys


def files(**keys):
    return archive.unpack(bundle(AGENT | {"name": "lead"} | keys))


def call(name, **arguments):
    return ToolCall("", name, to_json(arguments))


def send(agent, text="Go."):
    return call("sys_session_send", agent=agent, title="a", args=text)


def outage():
    raise ModelError("provider_error", "Down.")


def during(event, answer):
    """A model step in the middle of which `event` happens."""

    def step():
        event()
        return answer() if callable(answer) else answer

    return step


def bring_runner_online():
    Runner.objects.create(id="runner", online_until=timezone.now() + timedelta(hours=1))


def run_turn(root_id, turn_id, draining=lambda: False):
    lease, open_calls = leases.claim(root_id, turn_id, "runner")
    with suppress(Aborted):
        turn.run(TurnContext(lease, Abort()), open_calls, draining)


class Team:
    """It has one session at each depth, and its root has been sent a message."""

    def __init__(self, monkeypatch, **keys):
        bring_runner_online()
        self.agent = catalog.register(users.admin(), catalog.Upload(files(**keys), trusted=True))
        self.root_id, self._steps = sessions.create(users.admin(), self.agent).id, []
        monkeypatch.setattr(scripted, "run", self._model)
        self.post("Go.")

    def _model(self, request, listener, abort):
        step = self._steps.pop(0)
        given = step() if callable(step) else step
        self.history = request.history
        output = [
            Message("assistant", [each]) if isinstance(each, str) else each
            for each in (given if isinstance(given, list) else [given])
        ]
        return Answer(output, TokenUsage("scripted", "scripted", 1, 1))

    def run(self, depth, *steps):
        """A step is the model's text, a call, a list of those, or a function that gives one."""
        outer, self._steps = self._steps, list(steps)
        run_turn(self.root_id, self.queued(depth).id)
        assert self._steps == []
        self._steps = outer

    def act(self, depth, action, *arguments, **options):
        """Call `action` with the tree and a session."""
        with locked(self.root_id) as tree:
            action(tree, tree.session(self.at(depth).id), *arguments, **options)

    def post(self, text, depth=ROOT, **options):
        self.act(depth, messages.post, content.user_message(text), **options)

    def resolve(self, depth, action):
        asked = elicitations.pending().get(session__depth=depth)
        self.act(ROOT, resolutions.resolve, asked.id, action, None, "ann")

    def at(self, depth):
        return Session.objects.get(depth=depth)

    def queued(self, depth):
        return Turn.objects.filter(state="queued", session__depth=depth).first()

    def notices(self, depth):
        items = self.at(depth).items.order_by("seq")
        return [wire.message_text(item.data) for item in items if "notice" in item.data]

    def read(self):
        """The user messages of the latest model call."""
        return [each.text for each in self.history if getattr(each, "role", None) == "user"]
