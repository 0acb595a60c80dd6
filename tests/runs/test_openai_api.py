"""Every agent is a model, for the real `openai` package and for `llm`."""

import base64
import io
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from PIL import Image
from pydantic import BaseModel

from tests.support.agents import calls, function
from tests.support.api import Session, ok
from tests.support.model import Reply, call
from tests.support.policies import OWN, denying, fixed
from tests.support.runs import team, upload
from tests.support.servers import plain_environment
from tests.support.waiting import until

GO = [{"role": "user", "content": "Go."}]
ADD = calls(call("add", {"a": 1, "b": 2}))


class Number(BaseModel):
    n: int


def client_of(server, **options):
    """It checks every answer and event against the package's types."""
    url = f"{server.url}/v1"
    options = {"api_key": server.token} | options
    return openai.OpenAI(base_url=url, _strict_response_validation=True, **options)


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


def run_of(api, answer):
    return ok(api.get(f"/v1/runs/{answer.id[-32:]}"))


def chat(client, name, messages=GO, **options):
    answer = client.chat.completions.create(model=name, messages=messages, **options)
    return answer.choices[0].message.content


def streamed_chat(client, name, messages=GO):
    chunks = client.chat.completions.create(model=name, messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def respond(client, name, messages=GO):
    return client.responses.create(model=name, input=messages).output_text


def streamed_response(client, name, messages=GO):
    events = client.responses.create(model=name, input=messages, stream=True)
    return "".join(each.delta for each in events if each.type == "response.output_text.delta")


EVERY_WAY = pytest.mark.parametrize("ask", [chat, streamed_chat, respond, streamed_response])


def data_url(content_type, data):
    return f"data:{content_type};base64,{base64.b64encode(data).decode()}"


def picture():
    Image.new("RGB", (4, 4), "red").save(saved := io.BytesIO(), "PNG")
    return data_url("image/png", saved.getvalue())


def test_the_models_are_the_agents_that_the_caller_can_run(api, actor, client, person):
    name = upload(api, actor("clerk"))

    assert {"demo", name} <= {each.id for each in client.models.list()}
    assert client.models.retrieve(name).description == "The clerk."
    assert name not in person().get("/v1/models").text


@pytest.mark.both_modes
def test_a_chat_stream_has_progress_as_reasoning_and_the_final_answer_alone(api, actor, client):
    name = upload(api, team(actor, "Found.")[0])

    *chunks, last = client.chat.completions.create(
        model=name, messages=GO, stream=True, stream_options={"include_usage": True}
    )

    deltas = [chunk.choices[0].delta for chunk in chunks]
    progress = "".join(getattr(delta, "reasoning_content", "") for delta in deltas)
    assert "".join(delta.content or "" for delta in deltas) == "All done."
    assert f"{name} calls sys_session_send." in progress
    assert "scout:scout-1: completed." in progress
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage.total_tokens == run_of(api, last)["usage"]["total_tokens"] == 4 * 15


def test_a_response_stream_adds_up_to_the_stored_response(api, actor, client):
    name = upload(api, team(actor, "Found.")[0])

    with client.responses.stream(model=name, input="Go.", metadata={"job": "7"}) as stream:
        numbers = [event.sequence_number for event in stream]
        streamed = stream.get_final_response()
    stored = client.responses.retrieve(streamed.id)
    *_, replayed = client.responses.retrieve(streamed.id, stream=True)

    assert numbers == list(range(len(numbers)))
    assert "scout:scout-1: completed." in streamed.output[0].summary[0].text
    for each in (streamed, stored, replayed.response):
        assert (each.output_text, each.usage.total_tokens) == ("All done.", 4 * 15)
        assert each.metadata == {"job": "7"}


@pytest.mark.both_modes
@pytest.mark.parametrize("ask", [chat, respond])
def test_the_lead_reads_system_messages_and_earlier_messages_with_files(api, actor, client, ask):
    agent, notes = actor().says("Red."), data_url("text/plain", b"The gate sticks.")
    file = {"filename": "notes.txt", "file_data": notes}
    parts = {
        chat: [
            {"type": "image_url", "image_url": {"url": picture()}},
            {"type": "file", "file": file},
        ],
        respond: [{"type": "input_image", "image_url": picture()}, {"type": "input_file", **file}],
    }[ask]
    messages = [
        {"role": "system", "content": "Answer in one word."},
        {"role": "user", "content": parts[:1]},
        {"role": "assistant", "content": "A square."},
        {"role": "developer", "content": "Be polite."},
        {"role": "user", "content": parts[1:]},
    ]

    assert ask(client, upload(api, agent), messages) == "Red."

    (asked,) = agent.requests
    assert asked.instructions.startswith("You are the agent.")
    assert "Answer in one word.\n\nBe polite." in asked.instructions
    assert asked.assistant_texts == ["A square."]
    sent = json.dumps(asked.body)
    assert sent.index("data:image/png") < sent.index("A square.") < sent.index("The gate sticks.")


def test_policies_check_system_messages_and_earlier_messages(api, actor, client):
    policies = {"mask": {"handler": OWN + "redact"}, "ban": denying("forbidden")}
    agent = actor(policies=policies).says("Fine.")
    name = upload(api, agent)
    earlier = [
        {"role": "system", "content": "A secret rule."},
        {"role": "user", "content": "A secret word."},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": "A forbidden word."},
        {"role": "assistant", "content": "Noted."},
    ]

    assert chat(client, name, [*earlier, *GO]) == "Fine."
    for role in ("user", "system"):
        with pytest.raises(openai.PermissionDeniedError):
            chat(client, name, [*GO, *GO, {"role": role, "content": "forbidden"}])

    (asked,) = agent.requests
    assert "A *** rule." in asked.instructions
    assert asked.user_texts[0] == "A *** word."
    assert "forbidden" not in json.dumps(asked.body)


def test_structured_output_is_parsed_by_the_client(api, actor, client):
    name = upload(api, actor().says("No.", '{"n": 3}', '{"n": 4}', "[]", "{}"))

    completion = client.chat.completions.parse(model=name, messages=GO, response_format=Number)
    response = client.responses.parse(model=name, input="Go.", text_format=Number)

    assert completion.choices[0].message.parsed == Number(n=3)
    assert completion.usage.total_tokens == 2 * 15
    assert response.output_parsed == Number(n=4)
    assert chat(client, name, response_format={"type": "json_object"}) == "{}"


@pytest.mark.both_modes
def test_a_previous_response_is_continued_or_branched_from(api, actor, client):
    agent, other = actor().says("One.", "Two.", "Two again."), actor("other").says("Mine.")
    name = upload(api, agent)
    rule = {"role": "developer", "content": "Count."}
    first = client.responses.create(model=name, input=[rule, *GO], instructions="Whisper.")

    def follow(model, text):
        file = {"type": "input_file", "filename": "a.txt", "file_data": data_url("", text.encode())}
        given = [{"role": "user", "content": "Aside."}, {"role": "user", "content": [file]}]
        return client.responses.create(model=model, input=given, previous_response_id=first.id)

    second, branch = follow(name, "Next."), follow(name, "Once more.")
    assert follow(upload(api, other), "And you?").output_text == "Mine."

    sessions = [run_of(api, each)["session_id"] for each in (first, second, branch)]
    assert sessions[0] == sessions[1] != sessions[2]
    assert (second.previous_response_id, branch.output_text) == (first.id, "Two again.")
    later = [*agent.requests[1:], *other.requests]
    for asked, text in zip(later, ["Next.", "Once more.", "And you?"], strict=True):
        assert asked.assistant_texts == ["One."]
        assert asked.user_texts[:2] == ["Go.", "Aside."]
        assert len(asked.user_texts) == 3
        assert asked.user_texts[2].endswith(text)
        assert "Count." in asked.instructions
        assert "Whisper." not in asked.instructions


def test_an_earlier_answer_can_be_sent_by_reference(api, actor, client, person):
    name = upload(api, agent := actor().says("One.", "Two."))
    with client.responses.stream(model=name, input=GO) as stream:
        output = stream.get_final_response().output
    references = [{"type": "item_reference", "id": each.id} for each in output]
    given = [*GO, *references, {"role": "user", "content": "More."}]

    assert respond(client, name, given) == "Two."
    refused = person().post("/v1/responses", json={"model": "demo", "input": given})

    assert agent.requests[1].assistant_texts == ["One."]
    assert agent.requests[1].user_texts == ["Go.", "More."]
    assert (refused.status_code, refused.json()["error"]["param"]) == (404, "input[2]")


def test_a_response_that_is_not_to_be_stored_cannot_be_read_again(client):
    response = client.responses.create(model="demo", input="Go.", store=False)

    with pytest.raises(openai.NotFoundError, match="store: false"):
        client.responses.retrieve(response.id)


def test_a_background_response_shows_what_it_waits_for_and_can_be_cancelled(api, actor, client):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    name = upload(api, agent.says(ADD))

    response = client.responses.create(model=name, input="Go.", background=True)
    (waiting,) = until(lambda: client.responses.retrieve(response.id).output)
    with pytest.raises(openai.BadRequestError, match="has not completed"):
        client.responses.create(model=name, input="More.", previous_response_id=response.id)
    cancelled = client.responses.cancel(response.id)

    assert (response.status, response.background) == ("queued", True)
    assert "/approve/" in waiting.summary[0].text
    assert (cancelled.status, cancelled.output) == ("cancelled", [])


def test_a_call_stays_open_for_an_approval_and_its_progress_has_the_link(
    server, api, actor, client
):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    name = upload(api, agent.says(ADD, "Three."))
    chunks = client.chat.completions.create(model=name, messages=GO, stream=True)

    asking = next(chunk for chunk in chunks if "/approve/" in chunk.to_json())
    run = run_of(api, asking)
    (request,) = run["pending_elicitations"]
    Session(api, run["session_id"]).resolve(request)

    assert server.url + request["params"]["url"] in asking.choices[0].delta.reasoning_content
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Three."


@EVERY_WAY
@pytest.mark.parametrize("status", ["failed", "denied", "cancelled", "over_budget"])
def test_a_run_without_a_result_is_an_error_and_is_not_retried(api, actor, client, ask, status):
    def cancel(asked):
        ok(api.post(f"/v1/runs/{ok(api.get('/v1/runs'))['data'][0]['id']}/cancel"))
        return "Too late."

    keys, reply = {
        "failed": ({}, Reply("No credit.", status=400)),
        "denied": ({"policies": {"ban": denying("Go")}}, "Unused."),
        "cancelled": ({}, cancel),
        "over_budget": ({"limits": {"max_tokens": 5}, "tools": {"add": function("add")}}, ADD),
    }[status]
    name = upload(api, actor(**keys).always(reply))

    with pytest.raises(openai.APIError) as raised:
        ask(client, name)

    assert raised.value.code == status
    assert [run["agent"] for run in ok(api.get("/v1/runs"))["data"]].count(name) == 1


def test_a_failed_background_response_has_an_error_and_no_output(api, actor, client):
    name = upload(api, actor().says(Reply("No credit.", status=400)))
    response = client.responses.create(model=name, input="Go.", background=True)

    error = until(lambda: client.responses.retrieve(response.id).error)

    assert "No credit." in error.message
    assert client.responses.retrieve(response.id).output == []


@pytest.mark.both_modes
def test_a_retry_after_a_timeout_joins_its_run(api, actor, client):
    may_answer, retried = threading.Event(), threading.Event()
    agent = actor().says(Reply("First.", hold=may_answer), "Second.")
    name = upload(api, agent)

    def on_request(request):
        if request.headers["x-stainless-retry-count"] != "0":
            agent.wait()
            retried.set()
            may_answer.set()

    http = openai.DefaultHttpxClient(event_hooks={"request": [on_request]})
    with closing(http):
        impatient = client.with_options(timeout=1, max_retries=8, http_client=http)
        assert chat(impatient, name) == "First."

    assert retried.is_set()
    assert len(agent.requests) == 1
    # The first attempt of this one never arrived, and the earlier answer is not its own.
    assert chat(client, name, extra_headers={"x-stainless-retry-count": "5"}) == "Second."


def test_identical_requests_that_are_retried_each_keep_their_own_run(api, actor, client):
    may_answer = threading.Event()
    agent = actor().says(Reply("A.", hold=may_answer), Reply("B.", hold=may_answer))
    name = upload(api, agent)
    for number in (1, 2):
        with pytest.raises(openai.APITimeoutError):
            respond(client.with_options(timeout=0.3, max_retries=0), name)
        agent.wait(number)
    may_answer.set()

    def retry(_):
        headers = {"x-stainless-retry-count": "1"}
        return client.responses.create(model=name, input=GO, extra_headers=headers).output_text

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(retry, range(2))) == ["A.", "B."]


