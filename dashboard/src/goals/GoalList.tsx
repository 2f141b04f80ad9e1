import { get } from "../api/client";
import { type Goal, type GoalPage, hasEnded, type Project, STATUSES } from "../api/types";
import { ago, count, date, dollars, duration, milliseconds, short, words } from "../lib/format";
import { focusKeys, useKeys, useLoad, useNow, useTitle } from "../lib/hooks";
import { goalLink, type Query, refine, route, search } from "../lib/route";
import { useStore } from "../lib/store";
import { Icon } from "../ui/Icon";
import { Pager } from "../ui/Pager";
import { Search } from "../ui/Search";
import { Empty, Pending, Problem } from "../ui/States";
import { Badge } from "../ui/Status";

const PERIODS = {
  "": "Any time",
  "1h": "Last hour",
  "1day": "Last 24 hours",
  "7days": "Last 7 days",
  "30days": "Last 30 days",
  range: "Between…",
};

const instant = (local?: string) => (local ? new Date(local).toISOString() : undefined);

export function GoalList({ project, onNew }: { project?: Project; onNew: () => void }) {
  useTitle("Goals");
  useKeys(focusKeys(".goals tbody a"));
  const { query } = useStore(route);
  const { q = "", status = "", agent = "", period = "", cursor } = query;
  const load = async (signal: AbortSignal) => {
    const recent = period ? new Date(Date.now() - milliseconds(period)).toISOString() : undefined;
    const times = period === "range" ? { since: instant(query.since), until: instant(query.until) } : { since: recent };
    return get<GoalPage>(`goals${search({ q: q.trim(), status, agent, cursor, ...times })}`, signal);
  };
  const { data, error } = useLoad(search(query), load, 2000);
  const now = useNow(1000);
  const filter = (changes: Query) => refine({ ...changes, cursor: undefined });
  const bound = (name: string, label: string) => ({
    "aria-label": label,
    value: query[name] ?? "",
    onChange: (event: Event) => filter({ [name]: (event.currentTarget as HTMLInputElement).value }),
  });
  const agents = new Set([...(project?.agents.map(({ name }) => name) ?? []), agent].filter(Boolean));
  return (
    <div class="page">
      <div class="bar">
        <h1 class="grow">Goals</h1>
        <button class="primary" onClick={onNew}>
          <Icon name="plus" /> New goal
        </button>
      </div>
      <div class="bar wrap">
        <Search label="Search goals" value={q} onInput={(text) => filter({ q: text })} />
        <div class="segments" role="group" aria-label="Status">
          {["", ...STATUSES].map((name) => (
            <button aria-pressed={status === name} onClick={() => filter({ status: name })}>
              {words(name || "all")}
            </button>
          ))}
        </div>
        <select {...bound("agent", "Agent")}>
          <option value="">Any agent</option>
          {[...agents].map((name) => (
            <option value={name}>{name}</option>
          ))}
        </select>
        <select {...bound("period", "Started")}>
          {Object.entries(PERIODS).map(([value, label]) => (
            <option value={value}>{label}</option>
          ))}
        </select>
        {period === "range" && [
          <input type="datetime-local" {...bound("since", "From")} />,
          <input type="datetime-local" {...bound("until", "Until")} />,
        ]}
      </div>
      {data && <Problem error={error} />}
      <div class="card flush">
        {!data ? (
          <Pending error={error} />
        ) : data.goals.length ? (
          <table class="table goals">
            <thead>
              <tr>
                <th>Status</th>
                <th>Goal</th>
                <th class="wide">Agent</th>
                <th class="wide number">Tokens</th>
                <th class="wide number">Cost</th>
                <th class="wide number">Duration</th>
                <th class="wide number">Started</th>
              </tr>
            </thead>
            <tbody>
              {data.goals.map((goal) => (
                <Row key={goal.id} goal={goal} now={now} />
              ))}
            </tbody>
          </table>
        ) : q || status || agent || period || cursor ? (
          <Empty icon="search" title="No goal matches">
            <a href="#/goals">Clear the filters</a>
          </Empty>
        ) : (
          <Empty icon="goals" title="No goals yet">
            <p>
              Start one here, or with <code>muster run "…"</code>.
            </p>
            <button onClick={onNew}>Start the first goal</button>
          </Empty>
        )}
      </div>
      <Pager next={data?.next ?? null} />
    </div>
  );
}

function Row({ goal, now }: { goal: Goal; now: number }) {
  const tokens = goal.usage.input_tokens + goal.usage.output_tokens;
  const aside = goal.requests.length
    ? count(goal.requests.length, "open request")
    : goal.status === "stopped" && words(goal.stop_reason ?? "");
  return (
    <tr>
      <td>
        <Badge state={goal.status} />
      </td>
      <td>
        <div class="bar">
          <a class="cut" href={goalLink(goal.id)}>
            {goal.title || goal.id}
          </a>
          {aside && <span class="aside warn wide">{aside}</span>}
          <span class="mono muted wide id cut">{goal.id}</span>
        </div>
      </td>
      <td class="wide cut">{goal.agent}</td>
      <td class="wide number">{tokens ? short(tokens) : "–"}</td>
      <td class="wide number">{tokens ? dollars(goal.usage.cost_usd) : "–"}</td>
      <td class="wide number">
        {duration((hasEnded(goal) ? Date.parse(goal.updated_at) : now) - Date.parse(goal.created_at))}
      </td>
      <td class="wide number muted" title={date(goal.created_at)}>
        {ago(goal.created_at, now)}
      </td>
    </tr>
  );
}
