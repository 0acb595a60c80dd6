"""Which policies hold for a session, and in what order."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from omnigent.core.prepared import prepared
from sessions_app.agents.spec import AgentSpec
from sessions_app.models import Policy, Session
from sessions_app.policies.evaluation import Rule


def in_force(session: Session, root: Session, version: int | None = None) -> list[Rule]:
    """The sessions' from the root down, the root agent's, the session's own agent's, the server's.

    `version` is that of the session's agent. Where there are no policies, this is one query.
    """
    holders, member = [session.id], session
    while root.policy_edits and member.parent:  # Most trees never had a policy of their own.
        member = member.parent
        holders.append(member.id)
    stored: dict[str | None, list[Rule]] = defaultdict(list)
    for row in _stored(*holders):
        if row.enabled:
            stored[row.session_id].append(Rule(row.spec(), row.id, row.trusted, not row.session_id))
    declared = [
        Rule(policy, f"{key}/{policy.name}", trusted)
        for key, (agent, trusted) in _declaring(session, root, version).items()
        for policy in agent.policies
    ]
    return [
        *(rule for holder in holders[::-1] for rule in stored[holder]),
        *declared,
        *stored[None],
    ]


@prepared
def _stored(*session_ids: str) -> QuerySet[Policy]:
    holders = Q(*(Q(session=holder) for holder in (None, *session_ids)), _connector=Q.OR)
    return Policy.objects.filter(holders).order_by("id")


def agents_over(session: Session, root: Session, version: int | None) -> list[AgentSpec]:
    """The agents whose guardrails hold for a session."""
    return [agent for agent, _ in _declaring(session, root, version).values()]


def _declaring(
    session: Session, root: Session, version: int | None
) -> dict[str, tuple[AgentSpec, bool]]:
    """Each of those under a key of its own, with whether it is an admin's."""
    found = {}
    for member in (root, session):
        same = member.agent_id == session.agent_id
        top = session.agent.definition(version) if same else member.agent.definition()
        for agent in filter(None, (top.spec, top.spec.sub_agent(member.sub_agent_name or ""))):
            found[f"{member.agent_id}/{agent.name}"] = agent, top.trusted
    return found
