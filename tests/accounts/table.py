"""Every route, who may use it, and a request that succeeds for them.

A row is (rule, request, status on success, body). A `{name}` is that attribute of a `World`.
"""

import json

from tests.support.api import bundle, message
from tests.support.policies import posted

OK = None
# The reader, editor and manager have the owner's session at that level. The editor and the
# manager are also members of the owner's environment. The admin has been given nothing.
# fmt: off
ROLES =           ("nobody", "stranger", "reader", "editor", "manager", "owner", "admin")
ANYONE =          (OK,       OK,         OK,       OK,       OK,        OK,      OK)
USER =            (401,      OK,         OK,       OK,       OK,        OK,      OK)
READ =            (401,      404,        OK,       OK,       OK,        OK,      404)
EDIT =            (401,      404,        403,      OK,       OK,        OK,      404)
MANAGE =          (401,      404,        403,      403,      OK,        OK,      404)
OWN =             (401,      404,        403,      403,      403,       OK,      404)
PRIVATE =         (401,      404,        404,      404,      404,       OK,      404)
MEMBER =          (401,      404,        404,      OK,       OK,        OK,      404)
OWN_ENVIRONMENT = (401,      404,        404,      403,      403,       OK,      404)
ADMIN =           (401,      403,        403,      403,      403,       403,     OK)
# fmt: on

SECRET = "Confidential"  # In all that the owner has. Nobody without access may be sent it.
AGENT = {
    "name": "worker",
    "description": SECRET,
    "prompt": SECRET,
    "executor": {"harness": "scripted"},
    "os_env": {"sandbox": {"write_paths": ["."]}},
}
BUNDLE = {"bundle": bundle(AGENT | {"description": "Other.", "prompt": "Other."})}
POLICY = posted("safety.max_tool_calls_per_session", limit=1000) | {"name": "{fresh}"}
COMMENT = {"path": "notes.txt", "body": SECRET, "start_index": 0, "end_index": 1}
TOOL_CALL = {"type": "PHASE_TOOL_CALL", "data": {"name": "tool", "arguments": {}}}
MESSAGES = [{"role": "user", "content": "Go."}]
FOLLOW_UP = {"model": "demo", "input": "Go.", "previous_response_id": "resp_{run}"}
LIMITS = {"max_sessions": 99}
AS_HOLDER, AS_FREE = {"session_id": "{holder}"}, {"session_id": "{session}"}

S = "/v1/sessions/{session}"
W = f"{S}/resources/environments/default"
E = "/v1/environments/{environment}"

SERVER = [
    (ANYONE, "GET /health?session_id={session}", 200),
    (ANYONE, "GET /ready", 200),
    (ANYONE, "GET /api/version", 200),
    (ANYONE, "GET /v1/info", 200),
    (USER, "GET /openapi.json", 200),
    (USER, "GET /docs", 200),
    (USER, "GET /v1/me", 200),
    (USER, "GET /v1/runners", 200),
    (USER, "GET /v1/runners/any/status", 200),
    (USER, "GET /v1/usage", 200),
    (USER, "GET /v1/usage.csv", 200),
    (ADMIN, "GET /v1/usage.csv?everyone=true", 200),
    (ADMIN, "GET /v1/users/local/limits", 200),
    (ADMIN, "PUT /v1/users/local/limits", 200, {"max_storage_mb": None}),
    (ADMIN, "GET /v1/limits/default", 200),
    (ADMIN, "PUT /v1/limits/server", 200, {"max_storage_mb": None}),
    (USER, "GET /v1/policy-registry", 200),
    (USER, "GET /v1/policies", 200),
    (USER, "GET /v1/policies/{server_policy}", 200),
    (ADMIN, "POST /v1/policies", 200, POLICY | {"enabled": False}),
    (ADMIN, "PATCH /v1/policies/{server_policy}", 200, {"enabled": False}),
    (ADMIN, "DELETE /v1/policies/{server_policy}", 200),
    (ADMIN, "GET /metrics", 200),
]

