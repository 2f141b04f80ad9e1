import { useRef } from "preact/hooks";
import { useKeys } from "../lib/hooks";
import { Icon } from "./Icon";

export function Search({ label, value, onInput }: { label: string; value: string; onInput: (text: string) => void }) {
  const input = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => input.current?.focus() });
  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
    </div>
  );
}
