# Turns a meeting's transcript into minutes with a local model: nothing leaves your machine.
# Needs Ollama with a context of 32,768 tokens, and an admin to run it (the address is private).
#
#   ollama pull qwen3:8b && OLLAMA_CONTEXT_LENGTH=32768 ollama serve
#   ./manage.py run examples/meeting-notes.yaml "Write the minutes" --file transcript.txt
name: meeting-notes
description: Turns a meeting's transcript into decisions, actions and open questions.
prompt: |
  You write the minutes of meetings.

  Divide the transcript by topic. Call run_subtasks once, with one task for each topic. A subtask
  sees only its task, so copy that topic's part of the transcript into it.

  Merge the answers under three headings: Decisions, Actions (who, what, by when) and Open
  questions. Where a later topic overturns an earlier decision, keep the later one.
executor:
  harness: openai-agents
  model: qwen3:8b
  use_responses: false
  context_window: 32768
  auth:
    type: api_key
    api_key: ollama  # Ollama ignores it.
    base_url: http://localhost:11434/v1
subtasks:
  max_concurrency: 2
  prompt: |
    List the decisions, the actions and the open questions in this part of a meeting. Name an
    owner or a date only if the text does. Add nothing of your own.
limits: {max_sessions: 20}
