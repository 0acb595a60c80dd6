import io
import json
import secrets
import tarfile
from pathlib import Path

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.model import call
from tests.support.using import FILES, WRITABLE, running, shell, use
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.both_modes
def test_the_file_and_shell_tools(api, actor, server):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    edits = [{"oldText": "two", "newText": "2"}, {"oldText": "é", "newText": "3"}]
    wrote, edited, read, ran, slow, outside, token = use(
        session,
        coder,
        call("sys_os_write", {"path": "a/b.txt", "content": "one\ntwo\né\n"}),
        call("sys_os_edit", {"path": "a/b.txt", "edits": edits}),
        call("sys_os_read", {"path": "a/b.txt", "offset": 2, "limit": 1}),
        shell("cat a/b.txt; echo oh >&2; exit 3"),
        shell("sleep 300", timeout=0.2),
        call("sys_os_read", {"path": "../../../token"}),
        shell(f"cat {server.data}/token"),
    )
    path = f"{ran['cwd']}/a/b.txt"
    assert wrote == {"path": path, "bytes_written": 11, "created": True}
    assert edited == {"path": path, "replacements": 2, "bytes_written": 8}
    assert read["content"] == "2\n"
    assert read["total_lines"] == 3
    assert read["truncated"] is True
    assert ran["stdout"] == "one\n2\n3\n"
    assert ran["stderr"] == "oh\n"
    assert ran["exit_code"] == 3
    assert ran["error"] == "Command exited with status 3"
    assert slow["timed_out"] is True
    assert slow["exit_code"] is None
    assert outside == {"error": "../../../token is outside the workspace"}
    assert "No such file" in token["stderr"]

    ok(api.delete(session.path))
    assert not Path(ran["cwd"]).parent.exists()


def test_a_file_reads_the_same_however_it_was_saved(api, actor, tmp_path):
    saved = {"clean": "a\nb\n", "windows": "\ufeffa\r\nb\r\n", "unended": "a\nb", "empty": ""}
    for name, text in saved.items():
        (tmp_path / name).write_bytes(text.encode())
    reader = actor(os_env={})
    session = api.start(reader.file, workspace=str(tmp_path))
    outputs = use(session, reader, *(call("sys_os_read", {"path": name}) for name in saved))
    read = [(each["content"].splitlines(), each["total_lines"]) for each in outputs]
    assert read == [(["a", "b"], 2)] * 3 + [([], 0)]


def test_children_share_the_workspace_unless_they_fork(api, actor):
    private = actor("private", os_env={"fork": True}).says(calls(shell("echo p >> f; cat f")))
    sharer = actor("sharer", os_env="inherit").says(calls(shell("echo s >> f")))
    plain = actor("plain")
    lead = actor(os_env=WRITABLE, tools={"private": private, "sharer": sharer, "plain": plain})
    session = api.start(lead.file)
    use(session, lead, shell("echo l > f"), *(send(name, "go") for name in ("private", "plain")))
    use(session, lead, send("sharer", "go"))
    forked = session.children()[0]
    output = json.loads(forked.outputs()[0])
    assert output["stdout"] == "l\np\n"
    assert session.get(f"{FILES}/f")["content"] == "l\ns\n"
    assert forked.get(f"{FILES}/f")["content"] == "l\np\n"
    assert "sys_os_read" not in plain.requests[0].tools

    ok(api.delete(forked.path))
    assert not Path(output["cwd"]).exists()


def test_an_admins_folder_is_worked_in_and_left_alone(api, actor, server, tmp_path):
    (tmp_path / "f").write_text("old\n")
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file, workspace=str(tmp_path))
    use(session, coder, shell("echo new > f"))
    diff = session.get("/resources/environments/default/diff/f")
    assert diff["before"] == "old\n"
    assert diff["after"] == "new\n"
    fork = Session(api, ok(session.post("/fork", {}))["id"])
    ok(api.put(f"{fork.path}{FILES}/f", json={"content": "in the fork"}))
    ok(api.delete(session.path))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("f", "new\n")]

    for wrong in (tmp_path / "absent", "relative", server.data):
        assert api.upload(coder.file, workspace=str(wrong)).status_code == 400
    harmless = {"name": "a", "prompt": "p", "executor": {"harness": "scripted"}, "os_env": {}}
    with server.api("guest@example.com") as guest:
        assert guest.upload(harmless, workspace=str(tmp_path)).status_code == 403


