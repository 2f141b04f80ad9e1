import type { ComponentChildren } from "preact";
import { useErrorBoundary, useMemo, useState } from "preact/hooks";
import { post } from "../api/client";
import type { Request, Schema } from "../api/types";
import { date } from "../lib/format";
import { submitOnCtrlEnter, useAction } from "../lib/hooks";
import { parseExactly, pretty } from "../lib/json";
import { Content } from "../ui/Content";
import { Markdown } from "../ui/Markdown";
import { Problem, Sentence } from "../ui/States";
import { Field, readField } from "./SchemaForm";

const KINDS = { approval: "Approval", question: "Question", outcome_unknown: "Unknown outcome" };
const TEXT: Schema = { type: "string" };

export function RequestCard({
  goal,
  request,
  children,
}: {
  goal: string;
  request: Request;
  children?: ComponentChildren;
}) {
  const { kind, agent, tool } = request;
  const [mode, setMode] = useState<"edit" | "deny">();
  const [isAnswered, setAnswered] = useState(false);
  // A model wrote the schema, and it may be any JSON.
  const [isUnreadable] = useErrorBoundary();
  const schema = isUnreadable ? {} : (request.schema ?? TEXT);
  const proposed = useMemo(() => pretty(request.arguments), [request.arguments]);
  const action = useAction();
  const send = (answer: object) => post(`goals/${goal}/requests/${request.id}`, answer).then(() => setAnswered(true));
  const answer = (form: FormData) => {
    if (mode === "deny") return { approve: false, reason: form.get("reason") || undefined };
    if (mode === "edit") return { approve: true, arguments: parseExactly(String(form.get("arguments"))) };
    if (kind === "approval") return { approve: true };
    return { value: readField(form, kind === "question" ? schema : TEXT) };
  };
  const button = (label: string, onClick: () => void) => (
    <button type="button" key={label} onClick={onClick}>
      {label}
    </button>
  );
  const sendNow = (answer: object) => () => action.run(() => send(answer));
  const submit = { approval: "Approve", question: "Send answer", outcome_unknown: "Record result" }[kind];
  return (
    <form
      class="card request stack"
      tabIndex={-1}
      aria-label={`${KINDS[kind]} ${request.id} of ${goal}`}
      onSubmit={action.onSubmit((form) => send(answer(form)))}
      onKeyDown={submitOnCtrlEnter}
    >
      <div class="bar wrap">
        <span class={`badge ${kind === "question" ? "busy" : kind === "approval" ? "warn" : "bad"}`}>
          {KINDS[kind]}
        </span>
        <span class="grow">
          <b>{agent}</b> {{ approval: "wants to call", question: "asks", outcome_unknown: "called" }[kind]}{" "}
          {kind !== "question" && <code>{tool}</code>}
        </span>
      </div>
      {children}
      {request.question && <Markdown text={request.question} />}
      {request.reason && (
        <p class="muted">
          <Sentence text={request.reason} />
        </p>
      )}
      {kind !== "question" && mode !== "edit" && <Content text={proposed} />}
      <fieldset class="stack" disabled={isAnswered}>
        {mode === "edit" && (
          <label>
            Arguments
            <textarea name="arguments" class="mono" rows={5} required ref={focus} defaultValue={proposed} />
          </label>
        )}
        {mode === "deny" && (
          <label>
            Reason, for the agent to read
            <input name="reason" ref={focus} />
          </label>
        )}
        {kind === "question" && <Field schema={schema} label="Answer" required />}
        {kind === "outcome_unknown" && (
          <>
            <p>The call may have happened. Check, then record its result, or run it again if it did not.</p>
            <Field schema={TEXT} label="Real result" required />
          </>
        )}
        <Problem error={action.error} />
        <div class="bar wrap actions" onClickCapture={dropSecondClick}>
          <button class={mode === "deny" ? "danger" : "primary"} aria-busy={action.busy}>
            {mode === "deny" ? "Deny the call" : mode === "edit" ? "Approve with changes" : submit}
          </button>
          {mode && button("Back", () => setMode(undefined))}
          {!mode &&
            kind === "approval" && [button("Edit", () => setMode("edit")), button("Deny", () => setMode("deny"))]}
          {kind === "question" && button("Decline", sendNow({ approve: false }))}
          {kind === "outcome_unknown" && button("Run it again", sendNow({ retry: true }))}
          {request.expires_at && <span class="muted">Expires {date(request.expires_at)}</span>}
        </div>
      </fieldset>
    </form>
  );
}

/** An answered request gives its place to the next, which the second half of a double click would then answer. */
function dropSecondClick(event: MouseEvent) {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

function focus(element: HTMLElement | null) {
  element?.focus();
}
