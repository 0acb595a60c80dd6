"""Applies `enforce_sandbox` policies to a session's sandbox."""

from sessions_app.agents.privileges import leaves_workspace
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Session
from sessions_app.policies import registry, rules
from sessions_app.policies.builtins.safety import EnforceSandbox


def apply_sandbox_policies(session: Session, os_env: OsEnv) -> OsEnv:
    """Return `os_env` with each `enforce_sandbox` policy applied in order.

    A policy reaches agents that its author never saw, through children and forks. So it grants
    a privilege only if it is the server's, or if both it and the agent are an admin's.
    """
    sandbox, trusted = os_env.sandbox, session.agent.definition().trusted
    for rule in rules.applicable(session, session.root if session.parent_id else session):
        if registry.registered(rule.spec.handler) is EnforceSandbox:
            policy = EnforceSandbox.model_validate(rule.spec.params or {})
            if not (rule.server_wide or (rule.trusted and trusted)):
                policy = policy.without_widening(
                    sandbox, frozen_paths=in_server_folder(session, os_env)
                )
            sandbox = policy.apply(sandbox)
    return os_env.model_copy(update={"sandbox": sandbox})


def in_server_folder(session: Session, os_env: OsEnv | None) -> bool:
    """Whether it works in a folder that an admin chose, and not in one made for its tree."""
    root = session.root if session.parent_id else session
    return bool(root.folder or (os_env and leaves_workspace(os_env.cwd)))
