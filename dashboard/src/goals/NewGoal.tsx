import { useState } from "preact/hooks";
import { newId, post, upload } from "../api/client";
import type { Goal, Project } from "../api/types";
import { submitOnCtrlEnter, useAction } from "../lib/hooks";
import { go, goalLink } from "../lib/route";
import { Dialog } from "../ui/Dialog";
import { Attachments, LimitFields, readLimits } from "../ui/Fields";
import { Problem } from "../ui/States";

export function NewGoal({ project, onClose }: { project?: Project; onClose: () => void }) {
  const [id] = useState(newId);
  const [files, setFiles] = useState<File[]>([]);
  const [chosen, choose] = useState<string>();
  const agent = chosen ?? project?.default_agent ?? project?.agents[0]?.name;
  const action = useAction();
  const submit = async (form: FormData) => {
    const constraints = String(form.get("constraints"))
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    const body = {
      id,
      agent,
      input: form.get("input"),
      constraints,
      limits: readLimits(form),
      files: await upload(files),
    };
    go(goalLink((await post<Goal>("goals", body)).id, "conversation"));
    onClose();
  };
  return (
    <Dialog title="New goal" onClose={onClose}>
      <form class="stack" onSubmit={action.onSubmit(submit)} onKeyDown={submitOnCtrlEnter}>
        <label>
          What should be done?
          <textarea name="input" class="tall" required autofocus />
        </label>
        <label>
          Agent
          <select value={agent} onChange={(event) => choose(event.currentTarget.value)}>
            {project?.agents.map(({ name, description }) => (
              <option value={name}>{description ? `${name}: ${description.slice(0, 80)}` : name}</option>
            ))}
          </select>
        </label>
        <details>
          <summary>Limits and constraints</summary>
          <div class="stack">
            <LimitFields />
            <label>
              Constraints for every agent, one a line
              <textarea name="constraints" />
            </label>
          </div>
        </details>
        <Problem error={action.error} />
        <div class="bar">
          <Attachments files={files} onChange={setFiles} />
          <button class="primary" aria-busy={action.busy}>
            Start goal
          </button>
        </div>
      </form>
    </Dialog>
  );
}
