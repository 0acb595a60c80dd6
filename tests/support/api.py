"""A client of the API, in the words that tests use."""

import json
import socket
import threading
from contextlib import suppress

import httpx2

from sessions_app.agents.archive import pack
from tests.support.waiting import until


def bundle(agent):
    """An archive of one agent (a dict with `name`), or of files (a dict of path to content)."""
    files = {f"{agent['name']}.yaml": agent} if "name" in agent else agent
    texts = {
        path: json.dumps(text) if isinstance(text, dict) else text for path, text in files.items()
    }
    return pack(
        {path: text.encode() if isinstance(text, str) else text for path, text in texts.items()}
    )


def message(text, *blocks):
    content = [{"type": "input_text", "text": text}, *blocks]
    return {"type": "message", "data": {"role": "user", "content": content}}


def text_of(item):
    return "".join(block.get("text", "") for block in item["content"])


def ok(response):
    assert response.is_success, f"{response.request.url}: {response.status_code} {response.text}"
    return response.json() if response.content else None


class Api(httpx2.Client):
    def __init__(self, url, headers):
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=5)
        super().__init__(
            base_url=url, headers=headers, timeout=60, trust_env=False, verify=False, limits=limits
        )

    def upload(self, agent, **metadata):
        """The raw answer to making a session from an agent."""
        files = {"bundle": ("agent.tar.gz", bundle(agent))}
        return self.post("/v1/sessions", data={"metadata": json.dumps(metadata)}, files=files)

    def start(self, agent, **metadata):
        return Session(self, ok(self.upload(agent, **metadata))["session_id"])

    def create(self, **body):
        return Session(self, ok(self.post("/v1/sessions", json=body))["id"])


class Session:
    def __init__(self, api, session_id):
        self.api, self.id, self.path = api, session_id, f"/v1/sessions/{session_id}"

    def get(self, route="", **params):
        return ok(self.api.get(self.path + route, params=params))

    def post(self, route, body=None):
        return self.api.post(self.path + route, json=body)

    def patch(self, **fields):
        return self.api.patch(self.path, json=fields)

    def event(self, type_, **data):
        return ok(self.post("/events", {"type": type_, "data": data}))

    def send(self, text, *blocks, **more):
        return ok(self.post("/events", message(text, *blocks) | more))

    def wait(self, condition):
        """The snapshot, once `condition` is true of it."""
        return until(
            lambda: condition(now := self.get()) and now, lambda: f"a change in {self.get()}"
        )

    def settled(self, status="idle"):
        snapshot = self.wait(lambda now: now["status"] != "running")
        assert snapshot["status"] == status, snapshot["last_task_error"]
        return snapshot

    def ask(self, text, *blocks):
        """Send, wait until all work is done, and give the last answer."""
        self.send(text, *blocks)
        self.settled()
        return self.texts("assistant")[-1]

    def asked(self):
        """The first open approval or question, once there is one."""
        return self.wait(lambda now: now["pending_elicitations"])["pending_elicitations"][0]

    def resolve(self, request, action="accept", content=None):
        body = {"action": action, "content": content}
        return ok(self.post(f"/elicitations/{request['elicitation_id']}/resolve", body))

    def items(self, type_=None):
        page = self.get("/items", limit=1000)
        found = page["data"]
        while page["has_more"]:
            page = self.get("/items", limit=1000, after=page["last_id"])
            found += page["data"]
        return [item for item in found if type_ in (None, item["type"])]

    def texts(self, role):
        return [text_of(item) for item in self.items("message") if item["role"] == role]

    def notices(self):
        return [text_of(item) for item in self.items("message") if "notice" in item]

    def outputs(self):
        return [item["output"] for item in self.items("function_call_output")]

    def call_outcomes(self):
        return [item.get("outcome") for item in self.items("function_call_output")]

    def child_rows(self):
        return self.get("/child_sessions", limit=1000, order="asc")["data"]

    def children(self, count=0):
        """The open children, once there are at least `count`."""
        until(lambda: len(self.child_rows()) >= count, f"{count} children")
        return [Session(self.api, row["id"]) for row in self.child_rows()]

    def attach(self, name, data, content_type=None):
        return self.api.post(
            f"{self.path}/resources/files", files={"file": (name, data, content_type)}
        )

    def stream(self, last_event_id=None, **params):
        return Stream(self, last_event_id, params)


class Stream:
    """Collects a session's events on a thread. Each has its SSE id, or None, under "id"."""

    def __init__(self, session, last_event_id, params):
        headers = {} if last_event_id is None else {"Last-Event-ID": str(last_event_id)}
        api, self.events, self.ended = session.api, [], False
        request = api.build_request("GET", f"{session.path}/stream", params=params, headers=headers)
        self._response = api.send(request, stream=True)
        assert self._response.status_code == 200, self._response.read()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        self._reader.start()
        self.wait("session.heartbeat")
        return self

    def __exit__(self, *exception):
        if not self.ended:
            with suppress(OSError):
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(
                    socket.SHUT_RDWR
                )
        self._reader.join()
        self._response.close()

    def _read(self):
        fields = {}
        with suppress(httpx2.HTTPError):
            for line in self._response.iter_lines():
                if line:
                    name, _, fields[name] = line.partition(": ")
                elif fields.get("data") == "[DONE]":
                    self.events.append({"type": "[DONE]", "id": None})
                else:
                    event = json.loads(fields["data"])
                    assert event["type"] == fields["event"]
                    self.events.append(
                        event | {"id": int(fields["id"]) if "id" in fields else None}
                    )
                    fields = {}
        self.ended = True

    def of(self, type_, **fields):
        wanted = fields | {"type": type_}
        return [
            event for event in self.events if all(event.get(key) == wanted[key] for key in wanted)
        ]

    def wait(self, type_, count=1, **fields):
        """The events of a type with these fields, once there are `count`."""
        until(lambda: len(self.of(type_, **fields)) >= count, lambda: f"{type_} in {self.types}")
        return self.of(type_, **fields)

    @property
    def types(self):
        return [event["type"] for event in self.events]

    @property
    def text(self):
        return "".join(event["delta"] for event in self.of("response.output_text.delta"))
