"""Removing the events, runners and receipts of long ago. Transcripts stay."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, F, Max, OuterRef
from django.utils import timezone

from omnigent.core.db import write_tx
from sessions_app.lifecycle.tree import Tree, sweep
from sessions_app.models import Event, Receipt, Runner, Session


def prune() -> None:
    """A stream that resumes from a pruned event is told to reset."""
    cutoff = timezone.now() - timedelta(days=settings.EVENT_DAYS)
    old = Event.objects.filter(created_at__lt=cutoff)

    def cut(tree: Tree, _: Session) -> None:
        root = tree.root
        last = old.filter(root=root).aggregate(last=Max("number"))["last"]
        Event.objects.filter(root=root, number__lte=last).delete()
        tree.change(root, pruned_event=last, updated_at=root.updated_at)

    unpruned = Session.objects.filter(pruned_event__lt=F("last_event"), created_at__lt=cutoff)
    sweep(unpruned.filter(Exists(old.filter(root=OuterRef("pk")))), "root_id", cut)
    with write_tx():
        Runner.objects.filter(online_until__lt=cutoff).delete()
        Receipt.objects.filter(created_at__lt=timezone.now() - Receipt.KEPT).delete()
