"""The server's half of what every form gets: it acts once, on what the user saw, and can be undone.

`static/js/actions.js` is the browser's half.
"""

import hashlib
import json
import time
from collections.abc import Callable

from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from omnigent.core.db import release_connection, write_tx
from omnigent.core.errors import Conflict, Invalid, Refusal
from sessions_app.models import Receipt

MAX_WAIT_SECONDS = 10
JSON = "application/json"


class _Unconfirmed(Exception):
    """Its arguments are a question for the user, and the label of the button that says yes."""


def from_script(request: HttpRequest) -> bool:
    """Whether a page's script sent the request, as opposed to the browser navigating."""
    return "HX-Request" in request.headers


def seen_value(*state: object) -> str:
    """The value of a form's hidden `seen` field."""
    return json.dumps(state, default=str, sort_keys=True, separators=(",", ":"))


def require_unchanged(request: HttpRequest, *state: object, message: str) -> None:
    """Refuse a form whose `{% seen ... %}` showed other values. Call it under the row's lock.

    `message` tells the user what is true now. If they then send the form again, it is accepted.
    """
    if request.POST.get("seen", current := seen_value(*state)) != current:
        raise Conflict(message, code="stale")


def confirm(request: HttpRequest, question: str, verb: str) -> None:
    """End the view and ask the user, unless they have said yes to this. Call it before writing."""
    question = " ".join(question.split())
    if from_script(request) and question not in request.POST.getlist("confirmed"):
        raise _Unconfirmed(question, verb)


def done(message: str = "", undo: str = "", /, **fields: object) -> HttpResponse:
    """Refresh the page and show `message`, with an Undo button that posts `fields` to `undo`."""
    if not message:
        return HttpResponse(status=204)
    undoing = {"url": undo, "fields": fields} if undo else None
    return JsonResponse({"message": message, "undo": undoing})


def run_once(request: HttpRequest, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """Run a page's view, unless this user has already sent a POST with this `Idempotency-Key`.

    Unlike the API, this claims the key in a transaction of its own, so a view may write in several
    transactions and use the network between them.
    """
    key = request.headers.get("Idempotency-Key")
    if request.method != "POST" or key is None:
        return _for_script(request, view)
    if not 0 < len(key) <= 255:
        raise Invalid("Idempotency-Key must have 1 to 255 characters.")
    digest = hashlib.sha256(f"page {request.path}".encode()).hexdigest()
    receipt = Receipt(user_id=request.user.pk, key=key, digest=digest)
    try:
        with write_tx():
            receipt.save()
    except IntegrityError:
        return _replay(receipt)
    stored = Receipt.objects.filter(pk=receipt.pk)
    try:
        response = _for_script(request, view)
    except Refusal:
        with write_tx():
            stored.delete()
        raise
    # HTML is not stored, because it may show a secret.
    answer = response.content if isinstance(response, JsonResponse) else b""
    with write_tx():
        stored.update(status=response.status_code, answer=answer)
    return response


def _for_script(request: HttpRequest, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    try:
        response = view()
    except _Unconfirmed as unconfirmed:
        return JsonResponse(dict(zip(("confirm", "verb"), unconfirmed.args, strict=True)))
    if request.method == "POST" and from_script(request) and response.has_header("Location"):
        return JsonResponse({"redirect": response["Location"]})
    return response


def _replay(repeat: Receipt) -> HttpResponse:
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    stored = Receipt.objects.filter(user_id=repeat.user_id, key=repeat.key, digest=repeat.digest)
    while (first := stored.first()) and not first.status and time.monotonic() < deadline:
        release_connection()
        time.sleep(0.05)
    if first and first.status and (first.answer or first.status == 204):
        return HttpResponse(first.answer, JSON, first.status)
    raise Conflict(
        "The server has already received this, but its response was lost. "
        "Check whether it took effect before you send it again."
    )
