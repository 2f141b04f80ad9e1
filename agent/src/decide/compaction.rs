//! Shortens a history that nears its model's window. The journal keeps all of it.

use std::fmt::Write;
use std::sync::Arc;

use muster_proto::{
    Compacted, Failure, FailureKind, Message, NodeKind, Opened, Purpose, Role, Summarising, event::Kind,
};

use super::{Stepper, child};
use crate::state::NodeId;
use crate::state::conversation::Conversation;
use crate::state::weight::Weight;
use crate::text::excerpt;

/// With less room than this an agent could not read a result and answer.
const LEAST_ROOM: u64 = 256;
const BYTES_A_WORD: usize = 8;
const MOST_SUMMARY_WORDS: usize = 1500;

/// Where the turns that stay begin. The cut never parts a call from its result.
fn kept_from(conversation: &Conversation, most_turns: usize) -> usize {
    let (mut cut, mut turns, mut tokens) = (conversation.history.len(), 0, 0);
    for (position, message) in conversation.history.iter().enumerate().skip(1).rev() {
        tokens += Weight::of(message).estimate;
        // The last turn's results have not been seen yet, so they get more room.
        if turns == most_turns || tokens > conversation.room / 16 * if turns == 0 { 9 } else { 4 } {
            break;
        }
        if message.role() == Role::Assistant {
            (cut, turns) = (position, turns + 1);
        }
    }
    cut
}

/// Plain text, which can be cut anywhere and sent to any provider.
fn transcript(messages: &[Arc<Message>]) -> String {
    let mut text = String::new();
    for message in messages {
        let speaker = match message.role() {
            Role::User => "User",
            Role::Assistant => "Agent",
            Role::Tool => "Result",
        };
        if !message.text.is_empty() {
            let _ = writeln!(text, "{speaker}: {}", message.text);
        }
        for call in &message.tool_calls {
            let _ = writeln!(text, "Agent calls {} {}", call.name, call.arguments);
        }
    }
    text
}

impl Stepper<'_> {
    /// Takes the compaction one step on: a turn that summarises the next part, or else the cut.
    pub(super) fn compact(&mut self, id: NodeId) {
        let Some(definition) = self.goal.model_agent(id) else { return };
        let conversation = &self.goal.agent(id).conversation;
        let cut = kept_from(conversation, definition.compaction.keep_turns);
        let dropped =
            if definition.compaction.summarise { transcript(&conversation.history[1..cut]) } else { String::new() };
        let start = dropped.floor_char_boundary(conversation.summary.covers);
        if start == dropped.len() {
            let digest = if cut > 1 { self.goal.digest(id, cut) } else { String::new() };
            return self.emit(Kind::Compacted(Compacted { node: id, kept_from: cut as u32, digest }));
        }
        let end = dropped.ceil_char_boundary(start.saturating_add(conversation.share(10).max(1)).min(dropped.len()));
        let input = format!(
            "The agent's task:\n{}\n\nThe summary so far:\n{}\n\nThe next part of the transcript:\n{}\n\n\
             Write the new summary, in at most {} words.",
            excerpt(&self.goal.node(id).input, conversation.share(2)),
            excerpt(&conversation.summary.text, conversation.share(2)),
            &dropped[start..end],
            (conversation.share(2) / BYTES_A_WORD).min(MOST_SUMMARY_WORDS),
        );
        let turn = child(id, NodeKind::Turn, &definition.model);
        self.emit(Kind::Summarising(Summarising { node: id, bytes: end as u64 }));
        self.open(Opened { purpose: Purpose::Summary.into(), label: "summary".to_owned(), input, ..turn });
    }

    /// The room that an agent goes on with after this turn overflowed, if there is any.
    pub(super) fn room_after(&self, turn: NodeId, fault: &Failure) -> Option<u64> {
        let node = self.goal.node(turn);
        if node.kind != NodeKind::Turn || fault.kind() != FailureKind::Overflow {
            return None;
        }
        let conversation = &self.goal.agent(node.owner).conversation;
        let refused = match node.purpose {
            Purpose::Summary => self.goal.weight_of_turn(turn).estimate,
            _ => conversation.load(),
        };
        Some(refused.min(conversation.room) / 3 * 2).filter(|&room| room >= LEAST_ROOM)
    }
}
