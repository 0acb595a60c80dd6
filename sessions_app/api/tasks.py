"""Routes for what a session has delegated, and for what was spent."""

from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app import spending, wire
from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.lifecycle import endings
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Dispatch, Usage


def task_object(dispatch: Dispatch) -> Json:
    completed, is_open = dispatch.state == Dispatch.State.COMPLETED, dispatch.state in Dispatch.OPEN
    return {
        "id": dispatch.id,
        "object": "task",
        "form": dispatch.form,
        "agent_name": dispatch.agent_name,
        "objective": dispatch.objective,
        "child_session_id": dispatch.child_id,
        "status": dispatch.state,
        "completed": completed,
        "result": dispatch.result if completed else None,
        "error": None if completed or is_open else dispatch.result or dispatch.state,
        "usage": None if is_open else dispatch.usage,
        "created_at": wire.seconds(dispatch.created_at),
    }


def model_call_object(call: Usage) -> Json:
    same = ("session_id", "response_id", "agent_name", "provider", "model", "cost_usd")
    tokens = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    return {
        "id": call.id,
        "object": "model_call",
        "created_at": wire.seconds(call.finished_at),
        **{field: getattr(call, field) for field in (*same, *tokens)},
    }


class Tasks(View):
    def get(self, request: Request, session_id: str) -> Response:
        tasks = self.session().dispatches.all()
        return page(PageQuery.read(request.query_params, "query"), tasks, each(task_object))


class CancelTask(View):
    def post(self, request: Request, session_id: str, task_id: str) -> Response:
        """A task that has ended stays as it is."""
        session = self.session(Level.EDIT)
        with locked(session.root_id) as tree:
            dispatch = session.dispatches.filter(id=task_id).first()
            if dispatch is None:
                raise NotFound(f"Task {task_id} not found.")
            if dispatch.state in Dispatch.OPEN:
                endings.cancel(tree, dispatch)
        return Response(task_object(dispatch))


class ModelCalls(View):
    def get(self, request: Request, session_id: str) -> Response:
        """One record for each model call of the session and its descendants."""
        session = self.session()
        calls = Usage.objects.filter(root_id=session.root_id)
        if session.parent_id:
            calls = calls.filter(session__in={session.id, *session.descendant_ids()})
        query = PageQuery.read(request.query_params, "query")
        return page(query, calls, each(model_call_object), by=("finished_at", "id"))


class UsageReport(View):
    def get(self, request: Request) -> Response:
        return Response(spending.report(self.user))
