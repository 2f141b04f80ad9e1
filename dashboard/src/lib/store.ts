import { useEffect, useState } from "preact/hooks";

export interface Store<T> {
  get(): T;
  set(value: T): void;
  watch(listener: () => void): () => void;
}

/** A value that components anywhere can follow. */
export function store<T>(value: T): Store<T> {
  const listeners = new Set<() => void>();
  return {
    get: () => value,
    set(next) {
      value = next;
      listeners.forEach((listener) => listener());
    },
    watch(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

/** A text that is kept in the browser and shared by its tabs. Empty means none. */
export function saved(key: string): Store<string> {
  const text = store(localStorage.getItem(key) ?? "");
  text.watch(() => (text.get() ? localStorage.setItem(key, text.get()) : localStorage.removeItem(key)));
  addEventListener("storage", (event) => event.key === key && text.set(event.newValue ?? ""));
  return text;
}

export function useStore<T>(source: Store<T>): T {
  const [, show] = useState(source.get());
  useEffect(() => {
    show(source.get());
    return source.watch(() => show(source.get()));
  }, [source]);
  return source.get();
}
