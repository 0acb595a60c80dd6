"""The people of the access table, and what its owner has."""

import re
import secrets
from contextlib import closing
from functools import cached_property

from tests.accounts.table import (
    AGENT,
    COMMENT,
    FAR_OFF,
    POLICY,
    ROLES,
    RUN_TEMPLATE,
    SECRET,
    WEBHOOK,
)
from tests.support.api import Session, ok
from tests.support.coordination import Place
from tests.support.database import connect
from tests.support.people import EDIT, MANAGE, READ, Visitor, behind_proxy, grant
from tests.support.using import FILES

SENDING = {"tool": "sys_session_send", "args": {"agent": "aide", "args": SECRET}}
LEAD = AGENT | {
    "executor": {"harness": "scripted", "script": [{"calls": [SENDING]}]},
    "tools": {
        "aide": {
            "type": "agent",
            "description": "Helps.",
            "executor": {"script": [{"say": "Done."}]},
        }
    },
}


class People:
    """A browser that is logged in for each role, and API clients to prepare things with."""

    def __init__(self, server):
        self.server, self.admin = server, server.api()
        self.names = {role: f"{role}-{secrets.token_hex(4)}" for role in ROLES} | {"admin": "local"}
        self.browsers = {role: Visitor(server) for role in ROLES}
        self.browsers["admin"].get(server.manage("login").stdout.strip())
        for role in ROLES[1:-1]:
            self.browsers[role].get(self.link_for(self.names[role]))
        self.owner = server.api(token=self.browsers["owner"].new_token())

    def link_for(self, name):
        ok(behind_proxy(self.server, name).get("/v1/me"))
        console, users = self.browsers["admin"], "/admin/auth/user/"
        key = re.search(r'_action" value="(\d+)', console.get(users, params={"q": name}).text)[1]
        return console.submit(users, action="login_links", _selected_action=key).text.split()[1]


