"""Reports the requests that the proxy refused to a tool or a program, or could not complete."""

from collections.abc import Sequence

from runners.turn_context import TurnContext
from sessions_app.lifecycle import transcript


def report(ctx: TurnContext, errors: Sequence[str]) -> str:
    """Adds them to the transcript for people, and returns text to append to the tool's output."""
    if not errors:
        return ""
    error = {"source": "tool", "code": "network_error", "message": "\n".join(errors)}
    with ctx.lease.tx() as tree:
        transcript.add_output(tree, ctx.session, "error", error, ctx.turn)
    return f"\n\n[Network: {' '.join(errors)}]"