def test_a_repeat_with_an_idempotency_key_gets_the_same_answer(api, actor, client):
    name = upload(api, actor().says("Once."))
    keyed = client.with_options(default_headers={"Idempotency-Key": name})

    assert [streamed_chat(keyed, name) for _ in range(2)] == ["Once."] * 2


def test_when_the_server_stops_a_stream_fails_and_a_retry_gets_the_result(own_server, actor):
    server, never = own_server().start(), threading.Event()
    agent = actor().always(Reply("Too late.", hold=never))
    with server.api() as api, client_of(server, max_retries=10) as client:
        name = upload(api, agent)
        with ThreadPoolExecutor() as pool:
            whole, streamed = (pool.submit(ask, client, name) for ask in (chat, streamed_chat))
            agent.wait(2)
            agent.always("After the restart.")
            server.restart(signal.SIGTERM)
            never.set()

            assert "The run goes on" in streamed.exception().message
            assert whole.result() == "After the restart."
        assert len(ok(api.get("/v1/runs"))["data"]) == 2


def user(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"n": 2}, "n"),
        ({"stop": ["."]}, "stop"),
        ({"logprobs": True}, "logprobs"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"prompt_cache_options": {"prewarm": True}}, "prompt_cache_options"),
        ({"made_up": 1}, "made_up"),
        ({"model": "nobody"}, "model"),
        ({"stream": "yes"}, "stream"),
        ({"messages": []}, "messages"),
        ({"messages": [*GO, {"role": "assistant", "content": "So"}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "3"}, *GO]}, "messages[0]"),
        ({"messages": [{"role": "robot", "content": "Go."}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": 7}]}, "messages[0].content"),
        (user({"type": "input_audio"}), "messages[0].content[0]"),
        (user({"type": "file", "file": {"file_id": "f"}}), "messages[0].content[0]"),
        (user({"type": "file", "file": {"file_data": "?"}}), "messages[0].content[0]"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(person, fields, param):
    api = person()

    answer = api.post("/v1/chat/completions", json={"model": "demo", "messages": GO} | fields)

    error = answer.json()["error"]
    assert answer.status_code == (404 if param == "model" else 400)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert ok(api.get("/v1/sessions"))["data"] == []


def test_an_image_is_not_fetched_from_a_url(client, model):
    image = {"type": "image_url", "image_url": {"url": f"{model.url}/a.png"}}

    with pytest.raises(openai.BadRequestError, match="data: URL"):
        chat(client, "demo", **user(image))

    assert model.connections == 0


def test_sampling_parameters_and_neutral_values_are_accepted(api, actor, client):
    name = upload(api, agent := actor().says("Fine."))
    options = {"temperature": 0.2, "max_tokens": 9, "n": 1, "tools": [], "tool_choice": "auto"}

    assert chat(client, name, reasoning_effort="low", **options) == "Fine."
    assert agent.requests[0].body["reasoning"]["effort"] == "low"


def test_a_wrong_token_is_refused_in_openais_shape(locked_server):
    client = client_of(locked_server, api_key="wrong")
    with client, pytest.raises(openai.AuthenticationError) as raised:
        client.models.list()

    assert (raised.value.type, raised.value.code) == ("authentication_error", "unauthorized")


def test_the_llm_command_holds_a_conversation_with_a_team(server, api, actor, tmp_path):
    lead, _ = team(actor, "Found.")
    name = upload(api, lead.says("You are welcome."))
    entry = {"model_id": "team", "model_name": name, "api_base": f"{server.url}/v1"}
    (tmp_path / "extra-openai-models.yaml").write_text(
        json.dumps([entry | {"api_key_name": "ours"}])
    )
    (tmp_path / "keys.json").write_text(json.dumps({"ours": server.token}))

    def llm(*arguments):
        env = plain_environment() | {"LLM_USER_PATH": str(tmp_path)}
        command = [sys.executable, "-m", "llm", *arguments]
        done = subprocess.run(
            command, env=env, input="", capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    assert llm("-m", "team", "-s", "Be brief.", "Go.") == "All done."
    assert llm("-c", "--no-stream", "Thanks.") == "You are welcome."
    assert "Be brief." in lead.requests[0].instructions
    assert lead.requests[-1].assistant_texts == ["All done."]
