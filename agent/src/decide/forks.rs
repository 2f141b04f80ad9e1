//! A fork: the events of another goal up to one of its tasks, and then a change of course.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_proto::{
    Decider, DeciderKind, EffectClass, Entry, Forked, Limits, Messaged, NodeKind, Outcome, StopReason, Trace, api,
    event::Kind,
};

use super::{Context, Refusal, Stepper, failure, success};
use crate::Definitions;
use crate::definitions::Behaviour;
use crate::state::{Goal, Node, NodeId, ROOT};
use crate::text::{excerpt, suggest};

pub struct ForkOrder {
    pub id: String,
    pub changes: api::NewFork,
    pub limits: Option<Limits>,
    pub caller: String,
    pub nonce: String,
    pub trace: Trace,
}

pub struct Fork {
    pub goal: Goal,
    pub entries: Vec<Entry>,
}

/// The node that an event sets to work, or ends.
fn moves(event: &Kind) -> Option<NodeId> {
    match event {
        Kind::Opened(opened) => opened.parent,
        Kind::Scheduled(scheduled) => Some(scheduled.node),
        Kind::Suspended(suspended) => Some(suspended.node),
        Kind::Asked(asked) => Some(asked.node),
        Kind::Finished(finished) => Some(finished.node),
        _ => None,
    }
}

fn events(entries: &[Entry]) -> impl Iterator<Item = &Kind> {
    entries.iter().flat_map(|entry| &entry.events).filter_map(|event| event.kind.as_ref())
}

/// Whether it may have changed the world.
fn has_acted(node: &Node) -> bool {
    node.kind == NodeKind::Call && node.tries.as_ref().is_some_and(|tries| tries.latest.effect() != EffectClass::Read)
}

impl Goal {
    /// `entries` are this goal's own. The fork has no attempt under way: whoever adopts it makes them.
    pub fn fork(&self, entries: &[Entry], order: ForkOrder, context: Context<'_>) -> Result<Fork, Refusal> {
        let (at, changes) = (order.changes.at, &order.changes);
        let step = self.nodes.get(at as usize).filter(|node| node.kind != NodeKind::Notice && !node.is_check());
        let step = step.ok_or_else(|| Refusal::Invalid(format!("The goal has no agent, turn or call {at}.")))?;
        let agent = &self.node(if step.agent.is_some() { at } else { step.owner }).name;
        let begins_step = |event: &Kind| match event {
            Kind::Opened(opened) if step.kind == NodeKind::Turn => opened.node == at,
            event => moves(event) == Some(at),
        };
        let cut = events(entries).position(begins_step);
        let cut = cut.ok_or_else(|| Refusal::Conflict(format!("The task {at} has not begun.")))?;

        let mut kept = first_events(entries, cut, context.now_ms);
        if let Some(Kind::Accepted(accepted)) = &mut kept[0].events[0].kind {
            (accepted.nonce, accepted.trace) = (order.nonce.clone(), Some(order.trace.clone()));
            (accepted.uploads, accepted.trigger) = (Vec::new(), accepted.trigger.take().filter(|by| by.untrusted));
            accepted.instructions.extend(changes.instructions.clone().map(|text| (agent.clone(), text)));
        }
        let pinned = Arc::new(self.definitions_of_fork(agent, changes, &context.current)?);
        let mut goal =
            Self::replay(order.id.clone(), pinned, &kept).map_err(|fault| Refusal::Invalid(fault.to_string()))?;

        let context = Context { local: None, ..context };
        let mut stepper = Stepper::new(&mut goal, &context);
        stepper.part_from(self, events(entries).skip(cut), &order)?;
        stepper.change_course(order)?;
        kept.push(stepper.conclude().entry);
        Ok(Fork { goal, entries: kept })
    }

    fn definitions_of_fork(
        &self,
        agent: &str,
        changes: &api::NewFork,
        today: &Definitions,
    ) -> Result<Definitions, Refusal> {
        let mut definitions = Definitions::clone(&self.pinned);
        match (definitions.agents.get_mut(agent).map(|agent| &mut agent.behaviour), &changes.model) {
            (Some(Behaviour::Model(own)), Some(name)) if !own.external => {
                let others = || suggest(name, today.models.keys().map(String::as_str));
                let unknown = || Refusal::Invalid(format!("There is no model `{}`. {}", excerpt(name, 100), others()));
                definitions.models.insert(name.clone(), today.models.get(name).ok_or_else(unknown)?.clone());
                own.model.clone_from(name);
            }
            (Some(Behaviour::Model(_)), None) => {}
            (_, None) if changes.instructions.is_none() => {}
            _ => return Err(Refusal::Invalid(format!("`{agent}` has no model or instructions to change."))),
        }
        Ok(definitions)
    }
}

