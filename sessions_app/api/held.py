"""Answering the POST of a message that waits for approval.

One kind of client reads the verdict from this answer, and another reads no event until it has
one. So the answer waits for a while, and then says that the verdict is still to come.
"""

import threading
import time

from django.conf import settings

from omnigent.core.bus import bus, tree_topic
from omnigent.core.db import release_connection
from omnigent.core.text import Json
from sessions_app.lifecycle import requests
from sessions_app.models import Ruling

# The rest of the web threads stay free, not least for the verdicts.
_places = threading.Semaphore(settings.WEB_THREADS // 4)


def await_verdicts(root_id: str, answers: list[Json]) -> list[Json]:
    if not _any_pending(answers) or not _places.acquire(blocking=False):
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
        _places.release()


def _any_pending(answers: list[Json]) -> bool:
    return any(answer.get("pending") for answer in answers)


def _latest(answer: Json) -> Json:
    if not answer.get("pending"):
        return answer
    rulings = Ruling.objects.select_related("approval")
    ruling = rulings.filter(approval=answer["elicitation_id"]).first()
    return requests.answer(ruling) if ruling else answer
