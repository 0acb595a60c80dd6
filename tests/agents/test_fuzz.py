"""Whatever the input, only a refusal escapes, and what is accepted can be stored."""

import json
import re
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from omnigent.core.errors import Refusal
from omnigent.core.text import clean
from sessions_app.agents.archive import pack, unpack
from sessions_app.agents.load import load
from sessions_app.agents.masking import mask, unmask
from sessions_app.agents.privileges import privileges
from sessions_app.agents.source import Source
from sessions_app.agents.spec import AgentSpec
from sessions_app.agents.variables import expand
from tests.agents.test_archive import tar
from tests.agents.test_secrets import TEAM
from tests.agents.writing import REPOSITORY, config

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

PAGE = (REPOSITORY / "docs/reference/agent-files.md").read_text()
WORDS = st.sampled_from(sorted({*re.findall(r"[a-z_$]+", " ".join(re.findall("`.*?`", PAGE)))}))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
BUNDLE = config(
    llm={"model": "m", "retry": {"jitter": False}, "connection": {"api_key": "k"}},
    os_env={"sandbox": {"read_paths": ["."]}},
    subtasks={"executor": {"model": "s"}, "extra_tools": {"f": {"callable": "a.f"}}},
    guardrails={"policies": {"p": {"type": "function", "function": {"path": "a.p"}}}},
    tools={"builtins": ["web_fetch"], "m": {"type": "mcp", "url": "https://example.com"}},
)
SAMPLES = st.sampled_from(
    [
        ("config.yaml", BUNDLE.decode()),
        ("lead.yaml", TEAM),
        ("lead.yaml", (REPOSITORY / "omnigent/agents/demo.yaml").read_text()),
        ("lead.yaml", (REPOSITORY / "examples/research.yaml").read_text()),
    ]
)
SYNTAX = st.sampled_from(
    [*"[]{}:,-?&*!|>'\"%#\\\t\r\n\x85\ufeff", "<<: ", "!!", "\n---\n", "%YAML 1.1\n", "\\U9", "? "]
)


def check(files):
    with suppress(Refusal):
        expand(files, {"KEY": "k"})
    try:
        loaded = load(files)
    except Refusal as error:
        assert error.message == clean(error.message)  # noqa: PT017
        return
    stored = json.loads(json.dumps(loaded.spec.model_dump(mode="json"), allow_nan=False))
    assert stored == clean(stored)
    assert AgentSpec.model_validate(stored) == loaded.spec
    privileges(loaded.spec)
    assert load(unmask(mask(files), files)).spec == loaded.spec


@seeded
@given(SAMPLES, st.data())
def test_any_value_at_any_key(sample, data):
    name, text = sample
    root = Source({name: text.encode()}).yaml(name)
    *path, last = data.draw(st.sampled_from([path for path, _ in root.walk() if path]))
    agent = place = root.data()
    for key in path:
        place = place[key]
    if isinstance(place, dict):
        last = data.draw(st.just(last) | WORDS)
    place[last] = data.draw(VALUES)
    check({name: json.dumps(agent).encode()})


@seeded
@given(SAMPLES, st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 3), SYNTAX), max_size=3))
def test_any_slip_in_the_text(sample, edits):
    name, text = sample
    for position, length, piece in edits:
        position %= len(text)
        text = text[:position] + piece + text[position + length :]
    check({name: text.encode()})


@seeded
@given(st.sampled_from(["w", "w:gz", "w:xz"]), st.integers(0, 2600), st.binary(max_size=8))
def test_any_damage_to_an_archive(mode, position, damage):
    data = tar("é.yaml", "b", mode=mode)
    position %= len(data)
    with suppress(Refusal):
        files = unpack(data[:position] + damage + data[position + len(damage) :])
        assert unpack(pack(files)) == files
