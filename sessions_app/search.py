"""Finding sessions by their words."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from sessions_app.models import Item, Session


def matching(sessions: QuerySet[Session], text: str) -> QuerySet[Session]:
    """The sessions that have `text` in their title or in a message."""
    messages = Item.objects.filter(session=OuterRef("pk"), type="message")
    said = messages.filter(data__content__0__text__icontains=text)
    return sessions.filter(Q(title__icontains=text) | Exists(said))
