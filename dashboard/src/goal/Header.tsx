import { useState } from "preact/hooks";
import { newId, post } from "../api/client";
import { type Goal, hasEnded, type Project } from "../api/types";
import { dollars, duration, milliseconds, short, words } from "../lib/format";
import { useAction } from "../lib/hooks";
import { goalLink } from "../lib/route";
import { Dialog } from "../ui/Dialog";
import { LimitFields, readLimits } from "../ui/Fields";
import { Icon } from "../ui/Icon";
import { Problem, Sentence } from "../ui/States";
import { Badge, Meter, tone } from "../ui/Status";

interface DialogProps {
  goal: Goal;
  onClose: () => void;
}

const isAtLimit = (goal: Goal) => !!goal.stop_reason?.endsWith("_limit");

export function Header({ goal, project, now }: { goal: Goal; project?: Project; now: number }) {
  const [dialog, setDialog] = useState<"limits" | "cancel">();
  const close = () => setDialog(undefined);
  const trace = project?.trace_url?.replaceAll("{trace_id}", goal.trace_id) ?? "";
  return (
    <div class="head">
      <div class="bar wrap">
        <div class="grow title">
          <h1 class="cut" title={goal.title}>
            {goal.title || goal.id}
          </h1>
          <div class="bar wrap muted">
            <span role="status" aria-label="Status">
              <Badge state={goal.status} />
            </span>
            <span class="chip">
              <Icon name="agent" /> {goal.agent}
            </span>
            <span class="mono">{goal.id}</span>
            {goal.forked_from && <a href={goalLink(goal.forked_from)}>A fork of {goal.forked_from}</a>}
            {goal.run > 1 && <span>Run {goal.run}</span>}
          </div>
        </div>
        <Budget goal={goal} now={now} />
        {/^https?:\/\//.test(trace) && (
          <a class="button" href={trace} target="_blank" rel="noopener noreferrer">
            Open trace <Icon name="outside" />
          </a>
        )}
        {(!hasEnded(goal) || isAtLimit(goal)) && (
          <button class={isAtLimit(goal) ? "primary" : ""} onClick={() => setDialog("limits")}>
            Raise limits
          </button>
        )}
        {!hasEnded(goal) && <button onClick={() => setDialog("cancel")}>Cancel goal</button>}
      </div>
      {goal.detail && goal.status !== "completed" && (
        <p class={`note ${tone(goal.status)}`}>
          <b class="fixed">{words(goal.stop_reason ?? goal.status)}</b>
          <Sentence text={goal.detail.slice(0, 600)} />
        </p>
      )}
      {dialog === "limits" && <RaiseLimits goal={goal} onClose={close} />}
      {dialog === "cancel" && <Cancel goal={goal} onClose={close} />}
    </div>
  );
}

function Budget({ goal, now }: { goal: Goal; now: number }) {
  const { usage, limits, budget_left, deadline } = goal;
  const allowed = limits.time === null ? null : milliseconds(limits.time);
  const left = deadline ? Math.max(0, Date.parse(deadline) - now) : milliseconds(budget_left.time ?? "");
  const gauges = [
    ["Cost", usage.cost_usd, limits.cost_usd, dollars],
    ["Tokens", usage.input_tokens + usage.output_tokens, limits.tokens, short],
    ["Turns", usage.turns, limits.turns, short],
    ["Time", allowed && allowed - left, allowed, duration],
  ] as const;
  return (
    <div class="budget" role="group" aria-label="Budget">
      {gauges.map(([name, used, limit, format]) => (
        <div>
          <small>{name}</small>
          <b>{used === null ? (name === "Cost" ? dollars(null) : "–") : format(used)}</b>
          {used !== null &&
            limit !== null && [
              <span class="muted"> of {format(limit)}</span>,
              <Meter share={limit ? used / limit : 1} />,
            ]}
        </div>
      ))}
    </div>
  );
}

function RaiseLimits({ goal, onClose }: DialogProps) {
  const [id] = useState(newId);
  const action = useAction();
  const send = async (form: FormData) => {
    const limits = readLimits(form);
    if (!Object.keys(limits).length) throw new Error("Fill in at least one limit.");
    await post(`goals/${goal.id}/messages`, { id, limits });
    onClose();
  };
  return (
    <Dialog title="Raise limits" onClose={onClose}>
      <form class="stack" onSubmit={action.onSubmit(send)}>
        <p class="muted">Each is a new total for the whole goal. One that you leave empty stays as it is.</p>
        <LimitFields current={goal.limits} />
        <Problem error={action.error} />
        <div class="bar end">
          <button class="primary" aria-busy={action.busy}>
            {hasEnded(goal) ? "Save and continue" : "Save"}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

function Cancel({ goal, onClose }: DialogProps) {
  const action = useAction();
  return (
    <Dialog title="Cancel this goal?" onClose={onClose}>
      <form class="stack" onSubmit={action.onSubmit(() => post(`goals/${goal.id}/cancel`).then(onClose))}>
        <p>All of its agents stop, and open approvals and questions close. A write that has begun runs to its end.</p>
        <Problem error={action.error} />
        <div class="bar end">
          <button type="button" onClick={onClose} autofocus>
            Keep it
          </button>
          <button class="danger" aria-busy={action.busy}>
            Cancel goal
          </button>
        </div>
      </form>
    </Dialog>
  );
}
