import type { Task } from "../api/types";

export interface Tree {
  /** By id. */
  tasks: Task[];
  /** By parent; -1 has the first agent and the webhook's notices. */
  children: Map<number, Task[]>;
}

export interface Row {
  task: Task;
  depth: number;
}

export const grow = (tasks: Task[]): Tree => ({ tasks, children: Map.groupBy(tasks, (task) => task.parent ?? -1) });

/** A step's own name in its plan, and what it runs. */
export function caption(task: Task): [title: string, detail: string] {
  if (task.kind === "turn") return [task.purpose === "summary" ? "summary" : "turn", task.name];
  const detail = [
    task.label && task.label !== task.name && task.name,
    task.purpose !== "work" && task.purpose.replace("_", " "),
  ];
  return [task.label || task.name || task.kind, detail.filter(Boolean).join(" · ")];
}

/** The first text among a call's arguments, which tells apart calls of one tool. The input may be cut short. */
export function gist(task: Task): string {
  const isPlain = task.kind === "call" && task.name !== "delegate";
  return (isPlain && /":\s*"((?:[^"\\]|\\.)+)/.exec(task.input)?.[1]) || "";
}

/** The tree in reading order: the tasks that `keep` takes and those above them, less what is folded away. */
export function flatten(tree: Tree, folded: Set<number>, keep?: (task: Task) => boolean): Row[] {
  const rows: Row[] = [];
  const visit = (task: Task, depth: number) => {
    const length = rows.push({ task, depth });
    if (keep || !folded.has(task.id)) tree.children.get(task.id)?.forEach((child) => visit(child, depth + 1));
    if (keep && rows.length === length && !keep(task)) rows.pop();
  };
  tree.children.get(-1)?.forEach((root) => visit(root, 0));
  return rows;
}

/** The chain of tasks that the goal's end had to wait for: at each level the last to end, and what held that up. */
export function criticalPath(tree: Tree): Set<number> {
  const path = new Set<number>();
  const visit = (task: Task) => {
    path.add(task.id);
    const started = (tree.children.get(task.id) ?? []).filter((child) => child.started_at);
    const ends = started.map((child) => ({
      child,
      end: child.ended_at ? Date.parse(child.ended_at) : Number.MAX_VALUE,
    }));
    let [before, holders] = [Infinity, new Set<number>()];
    for (const { child, end } of ends.sort((a, b) => b.end - a.end || b.child.id - a.child.id)) {
      if (end > before || (holders.size && !holders.has(child.id))) continue;
      visit(child);
      // The items of a `for_each`, and the first steps of a plan, wait for nothing beside them.
      if (task.kind === "each" || (!child.after.length && child.label && child.purpose === "work")) break;
      [before, holders] = [Date.parse(child.started_at ?? ""), new Set(child.after)];
    }
  };
  if (tree.tasks[0]) visit(tree.tasks[0]);
  return path;
}
