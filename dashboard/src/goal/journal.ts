import type { Event, TextPiece } from "../api/types";

const SUMMARY_CHARACTERS = 400;
const SUMMARY_FIELDS = 16;
const encoder = new TextEncoder();

export type Line = { id: number; at: string } & (
  | { kind: "person" | "model" | "note" | "answer"; who: string; text: string; node?: number }
  | { kind: "step"; node: number }
);

/** What is kept of a goal's events: a line for each, every agent's conversation, and the text being written. */
export class Journal {
  readonly events: { id: number; at: string; type: string; node?: number; summary: string }[] = [];
  /** By agent. */
  readonly conversations = new Map<number, Line[]>();
  /** By turn. */
  readonly drafts = new Map<number, { attempt: number; bytes: number; text: string }>();
  private readonly nodes = new Map<number, { agent: number; name: string; isSummary: boolean }>();
  readonly isWhole: boolean;
  /** Tasks that have ended. A piece of text can come after the end of its turn. */
  readonly over = new Set<number>();
  private caller = "";

  /** `last` is the id of the event that it starts after. */
  constructor(public last: number) {
    this.isWhole = last === 0;
  }

  add(event: Event) {
    const { id, at, type, node, ...rest } = event;
    if (id <= this.last) return;
    this.last = id;
    this.events.push({ id, at, type, node, summary: fields(rest).join(" ").slice(0, SUMMARY_CHARACTERS) });
    if (["attempt_failed", "decided", "finished"].includes(type)) this.drafts.delete(node ?? 0);
    if (type === "decided" || type === "finished") this.over.add(node ?? 0);
    if (type === "ended") this.drafts.clear();
    this.converse(event);
  }

  write({ node, attempt, offset, text }: TextPiece) {
    const last = this.drafts.get(node);
    const draft = last?.attempt === attempt ? last : { attempt, bytes: 0, text: "" };
    if (offset !== draft.bytes || this.over.has(node)) return;
    this.drafts.set(node, { attempt, bytes: offset + encoder.encode(text).length, text: draft.text + text });
  }

  draftOf(agent: number): string | undefined {
    const isOwn = (turn: number) => this.nodes.get(turn)?.agent === agent && !this.nodes.get(turn)?.isSummary;
    return [...this.drafts].find(([turn]) => isOwn(turn))?.[1].text;
  }

  private converse(event: Event) {
    const { id, at, node = 0 } = event;
    const known = this.nodes.get(node);
    const say = (kind: "person" | "model" | "note" | "answer", who: string, text = "", agent = known?.agent ?? 0) => {
      if (text) this.lines(agent).push({ id, at, kind, who, text, node });
    };
    switch (event.type) {
      case "accepted":
        this.caller = event.caller ?? "";
        break;
      case "opened": {
        const above = this.nodes.get(event.parent ?? -1);
        const isAgent = event.kind === "agent";
        const agent = isAgent ? node : (above?.agent ?? 0);
        this.nodes.set(node, { agent, name: event.name ?? "", isSummary: event.purpose === "summary" });
        if (above && event.kind !== "turn" && event.purpose === "work")
          this.lines(above.agent).push({ id, at, kind: "step", node });
        if (isAgent) say("person", above ? this.nameOf(above.agent) : this.caller, event.input, node);
        break;
      }
      case "started":
        if (known?.agent === node && event.input) {
          this.conversations.delete(node);
          say("person", "Task", event.input);
        }
        break;
      case "decided":
        if (!known?.isSummary) say("model", this.nameOf(known?.agent), event.decision?.message?.text);
        break;
      case "messaged":
        if (event.input) say("person", event.caller ?? "", event.input);
        else say("note", event.caller ?? "", event.limits ? "changed the limits." : "continued the goal.");
        break;
      case "asked":
        if (event.kind === "question") say("model", this.nameOf(known?.agent), event.text);
        break;
      case "answered": {
        const verdict = { value: "answered", retry: "asked for a retry" }[event.verdict as string] ?? event.verdict;
        const reason = event.reason ? `: ${event.reason}` : "";
        say("note", event.by?.name ?? "", `${verdict} \`${known?.name}\`${reason}`);
        break;
      }
      case "noted":
        say("note", "", event.text);
        break;
      case "compacted":
        say("note", "", "The history was shortened.");
        break;
      case "ended": {
        const last = this.lines(0).findLast((line) => line.kind === "model");
        if (last?.kind !== "model" || last.text !== event.output) say("answer", this.nameOf(0), event.output);
        say("note", "", event.reason === "completed" ? "The run completed." : `The run ended. ${event.detail ?? ""}`);
        break;
      }
    }
  }

  private nameOf(node = 0) {
    return this.nodes.get(node)?.name ?? "";
  }

  private lines(agent: number): Line[] {
    const lines = this.conversations.get(agent) ?? [];
    this.conversations.set(agent, lines);
    return lines;
  }
}

/** `name=value` for each value within an event. */
function fields(value: unknown, name = ""): string[] {
  if (typeof value === "object" && value) {
    const members = Object.entries(value).slice(0, SUMMARY_FIELDS);
    return members.flatMap(([key, member]) => fields(member, Array.isArray(value) ? name : key));
  }
  return [`${name}=${String(value).slice(0, SUMMARY_CHARACTERS)}`];
}
