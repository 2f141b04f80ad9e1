"""Muster as the client of `@modelcontextprotocol/conformance`: `conformance.py MUSTER URL`. See docs/mcp.md.

It runs `muster up` on the scenario's server, and calls each of its tools through the API.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

SAMPLES = {"string": "a", "number": 2, "integer": 2, "boolean": True, "object": {}, "array": []}
TOKEN = "token-of-the-conformance-run"


def api(path: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(f"http://{address}{path}", data, headers)) as response:
        return json.load(response)


def sample(schema: dict[str, Any]) -> dict[str, Any]:
    return {name: SAMPLES.get(schema["properties"][name].get("type")) for name in schema.get("required", [])}


def listed_tools() -> dict[str, Any]:
    """Gives their schemas by name, or none if the server has offered none after a while."""
    deadline = time.monotonic() + 8
    while time.monotonic() < deadline:
        try:
            if tools := {tool["name"][2:]: tool["parameters"] for tool in api("/v1/tools") if tool["effect"]}:
                return tools
        except OSError:
            pass
        time.sleep(0.2)
    return {}


def call(name: str, arguments: object) -> None:
    goal = api("/v1/goals?wait=true", {"tool": f"s.{name}", "input": json.dumps(arguments)})
    while goal["status"] == "running" or any(request["kind"] == "question" for request in goal["requests"]):
        for request in goal["requests"]:
            api(f"/v1/goals/{goal['id']}/requests/{request['id']}", {"value": sample(request["schema"])})
        time.sleep(0.1)
        goal = api(f"/v1/goals/{goal['id']}")
    print(name, goal["status"], goal.get("output"), goal.get("detail"), goal["requests"], file=sys.stderr)


def play() -> None:
    tools = listed_tools()
    calls = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    if "json_schema_echo" in tools:
        calls = [{"name": "json_schema_echo", "arguments": {"schema": tools["json_schema_2020_12_tool"]}}]
    for one in calls or [{"name": name, "arguments": sample(schema)} for name, schema in tools.items()]:
        call(one["name"], one["arguments"])


with socket.create_server(("127.0.0.1", 0)) as probe:
    address = f"127.0.0.1:{probe.getsockname()[1]}"
with tempfile.TemporaryDirectory() as folder:
    project = Path(folder, "muster.toml")
    project.write_text(f"[mcp.s]\nurl = {json.dumps(sys.argv[2])}\napproval = false\n")
    command = [sys.argv[1], "up", "--config", str(project), "--listen", address]
    with subprocess.Popen(command, env={**os.environ, "MUSTER_TOKEN": TOKEN}) as muster:
        try:
            play()
        finally:
            muster.terminate()
