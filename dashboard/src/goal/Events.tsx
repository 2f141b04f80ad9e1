import { clock, count, date } from "../lib/format";
import { Rows } from "../ui/Rows";
import type { Steps } from "./GoalView";
import type { Journal } from "./journal";
import { caption } from "./tree";

export function Events({ journal, tree, select }: Steps & { journal: Journal }) {
  return (
    <>
      <Rows items={journal.events} role="list" aria-label="Events">
        {({ id, at, type, node, summary }) => {
          const task = tree.tasks[node ?? -1];
          return (
            <div key={id} class="row event" role="listitem">
              <span class="number muted">{id}</span>
              <time class="muted" title={date(at)}>
                {clock(at)}
              </time>
              <b>{type}</b>
              <span class="cut">
                {task && (
                  <button class="link" onClick={() => select(task.id)}>
                    {caption(task)[0]}
                  </button>
                )}
              </span>
              <span class="cut mono muted" title={summary}>
                {summary}
              </span>
            </div>
          );
        }}
      </Rows>
      <p class="tools muted">{count(journal.events.length, "event")}</p>
    </>
  );
}
