"""The peer: Restate, with the agent loop of `rust/src/bin/restate_agent.rs`."""

import json
import os
import time
import urllib.request

from adapter import BASE_PORT, BENCH_HOME, Adapter

WORKER_PORT = BASE_PORT + 50


class Restate(Adapter):
    name = "restate"
    FABRIC, INGRESS, ADMIN = BASE_PORT + 10, BASE_PORT + 11, BASE_PORT + 12

    def start(self) -> None:
        config = self.run_dir / "restate.toml"
        config.write_text(f"""
            base-dir = "{self.data_dir}"
            disable-telemetry = true
            log-filter = "warn"
            default-num-partitions = {os.environ.get("BENCH_RESTATE_PARTITIONS", "1")}
            listen-mode = "tcp"
            bind-ip = "127.0.0.1"
            advertised-host = "127.0.0.1"
            bind-port = {self.FABRIC}
            [ingress]
            bind-address = "127.0.0.1:{self.INGRESS}"
            [admin]
            bind-address = "127.0.0.1:{self.ADMIN}"
            disable-web-ui = true
        """)
        binary = next(BENCH_HOME.glob("restate/node_modules/@restatedev/restate-server-*/bin/restate-server"))
        self.spawn("restate", binary, "--no-logo", "--config-file", config, port=self.ADMIN)
        self.spawn(
            "worker", BENCH_HOME / "target/release/restate-agent", WORKER_PORT, self.server_url, port=WORKER_PORT
        )
        self._post(self.ADMIN, "deployments", {"uri": f"http://127.0.0.1:{WORKER_PORT}"})
        # This query answers only once every partition is up.
        self._post(self.ADMIN, "query", {"query": "select count(*) from sys_invocation"})

    def _post(self, port: int, path: str, body: object) -> None:
        headers = {"content-type": "application/json", "accept": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode(), headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(150):
            try:
                opener.open(request, timeout=10).read()
                return
            except OSError:
                time.sleep(0.2)
        raise RuntimeError(f"restate refused /{path}")

    async def run_goal(self, text: str) -> str:
        async with self.http.post(f"http://127.0.0.1:{self.INGRESS}/Agent/run", json=text) as response:
            return str(await response.json())

    def crash_worker(self) -> None:
        self.respawn("worker")
