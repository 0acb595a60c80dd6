"""Continues the trace that a request names in its `traceparent` header."""

from collections.abc import Callable
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponseBase

from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Turn
from sessions_app.observability.traces import export

Handler = Callable[[HttpRequest], HttpResponseBase]

_header: ContextVar[str | None] = ContextVar("traceparent", default=None)


def remember_header(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        token = _header.set(request.META.get("HTTP_TRACEPARENT"))
        try:
            return get_response(request)
        finally:
            _header.reset(token)

    return middleware


def join_trace(tree: Tree, session: Session) -> None:
    """Only an idle tree moves to the caller's trace. Open spans would lose their children."""
    caller = export.parse(_header.get())
    if not caller.is_valid or tree.root.busy:
        return
    if not Turn.objects.filter(session__root=tree.root, state__in=Turn.OPEN).exists():
        stored = f"00-{caller.trace_id:032x}-{caller.span_id:016x}-{caller.trace_flags:02x}"
        tree.change(tree.root, traceparent=stored)
