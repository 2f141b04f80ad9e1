import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect } from "@playwright/test";
import type { Goal } from "../../src/api/types";

export const TOKEN = "a-token-for-the-dashboard-tests";
const BINARY = resolve(process.env.MUSTER_BIN ?? join(import.meta.dirname, "../../../target/debug/muster"));

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** A real `muster up`, with its own NATS and data folder. */
export class Muster {
  url = "";
  log = "";
  private process?: ChildProcess;
  private readonly data = mkdtempSync(join(tmpdir(), "muster-dashboard-"));

  constructor(private readonly world: string) {}

  async start() {
    this.url ||= `http://127.0.0.1:${await freePort()}`;
    const flags = [
      "--config",
      join(import.meta.dirname, "muster.toml"),
      "--data-dir",
      this.data,
      "--listen",
      new URL(this.url).host,
    ];
    const inherited = Object.entries(process.env).filter(
      ([name]) => name.startsWith("MUSTER_NATS_") || !/^(MUSTER|OTEL)_/.test(name),
    );
    const env = { ...Object.fromEntries(inherited), WORLD: this.world, MUSTER_TOKEN: TOKEN };
    this.process = spawn(BINARY, ["up", "--pool", "default", "--drain-timeout", "1s", ...flags], {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.process.stderr?.on("data", (text) => (this.log += text));
    await once(this.process, "spawn");
    const state = () =>
      fetch(`${this.url}/readyz`).then(
        (reply) => reply.ok || this.log,
        () => this.log,
      );
    await expect.poll(state, { timeout: 90_000, intervals: [100] }).toBe(true);
  }

  async kill(signal: NodeJS.Signals) {
    if (this.process?.kill(signal)) await once(this.process, "exit");
  }

  async stop() {
    await this.kill("SIGTERM");
    rmSync(this.data, { recursive: true, maxRetries: 5 });
  }

  async api<T = Goal>(path: string, body?: object): Promise<T> {
    const headers = { Authorization: `Bearer ${TOKEN}` };
    const reply = await fetch(`${this.url}/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers,
      body: JSON.stringify(body),
    });
    if (!reply.ok) throw new Error(`${path}: ${await reply.text()}`);
    return (await reply.json()) as T;
  }

  /** Submits a goal, and gives it when it has ended or waits for a person. */
  run(input: unknown, more: object = {}) {
    return this.api("goals?wait=true", { input, ...more });
  }
}
