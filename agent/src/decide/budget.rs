//! Each attempt at a turn reserves its worst case against every limit above it, and settles on the reply.

use muster_proto::{
    Charge, Decider, EffectClass, Limits, NodeKind, Paused, Purpose, Released, Reserved, Scheduled, StopReason, Tokens,
    api, event::Kind,
};

use super::models::Choice;
use super::{Stepper, error};
use crate::definitions::{Agent, DEFAULT_POOL, Model, Price, Rate};
use crate::state::{DEFAULT_OWN_TURNS, NodeId, Phase, ROOT, total_tokens};

/// A turn that could say less than this is not worth its input.
const LEAST_OUTPUT_TOKENS: u64 = 16;
/// An advance allows this much for the results that the turn will be shown.
const ADVANCE_TOKENS: u64 = 8192;
const ADVANCE_TOKENS_A_CALL: u64 = 512;

enum Obstacle {
    /// Other turns hold what it needs.
    Reservations,
    Limit(NodeId, StopReason),
    /// It could not fit under this agent's daily cap on any day.
    DailyCap(NodeId),
}

fn nano_usd(tokens: u64, usd_a_million: f64) -> u64 {
    (tokens as f64 * usd_a_million * 1e3).ceil() as u64
}

fn worst_case(price: Option<Price>, input_tokens: u64, output_tokens: u64) -> Charge {
    let cost = |price: Price| {
        let dearest_input = price.input.max(price.cache_write).max(price.cache_read);
        nano_usd(input_tokens, dearest_input).saturating_add(nano_usd(output_tokens, price.output))
    };
    Charge { input_tokens, output_tokens, cost_nano_usd: price.map_or(0, cost), unpriced: price.is_none() }
}

fn actual(price: Option<Price>, tokens: Tokens) -> Charge {
    let cost = |price: Price| {
        let fresh = tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write);
        let parts = [
            nano_usd(fresh, price.input),
            nano_usd(tokens.cache_read, price.cache_read),
            nano_usd(tokens.cache_write, price.cache_write),
            nano_usd(tokens.output, price.output),
        ];
        parts.into_iter().fold(0, u64::saturating_add)
    };
    Charge { cost_nano_usd: price.map_or(0, cost), ..worst_case(price, tokens.input, tokens.output) }
}