class World:
    """Each attribute is the id of something that is made when it is first named."""

    def __init__(self, people):
        self.people, self.api = people, people.owner

    def __getitem__(self, name):
        return getattr(self, name)

    def fill(self, value):
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.fill(each) for each in value]
        return value.format_map(self) if isinstance(value, str) else value

    def _shared(self, agent):
        """With an agent of its own: equal uploads would be one agent."""
        session = self.api.start(agent | {"prompt": self.fill(SECRET + " {fresh}")}, title=SECRET)
        for role, level in (("reader", READ), ("editor", EDIT), ("manager", MANAGE)):
            ok(grant(session, self.people.names[role], level))
        return session

    def _environment(self):
        place = Place(self.api)
        for role in ("editor", "manager"):
            place.do("members", user=self.people.names[role])
        return place

    def _entry(self, kind):
        return self._place.do(kind, title=SECRET)["id"]

    @property
    def fresh(self):
        return f"name-{secrets.token_hex(6)}"

    @property
    def link(self):
        return self.people.link_for(self.fresh).rpartition("/")[2]

    @cached_property
    def token(self):
        page = self.people.browsers["owner"].submit("/account/tokens", name=SECRET).text
        return re.search(r"/tokens/(\d+)/revoke", page)[1]

    @cached_property
    def server_policy(self):
        body = self.fill(POLICY) | {"enabled": False}
        return ok(self.people.admin.post("/v1/policies", json=body))["id"]

    def _provider(self, api, **fields):
        body = {"name": self.fresh, "api": "responses", "api_key": SECRET, **fields}
        return ok(api.post("/v1/providers", json=body))["name"]

    @cached_property
    def provider(self):
        return self._provider(self.api)

    @cached_property
    def server_provider(self):
        """At the server's own address, which answers a test with an error."""
        return self._provider(self.people.admin, base_url=f"{self.people.server.url}/no-model")

    @cached_property
    def secret(self):
        name = self.fresh.replace("-", "_")
        return ok(self.api.put(f"/v1/secrets/{name}", json={"value": SECRET}))["name"]

    @cached_property
    def allowed_host(self):
        return ok(self.people.admin.put(f"/v1/allowed-hosts/{self.fresh}.invalid"))["host"]

    def _automation(self, route, body):
        return ok(self.api.post(route, json=self.fill(body) | {"name": SECRET}))["id"]

    @cached_property
    def schedule(self):
        return self._automation("/v1/scheduled-tasks", RUN_TEMPLATE | FAR_OFF)

    @cached_property
    def trigger(self):
        return self._automation("/v1/triggers", RUN_TEMPLATE)

    @property
    def own_address(self):
        """The server's, in a short form that is known to be private only once it is resolved."""
        return f"http://127.1:{self.people.server.port}/no-receiver"

    @cached_property
    def webhook(self):
        return self._automation("/v1/webhooks", WEBHOOK)

    @cached_property
    def delivery(self):
        return ok(self.api.post(f"/v1/webhooks/{self.webhook}/test"))["id"]

    @cached_property
    def _session(self):
        return self._shared(AGENT)

    @property
    def session(self):
        return self._session.id

    @cached_property
    def agent(self):
        return self._session.get()["agent_id"]

    @cached_property
    def snapshot(self):
        return self._session.get("/snapshots")["data"][0]["id"]

    @cached_property
    def child(self):
        return self.api.create(agent_id=self.agent, parent_session_id=self.session, title=SECRET).id

    @cached_property
    def _busy(self):
        session = self._shared(LEAD)
        session.ask(SECRET)
        return session

    @property
    def busy(self):
        """A session that has delegated."""
        return self._busy.id

    @property
    def failed(self):
        """A session whose agent has no model key."""
        session = self._shared(AGENT | {"executor": {"harness": "openai-agents", "model": "gpt-5"}})
        session.send(SECRET)
        return session.settled("failed")["id"]

    @cached_property
    def _asking(self):
        """Its provider's address is a path that our server does not have."""
        name = self._provider(self.people.admin, base_url=f"{self.people.server.url}/no-model")
        auth = {"type": "provider", "name": name}
        executor = {"harness": "openai-agents", "model": "gpt-5.4", "auth": auth}
        session = self._shared(AGENT | {"executor": executor})
        session.send(SECRET)
        session.settled("failed")
        return session

    @property
    def asking(self):
        """A session that has tried to call a model."""
        return self._asking.id

    @cached_property
    def model_request(self):
        return self._asking.get("/model_requests")["data"][0]["id"]

    @cached_property
    def run(self):
        body = {"session_id": self.session, "input": SECRET, "wait": 60}
        return ok(self.api.post("/v1/runs", json=body))["id"]

    @cached_property
    def task(self):
        return self._busy.get("/tasks")["data"][0]["id"]

    @cached_property
    def call(self):
        return self._busy.items("function_call")[0]["id"]

    @cached_property
    def comment(self):
        return ok(self._session.post("/comments", COMMENT))["id"]

    @cached_property
    def policy(self):
        return ok(self._session.post("/policies", self.fill(POLICY)))["id"]

    @cached_property
    def file(self):
        return ok(self._session.attach("notes.txt", SECRET.encode()))["id"]

    @cached_property
    def path(self):
        ok(self.api.put(f"{self._session.path}{FILES}/notes.txt", json={"content": SECRET}))
        return "notes.txt"

    @cached_property
    def _place(self):
        return self._environment()

    @property
    def environment(self):
        return self._place.name

    @cached_property
    def member(self):
        self._place.do("members", user="guest")
        return "guest"

    @cached_property
    def holder(self):
        self._place.do("switch", self._session)
        return self.session

    @property
    def held(self):
        """The environment, with its holder."""
        return self.holder and self.environment

    @cached_property
    def moved(self):
        """The holder, once it has gone to another environment."""
        self._environment().do("switch", session_id=self.holder)
        return self.session

    @cached_property
    def granted(self):
        """The holder's child, under a grant."""
        self._place.do("grant", session_id=self.holder)
        return self.child

    @cached_property
    def question(self):
        return self._place.do("questions", session_id=self.holder, title=SECRET)["id"]

    @cached_property
    def elicitation(self):
        return self.question and Session(self.api, self.holder).asked()["elicitation_id"]

    @cached_property
    def notice(self):
        """The server raises one only after minutes."""
        row = {"id": self.fresh, "environment_id": self._place.get()["id"], "title": SECRET}
        with closing(connect(self.people.server)) as database:
            database.execute(
                "INSERT INTO sessions_app_notice (id, environment_id, title, detail, created_at) "
                "VALUES (:id, :environment_id, :title, '', datetime())",
                row,
            )
        return row["id"]

    @cached_property
    def fact(self):
        return self._entry("facts")

    @cached_property
    def rule(self):
        return self._entry("rules")

    @cached_property
    def todo(self):
        return self._entry("todos")

    @cached_property
    def work(self):
        return self._entry("work")
