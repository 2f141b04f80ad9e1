"""Measures Muster at large sizes: `scale.py SCENE...`. Each scene checks its goals, and prints its figures."""

import argparse
import asyncio
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import uvloop
from muster_adapter import API, API_PORT, MUSTER, NATS_PORT, NATS_SERVER, Muster, wait_until_ready
from run import MB, SERVER_URL, Workload, disk_bytes, drive, scripted_server, server_stats

CLIENTS = 64


class Stage(Muster):
    agent = "looper"
    more_config = """
        [agents.coordinator]
        tools = ["echo"]
        agents = ["looper"]
        limits = { turns = 100_000, tokens = 1_000_000_000_000 }

        [agents.relay]
        steps = [{ id = "loop", agent = "looper", task = "{{ input }}" }]
        limits = { turns = 100_000, tokens = 1_000_000_000_000 }

        [agents.quick]
        steps = [{ id = "skipped", tool = "slow", when = "false" }]

        [agents.asking]
        steps = [{ id = "pay", tool = "pay", args = { id = "{{ input }}", turn = 0, index = 0, payload = 16 } }]

        [agents.slow]
        steps = [{ id = "each", tool = "slow", for_each = "input" }]

        [tools.pay]
        http = { url = "${SERVER}/tools/echo" }

        [tools.slow]
        http = { url = "${SERVER}/tools/slow" }
        effect = "read"
    """

    def process(self, label: str) -> Any:
        return psutil.Process(self.processes[label].pid)

    def cpu(self, label: str) -> float:
        return float(sum(self.process(label).cpu_times()[:2]))

    def memory(self, label: str) -> int:
        return int(self.process(label).memory_info().rss)

    async def complete(self, path: str, body: object) -> None:
        goal = await self.call("POST", f"{path}?wait=true", json=body)
        if goal["status"] != "completed":
            raise RuntimeError(f"{goal['status']}: {goal['detail']}")

    async def fill(self, agent: str, count: int) -> None:
        async def submit(first: int) -> None:
            for number in range(first, count, CLIENTS):
                goal = {"id": f"{agent}{number}", "agent": agent, "input": f"n{number}"}
                while True:
                    try:
                        await self.call("POST", "/v1/goals", json=goal)
                        break
                    except aiohttp.ClientResponseError as refusal:
                        if refusal.status != 429:
                            raise
                        await asyncio.sleep(0.2)

        await asyncio.gather(*map(submit, range(CLIENTS)))
        await self.settle()

    async def settle(self) -> None:
        """Waits until every goal is copied and unloaded."""
        while any(member["loaded_goals"] for member in (await self.call("GET", "/v1/fleet"))["coordinators"]):
            await asyncio.sleep(0.2)

    async def serves(self) -> None:
        """Waits until goals of nearly every partition have been taken."""
        await asyncio.to_thread(wait_until_ready)
        await asyncio.gather(*(self.complete("/v1/goals", {"agent": "quick", "input": "."}) for _ in range(CLIENTS)))

    async def restart_seconds(self) -> float:
        began = time.monotonic()
        self.respawn("coordinator")
        await self.serves()
        return time.monotonic() - began


@asynccontextmanager
async def stage(more_config: str = "") -> AsyncIterator[Stage]:
    connector, no_timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=no_timeout, raise_for_status=True) as http:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            system = Stage(Path(folder), SERVER_URL, http)
            system.more_config += more_config
            try:
                system.start()
                await system.run_goal(Workload().goal())
                (await http.post(f"{SERVER_URL}/reset")).release()
                yield system
            finally:
                system.stop()


