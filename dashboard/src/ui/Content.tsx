import { useMemo, useState } from "preact/hooks";
import { exact } from "../lib/format";
import { asJson } from "../lib/json";
import { Markdown, MAX_MARKDOWN } from "./Markdown";

export const MAX_SHOWN = 200_000;
/** Laying out thousands of lines would hold up the whole page. */
const AT_FIRST = { characters: 20_000, lines: 200 };
const STRING = /("(?:[^"\\]|\\.)*":?)/;

const colour = (part: string, index: number) =>
  index % 2 ? <span class={part.endsWith(":") ? "key" : "string"}>{part}</span> : part;

function Code({ text, isJson }: { text: string; isJson: boolean }) {
  const [isOpen, open] = useState(false);
  const start = text.slice(0, AT_FIRST.characters).split("\n", AT_FIRST.lines).join("\n");
  const rest = text.slice(start.length);
  return (
    <>
      <pre>
        {isJson ? start.split(STRING).map(colour) : start}
        {isOpen && rest}
      </pre>
      {rest && !isOpen && (
        <button type="button" onClick={() => open(true)}>
          Show {exact(rest.length)} more characters
        </button>
      )}
    </>
  );
}

/** Text from a person, a model or a tool: as JSON if it is that, else as Markdown or as it is. */
export function Content({ text, prose }: { text: string; prose?: boolean }) {
  const shown = text.slice(0, MAX_SHOWN);
  const json = useMemo(() => asJson(shown), [shown]);
  if (!text) return <p class="muted">Empty</p>;
  return (
    <>
      {prose && !json && text.length <= MAX_MARKDOWN ? (
        <Markdown text={text} />
      ) : (
        <Code text={json ?? shown} isJson={!!json} />
      )}
      {text.length > MAX_SHOWN && <p class="muted">Only the first {exact(MAX_SHOWN)} characters can be shown.</p>}
    </>
  );
}
