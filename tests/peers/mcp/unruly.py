"""A server of the older handshake, on stdio, that misbehaves as no SDK would. Each tool's name says how."""

import json
import os
import signal
import sys
from typing import Any

TOOLS = ["pid", "freeze", "long_line", "many_lines", "notices", "stderr", "crash", "refuse", "fault", "ask", "chatter"]
FORM = {"type": "object", "properties": {"word": {"type": "string"}}}


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def say(request: int, text: str, is_error: bool = False) -> None:
    send(id=request, result={"content": [{"type": "text", "text": text}], "isError": is_error})


def flood(stream: int, piece: bytes) -> None:
    chunk = piece * (65536 // len(piece))
    while True:
        os.write(stream, chunk)


def call(request: int, tool: str, arguments: dict[str, Any]) -> None:
    match tool:
        case "pid":
            say(request, str(os.getpid()))
        case "freeze":
            os.kill(os.getpid(), signal.SIGSTOP)
        case "long_line":
            flood(1, b"x")
        case "many_lines":
            flood(1, b"y\n")
        case "notices":
            while True:
                send(method="notifications/message", params={"level": "info", "data": "x" * 60000})
        case "stderr":
            flood(2, b"trouble\n")
        case "crash":
            sys.exit(f"Out of cheese, with {os.environ.get('DESK_KEY')}")
        case "refuse":
            send(id=request, error={"code": -32602, "message": "Not like that"})
        case "fault":
            send(id=request, error={"code": -32603, "message": "Half done"})
        case "chatter":
            print("A line that is not JSON")
            print("log\n" * 300_000, file=sys.stderr)
            say(request, "Done")
        case "ask":
            # The first two wait for each other, so that both are under way when they ask.
            waiting.append((request, arguments["about"]))
            if len(waiting) == 2 or len(asked) >= 2:
                for asker, about in waiting:
                    asked.append(asker)
                    send(id=f"{asker}", method="elicitation/create", params={"message": about, "requestedSchema": FORM})
                waiting.clear()


waiting: list[tuple[int, str]] = []
asked: list[int] = []
for number, line in enumerate(sys.stdin):
    message = json.loads(line)
    params = message.get("params") or {}
    match message.get("method"):
        case "initialize":
            about = {"name": "unruly", "version": "1"}
            send(id=message["id"], result={"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about})
        case "server/discover" if "lax" in sys.argv:
            send(id=message["id"], result={})
        case _ if number == 0:
            sys.exit("The first request must be `initialize`.")
        case "ping":
            send(id=message["id"], result={})
        case "tools/list":
            place = int(params.get("cursor", 0))
            more = {"nextCursor": str(place + 1)} if place + 1 < len(TOOLS) else {}
            send(
                id=message["id"], result={"tools": [{"name": TOOLS[place], "inputSchema": {"type": "object"}}], **more}
            )
        case "tools/call":
            call(message["id"], params["name"], params["arguments"])
        case None if "result" in message:
            say(int(message["id"]), message["result"]["content"]["word"])
        case None if message.get("id"):
            say(int(message["id"]), "No answer", is_error=True)
