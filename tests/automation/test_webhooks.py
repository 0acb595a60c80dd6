"""Webhooks, received by a real server and verified by the `standardwebhooks` package."""

import threading
import time

import pytest
from standardwebhooks import WebhookVerificationError

from tests.support.agents import calls, function, send
from tests.support.api import Session, ok
from tests.support.automations import Receiver
from tests.support.database import execute
from tests.support.model import Reply, call
from tests.support.policies import fixed
from tests.support.runs import finished, start
from tests.support.waiting import until

EVENTS = ["run.completed", "run.failed", "run.needs_input", "run.over_budget"]
DEMO = {"agent": "demo", "input": "Go.", "wait": 60}


class Hook:
    def __init__(self, api, url, **fields):
        made = ok(api.post("/v1/webhooks", json={"url": url, "events": EVENTS} | fields))
        self.api, self.path, self.secret = api, f"/v1/webhooks/{made['id']}", made["secret"]

    def test(self):
        return ok(self.api.post(f"{self.path}/test"))["id"]

    @property
    def log(self):
        return ok(self.api.get(f"{self.path}/deliveries"))["data"]

    def after(self, attempts):
        """The only delivery, once that attempt has ended."""

        def ended():
            (now,) = self.log
            return now["attempts"] == attempts and now["status"] != "sending" and now

        return until(ended, lambda: f"attempt {attempts} in {self.log}")


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def api(new_admin):
    """An admin, because the receiver's address is private."""
    return new_admin


@pytest.fixture
def hook(api, receiver):
    yield (hook := Hook(api, receiver.url))
    ok(api.delete(hook.path))


@pytest.mark.both_modes
def test_each_event_is_signed_and_has_the_question_or_the_result(
    server, api, actor, hook, receiver
):
    aide = actor(
        "aide", tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")}
    )
    aide.says(calls(call("add", {"a": 1, "b": 2})), "3")
    lead = actor("lead", tools={"aide": aide}).says(calls(send("aide", "Add.")), "Wait.", "Three.")

    run = start(api, lead, wait=60)
    receiver.wait(1)
    Session(api, run["session_id"]).resolve(run["pending_elicitations"][0])
    receiver.wait(2)
    looping = actor().always(calls(call("sys_session_list")))
    start(api, looping, limits={"max_tokens": 5})
    receiver.wait(3)
    start(api, actor().says(Reply("No such model.", status=404)))

    bodies = [each.verified(hook.secret) for each in receiver.wait(4)]
    types = [body["type"].removeprefix("run.") for body in bodies]
    assert types == ["needs_input", "completed", "over_budget", "failed"]
    asked, completed, over, failed = (body["data"] for body in bodies)
    assert [body["data"]["status"] for body in bodies] == types
    assert asked["question"] == run["pending_elicitations"][0]["params"]["message"]
    assert asked["url"].startswith(f"{server.url}/approve/")
    assert (completed["id"], completed["output_text"]) == (run["id"], "Three.")
    assert completed["url"] == f"{server.url}/sessions/{run['session_id']}"
    assert over["error"]["code"] == "budget_exceeded"
    assert "No such model." in failed["error"]["message"]


def test_a_run_that_starts_behind_a_chats_approval_needs_input(api, actor, hook, receiver):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    session = api.start(agent.says(calls(call("add", {"a": 1, "b": 2}))).file)
    session.send("Add.")
    session.asked()

    run = ok(api.post("/v1/runs", json={"session_id": session.id, "input": "More."}))

    (sent,) = (each.json for each in receiver.wait())
    assert (sent["type"], sent["data"]["id"]) == ("run.needs_input", run["id"])
    assert sent["data"]["question"] == run["pending_elicitations"][0]["params"]["message"]


def test_a_run_that_starts_behind_a_paused_chat_reply_is_over_budget(api, actor, hook, receiver):
    session = api.start(actor().always(calls(call("sys_session_list"))).file)
    ok(session.patch(limits={"max_tokens": 5}))
    session.send("Go.")
    session.settled("failed")

    run = ok(api.post("/v1/runs", json={"session_id": session.id, "input": "More."}))

    (sent,) = (each.json for each in receiver.wait())
    assert (sent["type"], sent["data"]["id"]) == ("run.over_budget", run["id"])


def test_only_the_owners_runs_and_the_chosen_events_are_sent(api, person, hook):
    ok(person().post("/v1/runs", json=DEMO))
    ok(api.patch(hook.path, json={"events": ["run.failed"]}))
    ok(api.post("/v1/runs", json=DEMO))

    assert hook.log == []


def test_a_slack_message_keeps_the_models_text_as_text(server, api, actor, hook, receiver):
    ok(api.patch(hook.path, json={"format": "slack"}))

    run = start(api, actor().says("<!channel> R&D"))

    link = f"{server.url}/sessions/{run['session_id']}"
    assert (
        receiver.wait()[0].json["text"] == f"<{link}|Go.> has completed.\n&lt;!channel&gt; R&amp;D"
    )


