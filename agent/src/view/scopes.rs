//! The values of the variables that [`crate::variables`] names.

use muster_proto::{Accepted, EffectClass, Outcome, StopReason, api, name_of};
use serde_json::{Value, json};

use super::parse_arguments;
use crate::expression::{Scope, Variable, from_json, object, timestamp};
use crate::state::{Goal, Node, NodeId};
use crate::text::to_value;

/// A rule that is a tool is told of this many observations.
const RECENT_OBSERVATIONS: usize = 20;

fn trust(node: &Node) -> &'static str {
    if node.is_untrusted() { "untrusted" } else { "trusted" }
}

fn result(node: &Node) -> cel::Value {
    let skipped = node.outcome.as_ref().is_some_and(|outcome| outcome.skipped);
    if skipped { cel::Value::Null } else { from_json(&to_value(node.text())) }
}

impl Goal {
    /// For a rule about a call. A hook sees the call's `result` too.
    pub(crate) fn call_scope<'a>(
        &'a self,
        id: NodeId,
        effect: EffectClass,
        result: Option<&'a Outcome>,
        now_ms: u64,
    ) -> Scope<'a> {
        let call = self.node(id);
        Scope::new(move |name| match name {
            "tool" => Some(call.name.as_str().into()),
            "effect" => Some(name_of(effect).into()),
            "args" => parse_arguments(&call.input).ok().map(|arguments| from_json(&arguments).into()),
            "result" => result.map(|result| from_json(&to_value(&result.text)).into()),
            "ok" => result.map(|result| (result.reason() == StopReason::Completed).into()),
            "untrusted" if result.is_some_and(|result| result.untrusted) => Some(true.into()),
            _ => self.agent_variable(name, call.owner, now_ms),
        })
    }

    /// For an agent's `done_when` and `context`.
    pub(crate) fn agent_scope(&self, agent: NodeId, now_ms: u64) -> Scope<'_> {
        Scope::new(move |name| self.agent_variable(name, agent, now_ms))
    }

    /// For a workflow's step or output, which sees the results of `visible`.
    pub(crate) fn step_scope<'a>(&'a self, agent: NodeId, visible: &'a [NodeId], now_ms: u64) -> Scope<'a> {
        let results = |nodes: &[NodeId]| {
            object(nodes.iter().map(|&id| self.node(id)).map(|node| (node.label.as_str(), result(node))))
        };
        Scope::new(move |name| match name {
            "steps" => Some(results(visible).into()),
            "inputs" => Some(results(self.results_given(agent)).into()),
            crate::variables::WHOLE_TASK => {
                let given = self.results_given(agent).iter().map(|&earlier| self.node(earlier));
                let given = given.map(|task| format!("\n\nResult of task `{}`:\n{}", task.label, task.text()));
                Some(format!("{}{}", self.node(agent).input, given.collect::<String>()).into())
            }
            "files" => {
                let files = self.files.values().map(|(file, maker)| {
                    let mut above = std::iter::successors(*maker, |&id| self.node(id).parent).map(|id| self.node(id));
                    let step = above.find(|node| node.parent == Some(agent)).map_or("", |step| &step.label);
                    json!({"name": file.name, "handle": file.handle(), "size": file.size, "step": step})
                });
                Some(from_json(&files.collect()).into())
            }
            _ => self.agent_variable(name, agent, now_ms),
        })
    }

    /// For an agent's instructions, before the goal has begun.
    pub(crate) fn opening_scope<'a>(&'a self, accepted: &'a Accepted, agent: &'a str, now_ms: u64) -> Scope<'a> {
        Scope::new(move |name| match name {
            "agent" => Some(agent.into()),
            "caller" => Some(accepted.caller.as_str().into()),
            _ => self.goal_variable(name, accepted, now_ms),
        })
    }

    fn goal_variable(&self, name: &str, accepted: &Accepted, now_ms: u64) -> Option<Variable> {
        match name {
            "user" => Some(accepted.user.as_str().into()),
            "variables" => {
                let mut variables = self.pinned.variables.clone();
                variables.append(&mut serde_json::from_str(&accepted.variables).unwrap_or_default());
                Some(from_json(&variables.into()).into())
            }
            "now" => Some(timestamp(now_ms).into()),
            _ => None,
        }
    }

    fn agent_variable(&self, name: &str, agent: NodeId, now_ms: u64) -> Option<Variable> {
        match name {
            "agent" => Some(self.node(agent).name.as_str().into()),
            "input" => Some(from_json(&to_value(&self.node(agent).input)).into()),
            "caller" => Some(self.caller.as_str().into()),
            "untrusted" => Some(self.agent(agent).untrusted.into()),
            "observations" => {
                let agent = self.agent(agent);
                Some(agent.observations_in_cel.of(&agent.observations, |&id| observation(self.node(id))))
            }
            _ => self.goal_variable(name, &self.accepted, now_ms),
        }
    }

    /// The newest observations, without their arguments and results.
    pub(crate) fn recent_provenance(&self, agent: NodeId) -> Value {
        let all = &self.agent(agent).observations;
        let describe = |&id: &NodeId| {
            let node = self.node(id);
            let at = node.ended_ms.map(api::timestamp);
            json!({"source": node.name, "ok": node.succeeded(), "at": at, "trust": trust(node)})
        };
        all[all.len().saturating_sub(RECENT_OBSERVATIONS)..].iter().map(describe).collect()
    }
}

fn observation(call: &Node) -> cel::Value {
    object([
        ("source", call.name.as_str().into()),
        ("args", from_json(&parse_arguments(&call.input).unwrap_or_default())),
        ("result", result(call)),
        ("ok", call.succeeded().into()),
        ("at", timestamp(call.ended_ms.unwrap_or_default())),
        ("trust", trust(call).into()),
    ])
}
