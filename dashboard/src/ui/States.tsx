import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./Icon";

export function Empty({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** Shows the `code` in one of Muster's own sentences as code. */
export function Sentence({ text }: { text: string }) {
  return <span>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</span>;
}

export function Problem({ error }: { error?: Error }) {
  return error ? (
    <p class="note bad" role="alert">
      <Icon name="warning" />
      <Sentence text={error.message} />
    </p>
  ) : null;
}

/** In the place of data that has not come. */
export function Pending({ error }: { error?: Error }) {
  return error ? (
    <Empty icon="warning" title="This could not be loaded">
      <p role="alert">
        <Sentence text={error.message} /> The dashboard keeps trying.
      </p>
    </Empty>
  ) : (
    <p class="loading" role="status">
      <Icon name="running" /> Loading…
    </p>
  );
}
