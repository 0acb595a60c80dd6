import pytest

from tests.agents.writing import HEAD, child, config, refused, single, spec_of, written


def test_values_are_those_of_yaml_1_2_that_json_can_hold():
    text = r'variables: {on: no, day: 2026-01-02, n: .nan, big: 1e999, i: 010, s: "\0\ud800", 1: x}'
    assert spec_of(written(text)).variables == {
        "on": "no",
        "day": "2026-01-02",
        "n": ".nan",
        "big": "1e999",
        "i": 10,
        "s": "\ufffd\ufffd",
    }


def test_a_number_where_text_is_wanted_keeps_its_spelling():
    assert spec_of(written("labels: {a: 1.10, b: 007}")).labels == {"a": "1.10", "b": "007"}


def test_a_number_may_be_quoted():
    limits = spec_of(single(limits={"max_depth": "3", "max_cost_usd": "0.5"})).limits
    assert limits.max_depth == 3
    assert limits.max_cost_usd == 0.5


def test_an_empty_file_is_called_so():
    assert refused({"lead.yaml": b"\n# Nothing yet.\n"}).message == "lead.yaml: is empty"


def test_python_is_limited_by_file_and_in_all():
    def bundle(count, size):
        return {"config.yaml": config()} | {
            f"tools/python/{n}.py": b"#" * size for n in range(count)
        }

    assert "larger than 128 KiB" in refused(bundle(1, 200_000)).message
    assert "2 MiB of YAML and Python" in refused(bundle(30, 100_000)).message


def test_an_emoji_escaped_as_json_does_it_survives():
    assert spec_of(single(prompt="שלום 🙂")).prompt == "שלום 🙂"


def test_anchors_and_merges():
    text = "x: &base {a: 1, b: 1}\nvariables: {b: 2, <<: *base}"
    assert spec_of(written(text)).variables == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\n\n---\n{text}\n\n---\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(save):
    text = HEAD + "description: |\n  Two\n  lines\n"
    assert spec_of({"Lead.YML": save(text).encode()}) == spec_of({"lead.yaml": text.encode()})


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSALS = {
    "line 4 repeats the key name": "name: again",
    "line 5 starts a second YAML document": "---\na: 1",
    "line 4 has a YAML tag": "a: !!python/name:len ''",
    "line 4 has an alias with no anchor": "a: &sk-secret [*sk-secret]",
    "line 4, column 19 is not valid YAML": "api_key: sk-secret: x",
    "line 4 holds the control character U+0000": "a: \0",
    "indent with spaces, not tabs": "limits:\n\tmax_depth: 1",
    "replace the no-break space": "description:\xa0x\ntimers: true",
    "remove the Markdown fence": "Here: the file:\n\n```yaml\ntimers: true\n```",
    "put quotes around": "auth: {api_key: ${KEY}}",
    "is larger than 1 MiB": "#" * 2**20,
    "nested more than 64 levels": "a: " + "[" * 100_000,
    "past the limit of 1,000 aliases": "a: &a x\nb: [" + "*a, " * 1001 + "]",
    "over 50,000 YAML values": LAUGHS,
    "over 8 MiB of text": f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 900}]",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_yaml_is_refused_without_quoting_it(cause):
    message = refused(written(REFUSALS[cause])).message
    assert cause in message
    assert "sk-secret" not in message


def test_another_encoding_is_refused_with_the_remedy():
    assert "save the file as UTF-8" in refused({"lead.yaml": HEAD.encode("utf-16")}).message


def test_the_size_of_a_team_is_limited_copies_included():
    assert "500 sub-agents" in refused(single(tools={f"a{n}": child() for n in range(501)})).message
    doubling = {}
    for level in range(19):
        doubling = {f"a{level}": child(tools=doubling), f"b{level}": "self", f"c{level}": "self"}
    assert "500 sub-agents" in refused(single(tools=doubling)).message
    copies = {f"a{n}": "self" for n in range(400)}
    assert "8 MiB" in refused(single(prompt="x" * 30_000, tools=copies)).message


def test_the_depth_of_a_bundle_is_limited():
    files = {
        "agents/a/" * n + "config.yaml": config(f"a{n}", tools={"agents": [f"a{n + 1}"]})
        for n in range(30)
    }
    assert "more than 20 sub-agents deep" in refused(files).message
