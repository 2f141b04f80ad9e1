import { useMemo, useState } from "preact/hooks";
import type { Task } from "../api/types";
import { count, dollars, duration } from "../lib/format";
import { useKeys } from "../lib/hooks";
import { Icon } from "../ui/Icon";
import { Rows } from "../ui/Rows";
import { Search } from "../ui/Search";
import { Mark } from "../ui/Status";
import type { Steps } from "./GoalView";
import { busyTimes, elapsed, scale, spans, time } from "./timeline";
import { caption, criticalPath, flatten, gist, type Row } from "./tree";

const LEGEND = {
  agent: "Agent",
  turn: "Model",
  call: "Tool",
  queue: "Queue",
  person: "Person",
  failure: "Failed attempt",
};
const FILTERS = { all: "All", critical: "Critical path", trouble: "Problems" };

const isTrouble = (task: Task) =>
  ["failed", "blocked"].includes(task.state) || task.history.some((attempt) => attempt.failure);

export function Waterfall({ tree, now, selected, select }: Steps) {
  const [folded, setFolded] = useState(new Set<number>());
  const [text, setText] = useState("");
  const [filter, setFilter] = useState("all");
  const [zoomed, zoom] = useState<number>();
  const critical = useMemo(() => criticalPath(tree), [tree]);
  const busy = useMemo(() => busyTimes(tree.tasks), [tree]);
  const rows = useMemo(() => {
    const sought = text.trim().toLowerCase();
    const keep = (task: Task) =>
      (filter === "all" || (filter === "critical" ? critical.has(task.id) : isTrouble(task))) &&
      [task.name, task.label, task.worker, task.input, task.result].some((field) =>
        field?.toLowerCase().includes(sought),
      );
    return flatten(tree, folded, sought || filter !== "all" ? keep : undefined);
  }, [tree, folded, text, filter, critical]);
  const at = useMemo(() => rows.findIndex((row) => row.task.id === selected), [rows, selected]);

  const origin = time(tree.tasks[0]?.started_at ?? null, now);
  const frame = tree.tasks[zoomed ?? 0];
  const [from, to] = [time(frame?.started_at ?? null, origin), time(frame?.ended_at ?? null, now)];
  const { place, gaps, ticks } = useMemo(() => scale(busy, from, to), [busy, from, to]);
  const extent = (span: { from: number; to: number }) => ({
    left: `${place(span.from)}%`,
    width: `${place(span.to) - place(span.from)}%`,
  });

  const goTo = (index: number) => select(rows[Math.max(0, Math.min(rows.length - 1, index))]?.task.id);
  const fold = (id: number | undefined, isFolded: boolean) =>
    setFolded(new Set(isFolded && id !== undefined ? [...folded, id] : [...folded].filter((other) => other !== id)));
  const keys: Record<string, () => void> = {
    ArrowDown: () => goTo(at + 1),
    ArrowUp: () => goTo(at - 1),
    Home: () => goTo(0),
    End: () => goTo(rows.length),
    ArrowLeft: () => fold(selected, true),
    ArrowRight: () => fold(selected, false),
  };
  useKeys({ j: () => goTo(at + 1), k: () => goTo(at - 1) });
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.altKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]?.();
  };

  const draw = ({ task, depth }: Row) => {
    const [title, detail] = caption(task);
    const took = elapsed(task, now);
    const isParent = tree.children.has(task.id);
    const isFolded = folded.has(task.id);
    return (
      <div
        key={task.id}
        id={`step-${task.id}`}
        class={`row lane ${task.kind} ${critical.has(task.id) ? "critical" : ""} ${task.state === "failed" ? "failure" : ""}`}
        role="treeitem"
        aria-level={depth + 1}
        aria-selected={task.id === selected}
        aria-expanded={isParent ? !isFolded : undefined}
        onClick={() => select(task.id)}
        onDblClick={() => zoom(task.id)}
      >
        <span class="name" style={{ paddingLeft: `${depth * 14}px` }}>
          <span class="twist" onClick={() => fold(task.id, !isFolded)}>
            {isParent && <Icon name="chevron" />}
          </span>
          <Icon name={task.kind} />
          <span class="cut">
            {title}{" "}
            <span class="muted">
              {detail} {gist(task)}
            </span>
          </span>
          {task.attempts > 1 && (
            <span class="aside warn" title={count(task.attempts, "attempt")}>
              ×{task.attempts}
            </span>
          )}
          {task.state !== "done" && <Mark state={task.state} />}
        </span>
        <span class="track">
          {spans(task, now).map(
            (span) => span.to >= from && span.from <= to && <i class={`span-${span.kind}`} style={extent(span)} />,
          )}
        </span>
        <span class="number">{took !== undefined && duration(took)}</span>
        <span class="number muted roomy">{!!task.usage?.cost_usd && dollars(task.usage.cost_usd)}</span>
        <span class="cut muted worker roomy" title={task.worker ?? undefined}>
          {task.worker}
        </span>
      </div>
    );
  };

  return (
    <>
      <div class="bar wrap tools">
        <Search label="Find steps" value={text} onInput={setText} />
        <div class="segments" role="group" aria-label="Steps shown">
          {Object.entries(FILTERS).map(([name, label]) => (
            <button aria-pressed={filter === name} onClick={() => setFilter(name)}>
              {label}
            </button>
          ))}
        </div>
        {zoomed ? (
          <button onClick={() => zoom(undefined)}>Zoom out</button>
        ) : (
          <button disabled={!selected} onClick={() => zoom(selected)}>
            Zoom to step
          </button>
        )}
      </div>
      <div class="row lane axis" aria-hidden="true">
        <span class="name">{count(rows.length, "step")}</span>
        <span class="track">
          {ticks
            .filter((tick) => place(tick) < (gaps[0] ? place(gaps[0].from) - 10 : 92))
            .map((tick) => (
              <span class="tick" style={{ left: `${place(tick)}%` }}>
                {duration(tick - origin)}
              </span>
            ))}
          {gaps.map((gap) => (
            <span
              class="gap"
              style={extent(gap)}
              title={`Nothing ran for ${duration(gap.to - gap.from)}. This is drawn shortened.`}
            >
              {duration(gap.to - gap.from).split(" ")[0]}
            </span>
          ))}
        </span>
        <span class="number">Time</span>
        <span class="number roomy">Cost</span>
        <span class="worker roomy">Worker</span>
      </div>
      {rows.length ? (
        <Rows
          items={rows}
          reveal={at}
          revealKey={selected}
          role="tree"
          aria-label="Steps"
          aria-activedescendant={at < 0 ? undefined : `step-${selected}`}
          onKeyDown={onKeyDown}
        >
          {draw}
        </Rows>
      ) : (
        <p class="loading grow">No step matches.</p>
      )}
      <div class="legend tools">
        {Object.entries(LEGEND).map(([kind, label]) => (
          <span>
            <i class={`${kind} span-${kind}`} /> {label}
          </span>
        ))}
        <span>
          <i class="path" /> Critical path
        </span>
      </div>
    </>
  );
}