async def timed(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return time.monotonic() - began


def spread(seconds: list[float]) -> str:
    return f"median {1000 * statistics.median(seconds):.1f} ms, worst {1000 * max(seconds):.1f} ms"


async def grow(what: str, size: int, goal: object, model_calls: int) -> None:
    async with stage() as system:
        cpu = system.cpu("coordinator")
        seconds = await timed(system.complete("/v1/goals", goal))
        await system.settle()
        if (await server_stats(system.http))["model_calls"] != model_calls:
            raise RuntimeError("turns were lost or repeated")
        cpu, disk = system.cpu("coordinator") - cpu, disk_bytes(system.data_dir / "jetstream/$G/streams/muster_goals")
        print(
            f"{size} {what}: {seconds:.2f} s; each {1e3 * cpu / size:.2f} ms of coordinator CPU, {disk // size} bytes"
        )


async def plan() -> None:
    for size in (100, 1000, 10_000):
        await grow("sub-agents", size, {"input": f"bench id=p turns=1 plan={size}"}, 2 + 2 * size)


async def turns() -> None:
    """In a sub-agent, so that a worker sends the history, and the coordinator has only Muster's own cost."""
    for size in (200, 2000):
        await grow("turns", size, {"agent": "relay", "input": f"bench id=t turns={size} payload=16"}, size + 1)


async def workers() -> None:
    async with stage() as system:
        system.end("worker", signal.SIGKILL)
        rates = []
        for count in (1, 2, 4, 8):
            for number in range(count // 2, count):
                system.spawn(f"worker{number}", MUSTER, "worker", "--slots", 16, env=system.env)
            while len((await system.call("GET", "/v1/fleet"))["workers"]) < count:
                await asyncio.sleep(0.1)
            goals = [system.complete("/v1/goals", {"agent": "slow", "input": [0] * 100}) for _ in range(8 * count)]
            rates.append(800 * count / await timed(asyncio.gather(*goals)))
            print(f"{count} workers: {rates[-1]:.0f} calls a second, {rates[-1] / count / rates[0]:.1%} of linear")


async def waiting(count: int = 100_000) -> None:
    async with stage() as system:
        before = system.memory("coordinator")
        print(f"{count} goals came to wait in {await timed(system.fill('asking', count)):.0f} s")
        await asyncio.sleep(10)
        cpu = system.cpu("coordinator")
        await asyncio.sleep(10)
        print(f"Idle: {(system.cpu('coordinator') - cpu) / 10:.2%} of a core")
        print(f"Memory: {(system.memory('coordinator') - before) // count} bytes each")
        print(f"Restart: {await system.restart_seconds():.2f} s")
        paths = [f"/v1/goals/asking{number}/requests/r1" for number in range(0, count, count // 100)]
        print("From approval to the end:", spread([await timed(system.complete(p, {"approve": True})) for p in paths]))
        if (await system.call("GET", "/v1/stats"))["waiting"] != count - len(paths):
            raise RuntimeError("goals are missing")
        print(
            f"Memory after the restart and a full listing: {(system.memory('coordinator') - before) // count} bytes each"
        )


async def watchers(count: int = 1000) -> None:
    async with stage() as system:

        async def watch(goal: str) -> None:
            async with system.http.get(f"{API}/v1/goals/{goal}/events", headers=system.headers) as events:
                watching.append(goal)
                if b'"type":"ended"' not in await events.read():
                    raise RuntimeError("a stream was cut")

        await system.fill("asking", count + 1)
        for name, goals in (
            ("one goal", [f"asking{count}"] * count),
            ("a goal each", [f"asking{n}" for n in range(count)]),
        ):
            watching: list[str] = []
            before, streams = system.memory("coordinator"), asyncio.gather(*map(watch, goals))
            while len(watching) < count:
                await asyncio.sleep(0.1)
            beside = [await timed(system.run_goal(Workload().goal())) for _ in range(50)]
            memory = (system.memory("coordinator") - before) // count
            approvals = (system.complete(f"/v1/goals/{goal}/requests/r1", {"approve": True}) for goal in set(goals))
            seconds = await timed(asyncio.gather(streams, *approvals))
            print(
                f"{count} watch {name}: {memory} bytes each; other goals: {spread(beside)}; all told in {seconds:.2f} s"
            )


async def history(count: int = 1_000_000) -> None:
    async with stage() as system:

        async def report(stored: int) -> None:
            system.end("coordinator", signal.SIGTERM)
            system.end("nats", signal.SIGINT)
            began = time.monotonic()
            system.start_nats()
            nats = time.monotonic() - began
            system.start_coordinator("coordinator", API_PORT)
            await system.serves()
            start = time.monotonic() - began - nats
            system.start_coordinator("second", API_PORT + 1)
            while any(one["partitions"] != 32 for one in (await system.call("GET", "/v1/fleet"))["coordinators"]):
                await asyncio.sleep(0.1)
            # A coordinator declares no other dead within ten seconds of connecting.
            await asyncio.sleep(11)
            system.end("second", signal.SIGKILL)
            print(f"{stored} goals: NATS starts in {nats:.2f} s, Muster in {start:.2f} s;", end=" ")
            print(f"takeover {await timed(system.serves()):.2f} s; NATS has {system.memory('nats') / MB:.0f} MB")

        await report(0)
        # Only the filling goes unsynced.
        settings = system.run_dir / "nats.conf"
        settings.write_text(settings.read_text().replace("always", "2m"))
        system.end("nats", signal.SIGINT)
        system.spawn("nats", NATS_SERVER, "--config", "nats.conf", port=NATS_PORT)
        await system.restart_seconds()
        await system.fill("quick", count)
        await report(count)
        print(f"{disk_bytes(system.data_dir) // count} bytes each on disk")


async def commands() -> None:
    async with stage() as system:
        await system.fill("asking", 100)

        def seconds(*words: str, **variables: str) -> float:
            env = {**os.environ, "SERVER": SERVER_URL, "MUSTER_NATS_SERVER": str(NATS_SERVER), **variables}
            began = time.monotonic()
            subprocess.run([MUSTER, *words], cwd=system.run_dir, env=env, capture_output=True, check=True)
            return time.monotonic() - began

        client = {"MUSTER_URL": API, "MUSTER_TOKEN": system.env["MUSTER_TOKEN"]}
        for words in ("goals", "show asking1", "export asking1", "submit . --agent quick", "approve asking{} r1"):
            print(f"{words}:", spread([seconds(*words.format(n).split(), **client) for n in range(20)]))

        async def model_call() -> None:
            while not (await server_stats(system.http))["model_calls"]:
                await asyncio.sleep(0.002)

        starts = []
        for number in range(10):
            (await system.http.post(f"{SERVER_URL}/reset")).release()
            env = {"SERVER": SERVER_URL, "MUSTER_NATS_SERVER": str(NATS_SERVER), "MUSTER_DATA_DIR": f"new{number}"}
            began = time.monotonic()
            system.spawn("run", MUSTER, "run", "bench id=c turns=0", env=env)
            await model_call()
            starts.append(time.monotonic() - began)
            system.processes["run"].wait()
        print("run, from an empty folder to the first model request:", spread(starts))


async def soak(minutes: int = 20) -> None:
    async with stage('[retention]\nended = "30s"\nids = "1m"') as system:
        for minute in range(1, minutes + 1):
            outcome = await drive(system, Workload(concurrency=CLIENTS, seconds=60), 120)
            (await system.http.post(f"{SERVER_URL}/reset")).release()
            memory = ", ".join(f"{label} {system.memory(label) / MB:.0f} MB" for label in system.processes)
            disk = disk_bytes(system.data_dir) / MB
            print(f"Minute {minute}: {len(outcome.finished)} goals; {memory}; disk {disk:.0f} MB", *outcome.problems)


def main() -> None:
    every: list[Callable[[], Awaitable[None]]] = [plan, turns, workers, waiting, watchers, commands, history, soak]
    scenes = {scene.__name__: scene for scene in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", choices=scenes)
    names = parser.parse_args().scenes
    with scripted_server():
        for name in names:
            uvloop.run(scenes[name]())


if __name__ == "__main__":
    main()
