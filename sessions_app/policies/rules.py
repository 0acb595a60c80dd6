"""Which policies apply to a session, and in what order."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from omnigent.core.prepared import prepared
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Policy, Session
from sessions_app.policies.evaluation import Rule


def applicable(session: Session, root: Session, version: int | None = None) -> list[Rule]:
    """Return the policies in order: sessions' (root first), root agent's, own agent's, server's.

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
        for key, (agent, trusted) in _declaring_agents(session, root, version).items()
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


def governing_agents(session: Session, root: Session, version: int | None) -> list[AgentSpec]:
    """The agents whose guardrails apply to a session."""
    return [agent for agent, _ in _declaring_agents(session, root, version).values()]


def _declaring_agents(
    session: Session, root: Session, version: int | None
) -> dict[str, tuple[AgentSpec, bool]]:
    """Map a unique key to each governing agent and whether an admin uploaded it."""
    found = {}
    for member in (root, session):
        same = member.agent_id == session.agent_id
        top = session.agent.definition(version) if same else member.agent.definition()
        for agent in filter(None, (top.spec, top.spec.sub_agent(member.sub_agent_name or ""))):
            found[f"{member.agent_id}/{agent.name}"] = agent, top.trusted
    return found


def inherit_labels(tree: Tree, child: Session) -> None:
    """Give a new child the initial labels that the policies above it read."""
    for above in reversed(governing_agents(child, tree.root, None)):
        child.labels = above.labels | child.labels
