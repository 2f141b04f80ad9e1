//! What an agent that did not complete has found, and what it has left to do.

use muster_proto::{NodeKind, StopReason};

use crate::builtins;
use crate::state::{Goal, NodeId};
use crate::text::excerpt;

const MOST_LINES: usize = 50;
const LINE_BYTES: usize = 500;

impl Goal {
    /// Empty if there is nothing to say.
    pub(crate) fn progress(&self, agent: NodeId) -> String {
        let (mut found, mut left) = (Vec::new(), Vec::new());
        let mut rest: Vec<NodeId> = self.node(agent).children.iter().rev().copied().collect();
        while let Some(id) = rest.pop() {
            let node = self.node(id);
            let is_group = node.kind == NodeKind::Each || node.name == builtins::DELEGATE;
            let undone = node.outcome.as_ref().is_none_or(|outcome| {
                outcome.reason() == StopReason::Cancelled || (outcome.skipped && !node.succeeded())
            });
            if !node.is_work() || [builtins::GIVE_UP, builtins::READ_RESULT].contains(&node.name.as_str()) {
                continue;
            }
            if is_group || !node.succeeded() {
                rest.extend(node.children.iter().rev());
            }
            if undone && !(is_group && node.started_ms.is_some()) {
                left.push(id);
            } else if node.succeeded() && !is_group && node.started_ms.is_some() {
                found.push(id);
            }
        }
        let mut text = String::new();
        if let Some(words) = self.agent(agent).conversation.last_words() {
            text = format!("Last said: {}\n\n", excerpt(words, 4 * LINE_BYTES));
        }
        text += &self.section("Found so far:", &found);
        if left.is_empty() && !text.is_empty() {
            text += "Left to do:\n- Work out the answer from here.";
        }
        (text + &self.section("Left to do:", &left)).trim_end().to_owned()
    }

    fn section(&self, heading: &str, nodes: &[NodeId]) -> String {
        if nodes.is_empty() {
            return String::new();
        }
        let hidden = nodes.len().saturating_sub(MOST_LINES);
        let mut lines = vec![heading.to_owned()];
        lines.extend((hidden > 0).then(|| format!("- {hidden} earlier tasks, which `muster show` lists")));
        lines.extend(nodes[hidden..].iter().map(|&id| self.node(id)).map(|node| {
            let input = if node.input.is_empty() { &node.label } else { &node.input };
            let result =
                if node.succeeded() { format!(": {}", excerpt(node.text(), LINE_BYTES)) } else { String::new() };
            format!("- {} {}{result}", node.name, excerpt(input, LINE_BYTES / 4))
        }));
        lines.join("\n") + "\n\n"
    }
}