PROVIDER = {"name": "{fresh}", "api": "responses", "api_key": SECRET}
PROVIDERS = [
    (USER, "GET /v1/providers", 200),
    (USER, "POST /v1/providers", 201, PROVIDER | {"private": True}),
    (ADMIN, "POST /v1/providers", 201, PROVIDER | {"private": False, "allowed_users": []}),
    (USER, "GET /v1/providers/{server_provider}", 200),
    (PRIVATE, "GET /v1/providers/{provider}", 200),
    (ADMIN, "PATCH /v1/providers/{server_provider}", 200, {"max_concurrency": 2}),
    (PRIVATE, "PATCH /v1/providers/{provider}", 200, {"max_concurrency": 2}),
    (ADMIN, "POST /v1/providers/{server_provider}/test", 200, {"model": "any"}),
    (ADMIN, "DELETE /v1/providers/{server_provider}", 200),
    (PRIVATE, "DELETE /v1/providers/{provider}", 200),
    (USER, "GET /v1/secrets", 200),
    (USER, "PUT /v1/secrets/TOKEN", 200, {"value": SECRET}),
    (PRIVATE, "DELETE /v1/secrets/{secret}", 200),
    (USER, "GET /v1/allowed-hosts", 200),
    (ADMIN, "PUT /v1/allowed-hosts/{fresh}.invalid", 200),
    (ADMIN, "DELETE /v1/allowed-hosts/{allowed_host}", 200),
]

AGENTS = [
    (USER, "GET /v1/agents?scope=user", 200),
    (USER, "POST /v1/agents", 200, BUNDLE),
    (PRIVATE, "GET /v1/agents/{agent}", 200),
    (PRIVATE, "DELETE /v1/agents/{agent}?force=true", 200),
]

SESSIONS = [
    (USER, "GET /v1/runs", 200),
    (USER, "POST /v1/runs", 200, {"agent": "demo", "input": "Go."}),
    (EDIT, "POST /v1/runs", 200, {"session_id": "{session}", "input": "Go."}),
    (OWN, "POST /v1/runs", 200, {"session_id": "{session}", "input": "Go.", "limits": LIMITS}),
    (READ, "GET /v1/runs/{run}", 200),
    (EDIT, "POST /v1/runs/{run}/cancel", 200),
    (USER, "GET /v1/models", 200),
    (PRIVATE, "GET /v1/models/{agent}", 200),
    (PRIVATE, "POST /v1/chat/completions", 200, {"model": "{agent}", "messages": MESSAGES}),
    (PRIVATE, "POST /v1/responses", 200, {"model": "{agent}", "input": "Go."}),
    (EDIT, "POST /v1/responses", 200, FOLLOW_UP),
    (READ, "GET /v1/responses/resp_{run}", 200),
    (EDIT, "POST /v1/responses/resp_{run}/cancel", 200),
    (USER, "GET /v1/sessions?kind=any&search_query=confid", 200),
    (USER, "POST /v1/sessions", 201, BUNDLE | {"metadata": "{{}}"}),
    (PRIVATE, "POST /v1/sessions", 201, {"agent_id": "{agent}"}),
    (EDIT, "POST /v1/sessions", 201, {"agent_id": "{agent}", "parent_session_id": "{session}"}),
    (READ, f"GET {S}", 200),
    (READ, "GET /v1/sessions/{child}", 200),
    (EDIT, f"PATCH {S}", 200, {"title": "Renamed"}),
    (OWN, f"PATCH {S}", 200, {"archived": True}),
    (OWN, f"PATCH {S}", 200, {"limits": {"max_cost_usd": 5}}),
    (OWN, f"DELETE {S}", 200),
    (OWN, "DELETE /v1/sessions/{child}", 200),
    (EDIT, f"POST {S}/events", 202, message("Hello.")),
    (EDIT, "POST /v1/sessions/{child}/events", 202, {"type": "interrupt"}),
    (READ, f"GET {S}/stream", 200),
    (READ, "GET /v1/sessions/{child}/stream?tree=true", 200),
    (READ, f"GET {S}/items", 200),
    (READ, f"GET {S}/child_sessions", 200),
    (READ, f"GET {S}/usage", 200),
    (READ, "GET /v1/sessions/{asking}/model_requests", 200),
    (READ, "GET /v1/sessions/{asking}/model_requests/{model_request}", 200),
    (READ, f"POST {S}/fork", 201, {}),
    (READ, "GET /v1/sessions/{busy}/tasks", 200),
    (EDIT, "POST /v1/sessions/{busy}/tasks/{task}/cancel", 200),
    (READ, f"GET {S}/owner", 200),
    (MANAGE, f"GET {S}/permissions", 200),
    (MANAGE, f"PUT {S}/permissions", 200, {"user_id": "guest", "level": 1}),
    (MANAGE, f"DELETE {S}/permissions/guest", 204),
    (READ, f"GET {S}/comments", 200),
    (EDIT, f"POST {S}/comments", 200, COMMENT),
    (EDIT, f"POST {S}/comments/send", 200, {"comment_ids": ["{comment}"]}),
    (EDIT, f"PATCH {S}/comments/{{comment}}", 200, {"status": "addressed"}),
    (OWN, f"PATCH {S}/comments/{{comment}}", 200, {"body": "The owner is its author."}),
    (OWN, f"DELETE {S}/comments/{{comment}}", 200),
    (READ, f"GET {S}/agent", 200),
    (OWN, f"PUT {S}/agent", 200, BUNDLE),
    (READ, f"GET {S}/agent/contents", 200),
    (READ, f"GET {S}/elicitations/{{elicitation}}", 200),
    (EDIT, f"POST {S}/elicitations/{{elicitation}}/resolve", 202, {"action": "decline"}),
    (READ, f"GET {S}/policies", 200),
    (EDIT, f"POST {S}/policies", 200, POLICY),
    (EDIT, f"POST {S}/policies/evaluate", 200, {"event": TOOL_CALL}),
    (READ, f"GET {S}/policies/{{policy}}", 200),
    (EDIT, f"PATCH {S}/policies/{{policy}}", 200, {"enabled": False}),
    (EDIT, f"DELETE {S}/policies/{{policy}}", 200),
]

