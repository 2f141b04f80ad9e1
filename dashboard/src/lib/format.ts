const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en");
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const timed = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const short = (amount: number) => compact.format(amount);
export const exact = (amount: number) => whole.format(amount);
export const count = (amount: number, noun: string) => `${exact(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const date = (time: string | number) => dated.format(new Date(time));
export const clock = (time: string | number) => timed.format(new Date(time));
export const words = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export function dollars(usd: number | null): string {
  if (usd === null) return "No price";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

export function bytes(size: number): string {
  if (size < 1024) return `${size} B`;
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 2 : 1))}s`;
  const seconds = Math.round(ms / 1000);
  const pair = (large: number, unit: string, small: number, next: string) => {
    const rest = Math.floor((seconds % large) / small);
    return `${Math.floor(seconds / large)}${unit}${rest ? ` ${rest}${next}` : ""}`;
  };
  if (seconds < 3600) return pair(60, "m", 1, "s");
  return seconds < 86_400 ? pair(3600, "h", 60, "m") : pair(86_400, "d", 3600, "h");
}

export function ago(time: string, now: number): string {
  const passed = now - Date.parse(time);
  return passed < 60_000 ? "just now" : `${duration(passed).split(" ")[0]} ago`;
}

const UNIT_MS: Record<string, number> = {
  ms: 1,
  s: 1e3,
  m: 6e4,
  h: 36e5,
  day: 864e5,
  month: 2_630_016e3,
  year: 31_557_600e3,
};

/** Reads a duration as the API writes it, such as `1day 2h 30ms`. */
export function milliseconds(text: string): number {
  const parts = [...text.matchAll(/(\d+)(ms|month|day|year|[smh])/g)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
