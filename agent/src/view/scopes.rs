//! The values of the variables that [`crate::variables`] names.

use muster_proto::{EffectClass, NodeKind, Outcome, StopReason, api, name_of};
use serde_json::{Value, json};

use super::parse_arguments;
use crate::expression::{Scope, from_json, object, timestamp};
use crate::state::{Goal, Node, NodeId};
use crate::text::to_value;

/// A rule that is a tool is told of this many observations.
const RECENT_OBSERVATIONS: usize = 20;

fn trust(node: &Node) -> &'static str {
    if node.outcome.as_ref().is_some_and(|outcome| outcome.untrusted) { "untrusted" } else { "trusted" }
}

fn result(node: &Node) -> cel::Value {
    let skipped = node.outcome.as_ref().is_some_and(|outcome| outcome.skipped);
    if skipped { cel::Value::Null } else { from_json(&to_value(node.text())) }
}

impl Goal {
    /// For a rule about a call, or an agent's `done_when`.
    pub(crate) fn scope(&self, id: NodeId, now_ms: u64) -> Scope<'_> {
        self.scope_with_result(id, now_ms, None)
    }

    pub(crate) fn scope_with_result<'a>(&'a self, id: NodeId, now_ms: u64, outcome: Option<&'a Outcome>) -> Scope<'a> {
        let node = self.node(id);
        let agent = if node.kind == NodeKind::Agent { id } else { node.owner };
        Scope::new(move |name| match name {
            "tool" => Some(node.name.as_str().into()),
            "effect" => {
                Some(name_of(self.pinned.tools.get(&node.name).map_or(EffectClass::Read, |tool| tool.effect)).into())
            }
            "args" => parse_arguments(&node.input).ok().as_ref().map(from_json),
            "result" => outcome.map(|outcome| from_json(&to_value(&outcome.text))),
            "ok" => outcome.map(|outcome| (outcome.reason() == StopReason::Completed).into()),
            "untrusted" => {
                Some((self.agent(agent).untrusted || outcome.is_some_and(|outcome| outcome.untrusted)).into())
            }
            "observations" => Some(self.observations(agent).into_iter().map(observation).collect::<Vec<_>>().into()),
            _ => self.agent_variable(name, agent, now_ms),
        })
    }

    /// For a workflow's step or output, which sees the results of `visible`.
    pub(crate) fn step_scope<'a>(&'a self, agent: NodeId, visible: &'a [NodeId], now_ms: u64) -> Scope<'a> {
        let results = |nodes: &[NodeId]| {
            object(nodes.iter().map(|&id| self.node(id)).map(|node| (node.label.as_str(), result(node))))
        };
        Scope::new(move |name| match name {
            "steps" => Some(results(visible)),
            "inputs" => Some(results(&self.node(agent).after)),
            "files" => {
                let files = self.files.values().map(|(file, maker)| {
                    let mut above = std::iter::successors(*maker, |&id| self.node(id).parent).map(|id| self.node(id));
                    let step = above.find(|node| node.parent == Some(agent)).map_or("", |step| &step.label);
                    json!({"name": file.name, "handle": file.handle(), "size": file.size, "step": step})
                });
                Some(from_json(&files.collect()))
            }
            _ => self.agent_variable(name, agent, now_ms),
        })
    }

    fn agent_variable(&self, name: &str, agent: NodeId, now_ms: u64) -> Option<cel::Value> {
        match name {
            "agent" => Some(self.node(agent).name.as_str().into()),
            "input" => Some(from_json(&to_value(&self.node(agent).input))),
            "caller" => Some(self.accepted.caller.as_str().into()),
            "now" => Some(timestamp(now_ms)),
            _ => None,
        }
    }

    /// The results of the tools that an agent and its sub-agents have called, oldest first.
    fn observations(&self, agent: NodeId) -> Vec<&Node> {
        let (mut found, mut rest) = (Vec::new(), self.node(agent).children.clone());
        while let Some(id) = rest.pop() {
            let node = self.node(id);
            rest.extend(&node.children);
            if node.kind == NodeKind::Call && node.is_work() && node.outcome.is_some() {
                found.push((node.ended_ms, id));
            }
        }
        found.sort_unstable();
        found.into_iter().map(|(_, id)| self.node(id)).collect()
    }

    /// The newest observations, without their arguments and results.
    pub(crate) fn recent_provenance(&self, agent: NodeId) -> Value {
        let all = self.observations(agent);
        let describe = |node: &&Node| {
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
