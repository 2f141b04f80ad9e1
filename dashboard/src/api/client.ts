import { parseExactly } from "../lib/json";
import { saved, store } from "../lib/store";

export const token = saved("muster.token");
/** Whether the last token was refused. */
export const refused = store(false);
/** Counts this tab's writes, so that every view can catch up at once. */
export const writes = store(0);

export class ApiError extends Error {
  /** `status` is 0 if no reply came. */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const isGone = (error: unknown) => error instanceof ApiError && [404, 410].includes(error.status);

/** Paths are relative, so a proxy can serve the dashboard under any prefix. */
export async function call(path: string, init: RequestInit = {}): Promise<Response> {
  const sent = token.get();
  const headers = { ...init.headers, Authorization: `Bearer ${sent}` };
  const reply = await fetch(`v1/${path}`, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new ApiError("The coordinator cannot be reached.", 0);
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && sent === token.get()) {
    refused.set(true);
    token.set("");
  }
  const problem = (await reply.json().catch(() => ({}))) as { detail?: string };
  throw new ApiError(problem.detail ?? `The server answered with status ${reply.status}.`, reply.status);
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return parseExactly(await (await call(path, { signal })).text()) as T;
}

export async function post<T>(path: string, body: object = {}): Promise<T> {
  const headers = { "Content-Type": "application/json" };
  try {
    return (await (await call(path, { method: "POST", headers, body: JSON.stringify(body) })).json()) as T;
  } finally {
    writes.set(writes.get() + 1);
  }
}

export async function upload(files: File[]): Promise<string[]> {
  const ids = [];
  for (const file of files) {
    const reply = await call(`files?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
    ids.push(((await reply.json()) as { id: string }).id);
  }
  return ids;
}

/** Saves a reply as plain bytes: as a page, it would run with the dashboard's origin. */
export async function download(path: string, name: string) {
  const content = new Blob([await (await call(path)).blob()], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** An id that makes a request safe to send twice. `crypto.randomUUID` is missing on plain HTTP. */
export function newId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
