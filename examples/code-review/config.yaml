# Has a change reviewed by models of two vendors, and merges their findings.
# Needs ANTHROPIC_API_KEY and OPENAI_API_KEY in the server's environment.
#
#   git diff main > change.diff
#   ./manage.py run examples/code-review "Review this change" --file change.diff
spec_version: 1
name: code-review
description: Reviews a diff for bugs and for security, with a different vendor's model for each.
executor:
  model: claude-sonnet-4-6
  config: {harness: anthropic}
limits: {max_sessions: 8, max_cost_usd: 3}
tools:
  agents: [bugs, security]
