"""Drives Muster with the official MCP client: mcp_client.py SCENE MODE (http | PATH_OF_MUSTER)."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from typing import Any, Literal

import httpx2
from mcp import Client, Method, StdioServerParameters
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, ElicitResult, RequestParams, Result

scene, mode, way = sys.argv[1:]
url, token = os.environ.get("MUSTER_URL", ""), os.environ.get("MUSTER_TOKEN")
api = httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60)


@asynccontextmanager
async def connect(**options):
    if way == "http":
        server = streamable_http_client(f"{url}/mcp", http_client=api)
    else:
        server = StdioServerParameters(command=way, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode, **options) as client:
        yield client


async def until_goal(status, title):
    while not (goals := (await api.get("/v1/goals", params={"status": status})).json()["goals"]) or all(
        goal["title"] != title for goal in goals
    ):
        await asyncio.sleep(0.05)


async def fill_in(_context, form):
    asked.append(form.message)
    return ElicitResult(action="accept", content={"answer": "Oslo", "approve": True})


asked = []


async def calls():
    steps = []

    async def note(_progress, _total, message):
        steps.append(message)

    async with connect(elicitation_callback=fill_in) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["coordinator"]
        answer = await client.call_tool("coordinator", {"input": "look"}, progress_callback=note)
        assert (answer.content[0].text, answer.is_error) == ("Heard: seen", False), answer
        assert any(step.startswith("Working on the goal") for step in steps), steps

        more = await client.call_tool("coordinator", {"input": "more", "goal": answer.structured_content["goal"]})
        assert more.content[0].text == "Then: more", more
        answer = await client.call_tool("coordinator", {"input": "ask"})
        assert (answer.content[0].text, asked) == ("Heard: Oslo", ["Which city?"]), (answer, asked)
        assert (await client.call_tool("coordinator", {"inptu": "look"})).is_error

        call = asyncio.create_task(client.call_tool("coordinator", {"input": f"hang {mode} {way[:4]}"}))
        await until_goal("running", f"hang {mode} {way[:4]}")
        call.cancel()
        await until_goal("cancelled", f"hang {mode} {way[:4]}")


async def pays():
    async with connect(elicitation_callback=fill_in) as client:
        answer = await client.call_tool("coordinator", {"input": "pay"})
        print(answer.structured_content["status"], len(asked))


class Started(Result):
    result_type: Literal["task"]
    task_id: str


class Named(RequestParams):
    task_id: str


class Replies(Named):
    input_responses: dict[str, Any]


class State(Result):
    status: str
    input_requests: dict[str, Any] | None = None
    result: dict[str, Any] | None = None


class Tasks(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        return [ResultClaim(result_type="task", model=Started, resolve=self.hand_over)]

    async def hand_over(self, started, _context):
        return CallToolResult(content=[], structured_content={"task": started.task_id})


async def tasks():
    async with connect(extensions=[Tasks()], elicitation_callback=fill_in) as client:

        async def send(name, params, reply=Result):
            return await client.request(Method(f"tasks/{name}", type(params), reply, name_param="taskId"), params)

        async def until(task, status):
            while (state := await send("get", Named(task_id=task), State)).status != status:
                await asyncio.sleep(0.05)
            return state

        task = (await client.call_tool("coordinator", {"input": "ask"})).structured_content["task"]
        (request,) = (await until(task, "input_required")).input_requests
        replies = {request: {"action": "accept", "content": {"answer": "Rome"}}}
        await send("update", Replies(task_id=task, input_responses=replies))
        assert (await until(task, "completed")).result["content"][0]["text"] == "Heard: Rome"

        task = (await client.call_tool("coordinator", {"input": "hang"})).structured_content["task"]
        await until(task, "working")
        await send("cancel", Named(task_id=task))
        await until(task, "cancelled")


asyncio.run(asyncio.wait_for(globals()[scene](), 60))
