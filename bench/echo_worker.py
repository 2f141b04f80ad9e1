"""`echo` as a tool of a Python worker. Like the HTTP tool, it calls the scripted server."""

import os
from functools import cache

import aiohttp
from muster import Worker

worker = Worker()


@cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(os.environ["SERVER"], raise_for_status=True)


@worker.tool
async def echo(id: str, turn: int, index: int, payload: int) -> str:
    async with session().post(
        "/tools/echo", json={"id": id, "turn": turn, "index": index, "payload": payload}
    ) as reply:
        return str(await reply.text())


worker.run()