COPY = {"source_session_id": "{session}", "file_ids": ["{file}"]}
FILES = [
    (READ, f"GET {S}/resources/files", 200),
    (EDIT, f"POST {S}/resources/files", 201, {"file": b"Text."}),
    (EDIT, "POST /v1/sessions/{child}/resources/files:copy", 200, COPY),
    (READ, f"GET {S}/resources/files/{{file}}", 200),
    (READ, f"GET {S}/resources/files/{{file}}/content", 200),
    (EDIT, f"DELETE {S}/resources/files/{{file}}", 200),
    (READ, f"GET {S}/resources/environments", 200),
    (READ, f"GET {W}", 200),
    (READ, f"GET {W}/filesystem", 200),
    (READ, f"GET {W}/filesystem/", 200),
    (READ, f"GET {W}/filesystem/{{path}}", 200),
    (EDIT, f"PUT {W}/filesystem/{{path}}", 200, {"content": "Other."}),
    (EDIT, f"PATCH {W}/filesystem/{{path}}", 200, {"old_text": SECRET, "new_text": "Other."}),
    (EDIT, f"DELETE {W}/filesystem/{{path}}", 200),
    (READ, f"GET {W}/changes", 200),
    (READ, f"GET {W}/diff/{{path}}", 200),
    (READ, f"GET {W}/search?q={{path}}", 200),
    (READ, f"GET {S}/patch", 200),
    (READ, f"GET {S}/snapshots", 200),
    (EDIT, f"POST {S}/restore", 200, {"snapshot_id": "{snapshot}"}),
    (OWN, f"POST {S}/push", 409, {"branch": "new"}),  # The owner may name no local repository.
    (OWN, f"POST {W}/shell", 200, {"command": "true"}),
]

