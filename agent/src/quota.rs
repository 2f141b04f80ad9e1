//! Limits that hold across goals. The core says what an attempt needs of them, and the driver keeps the count.

use muster_proto::{Charge, NodeKind};

use crate::definitions::{Definitions, Rate};
use crate::state::{Goal, NodeId};

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

/// An attempt's need of one limit. It counts from the attempt's admission until `window_ms` after it is settled.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    /// The setting's place in `muster.toml`.
    pub key: String,
    pub capacity: u64,
    pub window_ms: u64,
    /// Never above `capacity`.
    pub amount: u64,
    measure: Measure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Measure {
    Calls,
    Tokens,
    Cost,
}

impl Measure {
    fn of(self, charge: &Charge) -> u64 {
        match self {
            Self::Calls => 1,
            Self::Tokens => crate::state::total_tokens(charge),
            Self::Cost => charge.cost_nano_usd,
        }
    }
}

impl Quota {
    fn new(key: String, capacity: u64, window_ms: u64, measure: Measure, expected: &Charge) -> Self {
        Self { key, capacity, window_ms, amount: measure.of(expected).min(capacity), measure }
    }

    /// What an attempt that was charged this has used.
    pub fn used(&self, charged: &Charge) -> u64 {
        self.measure.of(charged)
    }

    /// Whether an attempt has used all that it will as soon as its request has arrived.
    pub fn counts_requests(&self) -> bool {
        self.measure == Measure::Calls && self.window_ms > 0
    }

    pub(crate) fn covers(&self, need: &Self) -> bool {
        self.key == need.key && self.amount >= need.amount
    }
}

/// The slowest to free up come first, so that little is held during a long wait.
fn of_rate(section: &str, name: &str, rate: Rate, expected: &Charge) -> impl Iterator<Item = Quota> {
    let limits = [
        ("tokens_per_minute", rate.tokens_per_minute, MINUTE_MS, Measure::Tokens),
        ("requests_per_minute", rate.requests_per_minute, MINUTE_MS, Measure::Calls),
        ("requests_per_second", rate.requests_per_second, 1000, Measure::Calls),
        ("concurrent", rate.concurrent, 0, Measure::Calls),
    ];
    limits.into_iter().filter_map(move |(setting, capacity, window_ms, measure)| {
        let capacity = capacity?;
        Some(Quota::new(format!("{section}.{name}.rate.{setting}"), capacity, window_ms, measure, expected))
    })
}

impl Goal {
    /// The daily caps that an agent's turns count towards: whose each is, and its size.
    pub(crate) fn daily_caps(&self, agent: NodeId, current: &Definitions) -> Vec<(NodeId, u64)> {
        let cap = |holder| Some((holder, current.agents.get(&self.node(holder).name)?.caps.daily_cost_nano_usd?));
        let mut caps: Vec<_> = self.lineage(agent).filter_map(cap).collect();
        // One order for all, so that no two turns each hold what the other waits for.
        caps.sort_by_key(|&(holder, _)| (&self.node(holder).name, holder));
        caps.dedup_by_key(|&mut (holder, _)| &self.node(holder).name);
        caps
    }

    pub(crate) fn quotas_of_turn(&self, turn: NodeId, model: &str, worst: Charge, current: &Definitions) -> Vec<Quota> {
        let daily = self.daily_caps(self.node(turn).owner, current).into_iter().map(|(holder, capacity)| {
            let key = format!("agents.{}.caps.daily_cost_usd", self.node(holder).name);
            Quota::new(key, capacity, DAY_MS, Measure::Cost, &worst)
        });
        // Money is capped at the worst case. A rate that is overshot only earns a 429.
        let likely = Charge { input_tokens: self.weight_of_turn(turn).estimate, ..worst };
        let rate = current.models.get(model).map(|model| model.rate).unwrap_or_default();
        daily.chain(of_rate("models", model, rate, &likely)).collect()
    }

    pub(crate) fn quotas_of_call(&self, call: NodeId, current: &Definitions) -> Vec<Quota> {
        let name = &self.node(call).name;
        let rate = current.tools.get(name).map(|tool| tool.rate).unwrap_or_default();
        of_rate("tools", name, rate, &Charge::default()).collect()
    }

    /// What the attempt under way at a node counts towards.
    pub fn quotas_in_use(&self, id: NodeId, current: &Definitions) -> Vec<Quota> {
        match (self.node(id).kind, &self.node(id).tries) {
            (NodeKind::Turn, Some(tries)) => {
                self.quotas_of_turn(id, &tries.latest.model, tries.latest.reserved.unwrap_or_default(), current)
            }
            (NodeKind::Call, _) => self.quotas_of_call(id, current),
            _ => Vec::new(),
        }
    }
}
