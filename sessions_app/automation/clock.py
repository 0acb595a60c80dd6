"""Notices that the clock was set back, which leaves stored due times too far in the future."""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.utils import timezone

TOLERANCE = timedelta(seconds=60)


class OnSetBack:
    """A decorator for a sweep, which then runs only if this process's clock may have gone back.

    The first call counts, because the clock may have been corrected while the server was down.
    The rows alone must not decide: a runner whose clock is right would keep undoing the work of
    one whose clock is ahead, which would start another run each time.
    """

    def __init__(self, repair: Callable[[], None]) -> None:
        self._repair = repair
        self._polled_at: datetime | None = None

    def __call__(self) -> None:
        now = timezone.now()
        if self._polled_at is None or now < self._polled_at - TOLERANCE:
            self._repair()
        self._polled_at = now