HOOK = {"hook_event_name": "Stop", "session_id": "{fresh}"}
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
TITLE, ANSWER = {"title": "A line."}, {"answer": "Yes."}
LISTS = "agents crew nudges questions notices facts rules reports todos work"
ITEM = message("Hello.") | {"response_id": "first"}
IMPORT = {"source": "claude", "external_session_id": "{fresh}", "items": [ITEM]}
ROW = {"type": "user", "sessionId": "one", "uuid": "1", "message": {"content": "Hello."}}
TRANSCRIPT = {"file": json.dumps(ROW).encode() + b"\n"}
INTO = {"environment": "{environment}"}
ENVIRONMENTS = [
    (USER, "POST /v1/imports", 201, IMPORT),
    (USER, "POST /v1/imports/transcripts", 201, TRANSCRIPT),
    (MEMBER, "POST /v1/imports/transcripts", 201, TRANSCRIPT | INTO),
    (USER, "GET /v1/environments", 200),
    (USER, "POST /v1/environments", 201, {"name": "{fresh}"}),
    (USER, "POST /v1/hooks/claude", 200, HOOK),
    (USER, "POST /mcp", 200, LIST_TOOLS),
    (USER, "POST /mcp/agents", 200, LIST_TOOLS),
    (MEMBER, f"GET {E}", 200),
    *((MEMBER, f"GET {E}/{name}", 200) for name in LISTS.split()),
    (OWN_ENVIRONMENT, f"PATCH {E}", 200, {"lapse_minutes": 5}),
    (OWN_ENVIRONMENT, f"DELETE {E}", 200),
    (MEMBER, f"POST {E}/default", 200),
    (OWN_ENVIRONMENT, f"POST {E}/members", 200, {"user": "guest"}),
    (OWN_ENVIRONMENT, f"DELETE {E}/members/{{member}}", 200),
    (READ, "GET /v1/sessions/{holder}/presence", 200),
    (EDIT, "POST /v1/environments:join", 200, AS_FREE | INTO),
    (EDIT, "POST /v1/environments:back", 200, {"session_id": "{moved}"}),
    (EDIT, f"POST {E}/switch", 200, AS_FREE),
    (EDIT, f"POST {E}/claim", 200, AS_FREE | {"reason": "Urgent."}),
    (MEMBER, "POST /v1/environments/{held}/grant", 200),
    (MEMBER, "POST /v1/environments/{held}/revoke", 200),
    (MEMBER, "POST /v1/environments/{held}/stop", 200),
    (MEMBER, "POST /v1/environments/{held}/nudges", 201, TITLE),
    (MEMBER, "POST /v1/environments/{held}/stop_task", 200, {"task_id": "1", "description": "it"}),
    (EDIT, f"POST {E}/questions", 201, AS_HOLDER | TITLE),
    (MEMBER, f"POST {E}/questions/{{question}}/answer", 200, ANSWER),
    (EDIT, f"POST {E}/questions/{{question}}/settle", 200, AS_HOLDER | ANSWER | {"reason": "So."}),
    (MEMBER, f"POST {E}/notices/{{notice}}/dismiss", 200),
    (MEMBER, f"POST {E}/facts", 201, TITLE),
    (MEMBER, f"DELETE {E}/facts/{{fact}}", 200),
    (OWN_ENVIRONMENT, f"POST {E}/rules", 201, TITLE),
    (OWN_ENVIRONMENT, f"DELETE {E}/rules/{{rule}}", 200),
    (MEMBER, f"POST {E}/reports", 201, TITLE),
    (MEMBER, f"POST {E}/todos", 201, TITLE),
    (MEMBER, f"GET {E}/todos/{{todo}}", 200),
    (MEMBER, f"POST {E}/todos/{{todo}}/assign", 200, {"to": "digger"}),
    (EDIT, f"POST {E}/todos/{{todo}}/start", 200, AS_HOLDER),
    (EDIT, f"POST {E}/todos:next?ready={{todo}}", 200, AS_HOLDER),
    (EDIT, f"POST {E}/todos/{{todo}}/report", 200, {"session_id": "{granted}", "note": "Done."}),
    (MEMBER, f"POST {E}/todos/{{todo}}/close", 200),
    (MEMBER, f"POST {E}/todos/{{todo}}/reopen", 200),
    (MEMBER, f"PATCH {E}/todos/{{todo}}", 200, TITLE),
    (MEMBER, f"POST {E}/notices/{{notice}}/reopen", 200),
    (MEMBER, f"POST {E}/work", 201, TITLE),
    (MEMBER, f"POST {E}/work/{{work}}/end", 200),
]

