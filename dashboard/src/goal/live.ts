import { createParser } from "eventsource-parser";
import { useEffect, useMemo, useState } from "preact/hooks";
import { call, get, isGone, writes } from "../api/client";
import { type Event, type Goal, hasEnded, type Task, type TextPiece } from "../api/types";
import { visible } from "../lib/hooks";
import { search } from "../lib/route";
import { useStore } from "../lib/store";
import { Journal } from "./journal";

/** What a task waits for can change without an event, and an ended goal can be continued elsewhere. */
const IDLE_REFRESH_MS = 3000;
const MIN_REFRESH_MS = 150;
const REDRAW_MS = 50;
const RECONNECT_MS = 1000;
const STALLED_MS = 15_000;
const SHORT_JOURNAL = 2000;

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** One goal, kept up to date. Events say when to ask for the tasks that changed, so no state is derived twice. */
class LiveGoal {
  goal?: Goal;
  tasks: Task[] = [];
  journal?: Journal;
  error?: Error;
  private isStale = false;
  private wake = () => {};

  constructor(
    private readonly id: string,
    private readonly redraw: () => void,
  ) {}

  poke = () => {
    this.isStale = true;
    this.wake();
  };

  async keepFresh(signal: AbortSignal) {
    while (!signal.aborted && !isGone(this.error)) {
      const began = performance.now();
      this.isStale = false;
      const error = await this.refresh(signal).then(
        () => undefined,
        (error: Error) => error,
      );
      if (signal.aborted) return;
      this.error = error;
      this.redraw();
      // A large goal is asked less often, so that watching it never loads its coordinator.
      await pause(Math.min(IDLE_REFRESH_MS, Math.max(MIN_REFRESH_MS, 2 * (performance.now() - began))));
      if (!this.isStale) await Promise.race([pause(IDLE_REFRESH_MS), new Promise<void>((wake) => (this.wake = wake))]);
    }
  }

  private async refresh(signal: AbortSignal) {
    // In this order, the tasks are never older than the event that the next refresh starts from.
    const goal = await get<Goal>(`goals/${this.id}`, signal);
    if (goal.status !== "running" && goal.last_event === this.goal?.last_event) return;
    const path = `goals/${this.id}/tasks${search({ after_event: this.goal?.last_event })}`;
    const changed = (await (await call(path, { signal })).json()) as Task[];
    if (changed.length) this.tasks = this.tasks.slice();
    for (const task of changed) this.tasks[task.id] = task;
    this.goal = goal;
  }

  /** Reads events into the journal, and resumes after its last one whenever the stream breaks. */
  async follow(fromStart: boolean, signal: AbortSignal) {
    if (!this.journal || (fromStart && !this.journal.isWhole))
      this.journal = new Journal(fromStart ? 0 : (this.goal?.last_event ?? 0));
    const journal = this.journal;
    while (!signal.aborted && !isGone(this.error)) {
      const isOpen = this.goal && !hasEnded(this.goal);
      // A failure shows in `keepFresh`, which asks the same coordinator.
      if (isOpen || journal.last < (this.goal?.last_event ?? 0)) await this.read(journal, signal).catch(this.poke);
      journal.drafts.clear();
      await pause(isOpen ? RECONNECT_MS : MIN_REFRESH_MS);
    }
  }

  private async read(journal: Journal, signal: AbortSignal) {
    const headers = { "Last-Event-ID": String(journal.last) };
    const reply = await call(`goals/${this.id}/events?text=true`, { signal, headers });
    const parser = createParser({
      onEvent: ({ event, data }) => {
        if (event === "text") journal.write(JSON.parse(data) as TextPiece);
        else journal.add(JSON.parse(data) as Event);
      },
    });
    let hasRead = false;
    const write = (chunk: string) => {
      hasRead = true;
      parser.feed(chunk);
      if (journal.last > (this.goal?.last_event ?? 0)) this.poke();
      this.redraw();
    };
    // A connection can die without closing. The goal then has events that the stream does not bring.
    const stalled = new AbortController();
    let due = 0;
    const watchdog = setInterval(() => {
      if (journal.last < due && !hasRead) stalled.abort();
      [due, hasRead] = [this.goal?.last_event ?? 0, false];
    }, STALLED_MS);
    try {
      await reply.body
        ?.pipeThrough(new TextDecoderStream())
        .pipeTo(new WritableStream({ write }), { signal: stalled.signal });
    } finally {
      clearInterval(watchdog);
    }
  }
}

function throttled(action: () => void) {
  let [isWaiting, last] = [false, 0];
  const run = () => {
    [isWaiting, last] = [false, performance.now()];
    action();
  };
  return () => {
    if (!isWaiting) setTimeout(run, last + REDRAW_MS - performance.now());
    isWaiting = true;
  };
}

/** A long goal's past events are read only with `needsHistory`, so that it opens quickly. */
export function useLiveGoal(id: string, needsHistory: boolean): Pick<LiveGoal, "goal" | "tasks" | "journal" | "error"> {
  const [, setDrawn] = useState(0);
  const live = useMemo(
    () =>
      new LiveGoal(
        id,
        throttled(() => setDrawn((times) => times + 1)),
      ),
    [id],
  );
  const isVisible = useStore(visible);
  const isLoaded = !!live.goal;
  const fromStart = needsHistory || (live.journal?.isWhole ?? (live.goal?.last_event ?? 0) < SHORT_JOURNAL);
  useEffect(() => writes.watch(live.poke), [live]);
  useEffect(() => {
    const stop = new AbortController();
    if (isVisible) void live.keepFresh(stop.signal);
    return () => stop.abort();
  }, [live, isVisible]);
  useEffect(() => {
    const stop = new AbortController();
    if (isVisible && isLoaded) void live.follow(fromStart, stop.signal);
    return () => stop.abort();
  }, [live, isVisible, isLoaded, fromStart]);
  return live;
}
