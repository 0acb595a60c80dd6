"""An MCP server with state and faults: over stdio, or over HTTP on the port that is given."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test", log_level="ERROR")
calls = []


@server.tool()
def count() -> str:
    """Counts its calls."""
    calls.append(1)
    return str(len(calls))


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def exists(path: str) -> str:
    return str(os.access(path, os.F_OK))


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers.get(name, "unset")


@server.tool()
def picture() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def refuse(reason: str = "not today") -> str:
    raise ToolError(reason)


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
async def note_call_id(path: str, until_exists: str, context: Context) -> str:
    call_id = context.request_context.meta["omnigent/call_id"]
    with Path(path).open("a") as file:
        file.write(f"{call_id}\n")
    while not Path(until_exists).exists():
        await anyio.sleep(0.02)
    return call_id


server.tool(name="note_call_id_once")(note_call_id)


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "grown", name="grown")
    await context.notify_tools_changed()
    return "grew"


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
