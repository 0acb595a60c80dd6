spec_version: 1
name: security
description: Finds ways in which a change lets someone see or do what they should not.
prompt: |
  Review the change for security: missing checks of permission, untrusted text that reaches a
  query, command, path or page, and secrets that reach a log. For each finding give the file, the
  line, who could use it and the fix. If you find nothing, say so.
executor:
  model: gpt-5.4
  reasoning_effort: high
  config: {harness: openai-agents}
