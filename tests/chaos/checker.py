"""Holding the database, the model's log and the clients' streams against the guarantees.

Every text of a run is unique. So a check asks who wrote a text and who read it, and does not
work out what the engine should have done.
"""

import json
import re
from collections import Counter, defaultdict
from datetime import datetime

from tests.chaos.automations import TITLE
from tests.chaos.teams import REFUSAL, SUMMARY_TOKENS
from tests.support.api import text_of
from tests.support.database import rows

CLAIMED = "Turn claimed with fence "
ALL_INVARIANTS = """
import json
from sessions_app.lifecycle.invariants import invariants
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session

broken = {}
for root_id in Session.objects.filter(parent=None).values_list("id", flat=True):
    with locked(root_id) as tree:
        broken[root_id] = invariants(tree)
print(json.dumps(broken))
"""


def _by(key, found):
    grouped = defaultdict(list)
    for row in found:
        grouped[getattr(row, key)].append(row)
    return grouped


def _answers_in(text):
    return re.findall(r"<answer \d+>", text)


def _is_brief(text):
    """A parent's message to its child is the id of the call that sent it."""
    return text.startswith("<call_")


class Checker:
    def __init__(self, server, log, marks, conversations, records):
        def table(name, order="id"):
            return rows(server, f"SELECT * FROM sessions_app_{name} ORDER BY {order}")

        def of_users(name, session_id, order="id"):
            return [row for row in table(name, order) if getattr(row, session_id) not in unattended]

        # Their texts are not unique, so they have checks of their own.
        unattended = {each.id for each in table("session") if each.title == TITLE}
        self.server, self.log, self.marks = server, log, Counter(marks)
        self.interrupts = _by("session_id", (i for each in conversations for i in each.interrupts))
        self.records = _by("turn_id", (each for each in records if hasattr(each, "turn_id")))
        self.conversations = [each for each in conversations if each.session_id]
        self.sessions = {session.id: session for session in of_users("session", "id")}
        self.turns, self.calls = of_users("turn", "session_id"), table("call")
        self.dispatches = of_users("dispatch", "child_id")
        self.items = _by("session_id", of_users("item", "session_id", "round, seq"))
        self.usage, self.elicitations = table("usage"), table("elicitation")
        query = "SELECT root_id, number, type FROM sessions_app_event ORDER BY number"
        self.events = _by("root_id", rows(server, query))
        self._with_calls = {f"<answer {call.call_id.split('_')[1]}>" for call in self.calls}
        self.outputs = defaultdict(list)
        for items in self.items.values():
            for item in items:
                if item.type == "function_call_output":
                    self.outputs[item.data["call_id"]].append(item.data["output"])

    def violations(self):
        checks = (
            self.messages_answered,
            self.failures_explained,
            self.dispatched_once,
            self.results_delivered_once,
            self.results_are_reports,
            self.timers_fire_once,
            self.no_stale_write,
            self.no_step_repeated,
            self.no_side_effect_twice,
            self.nothing_stuck,
            self.streams_whole,
            self.usage_adds_up,
            self.invariants_hold,
        )
        return [(check.__name__, problem) for check in checks for problem in check()]

    def _said(self, session_id, role):
        items = self.items[session_id]
        return [item for item in items if item.type == "message" and item.data["role"] == role]

    def _texts(self, session_id, role):
        return [text_of(item.data) for item in self._said(session_id, role)]

    def _last_answers(self, session_id):
        """The answers that had no calls beside them."""
        said = self._said(session_id, "assistant")
        return [item for item in said if text_of(item.data) not in self._with_calls]

    def _rounds_with_errors(self, session_id):
        """A turn that was steered has several rounds, and its error is stored in the last."""
        steers = {turn.id: turn.steers for turn in self.turns}
        errors = [item for item in self.items[session_id] if item.type == "error"]
        return {i.round - n for i in errors for n in range(steers.get(i.response_id, 0) + 1)}

    def _stopped(self, session_id, since):
        """Whether, after that time, an interrupt or a failure could end a session's work early."""
        session = self.sessions[session_id]
        while session:
            if any(each.answered_at >= since for each in self.interrupts[session.id]):
                return True
            errors = [i for i in self.items[session.id] if i.type == "error"]
            if self.sessions[session_id].parent_id and any(i.created_at >= since for i in errors):
                return True
            session = self.sessions.get(session.parent_id)
        return False

    def briefs_by_child(self):
        return {each: sum(map(_is_brief, self._texts(each, "user"))) for each in self.sessions}

    def beats(self):
        """How often each timer, named by the call that set it, has woken its session."""
        texts = [text for each in self.sessions for text in self._texts(each, "user")]
        fired = [text for text in texts if text.startswith("[System: timer")]
        return Counter(re.search(r"<(call_\w+)>", text)[1] for text in fired)

    def messages_answered(self):
        for conversation in self.conversations:
            for text, session_id in conversation.accepted.items():
                if (times := self._texts(session_id, "user").count(text)) != 1:
                    yield f"{text} is stored {times} times"
            yield from conversation.errors
        for session_id in self.sessions:
            answered = [self.log[text_of(i.data)] for i in self._said(session_id, "assistant")]
            read = "\n".join({text for request in answered for text in request.inputs})
            failed = self._rounds_with_errors(session_id)
            ended = failed | {item.round for item in self._last_answers(session_id)}
            for item in self._said(session_id, "user"):
                text = text_of(item.data)
                awaits_answer = text.startswith("<") or "notice" in item.data
                has_one = item.round in failed or (
                    text in read and item.round <= max(ended, default=0)
                )
                if awaits_answer and not (has_one or self._stopped(session_id, item.created_at)):
                    yield f"{text!r} in {session_id} got no response"

    def failures_explained(self):
        errors = {
            i.response_id: i.data
            for items in self.items.values()
            for i in items
            if i.type == "error"
        }
        for turn in self.turns:
            error = errors.get(turn.id, {"message": "", "code": None})
            lost = error["code"] == "runner_lost" and (
                turn.lapses >= 5 or turn.lapses_in_tools >= 3
            )
            if turn.state == "failed" and not (lost or REFUSAL in error["message"]):
                yield f"{turn.id} failed with {error}"
            if turn.state == "cancelled" and not self._stopped(turn.session_id, turn.created_at):
                yield f"{turn.id} was cancelled"

    def dispatched_once(self):
        briefs = Counter(text for each in self.sessions for text in self._texts(each, "user"))
        for call in self.calls:
            made = briefs[f"<{call.call_id}>"]
            excused = any(each.startswith("[Cancelled") for each in self.outputs[call.call_id])
            delegates = not call.name.startswith(("mark", "sys_timer"))
            if delegates and made != 1 and not (made == 0 and excused):
                yield f"{call.call_id} reached {made} children: {self.outputs[call.call_id]}"

    def results_delivered_once(self):
        calls = {call.id: call for call in self.calls}
        for dispatch in self.dispatches:
            notices = [i.data for i in self._said(dispatch.parent_id, "user") if "notice" in i.data]
            told = [text_of(each) for each in notices if each["notice"]["task_id"] == dispatch.id]
            if dispatch.form == "task":
                told += self.outputs[calls[dispatch.call_id].call_id]
            if dispatch.state == "cancelled":
                if len(told) > 1 or not self._stopped(dispatch.child_id, dispatch.created_at):
                    yield f"dispatch {dispatch.id} was cancelled: {told}"
            elif [dispatch.result in each for each in told] != [True]:
                yield f"dispatch {dispatch.id} gave {dispatch.result!r}, and its parent got {told}"

    def results_are_reports(self):
        """A parent gets what its child wrote for the task, and nothing that it told a person."""
        for child_id, tasks in _by("child_id", self.dispatches).items():
            given = Counter(answer for task in tasks for answer in _answers_in(task.result))
            last_answers = {text_of(item.data): item for item in self._last_answers(child_id)}
            for task in tasks:
                answers = set(_answers_in(task.result))
                if task.state == "completed" and not (answers and answers <= last_answers.keys()):
                    yield f"dispatch {task.id} completed with {task.result!r}"
            for answer, times in given.items():
                if times > 1:
                    yield f"{answer} is in {times} results"
                if all(text.startswith("<chat") for text in self.log[answer].prompt):
                    yield f"{answer} replies to {self.log[answer].prompt}, and is a result"
            for answer, item in last_answers.items():
                if not given[answer] and self._is_plain_report(item, tasks):
                    yield f"{answer} answers {self.log[answer].prompt}, and is in no result"

    def _is_plain_report(self, item, tasks):
        """It answers the parent alone, and the child had delegated nothing that could change it."""
        prompt = self.log[text_of(item.data)].prompt
        asked_at = [
            i.created_at for i in self._said(item.session_id, "user") if text_of(i.data) in prompt
        ]
        if not (prompt and all(map(_is_brief, prompt))):
            return False
        delegated = any(
            each.created_at <= item.created_at
            and (each.settled_at or item.created_at) >= min(asked_at)
            for each in self.dispatches
            if each.parent_id == item.session_id
        )
        cut_short = any(
            task.state != "completed" and (task.settled_at or item.created_at) >= min(asked_at)
            for task in tasks
        )
        return not (delegated or cut_short)

    def timers_fire_once(self):
        beats, turns = self.beats(), {turn.id: turn for turn in self.turns}
        for call in self.calls:
            if any('"scheduled"' in each for each in self.outputs[call.call_id]):
                turn, times = turns[call.turn_id], beats[call.call_id]
                if times > 1 or not (times or self._stopped(turn.session_id, turn.created_at)):
                    yield f"the timer of {call.call_id} fired {times} times"

    def no_stale_write(self):
        """An answer follows the very steps that it was made from, and a call has one output."""
        for items in self.items.values():
            answers, outputs = (), 0
            for item in items:
                outputs += item.type == "function_call_output"
                if item.type == "message" and item.data["role"] == "assistant":
                    text = text_of(item.data)
                    asked = self.log[text]
                    if (asked.answers, asked.outputs) != (answers, outputs):
                        yield f"{text} follows {answers, outputs}, and answers {asked.history}"
                    answers += (text,)
        for call in self.calls:
            if len(outputs := self.outputs[call.call_id]) > 1:
                yield f"{call.call_id} has the outputs {outputs}"

    def no_step_repeated(self):
        requests = _by("history", self.log.values())
        for session_id in self.sessions:
            for item in self._said(session_id, "assistant"):
                answered = self.log[text_of(item.data)]
                for again in requests[answered.history]:
                    late = again.at > item.created_at
                    if late and not self._was_stale(again.process, item.response_id, answered):
                        yield f"{again.process} asked again after {text_of(item.data)} was stored"

    def _was_stale(self, key, turn_id, answered):
        """Whether a process lost this turn before that answer. It may ask on until it notices."""
        records = self.records[turn_id]
        claims = [
            (int(each.message.removeprefix(CLAIMED)), each)
            for each in records
            if each.message.startswith(CLAIMED)
        ]
        winner = max(
            fence
            for fence, each in claims
            if datetime.fromisoformat(each.time).timestamp() <= answered.at
        )
        earlier = [each.process for n, each in claims if n < winner and each.process.key == key]
        said = [each.message for each in records]
        return any(
            process.drained
            or f"The lease of {getattr(process, 'id', 'runner_local')} has expired" in said
            for process in earlier
        )

    def no_side_effect_twice(self):
        approved = {asked.call_id for asked in self.elicitations if asked.state == "accept"}
        for call in self.calls:
            marks = self.marks[call.call_id]
            if marks > 1 or (marks == 0 and "marked" in self.outputs[call.call_id]):
                yield f"{call.call_id} left {marks} marks"
            if marks and call.name == "mark_if_approved" and call.id not in approved:
                yield f"{call.call_id} ran without approval"
        for mark in self.marks.keys() - {call.call_id for call in self.calls}:
            yield f"{mark} ran, and no call is stored"

    def nothing_stuck(self):
        yield from (
            f"session {s.id} is {s.status}"
            for s in self.sessions.values()
            if s.status in ("running", "waiting")
        )
        yield from (f"{turn.id} is {turn.state}" for turn in self.turns if not turn.finished_at)
        yield from (
            f"{call.call_id} has no output" for call in self.calls if not self.outputs[call.call_id]
        )
        yield from (
            f"dispatch {each.id} is open" for each in self.dispatches if not each.settled_at
        )
        yield from (
            f"{asked.id} is pending" for asked in self.elicitations if not asked.resolved_at
        )

    def streams_whole(self):
        for conversation in self.conversations:
            root = self.sessions[conversation.session_id]
            stored = [(event.number, event.type) for event in self.events[root.id]]
            if [number for number, _ in stored] != list(range(1, root.last_event + 1)):
                yield f"the events of {root.id} are not numbered from 1 to {root.last_event}"
            if conversation.events != stored:
                got = [number for number, _ in conversation.events]
                yield f"{root.id} has {len(stored)} events, and its client got {got}"

    def usage_adds_up(self):
        billed, by_session = Counter(), _by("session_id", self.usage)
        for session in self.sessions.values():
            given = [self.log[text_of(i.data)].usage for i in self._said(session.id, "assistant")]
            kept = [(row.input_tokens, row.output_tokens) for row in by_session[session.id]]
            summaries = [each for each in kept if each[0] >= SUMMARY_TOKENS]
            stored = [i.data["summary"] for i in self.items[session.id] if i.type == "compaction"]
            # A summary is billed when it comes, so one that is then lost is billed as well.
            once = all(
                kept.count(each) == 1 for each in [*summaries, *(self.log[s].usage for s in stored)]
            )
            if given != [each for each in kept if each not in summaries] or not once:
                yield f"session {session.id} used {given}, and has the rows {kept}"
            member = session
            while member:
                billed[member.id] += sum(map(sum, given + summaries))
                member = self.sessions.get(member.parent_id)
        for session in self.sessions.values():
            total = sum(model["total_tokens"] for model in session.usage.values())
            if total != billed[session.id]:
                yield f"session {session.id} shows {total} tokens of {billed[session.id]}"

    def invariants_hold(self):
        done = self.server.manage("shell", "--no-imports", "--command", ALL_INVARIANTS)
        assert done.returncode == 0, done.stderr
        for root_id, broken in json.loads(done.stdout.splitlines()[-1]).items():
            yield from (f"tree {root_id}: {each}" for each in broken)
