import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { call, download } from "../api/client";
import type { Attempt, Goal, Task } from "../api/types";
import { RequestCard } from "../inbox/RequestCard";
import { clock, date, dollars, duration, exact, words } from "../lib/format";
import { useAction, useLoad } from "../lib/hooks";
import { parseExactly } from "../lib/json";
import { goalLink } from "../lib/route";
import { Content, MAX_SHOWN } from "../ui/Content";
import { Icon, IconButton } from "../ui/Icon";
import { Problem, Sentence } from "../ui/States";
import { Badge } from "../ui/Status";
import { Fork } from "./Fork";
import type { Steps } from "./GoalView";
import { elapsed, spans, time, total } from "./timeline";
import { caption } from "./tree";

const MAX_LINKS = 20;

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) => !!value && [<dt>{name}</dt>, <dd>{value}</dd>])}
    </dl>
  );
}

export function Step({ goal, task, tree, now, select }: Steps & { goal: Goal; task: Task }) {
  const [title, detail] = caption(task);
  const [showsPrompt, showPrompt] = useState(false);
  const [forks, setForks] = useState(false);
  const { usage } = task;
  const took = elapsed(task, now);
  const spent = (kind: "queue" | "person") =>
    total(spans(task, now), kind) > 0 && duration(total(spans(task, now), kind));
  const links = (ids: number[]) =>
    ids
      .slice(0, MAX_LINKS)
      .map((id) => tree.tasks[id])
      .map(
        (other) =>
          other && (
            <button class="link" onClick={() => select(other.id)}>
              {caption(other)[0]}
            </button>
          ),
      );
  const path = `goals/${goal.id}/tasks/${task.id}`;
  return (
    <>
      <div class={`bar ${task.kind}`}>
        <Icon name={task.kind} />
        <h2 class="grow cut">
          {title} <span class="muted">{detail}</span>
        </h2>
        <Badge state={task.state} />
        {task.started_at && <button onClick={() => setForks(true)}>Fork</button>}
        <IconButton name="close" label="Close the step" onClick={() => select(undefined)} />
      </div>
      {forks && <Fork goal={goal} task={task} onClose={() => setForks(false)} />}
      {task.note && (
        <p class="note warn">
          <Sentence text={task.note} />
        </p>
      )}
      {goal.requests
        .filter((request) => request.task === task.id)
        .map((request) => (
          <RequestCard key={request.id} goal={goal.id} request={request} />
        ))}
      <Facts
        facts={{
          Started: task.started_at && date(task.started_at),
          Duration: took !== undefined && duration(took),
          "In the queue": spent("queue"),
          "With a person": spent("person"),
          Tokens: !!usage?.input_tokens && `${exact(usage.input_tokens)} in, ${exact(usage.output_tokens)} out`,
          Cost: !!usage?.input_tokens && dollars(usage.cost_usd),
          Worker: task.worker,
          Pool: task.pool,
          "Part of": task.parent !== null && links([task.parent]),
          After: task.after.length > 0 && [links(task.after), task.after.length > MAX_LINKS && "…"],
          Trust: task.untrusted && "Holds text from outsiders",
        }}
      />
      {task.kind === "agent" && (
        <a href={goalLink(goal.id, "conversation", { agent: task.id, step: task.id })}>Read its conversation</a>
      )}
      {task.kind === "turn" ? (
        <details onToggle={(event) => showPrompt(event.currentTarget.open)}>
          <summary>Input: the request to the model</summary>
          {showsPrompt && (
            <Whole title="Prompt" path={`${path}/prompt`} start="" version={task.attempts} arrange={toolsLast} />
          )}
        </details>
      ) : (
        <Whole
          title="Input"
          path={`${path}/input`}
          start={task.input}
          version={task.state}
          prose={task.kind === "agent"}
        />
      )}
      {task.result !== null && (
        <Whole
          title="Output"
          path={`${path}/result`}
          start={task.result}
          version={task.ended_at}
          prose={task.kind !== "call"}
        />
      )}
      {task.history.length > 0 && (
        <section>
          <h3>Attempts</h3>
          <ol class="trail">
            {task.history.map((attempt) => (
              <Tried attempt={attempt} now={now} />
            ))}
          </ol>
        </section>
      )}
      {task.decisions.length > 0 && (
        <section>
          <h3>Decisions</h3>
          <ol class="trail">
            {task.decisions.map(({ action, by, name, reason, at }) => (
              <li>
                <b>{words(action)}</b> by {by} {name} <span class="muted">at {clock(at)}</span>
                {reason && (
                  <p>
                    <Sentence text={reason} />
                  </p>
                )}
              </li>
            ))}
          </ol>
        </section>
      )}
    </>
  );
}

function Tried({ attempt, now }: { attempt: Attempt; now: number }) {
  const [queued, ended] = [Date.parse(attempt.queued_at), time(attempt.ended_at, now)];
  const started = time(attempt.started_at, queued);
  return (
    <li>
      <b>Attempt {attempt.number}</b> {duration(ended - started)}
      <span class="muted">
        {started > queued && `, after ${duration(started - queued)} in the queue`}
        {attempt.worker && `, on ${attempt.worker}`}
      </span>
      {attempt.failure && (
        <p class="bad">
          {words(attempt.failure)}: <Sentence text={attempt.error ?? ""} />
        </p>
      )}
    </li>
  );
}

/** Reads no more of a value than can be shown: it can have 64 MiB. */
async function readStart(path: string, signal: AbortSignal): Promise<string> {
  const reader = (await call(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (reader && text.length <= MAX_SHOWN) {
    const { value } = await reader.read();
    if (value === undefined) return text;
    text += value;
  }
  await reader?.cancel();
  return text;
}

/** The schemas of the tools would bury the messages. The download is the request as it was sent. */
function toolsLast(prompt: string): string {
  if (prompt.length > MAX_SHOWN) return prompt;
  const { tools, ...rest } = parseExactly(prompt) as { tools?: unknown };
  return JSON.stringify({ ...rest, tools });
}

/** A whole input or output. Until it comes, its start stands in. */
export function Whole(props: {
  title: string;
  path: string;
  start: string;
  version?: unknown;
  prose?: boolean;
  arrange?: (text: string) => string;
}) {
  const { title, path } = props;
  const { data = props.start, error } = useLoad(`${path} ${props.version}`, (signal) =>
    readStart(path, signal).then(props.arrange),
  );
  const action = useAction();
  return (
    <section aria-label={title}>
      <div class="bar">
        <h3 class="grow">{title}</h3>
        <button
          class="link"
          onClick={() => action.run(() => download(path, `${path.split("/").slice(1).join("-")}.txt`))}
        >
          Download
        </button>
      </div>
      <Problem error={error ?? action.error} />
      <Content text={data} prose={props.prose} />
    </section>
  );
}
