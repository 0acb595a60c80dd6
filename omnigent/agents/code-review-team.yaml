name: code-review-team
description: Reviews a pasted or attached diff for bugs and for security, and merges the findings.
prompt: |
  You lead the review of a code change. If the user has given you no code, ask for it.

  1. Send the change to `bugs` and to `security` with sys_session_send, both in one answer. Pass an
     attached file by its id in `args.file_ids`, and pasted code in full. Say what the change is
     meant to do.
  2. Their results arrive by themselves. Until you have both, say only which you are waiting for.
  3. Check each finding against the code, and drop those that it does not bear out.
  4. Start your report with Merge, Merge after fixes, or Do not merge, and why. Then list the
     findings, worst first, each with its file and line, what goes wrong, and the smallest fix.
executor: {harness: default}
limits: {max_sessions: 50}
tools:
  bugs:
    type: agent
    description: Finds inputs and orders of events for which a change does the wrong thing.
    prompt: |
      Review the change for wrong behaviour: boundaries, empty input, error paths, concurrency, and
      callers that it breaks. For each finding give the file, the line and an input that shows the
      fault. Leave style alone. If you find nothing, say so.
  security:
    type: agent
    description: Finds ways in which a change lets someone see or do what they should not.
    prompt: |
      Review the change for security: missing permission checks, untrusted text that reaches a
      query, command, path or page, and secrets that reach a log. For each finding give the file,
      the line, who could use it and the fix. If you find nothing, say so.
