import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, refused, token } from "./api/client";
import type { Inbox, Project } from "./api/types";
import { FleetView } from "./fleet/FleetView";
import { GoalView } from "./goal/GoalView";
import { GoalList } from "./goals/GoalList";
import { NewGoal } from "./goals/NewGoal";
import { InboxView } from "./inbox/InboxView";
import { short, words } from "./lib/format";
import { shortcutsOff, useGet, useKeys, useLoad } from "./lib/hooks";
import { go, route } from "./lib/route";
import { saved, useStore } from "./lib/store";
import { SignIn } from "./SignIn";
import { Dialog } from "./ui/Dialog";
import { Icon, IconButton } from "./ui/Icon";
import { Empty } from "./ui/States";

const theme = saved("muster.theme");

const SHORTCUTS = [
  ["g, i, f", "Goals, inbox, fleet"],
  ["n", "New goal"],
  ["/", "Search the goals, or the steps of a trace"],
  ["j, k", "Next and previous goal, step or request"],
  ["1, 2, 3, 4", "Trace, plan, conversation, events"],
  ["←, →", "Fold and unfold a step"],
  ["Esc", "Close a step or a dialog"],
  ["Ctrl+Enter", "Send a form"],
];

export function App() {
  const chosen = useStore(theme);
  const signedIn = useStore(token);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = chosen;
  }, [chosen]);
  return signedIn ? <Shell key={signedIn} /> : <SignIn />;
}

function Shell() {
  const [section = "goals", id, tab = "trace"] = useStore(route).path;
  const [dialog, setDialog] = useState<"new" | "keys">();
  const main = useRef<HTMLElement>(null);
  const inbox = useGet<Inbox>("requests?limit=1", 3000);
  const project = useLoad(`project ${!inbox.error}`, (signal) => get<Project>("project", signal), 60_000).data;
  const close = () => setDialog(undefined);
  const compose = () => setDialog("new");
  useKeys({
    g: () => go("#/goals"),
    i: () => go("#/inbox"),
    f: () => go("#/fleet"),
    n: compose,
    "?": () => setDialog("keys"),
  });
  useLayoutEffect(() => main.current?.focus(), [section, id]);
  const open = inbox.data?.total ?? 0;
  return (
    <div class="shell">
      <header class="top">
        <a class="brand" href="#/goals" title={project && `Muster ${project.version}`}>
          <img src="icon.svg" alt="Muster" width={22} height={22} />
          <span class="wide" aria-hidden="true">
            Muster
          </span>
        </a>
        <nav class="bar grow" aria-label="Sections">
          {(["goals", "inbox", "fleet"] as const).map((name) => (
            <a href={`#/${name}`} aria-current={section === name && "page"}>
              <Icon name={name} />
              {words(name)}
              {name === "inbox" && open > 0 && <span class="count">{short(open)}</span>}
            </a>
          ))}
        </nav>
        <span class="wide muted">{project?.caller}</span>
        <span class="wide">
          <IconButton name="keys" label="Keyboard shortcuts" onClick={() => setDialog("keys")} />
        </span>
        <IconButton name="theme" label="Switch between light and dark" onClick={switchTheme} />
        <IconButton name="leave" label="Sign out" onClick={signOut} />
      </header>
      <div role="status">
        {inbox.error && (
          <p class="note warn offline">
            <Icon name="running" /> {inbox.error.message} Reconnecting…
          </p>
        )}
      </div>
      <main ref={main} tabIndex={-1}>
        {section === "goals" && id ? (
          <GoalView key={id} id={encodeURIComponent(id)} tab={tab} project={project} />
        ) : section === "goals" ? (
          <GoalList project={project} onNew={compose} />
        ) : section === "inbox" ? (
          <InboxView />
        ) : section === "fleet" ? (
          <FleetView />
        ) : (
          <Empty icon="search" title="There is no such page">
            <a href="#/goals">See all goals</a>
          </Empty>
        )}
      </main>
      {dialog === "new" && <NewGoal project={project} onClose={close} />}
      {dialog === "keys" && <Shortcuts onClose={close} />}
    </div>
  );
}

function Shortcuts({ onClose }: { onClose: () => void }) {
  const isOff = useStore(shortcutsOff);
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="facts">
        {SHORTCUTS.map(([keys = "", action]) => (
          <>
            <dt>
              {keys.split(", ").map((key) => (
                <kbd>{key}</kbd>
              ))}
            </dt>
            <dd>{action}</dd>
          </>
        ))}
      </dl>
      <label class="choice">
        <input type="checkbox" checked={!isOff} onChange={() => shortcutsOff.set(isOff ? "" : "true")} />
        Use single-key shortcuts
      </label>
    </Dialog>
  );
}

/** Going back to the system's own theme follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (theme.get() || system) === "dark" ? "light" : "dark";
  theme.set(next === system ? "" : next);
}

function signOut() {
  refused.set(false);
  token.set("");
}
