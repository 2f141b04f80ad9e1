import type { Task } from "../api/types";
import type { Tree } from "./tree";

const NODE = { width: 232, height: 48 };
const HEADER = 44;
const PADDING = 10;
const GAP = { edge: 64, plain: 8 };
/** More steps than this, with no order among them, are set in a grid. */
const MAX_STACK = 12;
const GRID_COLUMNS = 4;

export interface Box {
  task: Task;
  x: number;
  y: number;
  width: number;
  height: number;
  inner: Box[];
  /** How many calls it hides. */
  folded: number;
}

/** Steps in columns, each to the right of all that it comes after. */
function ranked(boxes: Box[]): Box[][] {
  const waiting = new Map(boxes.map((box) => [box.task.id, box.task.after.length]));
  const next = Map.groupBy(
    boxes.flatMap((box) => box.task.after.map((from) => ({ from, box }))),
    (edge) => edge.from,
  );
  const columns = [];
  for (let column = boxes.filter((box) => !box.task.after.length); column.length;) {
    columns.push(column);
    column = column
      .flatMap((box) => next.get(box.task.id) ?? [])
      .map((edge) => edge.box)
      .filter(({ task }) => waiting.set(task.id, (waiting.get(task.id) ?? 0) - 1).get(task.id) === 0);
  }
  return columns;
}

/** Sizes a task's box around those of its steps, whose places are relative to it. */
function measure(tree: Tree, task: Task, open: Set<number>): Box {
  const steps = (tree.children.get(task.id) ?? []).filter((child) => child.kind !== "turn");
  const isFolded =
    task.kind === "agent" &&
    !open.has(task.id) &&
    steps.every((step) => step.kind === "call" && step.name !== "delegate");
  if (isFolded || !steps.length) return { task, x: 0, y: 0, ...NODE, inner: [], folded: steps.length };
  const inner = steps.map((step) => measure(tree, step, open));
  const isOrdered = steps.some((step) => step.after.length);
  const across = inner.length > MAX_STACK ? GRID_COLUMNS : 1;
  const columns = isOrdered ? ranked(inner) : [...Map.groupBy(inner, (_, index) => index % across).values()];
  const gap = isOrdered ? GAP.edge : GAP.plain;
  let [x, bottom] = [PADDING, 0];
  for (const column of columns) {
    let y = HEADER + 4;
    const width = column.reduce((widest, box) => Math.max(widest, box.width), 0);
    for (const box of column) {
      Object.assign(box, { x, y, width });
      y += box.height + GAP.plain;
    }
    x += width + gap;
    bottom = Math.max(bottom, y);
  }
  return { task, x: 0, y: 0, width: x - gap + PADDING, height: bottom - GAP.plain + PADDING, inner, folded: 0 };
}

/** The plan as nested boxes, outer ones first, and an edge for each `after`. A sub-agent's calls show once it is selected. */
export function layOut(tree: Tree, selected = 0) {
  const open = new Set([0]);
  for (let task = tree.tasks[selected]; task; task = tree.tasks[task.parent ?? -1]) open.add(task.id);
  const boxes = new Map<number, Box>();
  const place = (box: Box, left: number, top: number) => {
    box.x += left;
    box.y += top;
    boxes.set(box.task.id, box);
    for (const inner of box.inner) place(inner, box.x, box.y);
  };
  const root = tree.tasks[0] && measure(tree, tree.tasks[0], open);
  if (root) place(root, 0, 0);
  const edges = [...boxes.values()].flatMap((to) =>
    to.task.after.flatMap((id) => {
      const from = boxes.get(id);
      const middle = NODE.height / 2;
      return from
        ? [{ from: id, to: to.task.id, x1: from.x + from.width, y1: from.y + middle, x2: to.x, y2: to.y + middle }]
        : [];
    }),
  );
  return { boxes: [...boxes.values()], edges, width: root?.width ?? 0, height: root?.height ?? 0 };
}
