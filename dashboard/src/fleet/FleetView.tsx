import type { ComponentChildren } from "preact";
import { get } from "../api/client";
import type { Bucket, Fleet, Stats } from "../api/types";
import { count, dollars, exact, milliseconds, short, words } from "../lib/format";
import { useGet, useLoad, useTitle } from "../lib/hooks";
import { refine, route, search } from "../lib/route";
import { useStore } from "../lib/store";
import { Icon } from "../ui/Icon";
import { Pending, Problem } from "../ui/States";
import { Meter, tone } from "../ui/Status";
import { Chart } from "./Chart";

const PERIODS = { "1h": "Hour", "1day": "Day", "7days": "Week", "30days": "Month" };
const MAX_NAMES = 8;

const outcomes = (...names: ("completed" | "stopped" | "failed" | "cancelled")[]) =>
  names.map((name) => ({ name: words(name), tone: tone(name), of: (bucket: Bucket) => bucket[name] }));
const ended = (bucket: Bucket) => bucket.completed + bucket.stopped + bucket.failed + bucket.cancelled;

export function FleetView() {
  useTitle("Fleet");
  const { period = "1day" } = useStore(route).query;
  const fleet = useGet<Fleet>("fleet", 3000);
  const load = async (signal: AbortSignal) => {
    const since = new Date(Date.now() - milliseconds(period)).toISOString();
    return get<Stats>(`stats${search({ since, buckets: 30 })}`, signal);
  };
  const stats = useLoad(period, load, 5000);
  return (
    <div class="page">
      <div class="bar wrap">
        <h1>Fleet</h1>
        <span class="bar grow">
          {stats.data &&
            (["running", "waiting"] as const).map((status) => (
              <a class={`badge ${tone(status)}`} href={`#/goals?status=${status}`}>
                {exact(stats.data?.[status] ?? 0)} {status}
              </a>
            ))}
        </span>
        <div class="segments" role="group" aria-label="Period">
          {Object.entries(PERIODS).map(([value, label]) => (
            <button aria-pressed={period === value} onClick={() => refine({ period: value })}>
              {label}
            </button>
          ))}
        </div>
      </div>
      {fleet.data && <Problem error={fleet.error ?? stats.error} />}
      {fleet.data?.pools
        .filter((pool) => pool.unserved)
        .map(({ name, backlog }) => (
          <p class="note bad" key={name}>
            <Icon name="warning" />
            <span>
              No worker serves the pool <b>{name}</b>, which has {count(backlog, "task")} queued. Start one with{" "}
              <code>muster worker --pool {name}</code>
            </span>
          </p>
        ))}
      {stats.data && <Charts stats={stats.data} />}
      {fleet.data ? <Processes fleet={fleet.data} /> : <Pending error={fleet.error} />}
    </div>
  );
}

function Charts({ stats }: { stats: Stats }) {
  const share = (bucket: Bucket) =>
    `${Math.round((100 * (bucket.failed + bucket.stopped)) / (ended(bucket) || 1))}% of goals`;
  const tokens = (bucket: Bucket) =>
    `${short(bucket.input_tokens + bucket.output_tokens)} tokens${bucket.unpriced ? `, ${count(bucket.unpriced, "goal")} with no price` : ""}`;
  return (
    <div class="charts">
      <Chart
        title="Throughput"
        {...stats}
        series={outcomes("completed", "stopped", "failed", "cancelled")}
        format={exact}
        aside={() => "ended"}
      />
      <Chart title="Errors" {...stats} series={outcomes("failed", "stopped")} format={exact} aside={share} />
      <Chart
        title="Spend"
        {...stats}
        series={[{ name: "Goals that ended", tone: "busy", of: (bucket) => bucket.cost_usd }]}
        format={dollars}
        aside={tokens}
      />
    </div>
  );
}

function Processes({ fleet }: { fleet: Fleet }) {
  return (
    <>
      <Table
        title="Pools"
        heads={["Pool", "Holds", "Workers", "Backlog"]}
        rows={fleet.pools.map((pool) => [
          <b>{pool.name}</b>,
          <Names {...pool} />,
          pool.workers.length || <span class={`badge ${pool.unserved ? "bad" : "idle"}`}>None</span>,
          exact(pool.backlog),
        ])}
      />
      <Table
        title="Workers"
        heads={["Worker", "Serves", "Pools", "Load"]}
        none={
          <>
            No worker is running. Start one with <code>muster worker</code>.
          </>
        }
        rows={fleet.workers.map((worker) => [
          <span class="mono">{worker.id}</span>,
          <Names {...worker} />,
          worker.pools.join(", "),
          worker.slots && worker.busy !== null ? (
            <>
              {worker.busy} of {count(worker.slots, "slot")}
              <Meter share={worker.busy / worker.slots} />
            </>
          ) : (
            "Not reported"
          ),
        ])}
      />
      <Table
        title="Coordinators"
        heads={["Coordinator", "State", "Partitions", "Goals loaded"]}
        rows={fleet.coordinators.map(({ id, answering, partitions, loaded_goals }) => [
          <span class="mono">{id}</span>,
          <span class={`badge ${answering ? "good" : "bad"}`}>{answering ? "Answering" : "Not answering"}</span>,
          partitions,
          exact(loaded_goals),
        ])}
      />
    </>
  );
}

function Table(props: { title: string; heads: string[]; rows: ComponentChildren[][]; none?: ComponentChildren }) {
  return (
    <section class="stack" aria-label={props.title}>
      <h2>
        {props.title} <span class="muted">{props.rows.length}</span>
      </h2>
      <div class="card flush">
        <table class="table processes">
          <thead>
            <tr>
              {props.heads.map((head) => (
                <th>{head}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {props.rows.map((cells) => (
              <tr>
                {cells.map((cell) => (
                  <td>{cell}</td>
                ))}
              </tr>
            ))}
            {!props.rows.length && (
              <tr>
                <td colSpan={props.heads.length} class="muted">
                  {props.none ?? "None"}
                </td>
              </tr>
            )}
          </tbody>
        </table>
      </div>
    </section>
  );
}

function Names({ agents, tools }: { agents: string[]; tools: string[] }) {
  const all = [...agents.map((name) => ["agent", name] as const), ...tools.map((name) => ["call", name] as const)];
  const chips = (names: typeof all) =>
    names.map(([icon, name]) => (
      <span class="chip">
        <Icon name={icon} /> {name}
      </span>
    ));
  return (
    <div class="names">
      {chips(all.slice(0, MAX_NAMES))}
      {all.length > MAX_NAMES && (
        <details>
          <summary>{all.length - MAX_NAMES} more</summary>
          <div class="names">{chips(all.slice(MAX_NAMES))}</div>
        </details>
      )}
    </div>
  );
}
