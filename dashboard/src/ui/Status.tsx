import type { Status, TaskState } from "../api/types";
import { words } from "../lib/format";
import { Icon, type IconName } from "./Icon";

type State = Status | TaskState;

const LOOKS: Record<State, [tone: string, IconName]> = {
  running: ["busy", "running"],
  waiting: ["warn", "person"],
  completed: ["good", "done"],
  done: ["good", "done"],
  stopped: ["warn", "stopped"],
  failed: ["bad", "failed"],
  cancelled: ["idle", "cancelled"],
  skipped: ["idle", "cancelled"],
  planned: ["idle", "clock"],
  queued: ["idle", "clock"],
  retrying: ["warn", "clock"],
  blocked: ["warn", "stopped"],
};

export const tone = (state: State) => LOOKS[state][0];

export function Badge({ state }: { state: State }) {
  return (
    <span class={`badge ${tone(state)}`}>
      <Icon name={LOOKS[state][1]} />
      {words(state)}
    </span>
  );
}

export function Mark({ state }: { state: State }) {
  return (
    <span class={`mark ${tone(state)}`} role="img" aria-label={state} title={words(state)}>
      <Icon name={LOOKS[state][1]} />
    </span>
  );
}

export function Meter({ share }: { share: number }) {
  return (
    <span class={`meter ${share >= 0.9 ? "warn" : "busy"}`} aria-hidden="true">
      <span style={{ width: `${share > 0 ? Math.min(100, Math.max(2, share * 100)) : 0}%` }} />
    </span>
  );
}
