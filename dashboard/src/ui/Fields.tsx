import type { Limits } from "../api/types";
import { bytes } from "../lib/format";
import { Icon, IconButton } from "./Icon";

export function Attachments({ files, onChange }: { files: File[]; onChange: (files: File[]) => void }) {
  const add = (input: HTMLInputElement) => {
    onChange([...files, ...(input.files ?? [])]);
    input.value = "";
  };
  return (
    <div class="bar wrap grow">
      <label class="button">
        <Icon name="file" /> Attach files
        <input class="unseen" type="file" multiple onChange={(event) => add(event.currentTarget)} />
      </label>
      {files.map((file) => (
        <span class="chip">
          {file.name} <span class="muted">{bytes(file.size)}</span>
          <IconButton
            name="close"
            label={`Remove ${file.name}`}
            onClick={() => onChange(files.filter((other) => other !== file))}
          />
        </span>
      ))}
    </div>
  );
}

const LIMITS = [
  ["cost_usd", "Cost in dollars", { type: "number", min: 0, step: "any" }],
  ["tokens", "Tokens", { type: "number", min: 0 }],
  ["turns", "Turns", { type: "number", min: 0 }],
  ["time", "Time, such as 90s or 2h", {}],
] as const;

export function LimitFields({ current }: { current?: Limits }) {
  return (
    <div class="pairs">
      {LIMITS.map(([name, label, attributes]) => (
        <label>
          {label}
          <input name={name} placeholder={String(current?.[name] ?? "Default")} {...attributes} />
        </label>
      ))}
    </div>
  );
}

/** The limits that were filled in. */
export function readLimits(form: FormData): Partial<Limits> {
  const given = LIMITS.map(([name]) => [name, String(form.get(name) ?? "").trim()]).filter(([, text]) => text);
  return Object.fromEntries(given.map(([name, text]) => [name, name === "time" ? text : Number(text)]));
}
