import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { type Message, script } from "./script";

interface Completion {
  model: string;
  stream: boolean;
  messages: Message[];
  tools?: { function: { name: string } }[];
}

function check(holds: unknown, fault: string) {
  if (!holds) throw new Error(fault);
}

/** All that lies outside Muster: a Chat Completions server, and the tools. */
export class World {
  readonly calls: { tool: string; body: unknown }[] = [];
  /** Requests that were malformed, or that nothing should have made. */
  readonly faults: string[] = [];
  /** Makes each reply of the model and the search take about this long, for pictures. */
  paceMs = 0;
  /** Answers that wait to be written further; calling one lets it go on. */
  readonly paused: (() => void)[] = [];
  private readonly server = createServer((request, response) => {
    this.serve(request, response).catch((error: Error) => {
      if (request.errored) return;
      this.faults.push(`${request.method} ${request.url}: ${error.message}`);
      response.writeHead(400).end(JSON.stringify({ error: { message: error.message } }));
    });
  });

  get url() {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
  }

  stop() {
    this.server.close().closeAllConnections();
  }

  bodies(tool: string) {
    return this.calls.filter((call) => call.tool === tool).map((call) => call.body);
  }

  private async serve(request: IncomingMessage, response: ServerResponse) {
    check(request.method === "POST" && request.headers["content-type"] === "application/json", "not a POST of JSON");
    const body = await json(request);
    if (this.paceMs) await setTimeout(this.paceMs * (0.4 + (JSON.stringify(body).length % 13) / 10));
    if (request.url === "/v1/chat/completions") return this.complete(body as Completion, response);
    const tool = request.url?.slice(1) ?? "";
    check(["search", "echo", "refund", "ship"].includes(tool), "no such tool");
    check(request.headers["idempotency-key"], "no idempotency key");
    this.calls.push({ tool, body });
    // The first search for hotels fails, and so does each test's first shipment.
    const isFlaky = (other: unknown) => tool === "ship" || JSON.stringify(other).includes("hotels");
    if (isFlaky(body) && this.bodies(tool).filter(isFlaky).length === 1) response.writeHead(502).end("Bad gateway");
    else response.end(tool === "echo" ? (body as { text: string }).text : JSON.stringify({ ok: true, [tool]: body }));
  }

  private async complete({ model, stream, messages, tools = [] }: Completion, response: ServerResponse) {
    check(model === "scripted" && stream === true && messages.length, "not a streamed request to the scripted model");
    const asked = messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.id);
    const answered = messages.flatMap((message) => message.tool_call_id ?? []);
    check(asked.sort().join() === answered.sort().join(), "calls and results do not pair up");
    const { text, rest, calls = [] } = script(messages);
    check(
      calls.every(([name]) => tools.some((tool) => tool.function.name === name)),
      "a tool was not offered",
    );
    const send = (chunk: object) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const say = (delta: object, finish_reason: string | null = null) =>
      send({ choices: [{ index: 0, delta, finish_reason }] });
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    if (rest) {
      await this.cue();
      for (const content of text?.match(/\S+ /g) ?? []) say({ content });
      await this.cue();
    }
    say({ role: "assistant", content: rest ?? text });
    const tool_calls = calls.map(([name, input], index) => ({
      index,
      id: `call_${messages.length}_${index}`,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    }));
    say(calls.length ? { tool_calls } : {}, calls.length ? "tool_calls" : "stop");
    send({ choices: [], usage: { prompt_tokens: 600 + 150 * messages.length, completion_tokens: 90 } });
    response.end("data: [DONE]\n\n");
  }

  private cue() {
    return new Promise<void>((resume) => this.paused.push(resume));
  }
}
