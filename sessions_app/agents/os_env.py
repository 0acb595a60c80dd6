"""Parses the `os_env` block: a workspace and its sandbox."""

from sessions_app.agents.network import read_network
from sessions_app.agents.section import Section
from sessions_app.agents.spec import OsEnv, Sandbox


def read_os_env(agent: Section, inherited: OsEnv | None) -> OsEnv | None:
    if agent.peek("os_env") == "inherit":
        if inherited is None:
            agent.warn("os_env", "has no effect: there is no os_env above to inherit")
        return inherited
    if not agent.has("os_env"):
        return None
    block = agent.section("os_env")
    block.choice("type", ("caller_process",), "caller_process")
    os_env = block.build(OsEnv, sandbox=_sandbox(block))
    if os_env.start_in_scratch and os_env.fork:
        raise block.refusal("start_in_scratch", "cannot be given together with fork")
    if os_env.start_in_scratch and not os_env.sandbox.enabled:
        raise block.refusal("start_in_scratch", "needs a sandbox")
    if os_env.worktree and (os_env.fork or os_env.start_in_scratch):
        raise block.refusal("worktree", "cannot be given together with fork or start_in_scratch")
    return _with_worktree_defaults(os_env) if os_env.worktree else os_env


def _with_worktree_defaults(os_env: OsEnv) -> OsEnv:
    """It can write and use git, unless its keys say otherwise. Git could show a masked file."""
    sandbox, defaults = os_env.sandbox, dict[str, tuple[str, ...]]()
    if not (sandbox.write_paths or sandbox.write_files):
        defaults["write_paths"] = (".",)
    if sandbox.cwd_allow_hidden == Sandbox().cwd_allow_hidden and not sandbox.mask_paths:
        defaults["cwd_allow_hidden"] = (".git", *sandbox.cwd_allow_hidden)
    return os_env.model_copy(update={"sandbox": sandbox.model_copy(update=defaults)})


def _sandbox(os_env: Section) -> Sandbox:
    if os_env.peek("sandbox") == "none":
        return Sandbox(enabled=False)
    block = os_env.section("sandbox")
    kind = block.get("type", str, "none" if "type" in block.keys else "auto").lower()
    if kind not in ("auto", "linux_bwrap", "none"):
        cause = f"{kind[:60]!r} cannot be enforced by this server; use auto, linux_bwrap or none"
        raise block.refusal("type", cause)
    block.refuse_if_set("git_ssh", "container_image")
    block.refuse_if_set("cwd_hidden_scan_recursive")
    block.warn_if_set("cwd_hidden_scan_max_entries", "cwd_hidden_scan_overflow")
    enabled = kind != "none"
    return block.build(Sandbox, enabled=enabled, **read_network(block, enabled))
