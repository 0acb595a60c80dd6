"""Finding sessions by their words."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from sessions_app.models import Item, Session


def matching(sessions: QuerySet[Session], text: str) -> QuerySet[Session]:
    """The sessions that have `text` in their title or in a message."""
    said = saying(text).filter(session=OuterRef("pk"))
    return sessions.filter(Q(title__icontains=text) | Exists(said))


def saying(*phrases: str) -> QuerySet[Item]:
    """The messages that have all the phrases."""
    found = (Q(data__content__0__text__icontains=phrase) for phrase in phrases)
    return Item.objects.filter(*found, type="message")
