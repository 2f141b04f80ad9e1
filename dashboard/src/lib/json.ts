/** Parses JSON and keeps long integers whole, so that a person approves the very id that a tool will get. */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  });
}

/** Indented JSON, with escapes for the characters that would hide or reorder text. */
export function pretty(value: unknown): string {
  const escape = (sign: string) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value ?? null, null, 2).replace(/[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, escape);
}

/** The text indented, if it is a JSON object or array. */
export function asJson(text: string): string | undefined {
  try {
    return /^\s*[[{]/.test(text) ? pretty(parseExactly(text)) : undefined;
  } catch {
    return undefined;
  }
}
