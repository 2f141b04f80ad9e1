"""The worker that `tests/e2e/sdk` tests. `rust_worker.rs` there is its twin."""

import asyncio
import json
import os
import time
from dataclasses import dataclass
from typing import Annotated, Any

import httpx
from muster import Call, Failed, ToolCall, TryLater, Turn, Worker
from pydantic import Field

worker = Worker()
http = httpx.AsyncClient(base_url=os.environ["TOOLS_URL"], timeout=None)


@dataclass
class Sum:
    sum: int


def add(a: Annotated[int, Field(description="The first")], b: int = 0) -> Sum:
    """Adds"""
    return Sum(a + b)


for name in ("add", "doubted", "withheld", "unlisted"):
    worker.tool(name=name, effect="read")(add)


async def relay(path: str, call: Call) -> str:
    """Does what the test's server says."""
    headers = {"idempotency-key": call.idempotency_key, "traceparent": call.traceparent or ""}
    response = await http.post(path, headers=headers, content=call.callback_url or "")
    match response.status_code:
        case 402:
            raise Failed(response.text)
        case 429:
            raise TryLater(response.text, after=1.2)
        case 500:
            raise RuntimeError(response.text)
    return response.text


for name in ("look", "pay", "start"):
    worker.tool(name=name, timeout=600)(relay)
worker.tool(name="hasty", timeout=0.3)(relay)
worker.tool(name="pair", timeout=600, slots=2)(relay)


@worker.tool
def block(seconds: float, call: Call) -> str:
    print("blocking", flush=True)
    if call.cancelled.wait(seconds):
        print("gave up", flush=True)
    return "woke"


@worker.tool
async def hog(seconds: float) -> str:
    time.sleep(seconds)  # noqa: ASYNC251 - the mistake under test
    return "woke"


@worker.tool
def shout(text: str, file: str, name: str, call: Call) -> str:
    call.attach(name, call.file(file)[::-1])
    return text.upper()


@worker.agent
async def scripted(turn: Turn) -> Any:
    """Its task is a list of rounds, each a list of calls. It answers with all that it has seen."""
    if turn.task == "fail":
        await asyncio.sleep(0)
        raise RuntimeError("a bug")
    rounds, done = json.loads(turn.task), sum(message.role == "assistant" for message in turn.messages)
    if done < len(rounds):
        return [ToolCall(name, arguments) for name, arguments in rounds[done]]
    return {
        "instructions": turn.instructions,
        "tools": [tool.name for tool in turn.tools],
        "results": [[result.text, result.is_error] for result in turn.results],
    }


worker.run()
