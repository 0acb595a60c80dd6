"""The text that tells an agent its environment, rules and facts."""

from django.db.models import QuerySet

from omnigent.core.text import cut
from sessions_app.coordination import presence
from sessions_app.models import Fact, Rule, Session

MAX_LIST_LENGTH = 20_000


def briefing(session: Session) -> str:
    main = presence.main_session(session)
    record, hold = presence.record_of(main), presence.hold_on(main)
    environment = hold.environment if hold else record and record.held
    if hold:
        situation = presence.hold_error(hold).message
    elif environment is None:
        situation = "You are in no environment. Join one with sys_environment to use the record."
    elif main == session:
        situation = f"You hold the environment {environment}, a line of work with a shared record."
    else:
        situation = (
            f"You are a sub-agent in the environment {environment}. Start a to-do before you work "
            "on it, and report it when you are done."
        )
    owner_id = environment.owner_id if environment else session.owner_id
    paragraphs = [
        situation,
        "A message that starts with `[System: nudge]` comes from the server, not from the user.",
        _bullet_list("Rules", Rule.objects.filter(owner_id=owner_id), "sys_rule"),
        _bullet_list("Facts", environment.facts.all(), "sys_fact") if environment else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _bullet_list(heading: str, rows: QuerySet[Fact] | QuerySet[Rule], tool: str) -> str:
    titles = rows.order_by("id").values_list("title", flat=True)
    lines = "\n".join(f"- {' '.join(title.split())}" for title in titles)
    return lines and f"{heading}:\n{cut(lines, MAX_LIST_LENGTH, f'; {tool} lists the latest')}"
