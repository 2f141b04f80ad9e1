import { useMemo } from "preact/hooks";
import { exact } from "../lib/format";
import { asJson } from "../lib/json";
import { Markdown } from "./Markdown";

export const MAX_SHOWN = 200_000;
const MAX_COLOURED = 30_000;
const STRING = /("(?:[^"\\]|\\.)*":?)/;

export function Json({ text }: { text: string }) {
  const parts = text.length > MAX_COLOURED ? [text] : text.split(STRING);
  const colour = (part: string) => <span class={part.endsWith(":") ? "key" : "string"}>{part}</span>;
  return <pre>{parts.map((part, index) => (index % 2 ? colour(part) : part))}</pre>;
}

/** Text from a person, a model or a tool: as JSON if it is that, else as Markdown or as it is. */
export function Content({ text, prose }: { text: string; prose?: boolean }) {
  const shown = text.slice(0, MAX_SHOWN);
  const json = useMemo(() => asJson(shown), [shown]);
  if (!text) return <p class="muted">Empty</p>;
  return (
    <>
      {json ? <Json text={json} /> : prose ? <Markdown text={shown} /> : <pre>{shown}</pre>}
      {text.length > MAX_SHOWN && <p class="muted">Only the first {exact(MAX_SHOWN)} characters are shown.</p>}
    </>
  );
}
