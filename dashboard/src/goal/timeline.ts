import type { Task } from "../api/types";

export interface Span {
  kind: "whole" | "queue" | "work" | "failure" | "person";
  from: number;
  to: number;
}

/** A wait must be this long, and longer than all the work together, to be drawn shortened. */
const LONG_WAIT_MS = 2000;
const SHORTENED_SHARE = 0.12;

export const time = (text: string | null, otherwise: number) => (text ? Date.parse(text) : otherwise);

export function elapsed(task: Task, now: number): number | undefined {
  return task.started_at ? time(task.ended_at, now) - Date.parse(task.started_at) : undefined;
}

/** Where a task's time went. What is still open lasts until `now`. */
export function spans(task: Task, now: number): Span[] {
  if (!task.started_at) return [];
  const end = time(task.ended_at, now);
  const all: Span[] = [{ kind: "whole", from: Date.parse(task.started_at), to: end }];
  for (const attempt of task.history) {
    const [queued, to] = [Date.parse(attempt.queued_at), time(attempt.ended_at, end)];
    // A quick call has no claim, so its time in the queue is not known.
    const from = time(attempt.started_at, task.state === "queued" && !attempt.ended_at ? to : queued);
    if (from > queued) all.push({ kind: "queue", from: queued, to: from });
    if (from < to || attempt.ended_at) all.push({ kind: attempt.failure ? "failure" : "work", from, to });
  }
  for (const wait of task.waits)
    all.push({ kind: "person", from: Date.parse(wait.started_at), to: time(wait.ended_at, end) });
  return all;
}

export function total(all: Span[], kind: Span["kind"]): number {
  return all.reduce((sum, span) => sum + (span.kind === kind ? span.to - span.from : 0), 0);
}

/** The times in which some attempt ran, merged and in order. One that still runs lasts for ever. */
export function busyTimes(tasks: Task[]): Span[] {
  const work = tasks
    .flatMap((task) => spans(task, Infinity))
    .filter(({ kind }) => kind === "work" || kind === "failure");
  const merged: Span[] = [];
  for (const span of work.sort((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && span.from <= last.to) last.to = Math.max(last.to, span.to);
    else merged.push(span);
  }
  return merged;
}

/** Places times from 0 to 100. Long waits are shortened, or a day's wait for a person would hide all the work. */
export function scale(busy: Span[], from: number, to: number) {
  const idle: { from: number; to: number }[] = [];
  let [reached, worked] = [from, 0];
  for (const span of busy.filter((span) => span.to >= from && span.from <= to)) {
    if (span.from > reached) idle.push({ from: reached, to: span.from });
    worked += Math.min(span.to, to) - Math.max(span.from, from);
    reached = span.to;
  }
  if (reached < to) idle.push({ from: reached, to });
  const gaps = worked ? idle.filter((gap) => gap.to - gap.from > Math.max(LONG_WAIT_MS, worked)) : [];
  const kept = gaps.reduce((rest, gap) => rest - (gap.to - gap.from), to - from);
  const drawn = (gap: { from: number; to: number }) => Math.min(gap.to - gap.from, kept * SHORTENED_SHARE);
  const shorten = (at: number) =>
    gaps.reduce(
      (place, gap) => place - Math.max(0, Math.min(at, gap.to) - gap.from) * (1 - drawn(gap) / (gap.to - gap.from)),
      at - from,
    );
  const length = shorten(to) || 1;
  const place = (at: number) => Math.max(0, Math.min(100, (100 * shorten(at)) / length));
  const rough = Math.max(1, kept / 4);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const until = gaps[0]?.from ?? to;
  const ticks = Array.from({ length: Math.floor((until - from) / step) + 1 }, (_, index) => from + index * step);
  return { place, gaps, ticks };
}
