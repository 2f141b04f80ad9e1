import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count, duration } from "../lib/format";
import { useDrawn } from "../lib/drawn";
import { useViewport } from "../lib/hooks";
import { Icon, IconButton } from "../ui/Icon";
import { Mark, tone } from "../ui/Status";
import type { Steps } from "./GoalView";
import { type Box, layOut } from "./layout";
import { elapsed } from "./timeline";
import { caption, gist } from "./tree";

const MARGIN = 20;
const OVERSCAN = 200;
const ZOOM = { least: 0.4, leastFitted: 0.7, most: 1.6, step: 1.25 };
const MAX_EDGES = 400;

export function Graph(steps: Steps) {
  const { tree, now, selected, select } = steps;
  const plan = useMemo(() => layOut(tree, selected), [tree, selected]);
  const frame = useRef<HTMLDivElement>(null);
  const view = useViewport(frame);
  const [chosen, choose] = useState<number>();
  const zoom = chosen ?? Math.max(ZOOM.leastFitted, Math.min(1, (view.width - 2 * MARGIN) / plan.width));
  const zoomBy = (factor: number) => () => choose(Math.max(ZOOM.least, Math.min(ZOOM.most, zoom * factor)));
  const [left, top] = [view.left / zoom - OVERSCAN, view.top / zoom - OVERSCAN];
  const [width, height] = [view.width / zoom + 2 * OVERSCAN, view.height / zoom + 2 * OVERSCAN];
  const isNear = (x1: number, y1: number, x2: number, y2: number) =>
    x2 >= left && x1 <= left + width && Math.max(y1, y2) >= top && Math.min(y1, y2) <= top + height;
  const edges = plan.edges.filter(
    ({ x1, y1, x2, y2 }) => isNear(x1, y1, x1, y1) || isNear(x2, y2, x2, y2) || (y1 === y2 && isNear(x1, y1, x2, y2)),
  );

  // A step that a link names is brought into view once the frame is measured, and so the zoom is known.
  const linked = useRef(plan.boxes.find((box) => box.task.id === selected));
  useLayoutEffect(() => {
    const box = linked.current;
    if (!box || !view.width) return;
    frame.current?.scrollTo(box.x * zoom - view.width / 3, box.y * zoom - view.height / 3);
    linked.current = undefined;
  });

  const draw = ({ task, x, y, width, height, inner, folded }: Box) => {
    const [title, detail] = caption(task);
    const took = elapsed(task, now);
    const place = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` };
    return (
      <div key={task.id} class={`box ${task.kind} ${inner.length ? "group" : ""} is-${tone(task.state)}`} style={place}>
        <button aria-pressed={task.id === selected} onClick={() => select(task.id)}>
          <Icon name={task.kind} />
          <span class="grow">
            <b class="cut">{title}</b>
            <small class="cut">
              {[detail, took === undefined ? task.state : duration(took), folded && count(folded, "call"), gist(task)]
                .filter(Boolean)
                .join(" · ")}
            </small>
          </span>
          <Mark state={task.state} />
        </button>
      </div>
    );
  };
  const near = plan.boxes.filter((box) => isNear(box.x, box.y, box.x + box.width, box.y + box.height));
  const boxes = useDrawn(near, draw, steps);
  return (
    <>
      <div class="graph" ref={frame} tabIndex={0} role="group" aria-label="Plan">
        <div class="sheet" style={{ width: `${plan.width * zoom}px`, height: `${plan.height * zoom}px` }}>
          <div style={{ transform: `scale(${zoom})` }}>
            {boxes}
            <svg class="edges" aria-hidden="true">
              {edges.slice(0, MAX_EDGES).map(({ from, to, x1, y1, x2, y2 }) => (
                <path
                  class={from === selected || to === selected ? "lit" : ""}
                  d={`M${x1} ${y1}H${x2 - 64}c32 0 20 ${y2 - y1} 52 ${y2 - y1}h11m-5 -4l5 4l-5 4`}
                />
              ))}
            </svg>
          </div>
        </div>
      </div>
      <div class="bar tools">
        <span class="grow muted">A box holds the steps that it started. An arrow leads to a step that waits.</span>
        <IconButton name="minus" label="Zoom out" onClick={zoomBy(1 / ZOOM.step)} />
        <button class="quiet" title="Fit the width" onClick={() => choose(undefined)}>
          {Math.round(zoom * 100)}%
        </button>
        <IconButton name="plus" label="Zoom in" onClick={zoomBy(ZOOM.step)} />
      </div>
    </>
  );
}