RUN_TEMPLATE = {"name": "Mine", "agent_id": "demo", "prompt": "Go."}
FAR_OFF = {"run_at": "2999-01-01T00:00"}
WEBHOOK = {"url": "{own_address}", "events": ["schedule.paused"]}
PAUSED = {"state": "paused"}
SCHEDULE_PAGE, WEBHOOK_PAGE = "/automations/schedules/{schedule}", "/automations/webhooks/{webhook}"
AUTOMATIONS = [
    *(
        row
        for route, name, body in [
            ("/v1/scheduled-tasks", "{schedule}", RUN_TEMPLATE | FAR_OFF),
            ("/v1/triggers", "{trigger}", RUN_TEMPLATE),
            ("/v1/webhooks", "{webhook}", WEBHOOK),
        ]
        for row in [
            (USER, f"GET {route}", 200),
            (USER, f"POST {route}", 200, body),
            (PRIVATE, f"GET {route}/{name}", 200),
            (PRIVATE, f"PATCH {route}/{name}", 200, PAUSED),
            (PRIVATE, f"DELETE {route}/{name}", 200),
        ]
    ),
    (USER, "POST /v1/scheduled-tasks/preview", 200, {"cron": "0 9 * * *"}),
    (PRIVATE, "POST /v1/scheduled-tasks/{schedule}/run", 202),
    (PRIVATE, "GET /v1/scheduled-tasks/{schedule}/runs", 200),
    (PRIVATE, "POST /v1/triggers/{trigger}/secret", 200),
    (PRIVATE, "POST /v1/triggers/{trigger}/test", 202),
    (PRIVATE, "GET /v1/triggers/{trigger}/runs", 200),
    (PRIVATE, "POST /v1/webhooks/{webhook}/secret", 200),
    (PRIVATE, "POST /v1/webhooks/{webhook}/test", 202),
    (PRIVATE, "GET /v1/webhooks/{webhook}/deliveries", 200),
    (PRIVATE, "POST /v1/webhooks/{webhook}/deliveries/{delivery}/resend", 202),
    (USER, "GET /automations", 200),
    (USER, "GET /automations/schedules/preview?repeat=hourly&timezone=UTC", 200),
    (USER, "GET /automations/schedules/new", 200),
    (USER, "POST /automations/webhooks/new", 200, WEBHOOK),
    (PRIVATE, f"GET {SCHEDULE_PAGE}", 200),
    (PRIVATE, f"GET {SCHEDULE_PAGE}/edit", 200),
    (PRIVATE, f"POST {WEBHOOK_PAGE}/edit", 302, WEBHOOK),
    (PRIVATE, f"POST {SCHEDULE_PAGE}/test", 200),
    (PRIVATE, f"POST {SCHEDULE_PAGE}/state", 204, PAUSED),
    (PRIVATE, f"POST {SCHEDULE_PAGE}/delete", 302),
    (PRIVATE, f"POST {WEBHOOK_PAGE}/secret", 200),
    (PRIVATE, f"POST {WEBHOOK_PAGE}/deliveries/{{delivery}}/resend", 200),
]

