"""Schemathesis on every route: no answer may be a 500, or differ from the OpenAPI document.

    python -m tests.input.generated [--mode postgres] [--examples 200] [--seed 7]

Generated requests hold commands, paths and import paths. So the client, the server and its services
all run in a sandbox with its own loopback and no other network, where only /tmp can be written.
"""

import argparse
import os
import re
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random
from urllib.parse import parse_qsl, urlsplit

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from tests.support.api import ok
from tests.support.processes import ROOT
from tests.support.servers import Server
from tests.support.tour import REQUESTS, Alone, admin_of, is_api

CHECKS = [
    checks.status_code_conformance,  # The document lists no 500.
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
SANDBOX = """
    bwrap --unshare-net --unshare-pid --unshare-ipc --die-with-parent --ro-bind / /
    --dev /dev --proc /proc --tmpfs /run --perms 1777 --tmpfs /tmp --perms 1777 --tmpfs /dev/shm
    --clearenv --setenv HOME /tmp
"""
ACCEPT = {"Accept": "application/json, text/event-stream"}
# The server has no inner sandbox, and the session has no repository.
EXPECTED_REFUSALS = {"shell": 503, "push": 409}


def sandboxed(arguments):
    kept = [
        part for path in {ROOT, Path(sys.prefix).resolve()} for part in ("--ro-bind", path, path)
    ]
    return [
        *SANDBOX.split(),
        *("--setenv", "HYPOTHESIS_STORAGE_DIRECTORY", "/tmp/hypothesis"),
        *("--setenv", "PATH", os.environ["PATH"], *kept, "--chdir", ROOT),
        *(sys.executable, "-m", __spec__.name, "--inside", *arguments),
    ]


class Run:
    def __init__(self, server, examples, number):
        self.server, self.examples, self.seed = server, examples, number
        self.people, self.http = admin_of(server), requests.Session()
        document = ok(self.people.admin.get("/openapi.json"))
        self.schema = schemathesis.openapi.from_dict(document)
        self.statuses, self.failures = Counter(), {}

    def route(self, line, template):
        """The request that succeeds, then generated ones that mostly name the same things."""
        method, path = re.sub(r"{\w+}", "x", line).split()
        operation = self.schema.find_operation_by_path(method, urlsplit(path).path)
        real, query, body = self._filled(operation, line, template)
        media = (
            "multipart/form-data" if bytes in map(type, template.values()) else "application/json"
        )
        given_ = {"body": body, "media_type": media} if operation.body else {}
        status = self.send(operation.Case(path_parameters=real, query=query, **given_))
        if status >= 300 and EXPECTED_REFUSALS.get(path.rpartition("/")[2]) != status:
            self.failures[line, "the valid request"] = f"It was answered with {status}."
        if method != "GET":
            real, query, body = self._filled(operation, line, template)
        named = {
            key: body[key]
            for key in body
            if key in ("bundle", "file") or "{" in str(template[key])[:40]
        }
        dice = Random(self.seed)

        @seed(self.seed)
        @settings(
            max_examples=self.examples,
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(map(operation.as_strategy, GenerationMode)))
        def generate(case):
            if dice.random() < 0.9:
                case.path_parameters = real
                if isinstance(case.body, dict) and case.media_type == media and dice.random() < 0.8:
                    case.body |= named
                if dice.random() < 0.7:  # These name things, so made-up ones end in a 404.
                    for part in (case.body, case.query):
                        for key in {"session_id", "environment", "agent", "after", "before"} - {
                            *named
                        }:
                            isinstance(part, dict) and part.pop(key, None)
                    case.headers.pop("Idempotency-Key", None)
            self.send(case)

        try:
            generate()
        except Unsatisfiable:
            self.failures[line, "generation"] = "No request could be generated."

    def _filled(self, operation, line, template):
        world = Alone(self.people)
        url = urlsplit(world.fill(line).split()[1])
        names = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", operation.path), url.path)
        body = world.fill(template)
        if url.path.endswith("/transcripts"):
            body["file"] = [body["file"]]
        return names.groupdict(), dict(parse_qsl(url.query)), body

    def send(self, case):
        options = case.as_transport_kwargs(self.server.url, headers=ACCEPT)
        with self.http.request(**options, stream=True, timeout=120) as answer:
            self.statuses[answer.status_code] += 1
            if answer.status_code == 503 and not case.path.endswith("/shell"):
                self.failures[case.operation.label, 503] = answer.text
            if not answer.headers.get("Content-Type", "").startswith("text/event-stream"):
                try:
                    case.validate_response(answer, checks=CHECKS)
                except FailureGroup as group:
                    self.failures.setdefault(
                        (case.operation.label, answer.status_code), group.message
                    )
        return answer.status_code


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["default", "postgres"], default="default")
    parser.add_argument("--examples", type=int, default=200, help="for each route")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern that picks routes")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given_ = parser.parse_args()
    if not given_.inside:
        os.execvp("bwrap", sandboxed(sys.argv[1:]))
    assert Path("/proc/net/route").read_text().count("\n") <= 1, (
        "This is no sandbox: it has routes."
    )
    with closing(Server(Path(tempfile.mkdtemp()), given_.mode)) as server:
        run = Run(server.start(), given_.examples, given_.seed)
        for line, template in REQUESTS:
            if is_api(line) and re.search(given_.only, line):
                run.route(line, template)
        for where, failure in run.failures.items():
            print(*where, failure[:2000], sep="\n", end="\n\n")
        print(f"{run.statuses.total()} requests: {dict(sorted(run.statuses.items()))}")
        if crashed := "Traceback" in server.output:
            print(server.output)
    sys.exit(crashed or bool(run.failures))


if __name__ == "__main__":
    main()
