"""Deletes old events, runners, receipts, firings and deliveries. Transcripts are kept."""

import logging
from datetime import datetime, timedelta

from celery import current_app
from django.conf import settings
from django.db.models import Exists, F, Max, OuterRef
from django.utils import timezone

from omnigent.core.db import write_tx
from sessions_app.automation import deliveries, firings
from sessions_app.lifecycle.scheduling import queue_of
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Event, Receipt, Runner, Session

log = logging.getLogger(__name__)


def prune() -> None:
    """A stream that resumes from a pruned event is told to reset."""
    cutoff = timezone.now() - timedelta(days=settings.EVENT_DAYS)
    old = Event.objects.filter(created_at__lt=cutoff)

    def delete_events(tree: Tree, _: Session) -> None:
        root = tree.root
        last = old.filter(root=root).aggregate(last=Max("number"))["last"]
        Event.objects.filter(root=root, number__lte=last).delete()
        tree.change(root, pruned_event=last, updated_at=root.updated_at)

    unpruned = Session.objects.filter(pruned_event__lt=F("last_event"), created_at__lt=cutoff)
    sweep(unpruned.filter(Exists(old.filter(root=OuterRef("pk")))), "root_id", delete_events)
    with write_tx():
        Receipt.objects.filter(created_at__lt=timezone.now() - Receipt.KEPT).delete()
    firings.prune()
    deliveries.prune()
    _prune_runners(cutoff)


def _prune_runners(cutoff: datetime) -> None:
    """A row goes only after its queue, so that a failure of Redis leaves no keys behind."""
    gone = Runner.objects.filter(online_until__lt=cutoff)
    for runner_id in list(gone.values_list("id", flat=True)):
        try:
            if settings.REDIS_URL:
                _delete_queue(queue_of(runner_id))
        except Exception as error:  # Kombu wraps only some of Redis's errors.
            log.warning("Cannot remove an old runner's queue, and will try again: %s", error)
            return
        with write_tx():
            gone.filter(id=runner_id).delete()


def _delete_queue(name: str) -> None:
    with current_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
        # Opening it declares it: kombu deletes only the bindings that this connection has seen.
        with broker.SimpleQueue(name) as queue:
            queue.queue.delete()
