"""A provider that seals reasoning to all that came before it cannot strand a session."""

import hashlib

import pytest

from tests.support.agents import calls, function
from tests.support.model import Reply, call

REFUSALS = {
    "anthropic": Reply(
        "messages.1.content.0: Invalid `signature` in `thinking` block.", status=400
    ),
    "openai-agents": Reply(
        "It could not be verified.", status=400, code="invalid_encrypted_content"
    ),
}


class Sealing:
    def __init__(self, harness, *replies):
        self.refusal, self.replies, self.refused = REFUSALS[harness], list(replies), 0

    def __call__(self, asked):
        def seal(end):
            before = asked.instructions, asked.body.get("tools"), asked.pieces[:end]
            return hashlib.sha256(repr(before).encode()).hexdigest()

        for at, piece in enumerate(asked.pieces):
            if piece.kind == "reasoning" and not piece.text.endswith(seal(at)):
                self.refused += 1
                return self.refusal
        reply = self.replies.pop(0) if self.replies else Reply("Noted.")
        reply.reasoning = seal(None)
        return reply


def thoughts(asked):
    return sum(piece.kind == "reasoning" for piece in asked.pieces)


@pytest.mark.parametrize("harness", REFUSALS)
def test_a_compaction_costs_one_refusal_and_new_reasoning_is_kept(api, actor, harness):
    provider = Sealing(harness, calls(call("add", {"a": 1})))
    agent = actor(executor={"harness": harness}, tools={"add": function("add")}).always(provider)
    session = api.start(agent.file)
    for _ in range(4):
        session.ask("Go on.")
    assert provider.refused == 0
    assert thoughts(agent.requests[-1]) == 4

    session.event("compact")
    session.settled()
    for _ in range(3):
        session.ask("Go on.")

    assert provider.refused == 1
    assert [thoughts(asked) for asked in agent.requests[-3:]] == [0, 1, 2]
    assert session.items("error") == []


def test_a_turn_goes_on_when_a_tool_is_added_in_its_middle(api, actor):
    long, short = (calls(call("count_to", {"last": last})) for last in (20_000, 1))
    provider = Sealing("anthropic", long, short, Reply("Counted."))
    agent = actor(executor={"harness": "anthropic"}, tools={"count_to": function("count_to")})

    assert api.start(agent.always(provider).file).ask("Count.") == "Counted."

    assert "sys_read_output" in set(agent.requests[-1].tools) - set(agent.requests[0].tools)
    assert provider.refused == 1
    assert thoughts(agent.requests[-1]) == 1
