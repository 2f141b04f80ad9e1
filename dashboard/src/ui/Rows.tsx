import type { ComponentChildren, HTMLAttributes } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useDrawn } from "../lib/drawn";
import { useViewport } from "../lib/hooks";

const ROW_HEIGHT = 28;
const SPARE_ROWS = 10;

interface Props<T> extends Omit<HTMLAttributes<HTMLDivElement>, "children"> {
  items: T[];
  /** The index of a row to bring into view, whenever `revealKey` changes. */
  reveal?: number;
  revealKey?: unknown;
  children: (item: T) => ComponentChildren;
}

/** A list of any length, of which only the rows in view exist. */
export function Rows<T>({ items, reveal = -1, revealKey, children, ...attributes }: Props<T>) {
  const box = useRef<HTMLDivElement>(null);
  const view = useViewport(box);
  const wanted = useRef(reveal);
  wanted.current = reveal;
  useLayoutEffect(() => {
    if (!box.current || wanted.current < 0) return;
    const { scrollTop, clientHeight } = box.current;
    const top = wanted.current * ROW_HEIGHT;
    box.current.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
  }, [revealKey]);
  const most = Math.ceil(view.height / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const first = Math.max(0, Math.min(Math.floor(view.top / ROW_HEIGHT) - SPARE_ROWS, items.length - most));
  const rows = useDrawn(items.slice(first, first + most), children, children);
  return (
    <div class="rows" ref={box} tabIndex={0} {...attributes}>
      <div style={{ height: `${items.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>{rows}</div>
    </div>
  );
}
