import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { newId, post, upload } from "../api/client";
import { type Goal, hasEnded } from "../api/types";
import { clock, date, exact } from "../lib/format";
import { submitOnCtrlEnter, useAction } from "../lib/hooks";
import { refine, route } from "../lib/route";
import { Content } from "../ui/Content";
import { Attachments } from "../ui/Fields";
import { Icon } from "../ui/Icon";
import { Problem, Sentence } from "../ui/States";
import { Mark } from "../ui/Status";
import type { Steps } from "./GoalView";
import type { Journal, Line } from "./journal";
import { caption } from "./tree";

const PAGE = 100;
const MAX_AGENTS_LISTED = 200;
const NEAR_THE_END = 60;

export function Conversation({ goal, journal, tree, selected, select }: Steps & { goal: Goal; journal: Journal }) {
  const agent = Number(route.get().query.agent ?? 0);
  const [shown, setShown] = useState(PAGE);
  const lines = journal.conversations.get(agent) ?? [];
  const agents = useMemo(() => tree.tasks.filter((task) => task.kind === "agent"), [tree]);
  const isWorkflow = !!tree.children
    .get(0)
    ?.some((task) => task.purpose === "work" && task.kind !== "turn" && task.label);

  const draft = journal.draftOf(agent);
  const newest = tree.children.get(agent)?.at(-1);
  const isThinking = newest?.kind === "turn" && newest.state === "running" && !journal.over.has(newest.id);

  const log = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const onScroll = () => {
    if (log.current)
      isAtEnd.current = log.current.scrollHeight - log.current.scrollTop - log.current.clientHeight < NEAR_THE_END;
  };
  useLayoutEffect(() => {
    if (isAtEnd.current) log.current?.scrollTo(0, log.current.scrollHeight);
  });

  const draw = (line: Line) => {
    if (line.kind === "note")
      return (
        <p key={`note ${line.id}`} class="remark">
          <b>{line.who}</b> <Sentence text={line.text.slice(0, 1000)} />
        </p>
      );
    if (line.kind !== "step") {
      return (
        <article key={line.id} class={`said by-${line.kind}`}>
          <div class="bar">
            <Icon name={line.kind === "person" && !agent ? "person" : "agent"} />
            <b>{line.who}</b>
            <time class="muted" title={date(line.at)}>
              {clock(line.at)}
            </time>
          </div>
          <Content text={line.text} prose />
        </article>
      );
    }
    const task = tree.tasks[line.node];
    return (
      task && (
        <button
          key={line.id}
          class={`did ${task.kind}`}
          aria-pressed={task.id === selected}
          onClick={() => select(task.id)}
        >
          <Icon name={task.kind} />
          <b class="cut fixed">{caption(task)[0]}</b>
          <span class="cut grow muted">{(task.result ?? task.note ?? task.input).trim().split("\n\n")[0]}</span>
          <Mark state={task.state} />
        </button>
      )
    );
  };
  return (
    <>
      {agents.length > 1 && (
        <label class="bar tools speaker">
          Conversation of
          <select value={agent} onChange={(event) => refine({ agent: event.currentTarget.value })}>
            {agents
              .filter((task, index) => index < MAX_AGENTS_LISTED || task.id === agent)
              .map((task) => (
                <option value={task.id}>{caption(task).filter(Boolean).join(" · ")}</option>
              ))}
          </select>
        </label>
      )}
      <div class="talk" ref={log} onScroll={onScroll} tabIndex={0} role="log" aria-label="Conversation">
        <div>
          {lines.length > shown && (
            <button onClick={() => setShown(shown + PAGE)}>Show earlier ({exact(lines.length - shown)})</button>
          )}
          {lines.slice(-shown).map(draw)}
          {(draft || isThinking) && (
            <article class="said draft" aria-busy="true">
              <div class="bar">
                <Icon name="running" />
                <b>{tree.tasks[agent]?.name}</b>
                <span class="muted">{draft ? "is writing" : "is thinking"}</span>
              </div>
              {draft && <Content text={draft} prose />}
            </article>
          )}
        </div>
      </div>
      {isWorkflow ? (
        <p class="tools muted">A workflow follows its steps, and reads no messages.</p>
      ) : (
        <Composer goal={goal} />
      )}
    </>
  );
}

function Composer({ goal }: { goal: Goal }) {
  const [id, setId] = useState(newId);
  const [files, setFiles] = useState<File[]>([]);
  const [input, setInput] = useState("");
  const action = useAction();
  const send = async () => {
    await post(`goals/${goal.id}/messages`, { id, input, files: await upload(files) });
    setId(newId());
    setFiles([]);
    setInput("");
  };
  return (
    <form class="composer" onSubmit={action.onSubmit(send)} onKeyDown={submitOnCtrlEnter}>
      <Problem error={action.error} />
      <textarea
        id="message"
        aria-label="Message"
        required
        placeholder={
          hasEnded(goal)
            ? `Continue the goal with a message to ${goal.agent}`
            : `${goal.agent} reads this at its next turn`
        }
        value={input}
        onInput={(event) => setInput(event.currentTarget.value)}
      />
      <div class="bar">
        <Attachments files={files} onChange={setFiles} />
        <button class="primary" aria-busy={action.busy}>
          Send
        </button>
      </div>
    </form>
  );
}