def make_due(server, delivery_id, failures):
    execute(
        server,
        f"UPDATE sessions_app_delivery SET due_at = created_at, failures = {failures} "
        f"WHERE id = '{delivery_id}'",
    )


def test_failures_are_retried_with_one_id_until_the_webhook_is_paused(server, api, hook, receiver):
    receiver.answers += [
        (503, {"Retry-After": "900"}),
        (307, {"Location": receiver.url}),
        (500, {}),
    ]
    began, delivery_id = time.time(), hook.test()

    assert hook.after(1)["next_attempt_at"] >= began + 899
    make_due(server, delivery_id, failures=2)
    redirected = hook.after(2)
    assert redirected["response_status"] == 307
    assert began + 1799 <= redirected["next_attempt_at"] <= time.time() + 1980
    make_due(server, delivery_id, failures=9)
    assert hook.after(3)["status"] == "failed"
    assert "answered 500" in ok(api.get(hook.path))["paused_reason"]

    ok(api.patch(hook.path, json={"state": "active"}))
    new_secret = ok(api.post(f"{hook.path}/secret"))["secret"]
    ok(api.post(f"{hook.path}/deliveries/{delivery_id}/resend"))
    assert hook.after(4)["status"] == "succeeded"
    assert [each.id for each in receiver.posted] == [delivery_id] * 4
    assert receiver.posted[3].verified(new_secret) == receiver.posted[0].verified(hook.secret)
    with pytest.raises(WebhookVerificationError):
        receiver.posted[3].verified(hook.secret)


@pytest.mark.both_modes
def test_an_attempt_that_outlasts_its_claim_still_counts(server, hook, receiver):
    receiver.answers += [first := threading.Event(), second := threading.Event()]
    delivery_id = hook.test()
    receiver.wait(1)
    make_due(server, delivery_id, failures=0)
    receiver.wait(2)

    first.set()

    assert hook.after(2)["status"] == "succeeded"
    second.set()


def test_nothing_is_sent_while_the_owner_is_deactivated(server, api, hook, receiver):
    receiver.answers.append((500, {"Retry-After": "900"}))
    delivery_id = hook.test()
    hook.after(1)
    activate = f"UPDATE auth_user SET is_active = {{}} WHERE username = '{api.name}'"

    execute(server, activate.format("false"))
    make_due(server, delivery_id, failures=1)
    with server.api() as admin:  # Its delivery shows that the sender has looked for due ones.
        other = Hook(admin, receiver.url)
        other.test()
        other.after(1)
        ok(admin.delete(other.path))
    sent_meanwhile = [each.id for each in receiver.posted[1:]]
    execute(server, activate.format("true"))

    assert delivery_id not in sent_meanwhile
    assert hook.after(2)["status"] == "succeeded"


def test_410_pauses_the_webhook(api, hook, receiver):
    receiver.answers.append((410, {}))

    hook.test()

    assert hook.after(1)["status"] == "failed"
    assert "410" in ok(api.get(hook.path))["paused_reason"]
    assert api.post(f"{hook.path}/test").status_code == 409


@pytest.mark.both_modes
def test_a_slow_receiver_delays_no_run_and_no_other_webhook(api, hook, receiver):
    with Receiver() as slow:
        slow.answers += [may_answer := threading.Event()] * 10
        stuck = Hook(api, slow.url)
        for _ in range(9):
            stuck.test()
        slow.wait(4)

        assert ok(api.post("/v1/runs", json=DEMO))["status"] == "completed"
        receiver.wait()
        assert {each["status"] for each in stuck.log} == {"sending", "pending"}
        may_answer.set()
        assert len({each.id for each in slow.wait(10)}) == 10
        ok(api.delete(stuck.path))


def test_a_delivery_survives_a_crash(own_server, receiver):
    server = own_server().start()
    receiver.answers.append(threading.Event())
    hook = Hook(server.api(), receiver.url)
    finished(hook.api, ok(hook.api.post("/v1/runs", json=DEMO)))
    receiver.wait()

    server.restart()

    first, second = receiver.wait(2)
    assert (second.id, second.verified(hook.secret)) == (first.id, first.json)


def test_only_an_admins_webhook_reaches_a_private_address(person, receiver):
    api = person()
    urls = [receiver.url, receiver.url.replace("http", "ftp"), "hook"]

    refused = [api.post("/v1/webhooks", json={"url": url, "events": EVENTS}) for url in urls]
    hook = Hook(api, receiver.url.replace("127.0.0.1", "127.1"))  # Private once it is resolved.
    hook.test()

    assert [each.status_code for each in refused] == [403, 400, 400]
    assert "private address" in hook.after(1)["error"]
    assert receiver.posted == []
