//! Task graphs. A model's plan and a workflow's steps are both nodes that wait for the nodes they come after.

use muster_proto::limits::{MAX_DEPTH, MAX_FAN_OUT};
use muster_proto::{NodeKind, Opened, Outcome, Started, StopReason, event::Kind, name_of};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Stepper, child, error, success};
use crate::definitions::Behaviour;
use crate::graph;
use crate::state::NodeId;
use crate::state::prompt::{fair_size, page};
use crate::text::{excerpt, suggest};

#[derive(Deserialize)]
struct Plan {
    tasks: Vec<PlannedTask>,
}

#[derive(Deserialize)]
struct PlannedTask {
    id: String,
    agent: String,
    task: String,
    #[serde(default)]
    after: Vec<String>,
}

impl Stepper<'_> {
    /// Opens `nodes` as a graph. Each comes with the labels of those it comes after.
    pub(super) fn open_graph(&mut self, nodes: Vec<(Opened, &[String])>) -> Result<(), String> {
        let shape: Vec<_> = nodes.iter().map(|(node, after)| (node.label.as_str(), *after)).collect();
        let dependencies = graph::resolve(&shape).map_err(|fault| fault.message)?;
        let first = self.goal.nodes.len();
        for ((node, _), after) in nodes.into_iter().zip(dependencies) {
            let after = after.into_iter().map(|position| (first + position) as NodeId).collect();
            self.open(Opened { planned: true, after, ..node });
        }
        Ok(())
    }

    /// All that the node comes after has finished.
    pub(super) fn start_planned(&mut self, id: NodeId) {
        let node = self.goal.node(id);
        if let Some(failed) = node.after.iter().map(|&earlier| self.goal.node(earlier)).find(|node| !node.succeeded()) {
            let outcome = error(format!("Skipped, because `{}` did not complete.", excerpt(&failed.label, 100)));
            self.finish(id, Outcome { skipped: true, ..outcome });
        } else if node.parent == Some(node.owner) {
            self.start_step(id);
        } else {
            self.emit(Kind::Started(Started { node: id, input: None }));
        }
    }

    pub(super) fn open_plan(&mut self, call: NodeId, arguments: Value) {
        if let Err(fault) = self.try_plan(call, arguments) {
            self.finish(call, error(format!("The plan was not started: {fault}")));
        }
    }

    fn try_plan(&mut self, call: NodeId, arguments: Value) -> Result<(), String> {
        let Plan { tasks } = serde_json::from_value(arguments).map_err(|fault| fault.to_string())?;
        let planner = self.goal.node(call).owner;
        if self.goal.lineage(planner).count() > MAX_DEPTH as usize {
            return Err(format!("agents may be nested {MAX_DEPTH} deep, and no deeper. Do the work yourself."));
        }
        if tasks.len() > MAX_FAN_OUT {
            return Err(format!("a plan holds at most {MAX_FAN_OUT} tasks."));
        }
        let today = self.current.agents.get(&self.goal.node(planner).name).map(|agent| &agent.behaviour);
        let allowed_today =
            |name: &&String| !matches!(today, Some(Behaviour::Model(today)) if !today.agents.contains(name));
        let listed = self.goal.model_agent(planner).into_iter().flat_map(|planner| &planner.agents);
        let team: Vec<&str> = listed.filter(allowed_today).map(String::as_str).collect();
        for task in &tasks {
            if !team.contains(&task.agent.as_str()) {
                let (agent, others) = (excerpt(&task.agent, 100), suggest(&task.agent, team));
                return Err(format!("you have no agent named `{agent}`. {others}"));
            }
            if task.task.trim().is_empty() {
                return Err(format!("the task `{}` is empty.", excerpt(&task.id, 100)));
            }
        }
        let node = |task: &PlannedTask| Opened {
            label: task.id.clone(),
            input: task.task.clone(),
            ..child(call, NodeKind::Agent, &task.agent)
        };
        self.open_graph(tasks.iter().map(|task| (node(task), task.after.as_slice())).collect())
    }

    /// Every task of the plan has finished.
    pub(super) fn report_plan(&mut self, call: NodeId) {
        let children = self.goal.node(call).children.iter().map(|&id| (id, self.goal.node(id)));
        let tasks: Vec<_> = children.filter(|(_, task)| task.is_work()).collect();
        let room = self.goal.agent(self.goal.node(call).owner).conversation.page_size() * 3 / 4;
        let shown = fair_size(tasks.iter().map(|(_, task)| task.text().len()), room);
        let mut untrusted = false;
        let mut lines = Vec::new();
        for (id, task) in tasks {
            let Some(outcome) = &task.outcome else { continue };
            untrusted |= outcome.untrusted;
            let text = page(&outcome.text, 0, shown, "result", id);
            let mut line = match outcome.reason() {
                StopReason::Completed => json!({"id": task.label, "status": "completed", "result": text}),
                _ if outcome.skipped => json!({"id": task.label, "status": "skipped", "error": text}),
                reason => json!({"id": task.label, "status": "failed", "stop_reason": name_of(reason), "error": text}),
            };
            if !outcome.files.is_empty() {
                line["files"] = outcome.files.iter().map(|file| file.handle()).collect();
            }
            lines.push(line);
        }
        self.take_result(call, Outcome { untrusted, ..success(json!({"tasks": lines}).to_string()) });
    }
}
