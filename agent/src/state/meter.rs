//! What an agent and all beneath it have used.

use muster_proto::{Charge, Limits};

/// An agent with no `turns` limit may take this many turns of its own in a run.
pub(crate) const DEFAULT_OWN_TURNS: u64 = 50;

const GOAL_DEFAULTS: Limits = Limits {
    turns: Some(100_000),
    tokens: Some(10_000_000),
    cost_nano_usd: Some(20_000_000_000),
    time_ms: Some(24 * 60 * 60 * 1000),
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Meter {
    pub(crate) limits: Limits,
    /// Whether someone chose `limits.turns`, which then replaces [`DEFAULT_OWN_TURNS`].
    pub(crate) turns_chosen: bool,
    /// A default cost limit holds only for models that have a price.
    pub(crate) cost_chosen: bool,
    pub(crate) turns: u64,
    pub(crate) own_turns: u64,
    pub(crate) spent: Charge,
    pub(crate) reserved_tokens: u64,
    pub(crate) reserved_nano_usd: u64,
    /// The busy nodes beneath it. With none, it waits for a person, and its clock stands.
    pub(crate) busy: u32,
    elapsed_ms: u64,
    running_since: Option<u64>,
}

pub(crate) fn total_tokens(charge: &Charge) -> u64 {
    charge.input_tokens.saturating_add(charge.output_tokens)
}

impl Meter {
    pub(crate) fn for_goal() -> Self {
        Self { limits: GOAL_DEFAULTS, ..Self::default() }
    }

    pub(crate) fn set_limits(&mut self, new: Limits) {
        let old = self.limits;
        self.turns_chosen |= new.turns.is_some();
        self.cost_chosen |= new.cost_nano_usd.is_some();
        self.limits = Limits {
            turns: new.turns.or(old.turns),
            tokens: new.tokens.or(old.tokens),
            cost_nano_usd: new.cost_nano_usd.or(old.cost_nano_usd),
            time_ms: new.time_ms.or(old.time_ms),
        };
    }

    pub(crate) fn reserve(&mut self, amount: &Charge) {
        self.reserved_tokens = self.reserved_tokens.saturating_add(total_tokens(amount));
        self.reserved_nano_usd = self.reserved_nano_usd.saturating_add(amount.cost_nano_usd);
    }

    pub(crate) fn settle(&mut self, reserved: &Charge, charged: &Charge) {
        self.reserved_tokens = self.reserved_tokens.saturating_sub(total_tokens(reserved));
        self.reserved_nano_usd = self.reserved_nano_usd.saturating_sub(reserved.cost_nano_usd);
        add(&mut self.spent, charged);
    }

    pub(crate) fn run_clock(&mut self, running: bool, now_ms: u64) {
        self.elapsed_ms = self.elapsed_at(now_ms);
        self.running_since = running.then_some(now_ms);
    }

    fn elapsed_at(&self, now_ms: u64) -> u64 {
        self.elapsed_ms + self.running_since.map_or(0, |since| now_ms.saturating_sub(since))
    }

    pub(crate) fn deadline(&self) -> Option<u64> {
        Some(self.running_since?.saturating_add(self.limits.time_ms?.saturating_sub(self.elapsed_ms)))
    }

    /// What is left of each limit, whatever is reserved.
    pub(crate) fn left(&self, now_ms: u64) -> Limits {
        let left = |limit: Option<u64>, used| limit.map(|limit| limit.saturating_sub(used));
        Limits {
            turns: left(self.limits.turns, self.turns),
            tokens: left(self.limits.tokens, total_tokens(&self.spent)),
            cost_nano_usd: left(self.limits.cost_nano_usd, self.spent.cost_nano_usd),
            time_ms: left(self.limits.time_ms, self.elapsed_at(now_ms)),
        }
    }
}

/// Saturating, since a provider can report any number.
pub(super) fn add(sum: &mut Charge, more: &Charge) {
    sum.input_tokens = sum.input_tokens.saturating_add(more.input_tokens);
    sum.output_tokens = sum.output_tokens.saturating_add(more.output_tokens);
    sum.cost_nano_usd = sum.cost_nano_usd.saturating_add(more.cost_nano_usd);
    sum.unpriced |= more.unpriced;
}
