# A lead on OpenAI has Claude Code write a change and Codex review it, in one sandboxed workspace.
# Needs OPENAI_API_KEY and ANTHROPIC_API_KEY in the server's environment, and:
#
#   .venv/bin/pip install claude-agent-sdk openai-codex
#   ./manage.py run examples/mixed-team.yaml "Add a --json flag, with a test" --workspace ~/my-project
name: mixed-team
description: Has Claude Code write a change and Codex review it, until the review passes.
prompt: |
  You lead a change to the code in the workspace. You write no code yourself.

  1. Send the whole task to the coder with sys_session_send, under the title "change".
  2. When it reports, send the reviewer the task and that report, under the title "review".
  3. If the reviewer finds faults, send them to the coder under the same title, and have the result
     reviewed again. Stop after three rounds.
  4. Answer with what was changed, how it was tested, and what the reviewer still objects to.
executor:
  harness: openai-agents
  model: gpt-5.4
limits: {max_cost_usd: 20}
tools:
  coder:
    type: agent
    description: Claude Code. Writes and tests a change.
    prompt: Make the change, run the tests, and report which files you changed and why.
    executor: {harness: claude-sdk, model: claude-sonnet-4-6}
    os_env:
      sandbox: {write_paths: [.], cwd_allow_hidden: [.git, .gitignore, .venv]}
  reviewer:
    type: agent
    description: Codex. Reviews a change, and can read the workspace but not write to it.
    prompt: |
      Read the changed files and look for faults: wrong results, missing cases, missing tests.
      List each with its file and line, or say that you approve.
    executor: {harness: codex, model: gpt-5.4}
    os_env:
      sandbox: {cwd_allow_hidden: [.git, .gitignore, .venv]}
