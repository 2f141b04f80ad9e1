//! Which model takes a turn, and what follows when one fails: retry, fall back, park, shorten or give up.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_proto::{Failure, FailureKind};

use super::Stepper;
use super::attempts::{FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS};
use crate::definitions::{Behaviour, Model};
use crate::state::{NodeId, Wait};

/// Each such attempt may be billed, so they are few, and far enough apart to outlast an outage of an hour.
const MOST_DOUBTFUL_RETRIES: u32 = 20;
const LONGEST_DOUBTFUL_BACKOFF_MS: u64 = 15 * 60_000;
const FAIL_FAST_RETRIES: u32 = 2;
/// A parked turn looks this often whether another goal has found its model back.
const LOOK_AGAIN_MS: u64 = 2000;
const LOOK_AGAIN_JITTER_MS: u64 = 250;

/// A model that has been failing other turns. After `until_ms`, one turn may try it.
#[derive(Clone, Debug)]
pub struct Outage {
    pub until_ms: u64,
    /// The provider's last words.
    pub reason: String,
}

/// By model.
pub type Outages = Arc<BTreeMap<String, Outage>>;

pub(super) enum Choice {
    Model(String, Model),
    Parked,
    None,
}

impl Stepper<'_> {
    /// A model is where today's config says it is, and costs what it costs today.
    pub(super) fn model(&self, name: &str) -> Option<Model> {
        let pinned = self.goal.pinned.models.get(name);
        let model = self.current.models.get(name).or(pinned)?;
        Some(Model { price: model.price.or(pinned.and_then(|pinned| pinned.price)), ..model.clone() })
    }

    /// The agent's own models that still exist or, if none does, those that it has today.
    pub(super) fn models_of(&self, agent: NodeId) -> Vec<&str> {
        let own = || self.goal.model_agent(agent).into_iter().flat_map(|agent| agent.models());
        let kept: Vec<&str> = own().filter(|name| self.current.models.contains_key(*name)).collect();
        match self.current.agents.get(&self.goal.node(agent).name).map(|today| &today.behaviour) {
            _ if !kept.is_empty() => kept,
            Some(Behaviour::Model(today)) => today.models().collect(),
            _ => own().collect(),
        }
    }

    /// The models that a turn may still use, each with the time from which it may.
    fn prospects(&self, turn: NodeId) -> impl Iterator<Item = (&str, u64)> {
        let node = self.goal.node(turn);
        self.models_of(node.owner).into_iter().filter_map(move |name| {
            let failed = node.tries.as_ref().and_then(|tries| tries.models_back_at_ms.get(name));
            Some((name, failed.copied().unwrap_or(Some(0))?))
        })
    }

    fn fails_fast(&self) -> bool {
        self.goal.accepted.fail_fast && !self.goal.has_spent()
    }

    /// The first model that is neither resting from this turn nor down. With none, the turn is parked.
    pub(super) fn choose_model(&mut self, turn: NodeId) -> Choice {
        let outage = |name: &str| self.outages.get(name).filter(|_| !self.fails_fast());
        let free_at = |(name, at_ms): (&'_ str, u64)| outage(name).map_or(0, |outage| outage.until_ms).max(at_ms);
        // Of those that are free now, the first.
        let best = self.prospects(turn).min_by_key(|&prospect| free_at(prospect).max(self.now_ms));
        let Some((name, at_ms)) = best.map(|prospect| (prospect.0.to_owned(), free_at(prospect))) else {
            return Choice::None;
        };
        if at_ms <= self.now_ms {
            return self.model(&name).map_or(Choice::None, |model| Choice::Model(name, model));
        }
        let reason = outage(&name).map_or("", |outage| &outage.reason);
        let note = format!("It waits for the model `{name}` to be back. {reason}").trim_end().to_owned();
        let look_at_ms = at_ms
            .min(self.now_ms.saturating_add(LOOK_AGAIN_MS))
            .saturating_add(self.jitter(turn, LOOK_AGAIN_JITTER_MS));
        self.goal.waits.insert(turn, Wait::Outage(note));
        self.goal.set_timer(turn, Some(look_at_ms));
        Choice::Parked
    }

    /// One turn tries a model that was down, and the rest wait for its news.
    pub(super) fn note_probe(&mut self, model: &str) {
        if self.outages.contains_key(model) {
            let until_ms = self.now_ms.saturating_add(LOOK_AGAIN_MS);
            Arc::make_mut(&mut self.outages).entry(model.to_owned()).and_modify(|outage| outage.until_ms = until_ms);
        }
    }

    /// Whether the turn may use the model that just failed it again, and the most that its backoff may come to.
    pub(super) fn retry_of_model(&self, turn: NodeId, fault: &Failure) -> (bool, u64) {
        let (faults, doubts) = self.goal.node(turn).tries.as_ref().map_or((0, 0), |tries| (tries.faults, tries.doubts));
        let again = match fault.kind() {
            FailureKind::Unavailable => true,
            FailureKind::Unreachable => !self.fails_fast() || faults < FAIL_FAST_RETRIES,
            FailureKind::Unpaid => !self.fails_fast(),
            FailureKind::Uncertain => doubts < MOST_DOUBTFUL_RETRIES,
            FailureKind::Permanent | FailureKind::Overflow | FailureKind::Lost | FailureKind::Withdrawn => false,
        };
        let stretch = if fault.kind() == FailureKind::Uncertain { doubts.min(MOST_DOUBTFUL_RETRIES) } else { 0 };
        (again, (FIRST_BACKOFF_MS << stretch).clamp(LONGEST_BACKOFF_MS, LONGEST_DOUBTFUL_BACKOFF_MS))
    }

    /// When a model other than the one that just failed the turn can take it, if any can.
    pub(super) fn fallback_at_ms(&self, turn: NodeId) -> Option<u64> {
        let failed = &self.goal.node(turn).tries.as_ref()?.latest.model;
        self.prospects(turn).filter(|(name, _)| name != failed).map(|(_, at_ms)| at_ms.max(self.now_ms)).min()
    }
}