impl Stepper<'_> {
    /// Usage that the provider did not report is charged in full.
    pub(super) fn charge_for(&self, turn: NodeId, tokens: Option<Tokens>) -> Charge {
        let Some(latest) = self.goal.node(turn).tries.as_ref().map(|tries| &tries.latest) else {
            return Charge::default();
        };
        match tokens.filter(|tokens| tokens.input > 0 && !latest.model.is_empty()) {
            Some(tokens) => actual(self.model(&latest.model).and_then(|model| model.price), tokens),
            None => latest.reserved.unwrap_or_default(),
        }
    }

    /// The turn has no attempt under way.
    pub(super) fn advance_turn(&mut self, id: NodeId) {
        if !self.goal.node(id).awaits_budget && !self.try_turn(id) {
            self.goal.node_mut(id).awaits_budget = true;
            self.goal.awaiting_budget.push_back(id);
        }
    }

    pub(super) fn wake_turns_awaiting_budget(&mut self) {
        while let Some(&id) = self.goal.awaiting_budget.front() {
            let wanted = self.goal.node(id).outcome.is_none() && self.goal.halt_over(id).is_none();
            if wanted && !self.try_turn(id) {
                return;
            }
            self.goal.awaiting_budget.pop_front();
            self.goal.node_mut(id).awaits_budget = false;
        }
    }

    /// False if it must wait for other turns to settle.
    fn try_turn(&mut self, id: NodeId) -> bool {
        let agent = self.goal.node(id).owner;
        if self.goal.paused.is_some() || self.stop_if_out_of_time(id) {
            return true;
        }
        let is_new = self.goal.node(id).tries.is_none() && self.goal.node(id).purpose == Purpose::Work;
        if self.goal.model_agent(agent).is_some_and(|agent| agent.external) {
            // What it spends on models of its own is out of sight, so only turns and time bind it.
            match self.check_turns(agent, is_new) {
                Err(Obstacle::Limit(holder, reason)) => self.reach_limit(holder, reason),
                _ => {
                    self.enqueue_turn(Scheduled { node: id, reserved: Some(Charge::default()), ..Scheduled::default() })
                }
            }
            return true;
        }
        let (name, model) = match self.choose_model(id) {
            Choice::Model(name, model) => (name, model),
            Choice::Parked => return true,
            Choice::None => {
                self.finish(id, error("The agent has no model left that is defined."));
                return true;
            }
        };
        let input_tokens = self.goal.weight_of_turn(id).bound;
        match self.check_turns(agent, is_new).and_then(|()| self.afford(agent, &model, input_tokens)) {
            Err(Obstacle::Reservations) => return false,
            Err(Obstacle::Limit(holder, reason)) => self.reach_limit(holder, reason),
            Err(Obstacle::DailyCap(holder)) => {
                let name = &self.goal.node(holder).name;
                let detail = format!("The next turn alone could cost more than `caps.daily_cost_usd` of `{name}`.");
                self.stop_at_limit(holder, StopReason::CostLimit, detail);
            }
            Ok(reserved) if self.is_admitted(id, self.goal.quotas_of_turn(id, &name, reserved, self.current)) => {
                self.schedule_turn(id, name, reserved);
            }
            Ok(_) => {}
        }
        true
    }

    fn schedule_turn(&mut self, id: NodeId, model: String, reserved: Charge) {
        let agent = self.goal.node(id).owner;
        self.note_probe(&model);
        let scheduled = Scheduled { node: id, model, reserved: Some(reserved), ..Scheduled::default() };
        if agent == ROOT {
            let covered = self.goal.agent(agent).advance.is_some_and(|advance| {
                total_tokens(&advance) >= total_tokens(&reserved) && advance.cost_nano_usd >= reserved.cost_nano_usd
            });
            let (started, scheduled_and_claimed) = (self.run_here(scheduled), 2);
            self.deferrable_events += if started && covered { scheduled_and_claimed } else { 0 };
        } else {
            self.enqueue_turn(scheduled);
        }
    }

    fn enqueue_turn(&mut self, scheduled: Scheduled) {
        let agent = self.goal.node(scheduled.node).owner;
        let is_external = |agent: &Agent| agent.with_model().is_some_and(|agent| agent.external);
        let (own, today) = (self.goal.definition(agent), self.current.agents.get(&self.goal.node(agent).name));
        let pool = match today.filter(|today| is_external(today) == is_external(own)) {
            Some(today) => &today.pool,
            None if is_external(own) => &own.pool,
            None => DEFAULT_POOL,
        };
        self.enqueue(Scheduled { pool: pool.to_owned(), ..scheduled });
    }

    fn check_turns(&self, agent: NodeId, is_new: bool) -> Result<(), Obstacle> {
        let spent = |&holder: &NodeId| {
            let meter = &self.goal.agent(holder).meter;
            let by_default = holder == agent && !meter.turns_chosen && meter.own_turns >= DEFAULT_OWN_TURNS;
            by_default || meter.left(self.now_ms).turns == Some(0)
        };
        let holder = self.goal.lineage(agent).filter(spent).last().filter(|_| is_new);
        holder.map_or(Ok(()), |holder| Err(Obstacle::Limit(holder, StopReason::TurnLimit)))
    }

    /// The worst case of a turn, with its output cap lowered to what the limits leave.
    fn afford(&self, agent: NodeId, model: &Model, input_tokens: u64) -> Result<Charge, Obstacle> {
        let meters = || self.goal.lineage(agent).map(|holder| (holder, &self.goal.agent(holder).meter));
        let input_cost = worst_case(model.price, input_tokens, 0).cost_nano_usd;
        let bought_by = |nano: u64| match nano.checked_sub(input_cost).zip(model.price) {
            Some((rest, price)) => rest.checked_div(nano_usd(1, price.output)).unwrap_or(u64::MAX),
            None => 0,
        };
        let mut cap = (model.max_output_tokens, Obstacle::Limit(ROOT, StopReason::TokenLimit));
        // On a tie the outer limit is named, since raising an inner one would not help.
        let mut lower = |tokens: Option<u64>, obstacle| {
            if let Some(tokens) = tokens.filter(|&tokens| tokens <= cap.0) {
                cap = (tokens, obstacle);
            }
        };
        for (holder, meter) in meters() {
            let left = meter.left(self.now_ms);
            let by_tokens = left.tokens.map(|left| left.saturating_sub(input_tokens));
            lower(by_tokens, Obstacle::Limit(holder, StopReason::TokenLimit));
            lower(model.price.and(left.cost_nano_usd).map(bought_by), Obstacle::Limit(holder, StopReason::CostLimit));
        }
        for (holder, capacity) in self.goal.daily_caps(agent, self.current) {
            lower(model.price.map(|_| bought_by(capacity)), Obstacle::DailyCap(holder));
        }
        if cap.0 < LEAST_OUTPUT_TOKENS.min(model.max_output_tokens) {
            return Err(cap.1);
        }
        let amount = worst_case(model.price, input_tokens, cap.0);
        let fits = |left: Option<u64>, held: u64, more: u64| {
            left.is_none_or(|left| held == 0 || held.saturating_add(more) <= left)
        };
        let all_fit = meters().all(|(_, meter)| {
            let left = meter.left(self.now_ms);
            fits(left.tokens, meter.reserved_tokens, total_tokens(&amount))
                && fits(left.cost_nano_usd, meter.reserved_nano_usd, amount.cost_nano_usd)
        });
        if all_fit { Ok(amount) } else { Err(Obstacle::Reservations) }
    }

    /// True if the time of an agent that `id` counts towards has just been found to be up.
    pub(super) fn stop_if_out_of_time(&mut self, id: NodeId) -> bool {
        let known = self.goal.paused.as_ref().is_some_and(|paused| paused.reason() == StopReason::TimeLimit);
        let is_out = |&agent: &NodeId| !known && self.goal.agent(agent).meter.left(self.now_ms).time_ms == Some(0);
        let holder = self.goal.lineage(id).filter(is_out).last();
        holder.inspect(|&holder| self.reach_limit(holder, StopReason::TimeLimit)).is_some()
    }

    fn reach_limit(&mut self, holder: NodeId, reason: StopReason) {
        let meter = &self.goal.agent(holder).meter;
        let api::Limits { turns, tokens, cost_usd, time } = Limits::into(meter.limits);
        let who = if holder == ROOT { "The goal".to_owned() } else { format!("`{}`", self.goal.node(holder).name) };
        let detail = match reason {
            StopReason::TurnLimit if meter.left(self.now_ms).turns != Some(0) => format!(
                "`{}` took {DEFAULT_OWN_TURNS} turns, the most that an agent takes unless `limits.turns` is set.",
                self.goal.node(holder).name
            ),
            StopReason::TurnLimit if turns == Some(1) => format!("{who} reached its limit of 1 turn."),
            StopReason::TurnLimit => format!("{who} reached its limit of {} turns.", turns.unwrap_or_default()),
            StopReason::TokenLimit => format!(
                "{who} has used {} of its {} tokens, and the next turn could need more than the rest.",
                total_tokens(&meter.spent),
                tokens.unwrap_or_default()
            ),
            StopReason::CostLimit => format!(
                "{who} has spent ${} of its ${}, and the next turn could cost more than the rest.",
                meter.spent.cost_nano_usd as f64 / api::NANO_USD,
                cost_usd.unwrap_or_default()
            ),
            _ => format!("{who} reached its time limit of {}.", time.unwrap_or_default()),
        };
        self.stop_at_limit(holder, reason, detail);
    }

    /// A sub-agent ends at its limit, and its parent goes on. The goal pauses at its own, to go on when it is raised.
    fn stop_at_limit(&mut self, holder: NodeId, reason: StopReason, detail: String) {
        if holder == ROOT {
            self.emit(Kind::Paused(Paused { reason: reason.into(), detail }));
        } else {
            self.halt(holder, reason, detail, Decider::default());
        }
    }

    /// If the first agent has just queued calls that are all safe to repeat, its next turn is reserved in the same
    /// write. Nothing else runs in the goal meanwhile, so no other turn needs to reckon with the advance.
    pub(super) fn reserve_advance(&mut self) {
        let root = self.goal.agent(ROOT);
        let round = &root.conversation.round;
        let just_queued = |&call: &NodeId| {
            let node = self.goal.node(call);
            let repeatable = node.tries.as_ref().is_some_and(|tries| tries.latest.effect() != EffectClass::Write);
            node.kind == NodeKind::Call && node.phase() == Phase::Queued && repeatable
        };
        let decided_now =
            matches!(self.step.entry.events.first().and_then(|event| event.kind.as_ref()), Some(Kind::Decided(_)));
        if !decided_now || round.is_empty() || root.advance.is_some() || !round.iter().all(just_queued) {
            return;
        }
        let allowance = ADVANCE_TOKENS + ADVANCE_TOKENS_A_CALL * round.len() as u64;
        let input_tokens = root.conversation.weight.bound.saturating_add(allowance);
        // A turn that must first be admitted starts in a later step, for which the advance would be no use.
        let is_free =
            |model: &Model| model.rate == Rate::default() && self.goal.daily_caps(ROOT, self.current).is_empty();
        let model = self.models_of(ROOT).first().and_then(|name| self.model(name)).filter(is_free);
        let amount = model.and_then(|model| self.afford(ROOT, &model, input_tokens).ok());
        // A crash forfeits the advance, so it is taken only where that leaves most of the budget.
        let left = root.meter.left(self.now_ms);
        let small = |amount: &Charge| {
            left.tokens.is_none_or(|left| total_tokens(amount) <= left / 10)
                && left.cost_nano_usd.is_none_or(|left| amount.cost_nano_usd <= left / 10)
        };
        if let Some(amount) = amount.filter(small) {
            self.emit(Kind::Reserved(Reserved { node: ROOT, amount: Some(amount) }));
        }
    }

    pub(super) fn release_advance(&mut self, forfeited: bool) {
        if self.goal.agent(ROOT).advance.is_some() && self.goal.node(ROOT).outcome.is_none() {
            self.emit(Kind::Released(Released { node: ROOT, forfeited }));
        }
    }
}