/// Moved in time so that they end now, since the time in between is not the fork's to pay for.
fn first_events(entries: &[Entry], mut count: usize, now_ms: u64) -> Vec<Entry> {
    let mut kept = Vec::new();
    for entry in entries {
        let events: Vec<_> = entry.events.iter().take(count).cloned().collect();
        count -= events.len();
        kept.extend((!events.is_empty()).then_some(Entry { at_ms: entry.at_ms, events }));
    }
    let shift = now_ms.saturating_sub(kept.last().map_or(now_ms, |last| last.at_ms));
    kept.iter_mut().for_each(|entry| entry.at_ms += shift);
    kept
}

impl Stepper<'_> {
    /// A call that stood open beside the fork's task, and that the original made, keeps the original's result.
    fn part_from<'e>(
        &mut self,
        original: &Goal,
        later: impl Iterator<Item = &'e Kind>,
        order: &ForkOrder,
    ) -> Result<(), Refusal> {
        let (at, open): (_, Vec<NodeId>) = (order.changes.at, self.goal.open_nodes().collect());
        // A step that still waits for others may get other input in the fork.
        let is_beside = |id: NodeId| id != at && self.goal.node(id).blockers == 0;
        let carried: BTreeSet<_> =
            open.iter().copied().filter(|&id| is_beside(id) && has_acted(original.node(id))).collect();
        if let Some(id) = carried.iter().find(|&&id| original.node(id).outcome.is_none()) {
            return Err(Refusal::Conflict(format!("The call {id} was under way at that step, and has no result yet.")));
        }
        let acts_later = |(id, node): (usize, &Node)| {
            let is_past =
                self.goal.nodes.get(id).is_some_and(|own| own.outcome.is_some()) || carried.contains(&(id as NodeId));
            has_acted(node) && !is_past
        };
        let may_go_on = original.node(ROOT).outcome.is_none();
        let cautious = may_go_on || original.nodes.iter().enumerate().any(acts_later);
        let cautious =
            cautious || self.goal.restored || self.goal.forked.as_ref().is_some_and(|earlier| earlier.cautious);
        self.emit(Kind::Forked(Forked { goal: original.id.clone(), at, caller: order.caller.clone(), cautious }));
        self.release_advance(false);
        for &id in open.iter().rev().filter(|id| !carried.contains(id)) {
            let node = self.goal.node(id);
            if node.kind == NodeKind::Notice || node.parent.is_some_and(|parent| carried.contains(&parent)) {
                self.finish(id, failure(StopReason::Cancelled, "It was left to the original goal."));
            } else {
                self.withdraw(id);
            }
        }
        for event in later {
            match event {
                Kind::Started(started) if carried.contains(&started.node) => self.emit(event.clone()),
                Kind::Changed(changed) if carried.contains(&changed.node) => self.emit(event.clone()),
                Kind::Finished(finished) if carried.contains(&finished.node) => self.emit(event.clone()),
                _ => {}
            }
        }
        Ok(())
    }

    fn change_course(&mut self, ForkOrder { changes, limits, caller, nonce, .. }: ForkOrder) -> Result<(), Refusal> {
        if changes.model.is_some() {
            let (meter, agents) = (&self.goal.agent(ROOT).meter, &self.goal.pinned.agents);
            self.check_priced(&self.goal.accepted.agent, meter.cost_chosen.then_some(meter.limits))?;
            agents.iter().try_for_each(|(name, agent)| self.check_priced(name, Some(agent.limits)))?;
        }
        if let Some(text) = changes.result {
            let call = self.goal.nodes.get(changes.at as usize);
            if !call.is_some_and(|call| call.kind == NodeKind::Call && call.started_ms.is_some()) {
                return Err(Refusal::Invalid(format!("The task {} is no call, so it takes no result.", changes.at)));
            }
            let by = Some(Decider::new(DeciderKind::Person, &caller));
            self.take_result(changes.at, Outcome { by, ..success(text) });
        }
        if changes.message.is_none() && limits.is_none() {
            return Ok(());
        }
        let input = changes.message.unwrap_or_default();
        self.take_message(Messaged { message_id: nonce, input, limits, caller, ..Messaged::default() })
    }
}
