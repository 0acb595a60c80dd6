"""NUL, lone surrogates, emoji and right-to-left text, from users, models and tools."""

import json
import re
from urllib.parse import quote, urlsplit

import pytest

from tests.support.agents import calls, function
from tests.support.api import message, ok
from tests.support.asking import WIRES
from tests.support.model import Reply, call
from tests.support.tour import REQUESTS, Alone, admin_of, is_api
from tests.support.using import WRITABLE

AWKWARD = "a\x00b\ud83dc\udc00 👩‍👩‍👧 \u202eשלום مرحبا"
CLEANED = "a\ufffdb\ufffdc\ufffd 👩‍👩‍👧 \u202eשלום مرحبا"
RAW = AWKWARD.encode(errors="surrogatepass")
JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

pytestmark = pytest.mark.both_modes


def spoiled(value):
    """Copies of a JSON value, each with one string or key that is awkward."""
    if isinstance(value, str):
        yield AWKWARD
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in spoiled(inner))
    elif isinstance(value, dict):
        yield value | {AWKWARD: AWKWARD}
        for key, inner in value.items():
            yield from (value | {key: each} for each in spoiled(inner))


def sample(schema, components=None):
    """A value of a JSON Schema in which all free text is awkward."""
    if "$ref" in schema:
        return sample(components[schema["$ref"].rpartition("/")[2]], components)
    if choices := schema.get("anyOf") or schema.get("allOf") or schema.get("oneOf"):
        return sample(choices[0], components)
    if fixed := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return fixed[0]
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object" if schema.get("properties"):
            return {key: sample(inner, components) for key, inner in schema["properties"].items()}
        case "array":
            return [sample(schema.get("items", {}), components)]
        case other:
            return {"object": {AWKWARD: AWKWARD}, "string": AWKWARD, "boolean": False}.get(other, 1)


def variants(line, body, document):
    """The path and body of each request that differs from a good one in one awkward place."""
    method, path = line.split()
    for place in re.finditer(r"{\w+}|(?<==)\w+", path):
        for text in (RAW, RAW.replace(b"\0", b"")):
            yield path[: place.start()] + quote(text) + path[place.end() :], body
    yield from ((path, each) for each in spoiled(body) if method != "GET")
    for pattern, methods in document["paths"].items():
        operation = methods.get(method.lower())
        if operation and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), urlsplit(path).path):
            for each in operation.get("parameters", ()):
                if each["in"] == "query" and each["schema"].get("type") == "string":
                    yield f"{path}{'&' if '?' in path else '?'}{each['name']}={quote(RAW)}", body
            for media in operation.get("requestBody", {}).get("content", {}).values():
                for key, value in sample(
                    media["schema"], document["components"]["schemas"]
                ).items():
                    if key not in body and "\\u0000" in json.dumps(value):
                        yield path, body | {key: value}


def send(world, method, path, body):
    browser, path = world.people.browsers["owner"], world.fill(path)
    body = world.fill(body)
    files = {key: (f"{CLEANED}.txt", body[key]) for key in body if isinstance(body[key], bytes)}
    if is_api(f"{method} {path}") and not files:
        content = {"content": json.dumps(body), "headers": JSON}
    else:
        texts = (key for key in body if key not in files and key != AWKWARD)
        files |= {key: (None, str(body[key]).encode(errors="surrogatepass")) for key in texts}
        content = {"files": files, "headers": {"X-CSRFToken": browser.csrf_token}}
    with browser.stream(method, path, **content) as answer:
        return answer.status_code


@pytest.mark.timeout(600)
def test_in_every_field_of_every_route_and_page(own_server, bubblewrap):
    server = own_server().start()
    people, failed, sent = admin_of(server), [], 0
    document, to_read = ok(people.admin.get("/openapi.json")), Alone(people)
    for line, good in REQUESTS:
        method = line.split()[0]
        world = to_read if method == "GET" else Alone(people)
        for path, body in variants(line, good, document):
            sent += 1
            if send(world, method, path, body) >= 500:
                failed.append((method, path, body))
    for row in ok(people.admin.get("/v1/sessions", params={"limit": 1000}))["data"]:
        if CLEANED in json.dumps(row, ensure_ascii=False):
            assert people.admin.get(f"/sessions/{row['id']}").status_code == 200

    assert failed == []
    assert "Traceback" not in server.output
    assert sent > 4 * len(REQUESTS)


@pytest.mark.parametrize("wire", WIRES)
def test_from_a_user_a_model_and_a_tool(api, actor, wire):
    agent = actor(executor=WIRES[wire], tools={"garble": function("garble")})
    made = [call("garble", {"fail": fail}, f"{fail}{AWKWARD}") for fail in (False, True)]
    unreadable = [
        call("garble", text) for text in ('{"fail": 1e999}', '{"a":' * 400 + "1" + "}" * 400)
    ]
    agent.says(Reply(AWKWARD, [*made, *unreadable], reasoning=AWKWARD), AWKWARD)
    agent.says(Reply(AWKWARD, status=401))
    session = api.start(agent.file | {"description": AWKWARD}, title=AWKWARD)

    with session.stream() as stream:
        ok(api.post(f"{session.path}/events", content=json.dumps(message(AWKWARD)), headers=JSON))
        stream.wait("response.completed")

    assert session.get()["title"] == CLEANED
    assert session.texts("user") == [CLEANED]
    assert session.texts("assistant") == [CLEANED] * 2
    given, raised, infinite, deep = agent.requests[1].outputs
    assert given == CLEANED
    assert CLEANED in raised
    assert "not a finite number" in infinite
    assert "64 levels" in deep
    session.send("Fail.")
    assert CLEANED in session.settled("failed")["last_task_error"]["message"]
    for page in ("", "/timeline", "/export.md", "/export.json"):
        assert api.get(f"/sessions/{session.id}{page}").status_code == 200


def test_in_every_argument_of_every_tool(api, actor, bubblewrap):
    powers = {"spawn": True, "timers": True, "coordination": True, "subtasks": True}
    powers["scheduled_tasks"] = True
    builtins = ["upload_file", "list_files", "download_file", "search_conversations"]
    tools = {"aide": actor("aide").always(AWKWARD), "builtins": builtins}
    agent = actor(os_env=WRITABLE, tools=tools, agent_session_sharing="non-public", **powers)
    session = api.start(agent.file)
    session.ask("Which tools?")
    made = []
    for tool in agent.requests[0].body["tools"]:
        schema = (tool := tool.get("function", tool))["parameters"]
        every = sample(schema) if schema.get("properties") else {}
        least = {key: every[key] for key in schema.get("required", ())}
        made += [call(tool["name"], arguments) for arguments in (least, every)]
    agent.says(calls(*made))

    session.send("Use them all.")

    def done(now):
        for asked in now["pending_elicitations"]:
            session.resolve(asked, "decline")
        return now["status"] != "running"

    assert session.wait(done)["status"] == "idle"
    assert len(session.outputs()) == len(made) > 40
