"""Holding the database, the model's log and the clients' streams against the guarantees."""

from collections import Counter, defaultdict
from datetime import datetime

from tests.chaos.teams import REFUSAL
from tests.support.api import text_of
from tests.support.database import rows

CLAIMED = "Turn claimed with fence "


def _by(key, found):
    grouped = defaultdict(list)
    for row in found:
        grouped[getattr(row, key)].append(row)
    return grouped


class Checker:
    def __init__(self, server, log, marks, conversations, records):
        def table(name, order="id"):
            return rows(server, f"SELECT * FROM sessions_app_{name} ORDER BY {order}")

        self.log, self.marks = log, Counter(marks)
        self.records = _by("turn_id", (each for each in records if hasattr(each, "turn_id")))
        self.conversations = [each for each in conversations if each.session_id]
        self.sessions = {session.id: session for session in table("session")}
        self.turns, self.calls, self.dispatches = table("turn"), table("call"), table("dispatch")
        self.items = _by("session_id", table("item", "round, seq"))
        self.usage, self.elicitations = table("usage"), table("elicitation")
        query = "SELECT root_id, number, type FROM sessions_app_event ORDER BY number"
        self.events = _by("root_id", rows(server, query))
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
            self.no_stale_write,
            self.no_step_repeated,
            self.no_side_effect_twice,
            self.nothing_stuck,
            self.streams_whole,
            self.usage_adds_up,
        )
        return [(check.__name__, problem) for check in checks for problem in check()]

    def _said(self, session_id, role):
        items = self.items[session_id]
        return [item for item in items if item.type == "message" and item.data["role"] == role]

    def _stopped(self, session):
        """Whether a failure above a child, or its own, ended its work early."""
        while session.parent_id:
            above = session.parent_id
            if any(i.type == "error" for each in (session.id, above) for i in self.items[each]):
                return True
            session = self.sessions[above]
        return False

    def messages_answered(self):
        for conversation in self.conversations:
            stored = Counter(text_of(i.data) for i in self._said(conversation.session_id, "user"))
            yield from (
                f"{t} is stored {stored[t]} times" for t in conversation.accepted if stored[t] != 1
            )
            yield from conversation.errors
        for session in self.sessions.values():
            ended = {i.round for i in self.items[session.id] if i.type == "error"}
            ended |= {item.round for item in self._said(session.id, "assistant")}
            for item in self._said(session.id, "user"):
                if item.round not in ended and not self._stopped(session):
                    yield f"item {item.id} got no response"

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
            if turn.state == "cancelled" and not self._stopped(self.sessions[turn.session_id]):
                yield f"{turn.id} was cancelled"

    def dispatched_once(self):
        children = [session for session in self.sessions.values() if session.parent_id]
        briefs = Counter(text_of(self._said(child.id, "user")[0].data) for child in children)
        for call in self.calls:
            made = briefs[f"<{call.call_id}>"]
            excused = any(each.startswith("[Cancelled") for each in self.outputs[call.call_id])
            if not call.name.startswith("mark") and made != 1 and not (made == 0 and excused):
                yield f"{call.call_id} made {made} children: {self.outputs[call.call_id]}"

    def results_delivered_once(self):
        calls = {call.id: call for call in self.calls}
        for dispatch in self.dispatches:
            notices = [i.data for i in self._said(dispatch.parent_id, "user") if "notice" in i.data]
            told = [text_of(each) for each in notices if each["notice"]["task_id"] == dispatch.id]
            if dispatch.form == "task":
                told += self.outputs[calls[dispatch.call_id].call_id]
            if dispatch.state == "cancelled":
                if len(told) > 1 or not self._stopped(self.sessions[dispatch.child_id]):
                    yield f"dispatch {dispatch.id} was cancelled: {told}"
                continue
            if dispatch.state == "completed":
                result = text_of(self._said(dispatch.child_id, "assistant")[-1].data)
            else:
                result = dispatch.result
            if [result in each for each in told] != [True]:
                yield f"dispatch {dispatch.id} gave {result!r}, and its parent got {told}"

    def no_stale_write(self):
        """An answer follows the very history that it was made from, and a call has one output."""
        for items in self.items.values():
            texts, outputs = {"user": [], "assistant": []}, 0
            for item in items:
                outputs += item.type == "function_call_output"
                if item.type == "message":
                    text, history = text_of(item.data), (*map(tuple, texts.values()), outputs)
                    if item.data["role"] == "assistant" and self.log[text].history != history:
                        yield f"{text} follows {history}, and answers {self.log[text].history}"
                    texts[item.data["role"]].append(text)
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
            if given != kept:
                yield f"session {session.id} used {given}, and has the rows {kept}"
            member = session
            while member:
                billed[member.id] += sum(map(sum, given))
                member = self.sessions.get(member.parent_id)
        for session in self.sessions.values():
            total = sum(model["total_tokens"] for model in session.usage.values())
            if total != billed[session.id]:
                yield f"session {session.id} shows {total} tokens of {billed[session.id]}"
