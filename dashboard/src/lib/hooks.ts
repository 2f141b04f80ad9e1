import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, writes } from "../api/client";
import { saved, store, useStore } from "./store";

/** Hidden tabs make no requests: a browser has only six connections to a host, for all of its tabs. */
export const visible = store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

export interface Loaded<T> {
  data?: T;
  error?: Error;
}

/** Loads when `key` changes. With `everyMs`, also at that pace and after each write. Keeps its data through errors. */
export function useLoad<T>(key: string, load: (signal: AbortSignal) => Promise<T>, everyMs?: number): Loaded<T> {
  const [state, setState] = useState<Loaded<T>>({});
  const latest = useRef(load);
  latest.current = load;
  const isPaused = !useStore(visible) && everyMs !== undefined;
  const written = useStore(writes);
  const version = everyMs && written;
  useEffect(() => {
    if (isPaused) return;
    const stop = new AbortController();
    let timer: number | undefined;
    const run = async () => {
      const next: Loaded<T> = await latest.current(stop.signal).then(
        (data) => ({ data }),
        (error: Error) => ({ error }),
      );
      if (stop.signal.aborted) return;
      setState((last) => ({ data: last.data, ...next }));
      if (everyMs) timer = window.setTimeout(run, everyMs);
    };
    void run();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, everyMs, isPaused, version]);
  return state;
}

export const useGet = <T>(path: string, everyMs?: number) => useLoad(path, (signal) => get<T>(path, signal), everyMs);

/** The state of something that a person sets off, one at a time. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const isRunning = useRef(false);
  const run = async (action: () => Promise<unknown>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    try {
      await action();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: error as Error });
    }
    isRunning.current = false;
  };
  const onSubmit = (action: (form: FormData) => Promise<unknown>) => (event: Event) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    void run(() => action(form));
  };
  return { ...state, run, onSubmit };
}

export function useNow(everyMs: number | false): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    if (!everyMs) return;
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Muster`;
  }, [title]);
}

export const shortcutsOff = saved("muster.shortcuts-off");

/** Single-key shortcuts, which rest while a person types or a dialog is open. */
export function useKeys(actions: Record<string, () => void>) {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      const isTyping = (event.target as Element).matches("input:not([type=checkbox]), textarea, select");
      const action = actions[event.key];
      if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      if (shortcutsOff.get() || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}

/** The part of a scrolling element's content that is in view. */
export function useViewport(element: RefObject<HTMLElement | null>) {
  const [view, setView] = useState({ top: 0, left: 0, width: 0, height: 0 });
  useLayoutEffect(() => {
    const box = element.current;
    if (!box) return;
    const measure = () =>
      setView({ top: box.scrollTop, left: box.scrollLeft, width: box.clientWidth, height: box.clientHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(box);
    box.addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      observer.disconnect();
      box.removeEventListener("scroll", measure);
    };
  }, [element]);
  return view;
}

export function submitOnCtrlEnter(event: KeyboardEvent) {
  // On a button, such as Deny, the keys belong to that button.
  if (event.target instanceof HTMLButtonElement) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
    (event.currentTarget as HTMLFormElement).requestSubmit();
}

/** `j` and `k`, which move the focus among the elements that match. */
export function focusKeys(selector: string) {
  const move = (by: number) => () => {
    const all = [...document.querySelectorAll<HTMLElement>(selector)];
    const at = all.findIndex((element) => element.contains(document.activeElement));
    all[Math.max(0, at + by)]?.focus();
  };
  return { j: move(1), k: move(-1) };
}
