//! Finds the recorded node that a new one stands for. Their numbers can differ.

use std::sync::LazyLock;

use muster_proto::{Decision, NodeKind};
use regex::{Captures, Regex};

use super::Replay;
use crate::builtins::READ_RESULT;
use crate::state::NodeId;
use crate::text::to_value;

static HANDLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(result|input):(\d+)").expect("it is valid"));

/// But for the numbers in handles.
pub(super) fn is_same_text(recorded: &str, now: &str) -> bool {
    recorded == now || HANDLE.replace_all(recorded, "$1") == HANDLE.replace_all(now, "$1")
}

pub(super) fn is_same_input(recorded: &str, now: &str) -> bool {
    is_same_text(recorded, now) || to_value(recorded) == to_value(now)
}

impl Replay {
    /// Its parent's next recorded child. A live model may call in another order, or with other words.
    pub(super) fn find_recorded(&self, id: NodeId) -> Option<NodeId> {
        let (new, recorded) = (self.goal.node(id), &self.recording.goal);
        let parent = new.parent?;
        let siblings = &recorded.node(*self.recorded_as.get(&parent)?).children;
        let is_free = |old: &NodeId| !self.replayed_as.contains_key(old) && self.recording.is_replayed(*old);
        if !self.is_live {
            let own = &self.goal.node(parent).children;
            let before =
                own[..own.partition_point(|&sibling| sibling < id)].last().and_then(|last| self.recorded_as.get(last));
            return siblings[siblings.partition_point(|old| Some(old) <= before)..].iter().copied().find(is_free);
        }
        let is_alike = |old: &NodeId| {
            let old = recorded.node(*old);
            (old.kind, old.purpose, &old.name) == (new.kind, new.purpose, &new.name)
        };
        let has_same_input =
            |old: &NodeId| new.kind == NodeKind::Turn || is_same_input(&recorded.node(*old).input, &new.input);
        let alike = || siblings.iter().copied().filter(is_alike);
        alike()
            .filter(is_free)
            .find(has_same_input)
            .or_else(|| alike().find(is_free))
            .or_else(|| alike().find(has_same_input))
    }

    pub(super) fn with_new_handles(&self, mut decision: Decision) -> Decision {
        let renumber = |found: &Captures<'_>| {
            let new = found[2].parse().ok().and_then(|old| self.replayed_as.get(&old));
            new.map_or_else(|| found[0].to_owned(), |new| format!("{}:{new}", &found[1]))
        };
        let calls = decision.message.iter_mut().flat_map(|message| &mut message.tool_calls);
        for call in calls.filter(|call| call.name == READ_RESULT) {
            call.arguments = HANDLE.replace_all(&call.arguments, renumber).into_owned();
        }
        decision
    }
}
