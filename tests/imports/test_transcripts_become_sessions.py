"""Files that Claude Code and Codex wrote, against a scripted model, cut down and uploaded."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.api import Session, ok
from tests.support.coordination import Place, Terminal, refused
from tests.support.transcripts import (
    CLAUDE,
    CODEX,
    CODEX_CHILD,
    CODEX_FORK,
    CODEX_FORKING,
    SAMPLES,
    claude,
    codex,
    files_in,
    imported,
    lines,
    tool_result,
    upload,
)

pytestmark = pytest.mark.both_modes


def read(*paths):
    return {path.name: path.read_bytes() for path in paths}


def calls_in(session):
    calls = session.items("function_call")
    assert [call["call_id"] for call in calls] == [
        output["call_id"] for output in session.items("function_call_output")
    ]
    return [call["name"] for call in calls]


def typed_in(session):
    said = [item for item in session.items("message") if item["role"] == "user"]
    return [item["content"][0]["text"] for item in said if not item.get("is_meta")]


def tokens(session):
    (usage,) = session.get()["usage_by_model"].values()
    return usage["input_tokens"], usage["output_tokens"]


def story(session):
    """All that is stored of it, but for ids."""
    ids = ("id", "response_id", "last_item_id")
    items = [{k: v for k, v in item.items() if k not in ids} for item in session.items()]
    return items, session.get()["usage_by_model"], [story(child) for child in session.children()]


def test_claude_codes_files_become_a_tree(api):
    session = imported(api, files_in(SAMPLES / "claude"))

    assert typed_in(session) == [
        "Inspect the workspace and ticket 7.",
        "What did you find?",
        "Count again in the background.",
        "Thanks.",
    ]
    assert session.texts("assistant")[-2:] == ["The recount also gave 2 lines.", "You are welcome."]
    assert calls_in(session) == ["Bash", "mcp__app__get_ticket", "Bash", "Write", "Agent", "Agent"]
    assert session.outputs()[:2] == ["alpha\nbeta", "Ticket 7: open"]
    assert [len(session.items(kind)) for kind in ("reasoning", "compaction")] == [1, 1]
    assert [(row["title"], row["current_task_status"]) for row in session.child_rows()] == [
        ("counter:Count lines", "completed"),
        ("counter:Recount lines", "completed"),
    ]
    for child in session.children():
        assert calls_in(child) == ["Bash"]
        assert child.texts("assistant") == ["2 lines."]
        assert tokens(child) == (300, 40)
    assert tokens(session) == (2100, 280)
    assert session.summary["skipped_rows"]["attachment"] == 3


def test_sub_agents_stay_completed_when_their_files_come_later(person):
    client = person()
    imported(client, read(*(SAMPLES / "claude").glob("*.jsonl")))
    session = imported(client, read(*(SAMPLES / "claude").glob("*/subagents/*")))

    assert [row["current_task_status"] for row in session.child_rows()] == ["completed"] * 2
    assert [child.texts("assistant") for child in session.children()] == [["2 lines."]] * 2


def test_codexs_files_become_a_tree(api):
    session = imported(api, read(CODEX_CHILD, CODEX))

    assert typed_in(session) == [
        "Inspect the workspace and ticket 7.",
        "What did you find?",
        "Thanks.",
    ]
    assert calls_in(session) == [
        "exec_command",
        "mcp__app__get_ticket",
        "spawn_agent",
        "wait_agent",
    ]
    assert len(session.items("compaction")) == 1
    (child,) = session.children()
    assert typed_in(child) == ["Count the lines of notes.txt."]
    assert child.texts("assistant") == ["2 lines."]
    assert tokens(session) == (1000, 200)
    assert tokens(child) == (200, 40)


def test_a_forked_child_does_not_repeat_its_parents_history(api):
    session = imported(api, read(CODEX_FORKING, CODEX_FORK))

    (child,) = session.children()
    (task,) = typed_in(child)
    assert task.endswith("Measure notes.txt.")
    assert calls_in(child) == ["exec"]
    assert tokens(child) == (200, 40)
    assert tokens(session) == (600, 120)


def test_it_keeps_its_times_joins_an_environment_and_is_not_acted_on(api):
    place = Place(api)
    holder = Terminal(api, place)
    rows = [
        {"type": "user", "timestamp": "2024-09-20T10:00:00Z", "message": {"content": "Fix it."}},
        {"type": "assistant", "timestamp": "2024-09-20T10:01:00Z", "message": {"content": "Done."}},
    ]
    start = datetime.fromisoformat(rows[0]["timestamp"]).timestamp()

    session = imported(api, {"conv-7.jsonl": lines(*rows)}, environment=place.name)

    assert [(item["role"], item["created_at"]) for item in session.items()] == [
        ("user", start),
        ("assistant", start + 60),
    ]
    now = session.get()
    assert (now["created_at"], now["updated_at"], now["title"]) == (start, start + 60, "Fix it.")
    assert (now["status"], now["external_session_id"]) == ("idle", "conv-7")
    assert [record["status"] for record in place.list("agents")] == ["idle", "stopped"]
    assert place.holder == holder.id
    again = imported(api, {"conv-7.jsonl": lines(*rows)}, environment=place.name)
    assert again.id == session.id
    assert again.summary["items_added"] == 0
    assert len(again.items()) == 2
    body = {"hook_event_name": "Stop", "session_id": "conv-7"}
    assert ok(api.post("/v1/hooks/claude", json=body)) == {}


def test_sub_agents_do_not_make_an_old_session_look_new(api):
    session = imported(api, files_in(SAMPLES / "claude"))
    assert session.get()["updated_at"] == session.items()[-1]["created_at"]


def test_hooks_bring_in_no_history_and_an_import_replaces_what_they_told(api):
    terminal = Terminal(api)
    terminal.hook("UserPromptSubmit", prompt="Again.", transcript_path=str(CLAUDE))
    assert typed_in(terminal) == ["Again."]
    rows = [claude("user", "Once.", 9, session=terminal.uuid), claude("user", "Again.", 0)]

    assert imported(api, {"a.jsonl": lines(*rows)}).id == terminal.id

    assert typed_in(terminal) == ["Once.", "Again."]
    assert terminal.record["status"] == "working"


@pytest.mark.parametrize("main", [CLAUDE, CODEX_FORKING], ids=["claude", "codex"])
def test_a_file_that_grows_ends_as_if_it_had_come_whole(api, person, main):
    files = files_in(CLAUDE.parent) if main == CLAUDE else read(main, CODEX_FORK)
    whole, counts = files[main.name], []
    for tenths in (4, 6, 8, 10):  # Each cut falls inside a line.
        session = imported(api, {main.name: whole[: len(whole) * tenths // 10]})
        counts.append(len(session.items()))
        assert session.summary["skipped_rows"].get("unreadable line", 0) == (tenths < 10)
    imported(api, files)
    assert imported(api, {main.name: whole}).summary["items_added"] == 0

    assert 0 < counts[0] < counts[-1]
    with person() as other:
        assert story(session) == story(imported(other, files))


def test_imports_that_race_store_everything_once(api):
    with ThreadPoolExecutor(3) as pool:
        sessions = list(pool.map(lambda _: imported(api, files_in(CLAUDE.parent)), range(3)))
    assert sum(session.summary["items_added"] for session in sessions) == 34
    assert tokens(sessions[0]) == (2100, 280)
    assert len(sessions[0].children()) == 2


@pytest.mark.parametrize("count", [30, 30.0, "30"], ids=repr)
def test_usage_that_was_still_growing_is_brought_up_to_date(api, count):
    def block(text, written):
        usage = {"input_tokens": 50, "output_tokens": written}
        return claude("assistant", text, id="m1", model="claude-sonnet-4-5", usage=usage)

    rows = [block("One", 1), block("Two", count)]
    imported(api, {"a.jsonl": lines(rows[0])})
    assert tokens(imported(api, {"a.jsonl": lines(*rows)})) == (50, 30)


def test_a_file_as_windows_saves_it_gives_the_same(api, person):
    clean = CLAUDE.read_bytes()
    saved = b"\xef\xbb\xbf\r\n" + clean.replace(b"\n", b"\r\n\r\n").rstrip()
    with person() as other:
        assert story(imported(api, {"A.JSONL": saved})) == story(imported(other, {"a": clean}))


def test_odd_rows_lose_nothing_around_them(api):
    odd = b'not JSON\n[1]\n{"type": "invented"}\n{"type": "user", "message": 7}\n' + b"[" * 9999
    usage = {"input_tokens": 10**30, "output_tokens": 10**12}
    after = claude("assistant", "nul \0 half \ud800", id="\0", model="\0" * 999, usage=usage)

    session = imported(api, {"a.jsonl": lines(claude("user", "Hi.")) + odd + b"\n" + lines(after)})

    assert session.texts("assistant") == ["nul \ufffd half \ufffd"]
    assert session.summary["skipped_rows"] == {"unreadable line": 3, "invented": 1, "user": 1}
    assert tokens(session) == (0, 10**12)


def test_a_file_of_another_kind_is_refused_by_name(api):
    others = {"notes.txt": b"alpha", "log.jsonl": b'{"a": 1}\n', "a.png": b"\x89PNG\0", "b": b""}
    why = refused(upload(api, others), 400)
    assert all(f"{name} is not a Claude Code or Codex transcript" in why for name in others)
    assert api.post("/v1/imports/transcripts", json={}).status_code == 422
    assert "100 files" in refused(upload(api, {f"{n}.jsonl": b"" for n in range(101)}), 400)
    refused(upload(api, read(CODEX), environment="nowhere"), 404)
    assert ok(api.get("/v1/sessions"))["data"] == []

    mixed = ok(upload(api, others | read(CODEX)))

    assert len(mixed["sessions"]) == 1
    assert len(mixed["refused"]) == 4


def test_a_turn_that_failed_is_on_the_record_unless_it_has_reported_since(api):
    place = Place(api)
    failure = codex("event_msg", 5, type="task_complete", error={"message": "out of credits"})
    files = {"a.jsonl": lines(codex("session_meta", id="t1"), failure)}
    session = imported(api, files, environment=place.name)
    assert session.get("/presence")["failure"] == "out of credits"

    terminal = Terminal(api)
    old = claude("assistant", "old failure", session=terminal.uuid) | {"isApiErrorMessage": True}
    imported(api, {"b.jsonl": lines(old)})

    assert [item["message"] for item in terminal.items("error")] == ["old failure"]
    assert (terminal.record["status"], terminal.record["failure"]) == ("idle", None)


def test_given_items_are_imported_once_unless_forced(api):
    def post(*texts, **more):
        blocks = ([{"type": "input_text", "text": text}] for text in texts)
        items = [
            {"type": "message", "response_id": "r1", "data": {"role": "user", "content": each}}
            for each in blocks
        ]
        body = {"source": "kimi", "external_session_id": "k1", "items": items}
        return api.post("/v1/imports", json=body | more)

    first = post("One.", "Two.", workspace="/somewhere")

    assert first.status_code == 201
    assert first.json()["status"] == "imported"
    session = Session(api, first.json()["session_id"])
    assert first.json()["item_count"] == 2
    assert session.get()["title"] == "One."
    assert session.id in refused(post("Three."))
    assert post(force=True).status_code == post("Three.", source="other").status_code == 422
    bad = [{"type": "message", "response_id": "r", "data": {"role": "king"}}]
    assert "items.0.data" in refused(post(items=bad, force=True), 400)
    assert session.texts("user") == ["One.", "Two."]
    assert ok(post("Three.", force=True, title="Again"))["session_id"] == session.id
    assert session.texts("user") == ["Three."]
    assert session.get()["title"] == "Again"
    assert session.get()["status"] == "idle"
    assert session.texts("assistant") == []


def test_the_command_imports_folders_and_finds_a_files_sub_agents(server, api, tmp_path):
    ok(api.get("/v1/me"))
    (other := tmp_path / "notes.jsonl").write_text(json.dumps({"a": 1}))

    by_file = server.manage("import_transcript", CLAUDE, CODEX, other, "--user", api.name)
    by_folder = server.manage("import_transcript", SAMPLES, "--user", api.name)

    assert by_file.returncode == 1
    assert f"{other} is not a" in by_file.stderr
    assert "34 new items, 2 sub-agents" in by_file.stdout
    assert "22 new items, 1 sub-agent," in by_file.stdout
    assert by_folder.returncode == 0
    assert by_folder.stdout.count(" 0 new items") == 2
    assert "100%" in by_folder.stderr
    assert len(ok(api.get("/v1/sessions"))["data"]) == 3


def test_a_claude_call_keeps_its_outcome(api):
    results = [tool_result("a", "Error: is its first line"), tool_result("b", "No.", is_error=True)]
    session = imported(api, {"s1.jsonl": lines(claude("user", results))})
    assert session.call_outcomes() == ["completed", "failed"]


def test_a_codex_command_has_the_outcome_in_its_header(api):
    header = "Chunk ID: 5a3c12\nProcess exited with code {}\nOriginal token count: 3\nOutput:\n"
    outputs = [header.format(0) + header.format(1), header.format(3), "Script failed\nOutput:\n"]
    rows = [
        codex("response_item", type="function_call_output", call_id=str(number), output=output)
        for number, output in enumerate(outputs)
    ]
    session = imported(api, {"rollout.jsonl": lines(codex("session_meta", id="t1"), *rows)})
    assert session.call_outcomes() == ["completed", "failed", "failed"]
