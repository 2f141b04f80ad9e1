//! The histories of the sub-agents whose turns this worker took lately, so that only what is new need be sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_proto::{HistoryPrefix, Message};

const MOST_BYTES: usize = 64 << 20;

/// A goal, and an agent's node in it.
pub(super) type HistoryKey = (String, u32);

#[derive(Default)]
pub(super) struct History {
    pub(super) name: Option<HistoryPrefix>,
    pub(super) messages: Vec<Arc<Message>>,
    pub(super) bytes: usize,
}

#[derive(Default)]
pub(super) struct Histories {
    by_key: BTreeMap<HistoryKey, (u64, History)>,
    by_age: BTreeMap<u64, HistoryKey>,
    clock: u64,
    bytes: usize,
}

impl Histories {
    /// It is taken out, so that nothing can evict it between a claim that names it and the answer.
    pub(super) fn take(&mut self, key: &HistoryKey) -> History {
        let Some((age, history)) = self.by_key.remove(key) else { return History::default() };
        self.by_age.remove(&age);
        self.bytes -= history.bytes;
        history
    }

    pub(super) fn put(&mut self, key: HistoryKey, history: History) {
        self.take(&key);
        (self.clock, self.bytes) = (self.clock + 1, self.bytes + history.bytes);
        self.by_age.insert(self.clock, key.clone());
        self.by_key.insert(key, (self.clock, history));
        while let Some(oldest) = self.by_age.values().next().filter(|_| self.bytes > MOST_BYTES).cloned() {
            self.take(&oldest);
        }
    }
}
