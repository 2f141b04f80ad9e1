import { useMemo } from "preact/hooks";
import { download } from "../api/client";
import type { Goal } from "../api/types";
import { RequestCard } from "../inbox/RequestCard";
import { bytes, date, exact } from "../lib/format";
import { useAction } from "../lib/hooks";
import { Content } from "../ui/Content";
import { Icon } from "../ui/Icon";
import { Problem, Sentence } from "../ui/States";
import type { Steps } from "./GoalView";
import { Facts, Whole } from "./Step";

const MAX_LISTED = { requests: 20, notes: 3, files: 200 };

/** What a person wants first of a goal: what it needs, what holds it up, and what came of it. */
export function Overview({ goal, tree }: Steps & { goal: Goal }) {
  const action = useAction();
  const save = (path: string, name: string) => () => action.run(() => download(`goals/${goal.id}/${path}`, name));
  const notes = useMemo(() => [...new Set(tree.tasks.flatMap((task) => task.note ?? []))], [tree]);
  return (
    <>
      {goal.requests.slice(0, MAX_LISTED.requests).map((request) => (
        <RequestCard key={request.id} goal={goal.id} request={request} />
      ))}
      {goal.requests.length > MAX_LISTED.requests && <a href="#/inbox">The rest are in the inbox</a>}
      {goal.status === "running" &&
        notes.slice(0, MAX_LISTED.notes).map((note) => (
          <p class="note warn">
            <Sentence text={note} />
          </p>
        ))}
      {goal.output && (
        <section aria-label="Answer">
          <h2>{goal.status === "completed" ? "Answer" : "Progress"}</h2>
          <Content text={goal.output} prose />
        </section>
      )}
      <Whole title="Input" path={`goals/${goal.id}/tasks/0/input`} start={goal.title} prose />
      {goal.files.length > 0 && (
        <section>
          <h3>Files</h3>
          {goal.files.slice(0, MAX_LISTED.files).map(({ name, size, produced }) => (
            <div class="bar">
              <Icon name="file" />
              <button
                class="link cut"
                onClick={save(`files/${name.split("/").map(encodeURIComponent).join("/")}`, name)}
              >
                {name}
              </button>
              <span class="muted fixed">
                {bytes(size)}, {produced ? "produced" : "attached"}
              </span>
            </div>
          ))}
          {goal.files.length > MAX_LISTED.files && (
            <p class="muted">And {exact(goal.files.length - MAX_LISTED.files)} more, which are in the export.</p>
          )}
        </section>
      )}
      <section>
        <h3>Details</h3>
        <Facts
          facts={{
            Started: date(goal.created_at),
            Updated: date(goal.updated_at),
            Tokens: `${exact(goal.usage.input_tokens)} in, ${exact(goal.usage.output_tokens)} out`,
            Trace: <span class="mono">{goal.trace_id}</span>,
            Journal: (
              <button class="link" onClick={save("export", `${goal.id}.json`)}>
                Export as JSON
              </button>
            ),
          }}
        />
      </section>
      <Problem error={action.error} />
    </>
  );
}
