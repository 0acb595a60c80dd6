"""An MCP server over HTTP, written by hand so that it can break the rules as real ones do."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class SloppyMcp(ThreadingHTTPServer):
    """Its tool `reply` returns its argument `result` as the whole result."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = [{"name": "reply", "inputSchema": {"type": "object", "required": ["result"]}}]
        self.instructions, self.sessions, self.calls = "", set(), []
        self.status = None  # Every request is refused with this.
        self.expired_status = 404  # With 200, the refusal is a JSON-RPC error.
        self.pong = {"result": {}}  # A ping's `result`, `error` or HTTP `status`.
        self.pages = {}  # By cursor, the `result` or `error` of a listing, in place of `tools`.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mcp, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if mcp.status:
            return self.answer(mcp.status)
        if request["method"] == "initialize":
            mcp.sessions.add(session := secrets.token_hex(8))
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "sloppy", "version": "1"},
                "instructions": mcp.instructions,
            }
            return self.answer(200, [{"id": request["id"], "result": result}], session)
        if self.headers["Mcp-Session-Id"] not in mcp.sessions:
            refusal = {"id": request.get("id"), "error": {"code": -32600, "message": "No session"}}
            return self.answer(mcp.expired_status, [refusal] if mcp.expired_status == 200 else [])
        if "id" not in request:
            return self.answer(202)
        if request["method"] == "ping":
            status = mcp.pong.get("status", 200)
            return self.answer(status, [{"id": request["id"], **mcp.pong}] if status == 200 else [])
        if request["method"] == "tools/list":
            cursor = request.get("params", {}).get("cursor")
            page = mcp.pages.get(cursor, {"result": {"tools": mcp.tools}})
            return self.answer(200, [{"id": request["id"], **page}])
        mcp.calls.append(arguments := request["params"]["arguments"])
        if "status" in arguments:
            return self.answer(arguments["status"])
        if "error" in arguments:
            return self.answer(200, [{"id": request["id"], "error": arguments["error"]}])
        messages = [{"id": request["id"], "result": arguments.get("result", FAILED)}]
        if "add" in arguments:
            mcp.tools = [*mcp.tools, {"name": arguments["add"], "inputSchema": {"type": "object"}}]
            messages.insert(0, {"method": "notifications/tools/list_changed"})
        return self.answer(200, messages)

    def do_GET(self):
        self.answer(405)

    def do_DELETE(self):
        self.answer(200)

    def answer(self, status, messages=(), session=None):
        body = "".join(f"data: {json.dumps({'jsonrpc': '2.0', **each})}\n\n" for each in messages)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if messages else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


FAILED = {"content": [{"type": "text", "text": "No result was given"}], "isError": True}
