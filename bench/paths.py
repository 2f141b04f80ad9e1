"""The same agent loop on Muster's other paths."""

import json
import sys
from pathlib import Path

from adapter import BASE_PORT
from muster_adapter import NATS_SERVER, NATS_SETTINGS, Muster


class Write(Muster):
    name, effect = "write", "write"


class SubAgent(Muster):
    name, agent = "sub-agent", "looper"
    more_config = '[agents.coordinator]\nsteps = [{ id = "loop", agent = "looper", task = "{{ input }}" }]'


class Python(Muster):
    name, tool = "python", "[tools.echo]\nexternal = true"

    def start_worker(self) -> None:
        self.spawn("worker", sys.executable, Path(__file__).resolve().with_name("echo_worker.py"), env=self.env)


class Mcp(Muster):
    name, tool = "mcp", '[mcp.echo]\nurl = "${SERVER}/mcp"'

    async def run_goal(self, text: str) -> str:
        return await super().run_goal(f"{text} tool=echo__echo")


class Otlp(Muster):
    name = "otlp"
    variables = (("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{BASE_PORT}/otlp"),)


class ThreeNodes(Muster):
    name = "three-nodes"

    def start_nats(self) -> str:
        ports = [BASE_PORT + 20 + number for number in range(3)]
        routes = json.dumps([f"nats://127.0.0.1:{port + 10}" for port in ports])
        for port in ports:
            settings = NATS_SETTINGS.format(port=port, store=json.dumps(str(self.data_dir / str(port))))
            cluster = f'cluster {{ name: bench, listen: "127.0.0.1:{port + 10}", routes: {routes} }}'
            (self.run_dir / f"{port}.conf").write_text(f"{settings}server_name: n{port}\n{cluster}")
            self.spawn(f"nats-{port}", NATS_SERVER, "--config", f"{port}.conf", port=port)
        return ",".join(f"nats://127.0.0.1:{port}" for port in ports)


PATHS: list[type[Muster]] = [Write, SubAgent, Python, Mcp, Otlp, ThreeNodes]
