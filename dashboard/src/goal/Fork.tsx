import { useState } from "preact/hooks";
import { newId, post } from "../api/client";
import type { Goal, Task } from "../api/types";
import { useAction } from "../lib/hooks";
import { go, goalLink } from "../lib/route";
import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/States";

export function Fork({ goal, task, onClose }: { goal: Goal; task: Task; onClose: () => void }) {
  const [id] = useState(newId);
  const action = useAction();
  const send = async (form: FormData) => {
    const changes = Object.fromEntries([...form].filter(([, text]) => String(text).trim()));
    await post(`goals/${goal.id}/forks`, { id, at: task.id, ...changes });
    go(goalLink(id));
  };
  return (
    <Dialog title="Fork from this step" onClose={onClose}>
      <form class="stack" onSubmit={action.onSubmit(send)}>
        <p class="muted">
          A new goal takes all that came before, and goes on from here. What you leave empty stays as it was.
        </p>
        {task.kind === "call" && (
          <label>
            Result, in place of making the call
            <textarea name="result" rows={3} />
          </label>
        )}
        <label>
          Message to the first agent
          <textarea name="message" rows={2} />
        </label>
        <label>
          Other instructions
          <textarea name="instructions" rows={3} />
        </label>
        <label>
          Another model of the project
          <input name="model" />
        </label>
        <Problem error={action.error} />
        <div class="bar end">
          <button class="primary" aria-busy={action.busy}>
            Start the fork
          </button>
        </div>
      </form>
    </Dialog>
  );
}
