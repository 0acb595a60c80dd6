"""What the engine promises its users, checked against what they and the models can see.

The witness is told what people did and what each model call read and wrote, and it reads the
tree's events, transcripts and tasks. It knows nothing of how the engine decides.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from django.db.models import Q

from runners.harnesses.base import Message, ToolOutput
from runners.prompting.history import NO_OUTPUT
from sessions_app import wire
from sessions_app.models import Dispatch, Elicitation, Event, Item, Session
from tests.lifecycle.teams import tokens
from tests.support.api import text_of

DENIAL = "[Denied by policy"
TURNING_POINTS = (
    "session.status",
    "session.interrupted",
    "response.completed",
    "response.failed",
    "response.cancelled",
)
OPEN = ("waiting", "running")


class BrokenPromise(AssertionError):
    pass


def require(condition, promise, *evidence):
    if not condition:
        raise BrokenPromise(f"{promise}: {evidence}")


@dataclass(eq=False)
class Input:
    """A user message in a transcript."""

    kind: str  # person, brief, result, question, beat or system.
    text: str
    task_id: str | None = None  # The task of this session that it is part of.
    about: str | None = None  # The child's task that a result or a question comes from.
    during: str | None = None  # The response that was open when it came.
    steer: bool = False
    owed: bool = False  # A person waits for its answer.
    read: bool = False


@dataclass(eq=False)
class Response:
    task_id: str | None = None  # It has read part of this task.
    is_reply: bool = False  # It was started for a person's message.
    inputs: list = field(default_factory=list)  # Those that it was the first to read.
    calls: int = 0
    last_text: str = ""  # Unless tool calls followed it.
    stored: bool = False  # Whether the latest model call's answer is in the transcript.


@dataclass(eq=False)
class Member:
    """A session."""

    inputs: list = field(default_factory=list)
    task_id: str | None = None
    news: set = field(default_factory=set)  # Ended tasks whose results it has not read.
    outcomes: set = field(default_factory=lambda: {None})  # What it may show once at rest.
    status: dict | None = None  # The latest `session.status` event.
    stopped: bool = False  # It was stopped, and nobody has asked anything of it since.
    compacting: bool = False  # It was asked for a summary, and has stored none since.


class Witness:
    def __init__(self, root_id, has_policies):
        self.root_id, self._has_policies, self._last_event = root_id, has_policies, 0
        self.members, self.responses = defaultdict(Member), defaultdict(Response)
        self.sessions, self.tasks = {}, {}
        self.names, self.steers = {}, set()
        self.declining = None  # The session whose tool call a person declines in this step.
        self._before, self._open_before = {}, {}  # Tasks and open responses, as the step began.
        self.seen = Counter()  # How often each promise was put to the test.
        self._authors = {}  # The response that wrote each token.
        self._known = {}  # The questions that its writer had read, for each brief.
        self._questions = {}  # By call id.
        self._finished = defaultdict(list)  # Each task's finished answers.
        self._told = defaultdict(list)  # What each task's parent was told.
        self._ended_runs = []  # As the stream announced them.
        self._run_results = {}  # Each ended run, as the API first showed it.
        self._unpublished = set()  # Sessions with a failure that no status has shown yet.

    def subtree(self, session_id):
        children = [each.id for each in self.sessions.values() if each.parent_id == session_id]
        return [session_id, *(below for child in children for below in self.subtree(child))]

    def _open_tasks(self, parent_id):
        tasks = self.tasks.values()
        return [t for t in tasks if t.parent_id == parent_id and t.child_id and t.state in OPEN]

    def is_over_budget(self):
        root = self.sessions[self.root_id]
        used, budget = wire.usage_totals(root.usage)["total_tokens"], root.caps().get("max_tokens")
        return budget is not None and used >= budget

    # What people do.

    def dropped(self, *session_ids):
        """Someone has ended these sessions' work, so no message to them is owed an answer."""
        for session_id in session_ids:
            for each in self.members[session_id].inputs:
                each.owed = False

    def stopped(self, session_id):
        for below in self.subtree(session_id):
            self.dropped(below)
            self.members[below].stopped = True

    def asked(self, session_id):
        self.members[session_id].stopped = False

    # What models do.

    def model_called(self, run, request):
        member, response = self.members[run.session_id], self.responses[run.turn_id]
        require(not member.stopped, "No model call follows a stop", run.session_id)
        last = request.history[-1]
        require(isinstance(last, ToolOutput) or last.role == "user", "A model is asked something")
        outputs = [each.output for each in request.history if isinstance(each, ToolOutput)]
        require(NO_OUTPUT not in outputs, "Every call has an output")
        is_late = run.began_over_budget and self.is_over_budget()
        require(not is_late, "A step that begins over budget calls no model")
        if not request.tools:  # It is asked for a summary.
            return
        said = [e.text for e in request.history if isinstance(e, Message) and e.role == "user"]
        for each in member.inputs:
            if not each.read:
                self._offer(each, any(each.text in text for text in said), run.turn_id)
            if each.read and each.kind == "result":
                member.news.discard(each.about)
        response.calls, response.stored, response.last_text = response.calls + 1, False, ""

    def _offer(self, given, shown, turn_id):
        response = self.responses[turn_id]
        if given.owed and given.during == turn_id:
            self.seen["steers" if given.steer else "messages that wait"] += 1
            promise = "A steer, and no other message, reaches the running turn's next model call"
            require(shown == given.steer, promise, given)
        if not shown:
            return
        given.read = True
        response.inputs.append(given)
        response.task_id = given.task_id or response.task_id
        if given.owed and not given.steer:
            response.is_reply = True

    def model_answered(self, run, answer):
        inputs = self.members[run.session_id].inputs
        read = [each.text for each in inputs if each.kind == "question" and each.read]
        for entry in answer.output:
            text = entry.text if isinstance(entry, Message) else entry.arguments
            for token in tokens(text):
                self._authors[token] = None if run.lost else self.responses[run.turn_id]
                self._known[token] = read
            if getattr(entry, "name", None) == "sys_ask_parent":
                self._questions[entry.call_id] = text

    # What the tree shows.

    def look(self, *, anyway):
        """Read what has happened since the last look. Gives the sessions whose state it changed.

        Unless told to look `anyway`, it stops at finding no new event.
        """
        events = Event.objects.filter(root=self.root_id, number__gt=self._last_event)
        events = list(events.order_by("number"))
        if not (events or anyway):
            return set()
        before = self._before = self.tasks
        self._open_before = {each.id: each.active_turn_id for each in self.sessions.values()}
        self.sessions = {each.id: each for each in Session.objects.filter(root=self.root_id)}
        tasks = Dispatch.objects.filter(Q(parent__root=self.root_id) | Q(child=self.root_id))
        tasks = tasks.select_related("call")
        self.tasks = {task.id: task for task in tasks.order_by("id")}
        items = Item.objects.in_bulk([each.item_seq for each in events if each.item_seq])
        for session_id in sorted(self.sessions.keys() - self.names.keys()):
            self.names[session_id] = (
                f"{self.names.get(self.sessions[session_id].parent_id, '')}/{len(self.names)}"
            )
        for event in events:
            self._last_event = event.number
            if handle := getattr(self, f"_on_{event.type.replace('.', '_')}", None):
                body = wire.frame(event, items.get(event.item_seq)).body
                handle(event.session_id, self.members[event.session_id], body)
        self.declining = None
        hidden = [each for each in self._unpublished if not self._goes_on(each)]
        require(not hidden, "A failure is published as a status", hidden)
        self._unpublished.clear()
        for task in self.tasks.values():
            if task.state not in OPEN and task.child_id:
                if task.id not in before or before[task.id].state in OPEN:
                    self._check_result(task)
            elif task.child_id:
                status = self.sessions[task.parent_id or self.root_id].status
                require(status != "idle", "A session with an open child or run is not idle", task)
        changed = {each.session_id for each in events if each.type in TURNING_POINTS}
        return changed & self.sessions.keys()

    def _goes_on(self, session_id):
        """With an open task or a held message, a failed response is not the end of its work."""
        held = Elicitation.objects.filter(session=session_id, turn=None, resolved_at=None)
        return self.members[session_id].task_id or held.exists()

    def _on_session_input_consumed(self, session_id, member, body):
        data = body["data"]["data"]
        given = Input("system", text_of(data))
        if notice := data.get("notice"):
            given.kind = "question" if notice["status"] == "asking" else "result"
            given.about = notice["task_id"]
            if session_id == self.root_id:  # A run covers the whole team, whoever set it to work.
                given.task_id = member.task_id
            elif task := self.tasks.get(given.about):
                given.task_id = self.responses[task.call.turn_id].task_id
            if given.kind == "result":
                self._told[given.about].append(given.text)
        elif given.text.startswith("<person"):
            given.kind, given.owed = "person", True
            given.steer = tokens(given.text)[0] in self.steers
            given.during = self._open_before.get(session_id)
            member.stopped = False
        elif given.text.startswith("<brief"):
            given.kind, given.task_id = "brief", member.task_id
        elif given.text.startswith("<job"):
            (run,) = (each for each in self.tasks.values() if each.objective == given.text)
            require(member.task_id is None, "A session's runs work one at a time", given.text)
            given.kind, given.task_id = "brief", run.id
            member.task_id, member.news, member.stopped = run.id, set(), False
        elif given.text.startswith("[System: timer"):
            given.kind, given.task_id = "beat", member.task_id
        elif data.get("interrupted"):
            return
        else:  # The server asks for a better answer.
            given.task_id = member.task_id
        member.inputs.append(given)

    def _on_response_output_item_done(self, session_id, member, body):
        item = body["item"]
        response = self.responses[item["response_id"]]
        if item["type"] == "message":
            response.last_text, response.stored = text_of(item), True
            for token in tokens(response.last_text, "answer|remark"):
                require(self._authors[token] is response, "A lost runner stores nothing", token)
            if response.last_text.startswith(DENIAL):
                member.outcomes = member.outcomes | {"denied"}
        elif item["type"] == "compaction":
            member.compacting = False
        elif item["type"] == "function_call":
            response.last_text = ""
        elif item["type"] == "function_call_output":
            self._check_output(session_id, item["call_id"], item["output"])

    def _check_output(self, session_id, call_id, output):
        for task in self.tasks.values():
            if task.blocking and task.call.call_id == call_id:
                self._told[task.id].append(output)
        if call_id in self._questions and (answer := tokens(output, "brief")):
            self.seen["questions answered by a parent"] += 1
            read = self._known[answer[0]]
            (question,) = tokens(self._questions[call_id])
            hidden = "tool_result" in self._questions[call_id] or any(
                "suppressed" in r for r in read
            )
            promise = "A question is answered only by a message written after it was read"
            require(hidden or any(question in each for each in read), promise, question, output)

    def _on_response_completed(self, session_id, member, body):
        turn_id = body["response"]["id"]
        response = self.responses[turn_id]
        if response.last_text.startswith(DENIAL):
            # A message that is denied at the door has a response that no runner makes.
            was_run = turn_id == self._open_before.get(session_id)
            if not was_run:  # It must not hide a failure.
                kept = member.outcomes & {"failed", "over_budget"}
                member.outcomes = kept | self._endings_of_held_messages(session_id)
            elif member.compacting and not response.calls:  # A summary is no piece of work.
                member.outcomes = member.outcomes | {"denied"}
            else:
                member.outcomes = {"denied"}
            self._end(member, response, turn_id, unread_too=was_run)
        elif response.calls:
            member.outcomes = {"completed"}
            self._end(member, response, turn_id)
            self._check_steers(session_id, member, turn_id)
            self._note_finished(session_id, member, response)

    def _endings_of_held_messages(self, session_id):
        held = Elicitation.objects.filter(session=session_id, turn=None, state="cancel")
        return {"denied", "cancelled"} if held.exists() else {"denied"}

    def _on_response_failed(self, session_id, member, body):
        turn_id, code = body["response"]["id"], body["response"]["error"]["code"]
        require(code != "internal_error", "No turn fails by a fault of the server")
        member.outcomes = {"over_budget" if code == "budget_exceeded" else "failed"}
        if code == "policy_denied":
            member.outcomes.add("denied")
        self._unpublished.add(session_id)
        self._end(member, self.responses[turn_id], turn_id, unread_too=True)

    def _on_response_cancelled(self, session_id, member, body):
        turn_id = body["response"]["id"]
        response = self.responses[turn_id]
        ended = {"denied", "cancelled"} if self.declining else {"cancelled"}
        if self.declining == session_id:
            ended = {"denied"}
        member.outcomes = ended | (set() if response.calls else member.outcomes)
        self._end(member, response, turn_id, unread_too=True)

    def _on_session_interrupted(self, session_id, member, body):
        member.outcomes = member.outcomes | {"cancelled"}

    def _end(self, member, response, turn_id, *, unread_too=False):
        """A response that ends before any model call may have been any waiting message's."""
        for each in member.inputs:
            waited = each.during != turn_id or each.steer
            if each in response.inputs or (unread_too and waited and not response.calls):
                each.owed = False

    def _check_steers(self, session_id, member, turn_id):
        for each in member.inputs:
            missed = each.owed and each.steer and each.during == turn_id
            promise = "A root's turn does not end before it has read a steer"
            require(not (missed and session_id == self.root_id), promise, each)

    def _note_finished(self, session_id, member, response):
        answer, task_id = tokens(response.last_text, "answer"), member.task_id
        if not (answer and task_id and response.task_id == task_id) or response.is_reply:
            return
        at_work = [t for t in self._before.values() if t.parent_id == session_id and t.child_id]
        if member.news or any(task.state in OPEN for task in at_work):
            return
        if self._has_schema(session_id) and not response.last_text.startswith("{"):
            return
        self._finished[task_id] += answer
        if not self._unread_briefs(member, task_id):
            promise = "Only its parent's message holds back a child's finished answer"
            require(self.tasks[task_id].state == "completed", promise, answer)

    def _has_schema(self, session_id):
        return bool(self.sessions[session_id].spec().delegation.output_schema)

    def _unread_briefs(self, member, task_id):
        briefs = [each for each in member.inputs if each.kind == "brief" and not each.read]
        return [each.text for each in briefs if each.task_id == task_id]

    def _on_session_status(self, session_id, member, body):
        member.status = body
        if body["status"] == "failed":
            self._unpublished.discard(session_id)

    def _on_session_task_started(self, session_id, member, body):
        child = self.members[body["child_session_id"]]
        child.task_id, child.news = body["task_id"], set()
        child.stopped = member.stopped = False

    def _on_session_task_completed(self, session_id, member, body):
        child = self.members[body["child_session_id"]]
        if child.task_id == body["task_id"]:
            child.task_id = None
        if (task := self.tasks.get(body["task_id"])) and not task.blocking:
            member.news.add(task.id)

    def _on_session_task_failed(self, session_id, member, body):
        self._on_session_task_completed(session_id, member, body)
        child = self.members[body["child_session_id"]]
        child.outcomes = child.outcomes | {body["status"]}
        self.dropped(*self.subtree(body["child_session_id"]))

    def _on_session_run_ended(self, session_id, member, body):
        run = self.tasks[body["run_id"]]
        require(run.id not in self._ended_runs, "A run ends once", run.objective)
        self._ended_runs.append(run.id)
        if member.task_id == run.id:
            member.task_id = None
        if run.state != "completed" and run.started_at:
            member.outcomes = member.outcomes | {run.state}
            self.dropped(*self.subtree(session_id)[1:])
            if run.state == "cancelled":
                self.dropped(session_id)

    def runs_to_check(self):
        return [each for each in self._ended_runs if each not in self._run_results]

    def check_run(self, run):
        """`run` has ended, and is as the API shows it."""
        require(run["id"] in self._ended_runs, "A run's end is announced", run)
        result = (run["status"], run["output_text"], run["error"], run["usage"])
        if run["id"] in self._run_results:
            first = self._run_results[run["id"]]
            require(result == first, "A run's result never changes", first, result)
            return
        self._run_results[run["id"]] = result
        self.seen[f"runs {run['status']}"] += 1
        given, final = tokens(run["output_text"] or ""), self._finished[run["id"]]
        require(given == final, "A run's result is the lead's final answer, once", run, final)
        require(bool(given) == (run["status"] == "completed"), "Only a result completes a run", run)
        require(bool(given) != bool(run["error"]), "A run with no result says why", run)
        if self.tasks[run["id"]].started_at:
            at_work = self._open_tasks(self.root_id)
            require(not at_work, "No child works on after its run has ended", run, at_work)

    def _check_result(self, task):
        given, finished = tokens(task.result, "answer|remark"), self._finished[task.id]
        self.seen[f"tasks {task.state}"] += bool(task.parent_id)
        for token in given:
            require(not self._authors[token].is_reply, "A reply to a person is no result", token)
        if task.child_id not in self.sessions:
            return
        if self._has_schema(task.child_id):
            finished = finished[-1:]
        self.seen["results of several answers"] += len(finished) > 1
        # If its parent is stopped as well, there is nobody to tell.
        told = [each for each in self._told[task.id] if not each.startswith("[Cancelled")]
        if told or task.state != "cancelled":
            kept = [token for token in given if token in finished]
            promise = "Every finished answer is in the task's result, once and in order"
            require(kept == finished, promise, finished, task.state, task.result)
        if task.state == "completed":
            promise = "A completed task's result is made of its child's last answers"
            require(given and given == tokens(task.result, "answer"), promise, task.result)
            unread = self._unread_briefs(self.members[task.child_id], task.id)
            promise = "A task is not complete before its child has read the parent's messages"
            told_why = "denied" in f"{task.result} {task.note}".lower()
            require(not unread or told_why, promise, unread, task.result)

    def check_snapshot(self, snapshot):
        member, status = self.members[snapshot["id"]], snapshot["status"]
        outcome, error = snapshot["outcome"], snapshot["last_task_error"]
        if status == "running":
            allowed = {None}
        elif error and error["code"] == "budget_exceeded":
            allowed = {"over_budget"}
        else:
            allowed = member.outcomes
        self.seen[f"outcome {outcome}"] += 1
        require(outcome in allowed, "The outcome says what happened", status, outcome, allowed)
        failed = outcome in ("failed", "over_budget")
        if outcome != "denied":  # A denial that leaves a task with no answer is a failure too.
            require(failed == (status == "failed"), "A failure shows in the status", outcome)
        if member.status:
            streamed = (wire.status(member.status["status"]), member.status["outcome"])
            require(streamed == (status, outcome), "The stream agrees with the snapshot", streamed)

    def check_rest(self):
        """Everything that was asked for has been given, and no runner has anything to do."""
        for session in self.sessions.values():
            require(session.status in ("idle", "failed"), "Everything comes to rest", session.id)
            owed = [each.text for each in self.members[session.id].inputs if each.owed]
            require(not owed, "An accepted message is answered unless it is interrupted", owed)
        for task in self.tasks.values():
            require(task.state not in OPEN, "Every task ends", task.id)
            told = self._told[task.id]
            require(len(told) <= 1, "A parent is told once", told)
            if task.state == "completed" and task.child_id and task.parent_id:
                self._check_delivery(task, told)

    def _check_delivery(self, task, told):
        """A policy that screens a result announces it only when the parent next works."""
        parent = self.members[task.parent_id]
        cut_short = parent.outcomes != {"completed"} or task.id not in parent.news
        if not told:
            require(self._has_policies and cut_short, "A result reaches the parent", task.result)
        elif not any(word in told[0] for word in ("suppressed", "[Cancelled")):
            given = tokens(task.result, "answer")
            promise = "A result reaches the parent whole"
            require(all(told[0].count(token) == 1 for token in given), promise, given, told)
