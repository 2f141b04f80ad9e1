//! What a model agent has heard and said. Between compactions a history only grows, so that providers can cache it.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;
use muster_proto::{Decision, Finish, Message, Role};

use super::NodeId;
use super::brief::Brief;
use super::weight::{BYTES_A_TOKEN, Weight};

/// An agent that did and saw the very same thing this often, within its last few turns, is going in circles.
const REPEATS_IN_A_CIRCLE: usize = 6;
const TURNS_REMEMBERED: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Next {
    #[default]
    Turn,
    /// The last message is the agent's answer.
    Answer,
    /// This turn failed for good.
    Failure(NodeId),
}

/// A summary in the making. A long history is read in parts, each with the summary of those before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) text: String,
    /// How many bytes of the transcript `text` covers.
    pub(crate) covers: usize,
    pub(super) will_cover: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Conversation {
    pub(crate) brief: Arc<Brief>,
    pub(crate) history: Vec<Arc<Message>>,
    /// What joins the history at the next turn.
    pub(crate) inbox: Vec<Message>,
    /// The calls of the last turn, until all have results.
    pub(crate) round: Vec<NodeId>,
    /// The calls of its `context` tools, until all have results.
    pub(super) fetching: Vec<NodeId>,
    /// Whether those have been made since its last turn.
    pub(crate) informed: bool,
    /// What they last gave.
    pub(super) facts: String,
    pub(crate) next: Next,
    /// Of the brief, the history and the inbox.
    pub(crate) weight: Weight,
    /// The tokens that the history may come to.
    pub(crate) room: u64,
    pub(crate) summary: Summary,
    /// Whether it has been compacted since its last turn, so that doing so again would gain nothing.
    pub(super) compacted: bool,
    pub(crate) notes: IndexMap<String, String>,
    /// How often in this run its answer did not fit its `output_schema`.
    pub(crate) repairs: u32,
    recent: VecDeque<u64>,
}

impl Conversation {
    pub(super) fn new(brief: Arc<Brief>) -> Self {
        Self { weight: brief.weight, room: brief.room, brief, ..Self::default() }
    }

    /// The bytes of text that fill this many sixteenths of the room.
    pub(crate) fn share(&self, sixteenths: u64) -> usize {
        (self.room / 16).saturating_mul(sixteenths * BYTES_A_TOKEN).try_into().unwrap_or(usize::MAX)
    }

    /// The likely tokens of the history and the inbox.
    pub(crate) fn load(&self) -> u64 {
        self.weight.estimate.saturating_sub(self.brief.weight.estimate)
    }

    pub(crate) fn needs_compaction(&self) -> bool {
        !self.compacted && self.load() > self.room - self.room / 10
    }

    pub(super) fn push(&mut self, message: Message) {
        self.weight = self.weight + Weight::of(&message);
        self.history.push(Arc::new(message));
    }

    /// A person's message gives the agent something new to go on.
    pub(super) fn hear(&mut self, message: Message) {
        self.recent.clear();
        self.tell(message);
    }

    /// Tells the agent what was wrong with its last turn.
    pub(super) fn correct(&mut self, text: String) {
        let answer = self.history.last().filter(|_| self.next == Next::Answer).cloned();
        self.remember((&text, answer.as_ref().map(|answer| &answer.text)));
        self.tell(Message { text, ..Message::default() });
    }

    pub(super) fn tell(&mut self, message: Message) {
        self.weight = self.weight + Weight::of(&message);
        self.inbox.push(message);
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.inbox.is_empty()
    }

    pub(super) fn begin_turn(&mut self) {
        self.history.extend(self.inbox.drain(..).map(Arc::new));
        (self.next, self.informed, self.compacted, self.summary) = (Next::Turn, false, false, Summary::default());
    }

    pub(super) fn end_turn(&mut self, decision: &Decision) {
        let message = decision.message.clone().unwrap_or_default();
        // The provider's own count replaces the far larger bound on what was sent.
        if let Some(tokens) = decision.tokens.filter(|tokens| tokens.input > 0) {
            let sent = Weight::counted(tokens.input.saturating_add(tokens.reasoning));
            self.weight = sent + self.inbox.iter().map(Weight::of).sum();
        }
        if message.tool_calls.is_empty() {
            if message.text.trim().is_empty() {
                return;
            }
            self.next = if decision.finish() == Finish::Complete { Next::Answer } else { Next::Turn };
        }
        self.push(message);
    }

    pub(super) fn take_summary(&mut self, decision: &Decision) {
        self.summary.covers = self.summary.will_cover;
        let text = decision.message.as_ref().map_or("", |message| message.text.trim());
        if !text.is_empty() && decision.finish() != Finish::Refused {
            text.clone_into(&mut self.summary.text);
        }
    }

    pub(super) fn narrow(&mut self, room: u64) {
        (self.room, self.next, self.compacted) = (room, Next::Turn, false);
        // What did not fit is over the new room, however few tokens it seemed to be.
        self.weight.estimate = self.weight.estimate.max(self.brief.weight.estimate.saturating_add(room));
    }

    pub(super) fn compact(&mut self, first: Message, digest: &str, kept_from: usize) {
        let kept = self.history.split_off(kept_from);
        self.history.clear();
        self.weight = self.brief.weight + self.inbox.iter().map(Weight::of).sum();
        self.push(first);
        if !digest.is_empty() {
            self.push(Message { text: digest.to_owned(), ..Message::default() });
        }
        // Signed reasoning holds only after the history that it was written in.
        kept.into_iter().for_each(|message| self.push(Message { native: None, ..Arc::unwrap_or_clone(message) }));
        (self.compacted, self.summary) = (true, Summary::default());
        (self.informed, self.facts) = (false, String::new());
    }

    pub(super) fn remember(&mut self, deed: impl Hash) {
        let mut hasher = DefaultHasher::new();
        deed.hash(&mut hasher);
        self.recent.push_front(hasher.finish());
        self.recent.truncate(TURNS_REMEMBERED);
    }

    pub(super) fn start_afresh(&mut self) {
        self.recent.clear();
        (self.informed, self.repairs) = (false, 0);
        if self.next != Next::Answer {
            self.next = Next::Turn;
        }
    }

    pub(crate) fn goes_in_circles(&self) -> bool {
        self.recent.iter().filter(|deed| Some(*deed) == self.recent.front()).count() >= REPEATS_IN_A_CIRCLE
    }

    /// What the agent last said in words.
    pub(crate) fn last_words(&self) -> Option<&str> {
        let spoken = |message: &&Arc<Message>| message.role() == Role::Assistant && !message.text.is_empty();
        self.history.iter().rev().find(spoken).map(|message| message.text.as_str())
    }
}