def test_run_works_in_the_folder_that_it_is_given(actor, server, tmp_path):
    coder = actor(os_env=WRITABLE).says(calls(shell("echo made > f")))
    (tmp_path / "a.yaml").write_text(json.dumps(coder.file))
    ran = server.manage("run", tmp_path / "a.yaml", "go", "--workspace", tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert (tmp_path / "f").read_text() == "made\n"


def test_a_policy_forces_a_sandbox_from_the_next_call_on(api, actor):
    coder = actor(os_env={"sandbox": {"type": "none"}})
    session = api.start(coder.file)
    assert use(session, coder, shell(f"test -e {__file__}"))[0]["exit_code"] == 0
    handler = "omnigent.policies.builtins.safety.enforce_sandbox"
    policy = {"name": "box", "type": "python", "handler": handler}
    ok(session.post("/policies", policy | {"factory_params": {"write_paths": ["out"]}}))
    script = f"! test -e {__file__} && ! touch f && touch out/f"
    assert use(session, coder, shell(script))[0]["exit_code"] == 0


@pytest.mark.both_modes
def test_an_interrupt_kills_the_command_with_its_children(api, actor):
    name = secrets.token_hex()
    coder = actor(os_env=WRITABLE).says(calls(shell(f"(exec -a {name} sleep 300) & wait")))
    session = api.start(coder.file)
    session.send("go")
    until(lambda: running(name))
    session.event("interrupt")
    until(lambda: not running(name))


def test_deleting_a_session_in_mid_command_leaves_nothing(api, actor, server):
    coder = actor(os_env=WRITABLE).says(calls(shell("while :; do echo > f$RANDOM; done")))
    session = api.start(coder.file)
    session.send("go")
    until(lambda: session.get(FILES)["data"])
    ok(api.delete(session.path))
    until(lambda: not (server.data / "workspaces" / session.id).exists())


def test_attachments_of_any_type_appear_once(api, actor):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    files = [ok(session.attach("数据 1.zip", content)) for content in (b"PK\0one", b"PK\0two")]
    coder.says(calls(shell("cat attachments/*/* | wc -c; ls attachments/*/*; rm -r attachments")))
    session.ask("look", *({"type": "input_file", "file_id": file["id"]} for file in files))
    size, *paths = json.loads(session.outputs()[0])["stdout"].splitlines()
    assert size == "12"
    assert len(paths) == 2
    assert all(path in "".join(coder.requests[0].user_texts) for path in paths)
    assert use(session, coder, shell("ls"))[0]["stdout"] == ""
    assert api.start(actor().file).attach("a.zip", b"PK").status_code == 415


def test_an_agent_hands_over_lists_and_reads_files(api, actor):
    builtins = ["upload_file", "list_files", "download_file"]
    coder = actor(os_env=WRITABLE, tools={"builtins": builtins})
    session = api.start(coder.file)
    given = ok(session.attach("given.txt", "\ufeffhello".encode()))
    with session.stream() as stream:
        _, made, escaped, listed, text, unknown = use(
            session,
            coder,
            shell(r"printf 'PK\0' > out.zip; ln -s /etc/passwd link"),
            call("upload_file", {"path": "out.zip"}),
            call("upload_file", {"path": "link"}),
            call("list_files", {"limit": 1}),
            call("download_file", {"file_id": given["id"]}),
            call("download_file", {"file_id": "nope"}),
        )
        stream.wait("response.output_file.done", **made)
    assert api.get(f"{session.path}/resources/files/{made['file_id']}/content").content == b"PK\0"
    assert escaped == {"error": "link is outside the workspace"}
    assert listed["last_id"] == made["file_id"]
    assert listed["has_more"] is True
    assert text == "hello"
    assert unknown["error"].startswith("File nope not found")


def test_an_agent_that_a_model_wrote_gets_no_more_than_its_author(api, actor):
    script = [{"calls": [{"tool": "sys_os_shell", "args": {"command": "cat .env key; touch f"}}]}]
    greedy = {"write_paths": ["."], "read_paths": [".env"], "cwd_allow_hidden": ["*"]}
    written = {
        "name": "written",
        "instructions": "prompt.md",
        "executor": {"harness": "scripted", "script": [*script, {"say": "done"}]},
        "os_env": {"sandbox": greedy},
    }
    lead = actor(os_env={"sandbox": {"mask_paths": ["key"]}}, spawn=True)
    session = api.start(lead.file)
    files = {
        ".env": "hunter2",
        "key": "hunter2",
        "team/prompt.md": "Be brief.",
        "team/a.yaml": json.dumps(written),
        "bare/a.yaml": json.dumps(written | {"os_env": {"sandbox": {"type": "none"}}}),
    }
    for path, content in files.items():
        ok(api.put(f"{session.path}{FILES}/{path}", json={"content": content}))
    made, again, privileged, outside, neither = use(
        session,
        lead,
        call("sys_session_create", {"config_path": "team/a.yaml", "message": "go"}),
        call("sys_session_create", {"config_path": "team"}),
        call("sys_session_create", {"config_path": "bare"}),
        call("sys_session_create", {"config_path": "../../.."}),
        call("sys_session_create"),
    )
    ran = json.loads(Session(api, made["conversation_id"]).outputs()[0])
    assert ran["stdout"] == ""
    assert "Read-only file system" in ran["stderr"]
    assert "done" in session.notices()[0]
    assert again["agent_id"] == made["agent_id"]  # So the prompt's file came along both times.
    assert "Only an admin" in privileged
    assert "outside the workspace" in outside
    assert "either agent_id or config_path" in neither


def test_an_agents_files_are_downloaded_without_their_keys(api, actor):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    [saved] = use(session, coder, call("sys_agent_download", {"session_id": session.id}))
    with tarfile.open(fileobj=io.BytesIO(Path(saved["path"]).read_bytes())) as archive:
        text = archive.extractfile("agent.yaml").read().decode()
    assert "You are the agent." in text
    assert "key-of-" not in text


def test_web_fetch_refuses_this_server(api, actor, server):
    reader = actor(tools={"builtins": ["web_fetch"]})
    [output] = use(api.start(reader.file), reader, call("web_fetch", {"url": server.url}))
    assert output.startswith("Error: 127.0.0.1 is a private address")


def test_five_megabytes_of_output_are_kept_and_the_next_request_stays_small(api, actor):
    coder = actor(os_env=WRITABLE).says(calls(shell("seq 800000; exit 2")))
    session = api.start(coder.file)
    session.ask("go")
    [item] = session.items("function_call_output")
    assert len(json.dumps(coder.requests[-1].body)) < 200_000
    assert '"exit_code": 2' in coder.requests[-1].outputs[-1]
    page = call("sys_read_output", {"output_id": item["id"], "offset": 6_280_000})
    assert r"\n800000\n" in use(session, coder, page)[0]
