"""Runs the examples of a Markdown page. "Add a guide" in CONTRIBUTING.md describes the format."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template

import yaml
from markdown_it import MarkdownIt

from tests.support.collector import Collector, outline
from tests.support.model import Reply, call
from tests.support.processes import ROOT, need
from tests.support.waiting import until

SERVER_URL, LOCAL_MODEL_URL = "http://127.0.0.1:8000", "http://127.0.0.1:11434/v1"
COLLECTOR_URL = "http://127.0.0.1:4318"
NOT_RUN = re.compile(r"(#|--|//) Not run in CI: \S")


@dataclass
class Block:
    place: str
    language: str
    options: dict
    text: str


def blocks(page):
    """The page's code blocks, apart from those that are marked as not run here."""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type != "fence" or NOT_RUN.match(token.content):
            continue
        language, *words = shlex.split(token.info) or [""]
        options = dict(word.partition("=")[::2] for word in words)
        place = f"{page.name}:{token.map[0] + 1}"
        if "tested-by" in options:
            assert page.name in (ROOT / options["tested-by"]).read_text(), place
        else:
            yield Block(place, language, options, token.content)


def comments(page, name):
    """The YAML in each of the page's `<!-- name ... -->` comments."""
    return map(yaml.safe_load, re.findall(rf"(?ms)^<!-- {name}\s(.*?)-->", page.read_text()))


def run(page, own_server, model, folder):
    """Follow the page from top to bottom, in one shell, as the admin of a new server."""
    need("curl"), need("jq")
    with Collector() as collector:
        _follow(page, own_server, model, collector, folder)


def _follow(page, own_server, model, collector, folder):
    env = {}
    for vendor in ("OPENAI", "ANTHROPIC"):
        env |= {f"{vendor}_BASE_URL": model.url, f"{vendor}_API_KEY": "test-key"}
    for settings in comments(page, "server"):
        for name, text in settings.items():
            with_model = str(text).replace(LOCAL_MODEL_URL, model.url)
            env[name] = with_model.replace(COLLECTOR_URL, collector.url)
    unused_replies = _script_model(page, model)
    server = own_server(flags=(), env=env).start()

    steps = list(blocks(page))
    assert steps, f"{page.name} has no example that runs"
    script = "\n".join(map(_as_shell, steps))
    script = script.replace(SERVER_URL, server.url).replace(LOCAL_MODEL_URL, model.url)
    status = _run_shell(script, folder, server)

    outputs = {path.name: path.read_text() for path in (folder / "output").iterdir()}
    started = [step.place for step in steps if step.place in outputs]
    assert status == 0, f"{started[-1]} failed:\n{outputs[started[-1]]}"
    printed = ""
    for step in steps:
        if "output" in step.options:
            pattern = ".*".join(re.escape(part.strip()) for part in step.text.split("…"))
            assert re.search(pattern, printed, re.DOTALL), f"{step.place} is not in:\n{printed}"
        if "trace" in step.options:
            _expect_trace(collector, step.text.strip())
        printed = outputs.get(step.place, printed)
    assert unused_replies == [], "The model was never asked for these replies"
    assert "Traceback" not in server.output, server.output


def _expect_trace(collector, expected):
    def received():
        return outline(sorted(collector.spans, key=lambda span: span.start))

    until(lambda: received() == expected, lambda: f"the page's trace, not:\n{received()}")


def _as_shell(block):
    if block.options.keys() & {"output", "trace"}:
        return ""
    if "title" in block.options:
        path = shlex.quote(block.options["title"])
        return f'mkdir -p "$(dirname {path})"; printf %s {shlex.quote(block.text)} > {path}'
    assert block.language in ("sh", "python"), (
        f"{block.place} needs title=FILE, `output`, or a first line `# Not run in CI: REASON`"
    )
    code = block.text if block.language == "sh" else f"python -c {shlex.quote(block.text)}\n"
    if "fails" in block.options:
        code = f"set +e\n(set -e\n{code})\nstatus=$?; set -e; test $status != 0\n"
    typed = f"<<< {shlex.quote(block.options['input'])}" if "input" in block.options else ""
    return f'{{\n{code}}} {typed} > "$GUIDE_OUTPUT/{block.place}" 2>&1'


def _run_shell(script, folder, server):
    for name in ("bin", "work", "output", "share"):
        (folder / name).mkdir()
    for command in (folder / "bin/omnigent", folder / "work/manage.py"):
        command.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/manage.py" "$@"\n')
        command.chmod(0o755)
    (folder / "work/examples").symlink_to(ROOT / "examples")
    (folder / "work/.venv").symlink_to(sys.prefix)
    env = server.env | {
        "PATH": f"{folder / 'bin'}:{Path(sys.executable).parent}:{server.env['PATH']}",
        "GUIDE_OUTPUT": str(folder / "output"),
        "XDG_DATA_HOME": str(folder / "share"),
    }
    # A reader uses the default data folder. With a named one, commands would ignore OMNIGENT_URL.
    (folder / "share/omnigent-django").symlink_to(env.pop("OMNIGENT_DATA_DIR"))
    shell = subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder / "work",
        env=env,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        return shell.wait(90)
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        with suppress(ProcessLookupError):  # An example may have left a program in the background.
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def _script_model(page, model):
    """Queue the page's replies. Returns a list that holds those not yet requested."""
    unused = []

    def answer(reply, request):
        unused.remove(reply)
        texts = [request.instructions, *request.tools, *(piece.text for piece in request.pieces)]
        found = re.search(reply.get("expect", ""), "\n".join(texts), re.DOTALL)
        if not found:
            return refuse(request, f"{reply['expect']!r} is not in {texts}")
        if "status" in reply:
            return Reply(reply["say"], status=reply["status"])
        filled = json.loads(Template(json.dumps(reply)).safe_substitute(found.groupdict()))
        calls = [call(each["tool"], each.get("args")) for each in filled.get("calls", [])]
        return Reply(filled.get("say", ""), calls, tuple(filled.get("usage", Reply.usage)))

    def refuse(request, reason="the page has no reply left"):
        model.rejected.append(f"{request.body['model']}: {reason}")
        return Reply(reason, status=400)

    for script in comments(page, "model"):
        for name, replies in script.items():
            unused += replies
            model.script(name, *(partial(answer, reply) for reply in replies))
            model.always(name, refuse)
    return unused
