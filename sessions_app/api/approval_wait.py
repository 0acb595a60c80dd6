"""Delays the response to a message that needs approval.

Some clients read the verdict from this response, while others read no events until the response
arrives. So the request waits for a verdict, and after a timeout answers `pending`.
"""

import threading
import time

from django.conf import settings

from omnigent.core.bus import bus, tree_topic
from omnigent.core.db import release_connection
from omnigent.core.text import Json
from sessions_app.models import Ruling
from sessions_app.policies import held_messages

# Most web threads must stay free for other requests, including the approvals themselves.
_waiting_slots = threading.Semaphore(settings.WEB_THREADS // 4)


def await_verdicts(root_id: str, answers: list[Json]) -> list[Json]:
    if not _any_pending(answers) or not _waiting_slots.acquire(blocking=False):
        return answers
    deadline, changed = time.monotonic() + settings.APPROVAL_WAIT_SECONDS, threading.Event()
    try:
        with bus().subscribe(tree_topic(root_id), lambda _: changed.set()):
            while True:
                changed.clear()
                answers = list(map(_latest, answers))
                if not _any_pending(answers) or time.monotonic() >= deadline:
                    return answers
                release_connection()
                changed.wait(deadline - time.monotonic())
    finally:
        _waiting_slots.release()


def _any_pending(answers: list[Json]) -> bool:
    return any(answer.get("pending") for answer in answers)


def _latest(answer: Json) -> Json:
    if not answer.get("pending"):
        return answer
    rulings = Ruling.objects.select_related("approval")
    ruling = rulings.filter(approval=answer["elicitation_id"]).first()
    return held_messages.answer(ruling) if ruling else answer
