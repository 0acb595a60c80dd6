# A team that needs no model: every answer is written here, and the real engine plays it.
name: demo
description: A demo with fixed answers and no model. A lead sends three sub-agents off at once.
prompt: Ask the researcher, the analyst and the critic at once, then gather their answers.
executor:
  harness: scripted
  script:
    - say: I am asking three sub-agents at once.
      calls:
        - tool: sys_session_send
          args: {agent: researcher, args: "{input}"}
        - tool: sys_session_send
          args: {agent: analyst, args: "{input}"}
        - tool: sys_session_send
          args: {agent: critic, args: "{input}"}
    - after_results: 3
      say: |-
        All three have answered:

        {results}

        This demo is scripted: no model was called, but the sessions and the delegation are real.
        For real work, add a provider and choose the assistant or one of the teams.
tools:
  researcher:
    type: agent
    description: Gathers the facts.
    executor:
      script:
        - {delay: 0.8, say: 'A real researcher would gather the facts on "{input}" here.'}
  analyst:
    type: agent
    description: Weighs the options.
    executor:
      script:
        - {delay: 1.0, say: 'A real analyst would weigh the options for "{input}" here.'}
  critic:
    type: agent
    description: Looks for what could go wrong.
    executor:
      script:
        - {delay: 1.2, say: 'A real critic would look for the risks in "{input}" here.'}
