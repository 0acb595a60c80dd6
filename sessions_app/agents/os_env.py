"""The `os_env` block: a workspace and its sandbox."""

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
    return os_env


def _sandbox(os_env: Section) -> Sandbox:
    if os_env.peek("sandbox") == "none":
        return Sandbox(enabled=False)
    block = os_env.section("sandbox")
    kind = block.get("type", str, "none" if "type" in block.keys else "auto").lower()
    if kind not in ("auto", "linux_bwrap", "none"):
        cause = f"{kind[:60]!r} cannot be enforced by this server; use auto, linux_bwrap or none"
        raise block.refusal("type", cause)
    block.unenforceable("egress_rules", "credential_proxy", "git_ssh", "container_image")
    block.unenforceable("cwd_hidden_scan_recursive")
    block.inert(
        "egress_allow_private_destinations",
        "cwd_hidden_scan_max_entries",
        "cwd_hidden_scan_overflow",
    )
    return block.build(Sandbox, enabled=kind != "none")
