"""A server on the official Python SDK: `desk.py` on stdio, or `desk.py PORT` over HTTP.

It notes what it does in the file `done`, and keeps its tasks in files, so that they outlive it.
"""

import os
import sys
import uuid
from pathlib import Path
from typing import Any

import anyio
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.extension import Extension, MethodBinding
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolRequestParams, InputRequiredResult, RequestParams, ToolAnnotations

READ = ToolAnnotations(read_only_hint=True, open_world_hint=False)


def note(line: str) -> None:
    with open("done", "a") as done:
        print(line, file=done)


def form(message: str, field: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}
    return {"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": schema}}


class TaskParams(RequestParams):
    task_id: str
    input_responses: dict[str, Any] | None = None


class Tasks(Extension):
    """`render` works until the file `drafted` exists, then asks for a title, and then it is done."""

    identifier = "io.modelcontextprotocol/tasks"

    def methods(self) -> list[MethodBinding]:
        return [
            MethodBinding("tasks/get", TaskParams, self.get),
            MethodBinding("tasks/update", TaskParams, self.update),
        ]

    @staticmethod
    def task(task_id: str, status: str, **more: object) -> dict[str, Any]:
        times = {"createdAt": "2030-01-01T00:00:00Z", "lastUpdatedAt": "2030-01-01T00:00:00Z", "ttlMs": None}
        return {"resultType": "complete", "taskId": task_id, "status": status, "pollIntervalMs": 200, **times, **more}

    async def intercept_tool_call(
        self, params: CallToolRequestParams, ctx: ServerRequestContext[Any, Any], call_next: CallNext
    ) -> HandlerResult:
        if params.name != "render":
            return await call_next(ctx)
        note("render")
        return self.task(uuid.uuid4().hex, "working", resultType="task")

    async def get(self, _: ServerRequestContext[Any, Any], params: TaskParams) -> HandlerResult:
        note("poll")
        title = Path(f"title-{params.task_id}")
        if title.exists() and not title.read_text():
            return self.task(params.task_id, "failed", error={"code": -32000, "message": "It needs a title."})
        if title.exists():
            content = [{"type": "text", "text": f"Rendered {title.read_text()}"}]
            return self.task(params.task_id, "completed", result={"content": content})
        if Path("drafted").exists():
            return self.task(params.task_id, "input_required", inputRequests={"t": form("Which title?", "title")})
        return self.task(params.task_id, "working")

    async def update(self, _: ServerRequestContext[Any, Any], params: TaskParams) -> HandlerResult:
        response = (params.input_responses or {})["t"]
        Path(f"title-{params.task_id}").write_text(response.get("content", {}).get("title", ""))
        return {"resultType": "complete"}


server = MCPServer("desk", extensions=[Tasks()])


@server.tool()
def render() -> str:
    raise ToolError("This runs only as a task.")


@server.tool(annotations=READ)
def about(ctx: Context) -> dict[str, Any]:
    """Tells what the server sees of its caller."""
    return {
        "pid": os.getpid(),
        "revision": ctx.protocol_version,
        "meta": ctx.request_context.meta,
        "environment": dict(os.environ),
        "authorization": (ctx.headers or {}).get("authorization"),
    }


@server.tool()
def save(text: str) -> str:
    note(f"saved {text}")
    return f"Saved {text}"


@server.tool(annotations=READ)
def complain() -> str:
    print(os.environ, file=sys.stderr)
    raise ToolError(f"The key {os.environ.get('DESK_KEY')} is wrong.")


@server.tool(annotations=READ)
async def linger() -> str:
    note("lingering")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled")
    return ""


def interview(ctx: Context, verb: str) -> str | InputRequiredResult:
    if ctx.request_state is None:
        asked = {"where": form("Where to?", "city"), "who": form("For whom?", "name")}
        return InputRequiredResult.model_validate({"inputRequests": asked, "requestState": "asked"})
    said = {key: response.model_dump()["content"] for key, response in (ctx.input_responses or {}).items()}
    if None in said.values():
        return f"{verb} nothing"
    note(verb)
    return f"{verb} {said['where']['city']} for {said['who']['name']}"


@server.tool()
def book(ctx: Context) -> str | InputRequiredResult:
    return interview(ctx, "Booked")


@server.tool(annotations=READ)
def quote(ctx: Context) -> str | InputRequiredResult:
    return interview(ctx, "Quoted")


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
