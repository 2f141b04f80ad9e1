//! Notices that a model is down, so that this coordinator's goals wait together rather than each retrying.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_agent::{Outage, Outages};
use muster_proto::{Failure, FailureKind};

/// One turn that fails again and again may be failing for a reason of its own.
const TURNS_TO_CONVINCE: usize = 3;
const SHORTEST_PAUSE_MS: u64 = 1000;
const LONGEST_PAUSE_MS: u64 = 30_000;
const LONGEST_HINT_MS: u64 = 60 * 60_000;

/// A model's failures since it last answered.
struct Streak {
    since_ms: u64,
    turns: BTreeSet<(String, u32)>,
}

impl Streak {
    fn pause_ms(&self, now_ms: u64) -> u64 {
        (now_ms.saturating_sub(self.since_ms) / 4).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS)
    }
}

#[derive(Default)]
pub(crate) struct Health {
    streaks: BTreeMap<String, Streak>,
    pub(crate) outages: Outages,
}

impl Health {
    pub(crate) fn answered(&mut self, model: &str) {
        if self.streaks.remove(model).is_some() {
            Arc::make_mut(&mut self.outages).remove(model);
        }
    }

    pub(crate) fn failed(&mut self, model: &str, goal: &str, turn: u32, failure: &Failure, now_ms: u64) {
        match failure.kind() {
            FailureKind::Unavailable | FailureKind::Unreachable | FailureKind::Unpaid | FailureKind::Uncertain => {}
            // It is there to say so.
            FailureKind::Overflow => return self.answered(model),
            FailureKind::Permanent | FailureKind::Lost | FailureKind::Withdrawn => return,
        }
        let streak = self.streaks.entry(model.to_owned());
        let streak = streak.or_insert_with(|| Streak { since_ms: now_ms, turns: BTreeSet::new() });
        if streak.turns.len() < TURNS_TO_CONVINCE {
            streak.turns.insert((goal.to_owned(), turn));
        }
        let pause_ms = (streak.turns.len() == TURNS_TO_CONVINCE).then(|| streak.pause_ms(now_ms));
        // A hint is meant for all who use the key.
        if let Some(pause_ms) = failure.retry_after_ms.map(|hint| hint.min(LONGEST_HINT_MS)).max(pause_ms) {
            let reason = muster_agent::text::excerpt(&failure.message, 500);
            let until_ms = (now_ms + pause_ms).max(self.outages.get(model).map_or(0, |outage| outage.until_ms));
            Arc::make_mut(&mut self.outages).insert(model.to_owned(), Outage { until_ms, reason });
        }
    }

    /// A turn tries a model that is down, so the next must wait again.
    pub(crate) fn probed(&mut self, model: &str, now_ms: u64) {
        if let Some(streak) = self.streaks.get(model)
            && let Some(outage) = Arc::make_mut(&mut self.outages).get_mut(model)
        {
            outage.until_ms = outage.until_ms.max(now_ms + streak.pause_ms(now_ms));
        }
    }
}
