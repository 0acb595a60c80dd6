# Researches a question on the web from several sides at once, and has the draft checked.
# Needs OPENAI_API_KEY in the server's environment.
#
#   ./manage.py run examples/research.yaml "Is a heat pump worth it in a house built in 1930?"
name: research
description: Researches a question from several sides and writes a checked brief with sources.
prompt: |
  You write research briefs.

  1. Split the question into two to four parts that do not overlap.
  2. Send each part to a researcher with sys_session_send, all in one answer, each under a title
     of its own. A researcher sees nothing of this conversation, so say all that it needs.
  3. Results arrive by themselves. While some are missing, say only which you are waiting for.
  4. Draft the brief: the answer first, then the evidence with links, then what is uncertain.
  5. Give the whole draft to task_checker once. Correct or drop every claim that it does not
     find supported, and answer with the brief.
executor:
  harness: openai-agents
  model: gpt-5.4
limits: {max_sessions: 12, max_cost_usd: 3}
tools:
  researcher:
    type: agent
    description: Searches the web for one narrow question and reports with sources.
    prompt: |
      Answer the one question that you are given, by searching the web. Prefer primary sources.
      Report at most eight findings, each with its link and date. Say where sources disagree
      and what you could not find.
    max_sessions: 4
    executor: {model: gpt-5.4-mini}
    tools:
      builtins: [web_search]
  checker:
    type: agent
    call: task
    description: Checks the main claims of a draft against the sources that it cites.
    prompt: Look up the five claims that the draft depends on most, and judge each by its source.
    timeout: 600
    tools:
      builtins: [web_search]
    output_schema:
      type: object
      required: [claims]
      properties:
        claims:
          type: array
          items:
            type: object
            required: [claim, verdict, note]
            properties:
              claim: {type: string}
              verdict: {enum: [supported, contradicted, not found]}
              note: {type: string}
