// The parts of the API's bodies that the dashboard reads. `GET /openapi.json` describes them all.

export const STATUSES = ["running", "waiting", "completed", "stopped", "failed", "cancelled"] as const;
export type Status = (typeof STATUSES)[number];
export type TaskState =
  "planned" | "queued" | "running" | "retrying" | "waiting" | "blocked" | "done" | "failed" | "skipped" | "cancelled";

export const hasEnded = ({ status }: Goal) => status !== "running" && status !== "waiting";

export interface Limits {
  turns: number | null;
  tokens: number | null;
  cost_usd: number | null;
  time: string | null;
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
  turns: number;
}

export interface Goal {
  id: string;
  agent: string;
  title: string;
  status: Status;
  stop_reason: string | null;
  detail: string | null;
  output: string | null;
  usage: Usage;
  limits: Limits;
  budget_left: Limits;
  deadline: string | null;
  requests: Request[];
  files: { name: string; size: number; produced: boolean }[];
  trace_id: string;
  forked_from?: string;
  run: number;
  last_event: number;
  created_at: string;
  updated_at: string;
}

export interface GoalPage {
  goals: Goal[];
  next: string | null;
}

export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  oneOf?: Schema[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  minimum?: number;
  maximum?: number;
  format?: string;
}

export interface Request {
  id: string;
  kind: "approval" | "question" | "outcome_unknown";
  agent: string;
  task: number;
  tool?: string;
  arguments?: unknown;
  question?: string;
  schema?: Schema;
  reason?: string;
  expires_at?: string;
}

export interface Inbox {
  requests: (Request & { goal: { id: string; title: string }; asked_at: string })[];
  total: number;
  next: string | null;
}

export interface Task {
  id: number;
  parent: number | null;
  kind: "agent" | "turn" | "call" | "each" | "notice";
  purpose: string;
  name: string;
  label: string;
  after: number[];
  state: TaskState;
  note: string | null;
  input: string;
  result: string | null;
  untrusted: boolean;
  attempts: number;
  pool: string | null;
  worker: string | null;
  usage: Usage | null;
  decisions: { action: string; by: string; name: string; reason: string | null; at: string }[];
  started_at: string | null;
  ended_at: string | null;
  history: Attempt[];
  waits: { started_at: string; ended_at: string | null }[];
}

export interface Attempt {
  number: number;
  worker: string | null;
  queued_at: string;
  started_at: string | null;
  ended_at: string | null;
  failure: string | null;
  error: string | null;
}

/** Which fields it has depends on its type, and empty ones are left out. */
export interface Event {
  id: number;
  at: string;
  type: string;
  node?: number;
  parent?: number;
  kind?: string;
  purpose?: string;
  name?: string;
  caller?: string;
  input?: string;
  output?: string;
  text?: string;
  reason?: string;
  detail?: string;
  verdict?: string;
  limits?: object;
  by?: { name?: string };
  decision?: { message?: { text?: string } };
}

export interface TextPiece {
  node: number;
  attempt: number;
  offset: number;
  text: string;
}

export interface Fleet {
  coordinators: { id: string; answering: boolean; partitions: number; loaded_goals: number }[];
  workers: {
    id: string;
    pools: string[];
    tools: string[];
    agents: string[];
    slots: number | null;
    busy: number | null;
  }[];
  pools: { name: string; tools: string[]; agents: string[]; workers: string[]; backlog: number; unserved: boolean }[];
}

export interface Bucket {
  since: string;
  until: string;
  completed: number;
  stopped: number;
  failed: number;
  cancelled: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number;
  unpriced: number;
}

export interface Stats {
  buckets: Bucket[];
  total: Bucket;
  running: number;
  waiting: number;
}

export interface Project {
  agents: { name: string; description: string }[];
  default_agent: string | null;
  caller: string;
  trace_url: string | null;
  version: string;
}