TEXT = {"text": "name: typed\nprompt: Hello.\nexecutor: {{harness: scripted}}\n"}
TABS = ("overview", "board", "knowledge", "settings")
PAGES = [
    (ANYONE, "GET /login/{link}", 302),
    (USER, "GET /?q=confid", 200),
    (USER, "GET /usage", 200),
    (ADMIN, "GET /usage/everyone", 200),
    *((ADMIN, f"GET /usage/limits/{of}", 200) for of in ("default", "server", "users/local")),
    *((ADMIN, f"POST /usage/limits/{of}", 302, {}) for of in ("default", "server", "users/local")),
    (USER, "POST /markdown", 200),
    (USER, "GET /account", 200),
    (USER, "POST /account/password", 200, {"new_password1": "short"}),
    (USER, "POST /account/tokens", 200, {"name": "laptop"}),
    (PRIVATE, "POST /account/tokens/{token}/revoke", 200),
    (USER, "GET /providers", 200),
    (USER, "POST /providers", 302, PROVIDER | {"private": "on"}),
    (PRIVATE, "GET /providers/{provider}", 200),
    (ADMIN, "GET /providers/{server_provider}", 200),
    (PRIVATE, "POST /providers/{provider}", 200, {"api": "responses"}),
    (ADMIN, "POST /providers/{server_provider}/test", 200, {"model": "any"}),
    (ADMIN, "POST /providers/{server_provider}/remove", 302),
    (
        ADMIN,
        "POST /providers/{server_provider}/prices",
        200,
        {"model": "*", "input": "1", "output": "2"},
    ),
    (ADMIN, "POST /providers/{server_provider}/prices:remove", 204, {"model": "unpriced"}),
    (USER, "GET /secrets", 200),
    (USER, "POST /secrets", 200, {"name": "TOKEN", "value": SECRET}),
    (PRIVATE, "POST /secrets/{secret}/delete", 200),
    (USER, "GET /allowed-hosts", 200),
    (ADMIN, "POST /allowed-hosts", 200, {"hosts": "{fresh}.invalid"}),
    (ADMIN, "POST /allowed-hosts:remove", 200, {"host": "{allowed_host}"}),
    (USER, "GET /agents", 200),
    (USER, "GET /agents/new", 200),
    (USER, "POST /agents/new", 302, TEXT),
    (PRIVATE, "GET /agents/{agent}", 200),
    (PRIVATE, "POST /agents/{agent}", 302, BUNDLE),
    (PRIVATE, "GET /agents/{agent}/download", 200),
    (PRIVATE, "POST /agents/{agent}/delete", 409),  # A session uses it.
    (PRIVATE, "POST /sessions", 302, {"agent": "{agent}"}),
    (READ, "GET /sessions/{session}", 200),
    (READ, "GET /sessions/{child}", 200),
    (EDIT, "POST /sessions/{failed}/retry", 204),
    (EDIT, "POST /sessions/{session}/interrupt", 204),
    (EDIT, "POST /sessions/{child}/stop", 204),
    (EDIT, "POST /sessions/{session}/rename", 204, TITLE),
    (OWN, "POST /sessions/{session}/archive", 200),
    (OWN, "POST /sessions/{session}/budget", 204, {"max_tokens": "1000"}),
    (OWN, "POST /sessions/{session}/comments/{comment}/delete", 200),
    (EDIT, "POST /sessions/{session}/comments:restore", 400, {"comment": "unsigned"}),
    (EDIT, "POST /approve/{session}/{elicitation}", 204, {"action": "decline"}),
    (USER, "POST /sessions:read", 204, {"until": "2026-01-01T00:00:00Z"}),
    (READ, "GET /sessions/{session}/earlier", 200),
    (READ, "GET /sessions/{busy}/calls/{call}", 200),
    (READ, "GET /sessions/{busy}/items/{call}/prose", 200),
    (READ, "GET /sessions/{session}/timeline", 200),
    (READ, "GET /sessions/{asking}/requests", 200),
    (READ, "GET /sessions/{asking}/requests/{model_request}", 200),
    (READ, "GET /sessions/{session}/workspace?path={path}", 200),
    (EDIT, "POST /sessions/{session}/workspace/restore", 200, {"snapshot": "{snapshot}"}),
    (OWN, "POST /sessions/{session}/workspace/push", 409, {"branch": "new"}),
    (READ, "GET /sessions/{session}/workspace/download?path={path}", 200),
    (READ, "GET /sessions/{session}/export.md", 200),
    (READ, "GET /sessions/{session}/export.json", 200),
    (READ, "GET /approve/{session}/{elicitation}", 200),
    (MANAGE, "GET /sessions/{session}/share", 200),
    (MANAGE, "POST /sessions/{session}/share", 204, {"name": "guest", "level": "1"}),
    (USER, "GET /environments", 200),
    (USER, "POST /environments:create", 302, {"name": "{fresh}"}),
    (MEMBER, "POST /environments:import", 200, TRANSCRIPT | INTO),
    *((MEMBER, f"GET /environments/{{held}}?tab={tab}", 200) for tab in TABS),
    (MEMBER, "POST /environments/{environment}/todo.add", 204, TITLE),
    (OWN_ENVIRONMENT, "POST /environments/{environment}/rule.add", 204, TITLE),
]

TABLE = [*SERVER, *PROVIDERS, *AGENTS, *SESSIONS, *FILES, *ENVIRONMENTS, *AUTOMATIONS, *PAGES]
# They change who is asking, so a test of their own tries them.
LOGIN_ROUTES = ["GET /login", "POST /login", "POST /logout"]
# A signature lets the sender in, whoever that is. tests/automation/test_triggers.py tries it.
SIGNED_ROUTES = ["POST /v1/triggers/{trigger}/events"]
