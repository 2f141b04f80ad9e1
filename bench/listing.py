"""Stores many goals, and times what the dashboard asks for: `python3 bench/listing.py [--goals N] [--steps N]`.

It runs `muster up` in a temporary folder, and reads its memory from /proc. `MUSTER_BIN` names the binary.
One goal in ten waits for an approval, and the rest have ended. Each time includes reading the whole reply.
"""

import argparse
import http.client
import json
import os
import secrets
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

MUSTER = Path(os.environ.get("MUSTER_BIN") or Path(__file__).parent.parent / "target/release/muster").resolve()
SUBMITTERS, ROUNDS = 64, 20
WORDS = ["refund", "invoice", "shipment", "contract", "forecast", "complaint", "audit"]

PROJECT = """
[agents.quick]
steps = [{ id = "skipped", tool = "clock.now", when = "false" }]

[agents.asking]
steps = [{ id = "pay", tool = "pay" }]

[agents.long]
steps = [{ id = "each", tool = "clock.now", for_each = "input" }]
output = "done"

[tools.clock]
clock = {}

[tools.pay]
command = ["true"]
"""


class Client:
    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)

    def call(self, path: str, body: Any = None) -> bytes:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, data, {"Authorization": f"Bearer {self.token}"})
        response = self.connection.getresponse()
        reply = response.read()
        if response.status == 429:
            # Goals are accepted faster than they are filed away, until the coordinator pushes back.
            time.sleep(int(response.headers["Retry-After"]))
            return self.call(path, body)
        if response.status != 200:
            raise http.client.HTTPException(f"{path}: {response.status} {reply!r}")
        return reply

    def milliseconds(self, path: str) -> float:
        began = time.perf_counter()
        self.call(path)
        return 1000 * (time.perf_counter() - began)

    def close(self) -> None:
        self.connection.close()


@contextmanager
def server(folder: Path) -> Iterator[tuple[Client, int]]:
    """Gives a client and the process's id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        client = Client(free.getsockname()[1], secrets.token_hex(16))
    env = {name: text for name, text in os.environ.items() if name == "MUSTER_NATS_SERVER" or "MUSTER_" not in name}
    env |= {"MUSTER_TOKEN": client.token, "MUSTER_LOG": "warn"}
    with subprocess.Popen([MUSTER, "up", "--listen", f"127.0.0.1:{client.port}"], cwd=folder, env=env) as process:
        try:
            while not is_ready(client):
                if process.poll() is not None:
                    raise RuntimeError("muster has exited")
                time.sleep(0.05)
            yield client, process.pid
        finally:
            process.terminate()


def is_ready(client: Client) -> bool:
    with suppress(OSError, http.client.HTTPException), closing(client):
        return bool(client.call("/readyz"))
    return False


def store(client: Client, goals: int) -> None:
    def submit(first: int) -> None:
        with closing(Client(client.port, client.token)) as own:
            for number in range(first, goals, SUBMITTERS):
                title = f"Look into the {WORDS[number % len(WORDS)]} of customer {number}. " + "Say what you find. " * 9
                own.call("/v1/goals", {"input": title, "agent": "quick" if number % 10 else "asking"})

    with ThreadPoolExecutor(SUBMITTERS) as pool:
        list(pool.map(submit, range(SUBMITTERS)))
    while any(member["loaded_goals"] for member in json.loads(client.call("/v1/fleet"))["coordinators"]):
        time.sleep(0.5)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def report(client: Client, path: str, rounds: int = ROUNDS) -> None:
    times = [client.milliseconds(path) for _ in range(rounds)]
    print(f"{statistics.median(times):8.1f} ms median {max(times):8.1f} ms slowest  {path}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goals", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "muster.toml").write_text(PROJECT)
        with server(folder) as (client, _):
            store(client, options.goals)
        with server(folder) as (client, pid):
            before = resident_bytes(pid)
            print(f"{options.goals} goals. The first page after a restart, and at once the first search:")
            report(client, "/v1/goals", rounds=1)
            report(client, "/v1/goals?q=nowhere", rounds=1)
            print(f"Memory grew by {(resident_bytes(pid) - before) // options.goals} bytes a goal. From then on:")
            stats = json.loads(client.call("/v1/stats"))
            if stats["total"]["completed"] + stats["waiting"] != options.goals:
                raise RuntimeError(f"goals are missing: {stats['total']}")
            filters = ["", "q=nowhere", "q=customer+audit", "status=waiting", "status=failed", "agent=asking"]
            for query in [*filters, "until=2001-01-01T00:00:00Z", f"cursor={options.goals // 2}"]:
                report(client, f"/v1/goals?{query}")
            report(client, "/v1/requests")
            report(client, "/v1/stats")
            long = {"id": "long", "agent": "long", "input": list(range(options.steps))}
            goal = json.loads(client.call("/v1/goals?wait=true", long))
            print(f"A goal of {options.steps} steps, {goal['status']}:")
            report(client, "/v1/goals/long/tasks", rounds=5)
            report(client, f"/v1/goals/long/tasks?after_event={goal['last_event']}", rounds=5)


if __name__ == "__main__":
    main()
