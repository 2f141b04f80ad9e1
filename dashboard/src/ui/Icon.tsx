const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Z";

const PATHS = {
  goals: `${RING}M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5Z`,
  inbox: "M2 9l2-6h8l2 6v4H2ZM2 9h3.5l1 1.5h3l1-1.5H14",
  fleet: "M2 3h12v4H2ZM2 9h12v4H2ZM4.5 5h.01M4.5 11h.01",
  agent: "M3 5.5h10V13H3ZM8 5.5V2.5M6 8.5v1.5M10 8.5v1.5",
  turn: "M8 2l1.5 4.5L14 8l-4.5 1.5L8 14l-1.5-4.5L2 8l4.5-1.5Z",
  call: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  each: "M8 2.5 14 6 8 9.5 2 6ZM2 10l6 3.5 6-3.5",
  notice: "M14 2 2 7l5 2 2 5ZM14 2 7 9",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5ZM3 14a5 4.5 0 0 1 10 0",
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  running: "M8 2a6 6 0 1 1-6 6",
  clock: `${RING}M8 5v3l2 1.5`,
  stopped: `${RING}M6.5 6v4M9.5 6v4`,
  cancelled: `${RING}M4 12l8-8`,
  warning: "M8 2.5 14.5 13.5h-13ZM8 6.5v3M8 11.5h.01",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  chevron: "M6 4l4 4-4 4",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.5 10.5 14 14",
  file: "M4 2h5l3 3v9H4ZM9 2v3h3",
  outside: "M7 3H3v10h10V9M10 2.5h3.5V6M13.5 2.5 8 8",
  theme: "M13.5 9.5a6 6 0 1 1-7-7 5 5 0 0 0 7 7Z",
  keys: "M1.5 4h13v8h-13ZM5 9.5h6M4.5 6.5h.01M8 6.5h.01M11.5 6.5h.01",
  leave: "M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8h-7",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton({ name, label, onClick }: { name: IconName; label: string; onClick: () => void }) {
  return (
    <button type="button" class="quiet square" aria-label={label} title={label} onClick={onClick}>
      <Icon name={name} />
    </button>
  );
}
