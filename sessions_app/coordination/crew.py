"""A session's sub-agents, and the names that they go by."""

from django.db.models import QuerySet

from sessions_app.models import Session


def of(main: Session) -> QuerySet[Session]:
    below = Session.objects.filter(root_id=main.root_id, depth__gt=main.depth)
    if main.parent_id is None:
        return below
    ids = {main.id}
    for key, parent_id in below.order_by("depth").values_list("id", "parent_id"):
        if parent_id in ids:
            ids.add(key)
    return below.filter(id__in=ids)


def name_of(session: Session) -> str:
    return session.title or session.id


def answers_to(session: Session, name: str) -> bool:
    """A sub-agent titled `scout:north` answers to that, to `scout`, to `north` and to its id."""
    title = (session.title or "") if session.parent_id else ""
    return name in (session.id, session.external_session_id, title, *title.split(":", 1))


def named(main: Session, name: str) -> list[Session]:
    """The sub-agents that answer to a name, the newest first."""
    return [member for member in of(main).order_by("-id") if answers_to(member, name)]
