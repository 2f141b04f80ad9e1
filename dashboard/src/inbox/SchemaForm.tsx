import type { Schema } from "../api/types";
import { words } from "../lib/format";
import { parseExactly, pretty } from "../lib/json";

const MAX_DEPTH = 4;

/** The values to choose from, each with its label. */
function choices(schema: Schema): [unknown, string][] | undefined {
  const label = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
  const branches = schema.oneOf ?? schema.anyOf;
  if (schema.enum) return schema.enum.map((value) => [value, label(value)]);
  if (!branches?.every((branch) => branch.const !== undefined)) return undefined;
  return branches.map((branch) => [branch.const, branch.title ?? label(branch.const)]);
}

/** How a schema is asked for. Whatever has no field of its own is typed as JSON. */
function shape(schema: Schema, path: string) {
  const options =
    choices(schema) ??
    (schema.type === "boolean" &&
      ([
        [true, "Yes"],
        [false, "No"],
      ] as const));
  const several = schema.type === "array" && schema.items && choices(schema.items);
  const properties = path.split(".").length <= MAX_DEPTH && schema.properties;
  if (options) return { kind: "one", options } as const;
  if (several) return { kind: "several", options: several } as const;
  if (properties) return { kind: "group", members: Object.entries(properties) } as const;
  if (schema.type === "number" || schema.type === "integer") return { kind: "number" } as const;
  return schema.type === "string" ? ({ kind: "text" } as const) : ({ kind: "json" } as const);
}

interface Props {
  schema: Schema;
  label: string;
  required: boolean;
  /** Positions, not the schema's names, so that no field can shadow a property of its form. */
  path?: string;
}

export function Field({ schema, label, required, path = "value" }: Props) {
  const field = shape(schema, path);
  const caption = (
    <span>
      {schema.title ?? label} {!required && <span class="muted">(optional)</span>}
      {schema.description && <small>{schema.description}</small>}
    </span>
  );
  const common = { name: path, required };
  const preset = schema.default === undefined ? undefined : String(schema.default);
  switch (field.kind) {
    case "group":
      return (
        <fieldset class="stack">
          <legend class={path === "value" ? "unseen" : ""}>{caption}</legend>
          {field.members.map(([name, member], index) => (
            <Field
              schema={member}
              label={words(name)}
              required={required && !!schema.required?.includes(name)}
              path={`${path}.${index}`}
            />
          ))}
        </fieldset>
      );
    case "one":
    case "several":
      return (
        <fieldset>
          <legend>{caption}</legend>
          <div class="bar wrap">
            {field.options.map(([value, text], index) => (
              <label class="choice">
                <input
                  type={field.kind === "one" ? "radio" : "checkbox"}
                  name={path}
                  value={index}
                  required={required && field.kind === "one"}
                  defaultChecked={[schema.default].flat().includes(value)}
                />
                {text}
              </label>
            ))}
          </div>
        </fieldset>
      );
    case "number":
      return (
        <label>
          {caption}
          <input
            {...common}
            type="number"
            defaultValue={preset}
            min={schema.minimum}
            max={schema.maximum}
            step={schema.type === "integer" ? 1 : "any"}
          />
        </label>
      );
    case "text":
      return (
        <label>
          {caption}
          {schema.format === "date" ? (
            <input {...common} type="date" defaultValue={preset} />
          ) : (
            <textarea {...common} rows={1} defaultValue={preset} />
          )}
        </label>
      );
    case "json":
      return (
        <label>
          {caption}
          <small>As JSON that fits {JSON.stringify(schema)}</small>
          <textarea {...common} class="mono" rows={3} defaultValue={preset && pretty(schema.default)} />
        </label>
      );
  }
}

/** The value that the fields of `Field` hold, or nothing if they were left empty. */
export function readField(form: FormData, schema: Schema, required = true, path = "value"): unknown {
  const field = shape(schema, path);
  const text = String(form.get(path) ?? "");
  if (field.kind === "group") {
    const read = (name: string, member: Schema, index: number) =>
      readField(form, member, required && !!schema.required?.includes(name), `${path}.${index}`);
    const members = field.members.map(([name, member], index) => [name, read(name, member, index)]);
    const given = members.filter(([, value]) => value !== undefined);
    return given.length || required ? Object.fromEntries(given) : undefined;
  }
  if (field.kind === "several") {
    const chosen = form.getAll(path).map((index) => field.options[Number(index)]?.[0]);
    return chosen.length || required ? chosen : undefined;
  }
  if (!text) return undefined;
  if (field.kind === "one") return field.options[Number(text)]?.[0];
  if (field.kind === "number") return /^-?[1-9]\d*$/.test(text) ? parseExactly(text) : Number(text);
  return field.kind === "text" ? text : parseExactly(text);
}
