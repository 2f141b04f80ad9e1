import { useMemo } from "preact/hooks";
import { isGone } from "../api/client";
import { hasEnded, type Project } from "../api/types";
import { count, words } from "../lib/format";
import { useKeys, useNow, useTitle } from "../lib/hooks";
import { go, goalLink, refine, route } from "../lib/route";
import { useStore } from "../lib/store";
import { Empty, Pending, Problem, Sentence } from "../ui/States";
import { Conversation } from "./Conversation";
import { Events } from "./Events";
import { Graph } from "./Graph";
import { Header } from "./Header";
import { useLiveGoal } from "./live";
import { Overview } from "./Overview";
import { Step } from "./Step";
import { grow, type Tree } from "./tree";
import { Waterfall } from "./Waterfall";

const TABS = ["trace", "plan", "conversation", "events"];

/** What every view of a goal's steps is given. */
export interface Steps {
  tree: Tree;
  /** The end of whatever has not ended. */
  now: number;
  selected?: number;
  select: (step?: number) => void;
}

const select = (step?: number) => refine({ step });

export function GoalView({ id, tab, project }: { id: string; tab: string; project?: Project }) {
  const { query } = useStore(route);
  const needsHistory = tab === "conversation" || tab === "events";
  const { goal, tasks, journal, error } = useLiveGoal(id, needsHistory);
  const tree = useMemo(() => grow(tasks), [tasks]);
  const clock = useNow(!!goal && !hasEnded(goal) && (goal.status === "running" ? 250 : 1000));
  const link = (name: string) => goalLink(id, name, query);
  useTitle(goal?.title ?? id);
  useKeys({
    Escape: () => select(),
    ...Object.fromEntries(TABS.map((name, index) => [index + 1, () => go(link(name))])),
  });
  if (error && isGone(error)) {
    return (
      <Empty icon="search" title="This goal is not here">
        <p>
          <Sentence text={error.message} />
        </p>
        <a href="#/goals">See all goals</a>
      </Empty>
    );
  }
  if (!goal) return <Pending error={error} />;

  const task = query.step ? tasks[Number(query.step)] : undefined;
  const now = Math.max(Date.parse(goal.updated_at), hasEnded(goal) ? 0 : clock);
  const steps = { tree, now, selected: task?.id, select };
  const view = () => {
    if (!needsHistory) return tab === "plan" ? <Graph {...steps} /> : <Waterfall {...steps} />;
    if (!journal?.isWhole) return <Pending />;
    return tab === "events" ? (
      <Events {...steps} journal={journal} />
    ) : (
      <Conversation {...steps} goal={goal} journal={journal} />
    );
  };
  return (
    <div class="goal">
      <Header goal={goal} project={project} now={now} />
      <div class="work">
        <div class="tabs">
          <nav class="bar grow" aria-label="Views of the goal">
            {TABS.map((name) => (
              <a href={link(name)} aria-current={tab === name && "page"}>
                {words(name)}
              </a>
            ))}
          </nav>
          {task && goal.requests.length > 0 && (
            <button class="link" onClick={() => select()}>
              {count(goal.requests.length, "open request")}
            </button>
          )}
        </div>
        {view()}
      </div>
      <section class="panel" aria-label={task ? "Step" : "Overview"} tabIndex={0} key={task?.id}>
        <Problem error={error} />
        {task ? <Step {...steps} goal={goal} task={task} /> : <Overview {...steps} goal={goal} />}
      </section>
    </div>
  );
}
