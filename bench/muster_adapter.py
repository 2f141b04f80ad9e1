"""Muster, as `run.py` measures it.

It runs three processes: a nats-server that fsyncs every write, a coordinator, and a worker for the tool calls.
`MUSTER_BIN` names the Muster binary, and `MUSTER_NATS_SERVER` the NATS one.
"""

import asyncio
import json
import os
import platform
import secrets
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from adapter import BASE_PORT, Adapter

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
NATS_SERVER = os.environ.get("MUSTER_NATS_SERVER") or CACHE / f"muster/nats-linux-{platform.machine()}/nats-server"
MUSTER = Path(os.environ.get("MUSTER_BIN") or Path(__file__).parent.parent / "target/release/muster").resolve()
NATS_PORT, API_PORT = BASE_PORT + 1, BASE_PORT + 2
API = f"http://127.0.0.1:{API_PORT}"

NATS_SETTINGS = """
listen: "127.0.0.1:{port}"
jetstream {{ store_dir: {store}, sync_interval: always }}
"""

PROJECT = """
[models.default]
base_url = "{server}/v1"
model = "scripted"
context_tokens = 2_000_000

[agents.{agent}]
tools = ["echo"]
limits = {{ turns = 100_000, tokens = 1_000_000_000_000 }}

{tool}
effect = "{effect}"
approval = false
"""


class Muster(Adapter):
    name = "muster"
    agent, effect = "coordinator", "idempotent"
    tool = '[tools.echo]\nhttp = { url = "${SERVER}/tools/echo" }'
    more_config = ""
    variables: tuple[tuple[str, str], ...] = ()

    def start(self) -> None:
        token = secrets.token_hex(16)
        self.headers = {"Authorization": f"Bearer {token}"}
        project = PROJECT.format(server=self.server_url, agent=self.agent, tool=self.tool, effect=self.effect)
        (self.run_dir / "muster.toml").write_text(project + self.more_config)
        self.env = {"MUSTER_NATS": self.start_nats(), "MUSTER_TOKEN": token, "SERVER": self.server_url}
        self.env.update(self.variables)
        self.start_coordinator("coordinator", API_PORT)
        self.start_worker()
        wait_until_ready()

    def start_nats(self) -> str:
        settings = NATS_SETTINGS.format(port=NATS_PORT, store=json.dumps(str(self.data_dir)))
        (self.run_dir / "nats.conf").write_text(settings)
        self.spawn("nats", NATS_SERVER, "--config", "nats.conf", port=NATS_PORT)
        return f"nats://127.0.0.1:{NATS_PORT}"

    def start_coordinator(self, label: str, port: int) -> None:
        self.spawn(label, MUSTER, "coordinator", "--listen", f"127.0.0.1:{port}", port=port, env=self.env)

    def start_worker(self) -> None:
        self.spawn("worker", MUSTER, "worker", env=self.env)

    def crash_worker(self) -> None:
        # The coordinator runs the agent loop, so it is what the other systems call a worker.
        self.respawn("coordinator")

    async def run_goal(self, text: str) -> str:
        try:
            goal = await self.call("POST", "/v1/goals?wait=true", json={"input": text})
        except aiohttp.ClientConnectionError:
            goal = await self.rejoin(text)
        if goal["status"] != "completed":
            raise RuntimeError(f"the goal is {goal['status']}: {goal['detail']}")
        return str(goal["output"])

    async def rejoin(self, text: str) -> dict[str, Any]:
        """Waits for a goal whose id was lost with the connection. Its title is the start of its unique input."""
        while True:
            with suppress(aiohttp.ClientError):
                goals = (await self.call("GET", "/v1/goals"))["goals"]
                (goal,) = (goal for goal in goals if text.startswith(goal["title"].rstrip("…")))
                return await self.call("GET", f"/v1/goals/{goal['id']}?wait=true")
            await asyncio.sleep(0.02)

    async def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        async with self.http.request(method, API + path, headers=self.headers, **options) as response:
            return dict(await response.json())


def wait_until_ready() -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{API}/readyz"):
            return
        time.sleep(0.02)
    raise RuntimeError("the coordinator did not become ready")
