import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";

/** Draws items, reusing the last render's nodes while `version` stays. So a scroll draws only what comes into view. */
export function useDrawn<T>(items: T[], draw: (item: T) => ComponentChildren, version: unknown): ComponentChildren[] {
  const last = useRef({ version, nodes: new Map<T, ComponentChildren>() });
  const kept = last.current.version === version ? last.current.nodes : undefined;
  last.current = { version, nodes: new Map(items.map((item) => [item, kept?.get(item) ?? draw(item)])) };
  return [...last.current.nodes.values()];
}
