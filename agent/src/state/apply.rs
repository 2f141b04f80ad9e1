//! How each event changes a goal.

use muster_proto::api::Action;
use muster_proto::{
    Answered, Asked, AttemptFailed, Charge, Decided, Decider, DeciderKind, EffectClass, FailureKind, Finished, Halted,
    Messaged, NodeKind, Opened, Outcome, Purpose, Scheduled, StopReason, Verdict, event::Kind,
};

use super::conversation::Next;
use super::node::{self, Tries};
use super::{AgentState, Goal, Meter, Node, NodeId, Phase, ROOT, WaitTimes, meter};
use crate::builtins;
use crate::decide::{OUTPUT_SCHEMA, parse_arguments};

impl Goal {
    pub(crate) fn apply(&mut self, at_ms: u64, event: &Kind) -> Result<(), &'static str> {
        if !self.fits(event) {
            return Err("does not fit the events before it");
        }
        self.events += 1;
        self.updated_ms = self.updated_ms.max(at_ms);
        match event {
            Kind::Accepted(accepted) => {
                (self.created_ms, self.run_started_ms) = (at_ms, at_ms);
                self.accepted = accepted.clone();
                self.caller.clone_from(&accepted.caller);
                self.submitters.insert(accepted.caller.clone());
                self.add_files(&accepted.files, None);
            }
            Kind::Opened(opened) => self.open(opened),
            Kind::Started(started) => {
                if let Some(input) = &started.input {
                    self.bytes += input.len();
                    self.node_mut(started.node).input.clone_from(input);
                }
                self.start(started.node);
            }
            Kind::Scheduled(scheduled) => self.schedule(scheduled),
            Kind::Claimed(claimed) => {
                self.tries_mut(claimed.node).permit = Some(claimed.clone());
                let at_ms = self.updated_ms;
                self.tries_mut(claimed.node).history.claim(claimed, at_ms);
                self.set_phase(claimed.node, Phase::Running);
            }
            Kind::AttemptFailed(failed) => self.fail_attempt(failed),
            Kind::Decided(decided) => self.end_turn(decided),
            Kind::Held(held) => {
                self.come_to_rest(held.node);
                self.node_mut(held.node).held = Some(Box::new(held.clone()));
                self.add_files(held.outcome.as_ref().map_or(&[], |outcome| &outcome.files), Some(held.node));
            }
            Kind::Suspended(suspended) => {
                self.come_to_rest(suspended.node);
                self.set_busy(suspended.node, true);
                let call = self.node_mut(suspended.node);
                (call.job, call.suspended_at) = (Some(Box::new(suspended.clone())), (at_ms, call.children.len()));
                self.agenda.push_back(suspended.node);
            }
            Kind::Changed(changed) => self.change_files(changed),
            Kind::Finished(finished) => self.finish_with_outcome(finished),
            Kind::Asked(asked) => self.ask(asked),
            Kind::Answered(answered) => self.answer(answered),
            Kind::Noted(noted) => {
                let conversation = &mut self.agent_mut(noted.node).conversation;
                conversation.repairs += u32::from(noted.by.as_ref().is_some_and(|by| by.name == OUTPUT_SCHEMA));
                conversation.correct(noted.text.clone());
                self.agenda.push_back(noted.node);
            }
            Kind::Narrowed(narrowed) => self.agent_mut(narrowed.node).conversation.narrow(narrowed.tokens),
            Kind::Summarising(next) => self.agent_mut(next.node).conversation.summary.will_cover = next.bytes as usize,
            Kind::Compacted(compacted) => {
                let (id, first) = (compacted.node, self.first_message(compacted.node, 4));
                self.agent_mut(id).conversation.compact(first, &compacted.digest, compacted.kept_from as usize);
                self.agenda.push_back(id);
            }
            Kind::Reserved(reserved) => self.agent_mut(reserved.node).advance = reserved.amount,
            Kind::Released(released) => {
                let advance = self.agent_mut(released.node).advance.take().filter(|_| released.forfeited);
                self.each_meter(released.node, |meter| meter.settle(&Charge::default(), &advance.unwrap_or_default()));
            }
            Kind::Halted(halted) => self.halt(halted),
            Kind::Paused(paused) => {
                self.paused = Some(paused.clone());
                self.review_beneath(ROOT);
            }
            Kind::Ended(ended) => {
                self.ended = Some(ended.clone());
                self.agent_mut(ROOT).advance = None;
                self.waits.clear();
                self.sync_clocks();
            }
            Kind::Messaged(messaged) => self.take_message(messaged),
            Kind::Restored(_) => self.restore(),
        }
        Ok(())
    }

    fn open(&mut self, opened: &Opened) {
        let (id, kind) = (opened.node, opened.kind());
        let owner = opened.parent.and_then(|parent| self.lineage(parent).next()).unwrap_or(ROOT);
        let agent = (kind == NodeKind::Agent).then(|| {
            let mut meter = if id == ROOT { Meter::for_goal() } else { Meter::default() };
            meter.set_limits(self.pinned.agents[&opened.name].limits);
            meter.set_limits(self.accepted.limits.filter(|_| id == ROOT).unwrap_or_default());
            Box::new(AgentState { meter, ..AgentState::default() })
        });
        self.bytes += opened.input.len();
        self.unfinished.insert(id);
        self.nodes.push(Node {
            parent: opened.parent,
            owner,
            kind,
            purpose: opened.purpose(),
            name: opened.name.clone(),
            label: opened.label.clone(),
            input: opened.input.clone(),
            after: opened.after.clone(),
            blockers: opened.after.len(),
            agent,
            changed_at_event: self.events,
            ..Node::default()
        });
        for &earlier in &opened.after {
            self.dependants.entry(earlier).or_default().push(id);
        }
        if let Some(parent) = opened.parent {
            self.node_mut(parent).children.push(id);
            self.node_mut(parent).open_children += 1;
            let by_model = parent == owner && self.model_agent(owner).is_some();
            match opened.purpose() {
                _ if !by_model || kind != NodeKind::Call => {}
                Purpose::Work => self.agent_mut(owner).conversation.round.push(id),
                Purpose::Context => self.agent_mut(owner).conversation.fetching.push(id),
                _ => {}
            }
        }
        if opened.planned { self.agenda.push_back(id) } else { self.start(id) }
    }

    fn start(&mut self, id: NodeId) {
        self.node_mut(id).started_ms = Some(self.updated_ms);
        self.node_mut(id).started_at_event = self.events;
        self.agenda.push_back(id);
        if self.node(id).kind == NodeKind::Turn {
            self.set_busy(id, true);
        } else if self.node(id).kind == NodeKind::Agent {
            // Untrusted text can reach it through the agent that wrote its task, or the results that it is given.
            let node = self.node(id);
            let given = node.after.iter().any(|&earlier| self.node(earlier).is_untrusted());
            self.agent_mut(id).untrusted = given || self.agent(node.owner).untrusted || self.began_untrusted();
            self.begin_conversation(id);
        }
    }

    fn schedule(&mut self, scheduled: &Scheduled) {
        let (id, at_ms) = (scheduled.node, self.updated_ms);
        self.tries_mut(id).history.queue(scheduled.attempt, at_ms);
        self.tries_mut(id).latest = scheduled.clone();
        self.set_phase(id, Phase::Queued);
        self.set_timer(id, None);
        self.set_busy(id, true);
        self.waits.remove(&id);
        if self.node(id).kind == NodeKind::Turn {
            let is_work = self.node(id).purpose == Purpose::Work;
            let new_turn = u64::from(is_work && scheduled.attempt == 1);
            let agent = self.agent_mut(self.node(id).owner);
            agent.advance = None;
            agent.meter.own_turns += new_turn;
            if is_work {
                agent.conversation.begin_turn();
            }
            self.each_meter(id, |meter| {
                meter.turns += new_turn;
                meter.reserve(&scheduled.reserved.unwrap_or_default());
            });
        }
    }

    fn settle(&mut self, id: NodeId, charged: Option<Charge>) {
        let (tries, charged) = (self.tries_mut(id), charged.unwrap_or_default());
        meter::add(&mut tries.charged, &charged);
        if let Some(reserved) = tries.latest.reserved.take() {
            self.each_meter(id, |meter| meter.settle(&reserved, &charged));
        }
        self.set_phase(id, Phase::Idle);
    }

    fn fail_attempt(&mut self, failed: &AttemptFailed) {
        let tries = self.tries_mut(failed.node);
        // Only a write is sure not to have begun without a permit.
        let may_have_begun = tries.phase == Phase::Running || tries.latest.effect() != EffectClass::Write;
        tries.in_doubt |= match failed.kind() {
            FailureKind::Withdrawn => may_have_begun,
            kind => matches!(kind, FailureKind::Uncertain | FailureKind::Lost),
        };
        match failed.kind() {
            FailureKind::Lost => tries.losses += 1,
            FailureKind::Withdrawn => {}
            kind => {
                tries.faults += 1;
                tries.doubts += u32::from(kind == FailureKind::Uncertain);
                tries.models_back_at_ms.insert(tries.latest.model.clone(), failed.model_back_at_ms);
            }
        }
        tries.failure = Some(failed.clone());
        tries.history.fail(failed);
        self.settle(failed.node, failed.charged);
        self.set_timer(failed.node, Some(failed.retry_at_ms).filter(|&at| at > self.updated_ms));
        self.agenda.push_back(failed.node);
    }

    fn end_turn(&mut self, decided: &Decided) {
        self.settle(decided.node, decided.charged);
        let mut outcome = Outcome::default();
        if let Some(decision) = &decided.decision {
            outcome.text = decision.message.as_ref().map(|message| message.text.clone()).unwrap_or_default();
            let &Node { owner, purpose, .. } = self.node(decided.node);
            let conversation = &mut self.agent_mut(owner).conversation;
            if purpose == Purpose::Summary {
                conversation.take_summary(decision)
            } else {
                conversation.end_turn(decision)
            }
        }
        self.finish(decided.node, outcome);
    }

    fn finish_with_outcome(&mut self, finished: &Finished) {
        let (id, outcome) = (finished.node, finished.outcome.clone().unwrap_or_default());
        if self.node(id).kind == NodeKind::Turn {
            self.agent_mut(self.node(id).owner).conversation.next = Next::Failure(id);
        } else if self.node(id).purpose == Purpose::Discovery {
            self.take_offer(id, &outcome);
        } else if id != ROOT && self.node(id).kind != NodeKind::Notice && !self.node(id).is_check() {
            self.observe(id, &outcome);
        }
        if let Some(by) = outcome.by.as_ref().filter(|by| by.kind() != DeciderKind::Person) {
            let (action, reason) = match outcome.reason() {
                StopReason::Completed => (Action::Resolved, ""),
                _ => (Action::Denied, outcome.text.as_str()),
            };
            self.record(id, action, Some(by), reason);
        }
        self.add_files(&outcome.files, Some(id));
        self.finish(id, outcome);
    }

    /// No turn has been taken yet, so the first agent can begin again, now with its tools.
    fn take_offer(&mut self, call: NodeId, outcome: &Outcome) {
        let (StopReason::Completed, Ok(offer)) = (outcome.reason(), serde_json::from_str(&outcome.text)) else {
            return;
        };
        std::sync::Arc::make_mut(&mut self.pinned).take_offer(&self.nodes[call as usize].name, &offer);
        self.briefs.clear();
        let heard = std::mem::take(&mut self.agent_mut(ROOT).conversation.inbox);
        self.begin_conversation(ROOT);
        heard.into_iter().for_each(|message| self.agent_mut(ROOT).conversation.hear(message));
    }

    /// What an agent learns from the end of one of its calls or tasks.
    fn observe(&mut self, id: NodeId, outcome: &Outcome) {
        let (owner, reason) = (self.node(id).owner, outcome.reason());
        // A model reads results only when its round closes.
        let is_read = self.model_agent(owner).is_none();
        let agent = self.agent_mut(owner);
        agent.untrusted |= outcome.untrusted && is_read;
        if matches!(reason, StopReason::Denied | StopReason::MissingInformation) {
            agent.refused = Some(reason);
        }
        if self.node(id).kind != NodeKind::Call {
            return;
        }
        if self.node(id).name == builtins::NOTE && reason == StopReason::Completed {
            self.keep_note(id);
        }
        if !outcome.skipped {
            self.each_agent(id, |goal, agent| goal.agent_mut(agent).observations.push(id));
        }
        let tries = self.node(id).tries.as_ref().filter(|tries| tries.latest.effect() == EffectClass::Idempotent);
        let Some((in_doubt, key_node)) = tries.map(|tries| (tries.in_doubt, tries.latest.key_node)) else { return };
        if reason != StopReason::Completed && in_doubt {
            let call = self.node(id).signature();
            self.agent_mut(owner).keys_in_doubt.insert(call, key_node);
        } else if reason == StopReason::Completed && key_node != id {
            let call = self.node(id).signature();
            self.agent_mut(owner).keys_in_doubt.remove(&call);
        }
    }

    fn keep_note(&mut self, call: NodeId) {
        let arguments = parse_arguments(&self.node(call).input).unwrap_or_default();
        let [key, text] = ["key", "text"].map(|field| arguments[field].as_str().unwrap_or_default().to_owned());
        let notes = &mut self.agent_mut(self.node(call).owner).conversation.notes;
        if text.is_empty() {
            notes.shift_remove(&key)
        } else {
            notes.insert(key, text)
        };
    }

    fn finish(&mut self, id: NodeId, outcome: Outcome) {
        self.unfinished.remove(&id);
        self.come_to_rest(id);
        self.bytes += outcome.text.len();
        let at_ms = self.updated_ms;
        let node = self.node_mut(id);
        (node.outcome, node.ended_ms, node.held, node.job) = (Some(outcome), Some(at_ms), None, None);
        for dependant in self.dependants.remove(&id).unwrap_or_default() {
            self.node_mut(dependant).blockers -= 1;
            self.agenda.push_back(dependant);
        }
        let Some(parent) = self.node(id).parent else { return };
        self.node_mut(parent).open_children -= 1;
        if self.node(parent).open_children == 0 {
            self.agenda.push_back(parent);
            if self.node(parent).kind == NodeKind::Agent {
                self.close_round(parent);
                self.close_fetch(parent);
            }
        }
    }

    /// The node has no attempt, timer or request any more.
    fn come_to_rest(&mut self, id: NodeId) {
        if let Some(tries) = &mut self.node_mut(id).tries {
            tries.failure = None;
            self.set_phase(id, Phase::Idle);
        }
        self.set_timer(id, None);
        self.set_busy(id, false);
        self.waits.remove(&id);
        if let Some(request) = self.node_mut(id).request.take() {
            self.open_requests.remove(&request);
            let at_ms = self.updated_ms;
            self.node_mut(id).waits.last_mut().into_iter().for_each(|wait| wait.ended_ms = Some(at_ms));
        }
    }

    fn ask(&mut self, asked: &Asked) {
        self.come_to_rest(asked.node);
        self.requests_made = asked.request;
        self.open_requests.insert(asked.request, asked.clone());
        self.node_mut(asked.node).request = Some(asked.request);
        let wait =
            WaitTimes { request: asked.request, kind: asked.kind(), started_ms: self.updated_ms, ended_ms: None };
        self.node_mut(asked.node).waits.push(wait);
        self.set_timer(asked.node, asked.expires_at_ms);
        self.record(asked.node, Action::Asked, asked.by.as_ref(), &asked.text);
    }

    fn answer(&mut self, answered: &Answered) {
        let id = answered.node;
        self.remember_operation(&answered.operation);
        self.come_to_rest(id);
        self.agenda.push_back(id);
        match answered.verdict() {
            Verdict::Approved => {
                let node = self.node_mut(id);
                (node.approved, node.checks_from) = (true, node.children.len());
                if let Some(arguments) = &answered.arguments {
                    (node.input, node.edited) = (arguments.clone(), true);
                }
            }
            Verdict::Retry => (self.tries_mut(id).in_doubt, self.node_mut(id).job) = (false, None),
            Verdict::Denied | Verdict::Expired | Verdict::Value => {}
        }
        let action = if answered.arguments.is_some() { Action::Edited } else { answered.verdict().into() };
        self.record(id, action, answered.by.as_ref(), &answered.reason);
    }

    fn halt(&mut self, halted: &Halted) {
        self.agent_mut(halted.node).halted = Some(halted.clone());
        self.record(halted.node, Action::Stopped, halted.by.as_ref(), &halted.detail);
        self.review_beneath(halted.node);
    }

    fn take_message(&mut self, messaged: &Messaged) {
        self.remember_operation(&messaged.message_id);
        self.add_files(&messaged.files, None);
        self.bytes += messaged.input.len();
        let was_paused = self.paused.take().is_some();
        if self.ended.take().is_some() {
            self.begin_run();
        }
        if !messaged.input.is_empty() || !messaged.files.is_empty() {
            self.caller.clone_from(&messaged.caller);
            self.submitters.insert(messaged.caller.clone());
            let is_untrusted = messaged.trigger.as_ref().is_some_and(|trigger| trigger.untrusted);
            self.agent_mut(ROOT).untrusted |= is_untrusted;
            self.pass_on(&messaged.input, &messaged.files, is_untrusted);
        }
        self.agent_mut(ROOT).meter.set_limits(messaged.limits.unwrap_or_default());
        self.sync_clock(ROOT);
        if was_paused { self.review_beneath(ROOT) } else { self.agenda.push_back(ROOT) }
    }

    fn begin_run(&mut self) {
        (self.run, self.run_started_ms) = (self.run + 1, self.updated_ms);
        if self.unfinished.insert(ROOT) {
            // What is asked from here on is new work, which no backup can have missed.
            self.restored = false;
        }
        let root = self.node_mut(ROOT);
        (root.outcome, root.ended_ms) = (None, None);
        let root = self.agent_mut(ROOT);
        (root.halted, root.refused, root.meter.own_turns) = (None, None, 0);
        root.conversation.start_afresh();
        self.sync_clocks();
    }

    /// A call that was approved but not yet made may have been made since, so it needs approval again.
    fn restore(&mut self) {
        self.restored = true;
        for &id in &self.unfinished {
            let node = &mut self.nodes[id as usize];
            node.approved &= node.phase() != Phase::Idle;
        }
    }

    fn remember_operation(&mut self, id: &str) {
        self.operations.extend((!id.is_empty()).then(|| id.to_owned()));
    }

    fn review_beneath(&mut self, top: NodeId) {
        let mut rest = vec![top];
        while let Some(id) = rest.pop() {
            if self.node(id).outcome.is_none() {
                self.agenda.push_back(id);
                rest.extend(self.node(id).children.iter().rev());
            }
        }
    }

    fn record(&mut self, id: NodeId, action: Action, by: Option<&Decider>, reason: &str) {
        let (by, reason) = (by.cloned().unwrap_or_default(), crate::text::excerpt(reason, 1000));
        let verdict = node::Verdict { action, by, reason, at_ms: self.updated_ms };
        self.node_mut(id).decisions.push(verdict);
    }

    fn tries_mut(&mut self, id: NodeId) -> &mut Tries {
        self.node_mut(id).tries.get_or_insert_default()
    }

    fn set_phase(&mut self, id: NodeId, phase: Phase) {
        let before = std::mem::replace(&mut self.tries_mut(id).phase, phase);
        if phase == Phase::Idle {
            let at_ms = self.updated_ms;
            self.tries_mut(id).history.end(at_ms);
        }
        let count =
            if self.node(id).kind == NodeKind::Notice { &mut self.notices_in_flight } else { &mut self.in_flight };
        *count = *count + u32::from(phase != Phase::Idle) - u32::from(before != Phase::Idle);
    }

    pub(crate) fn set_timer(&mut self, id: NodeId, at_ms: Option<u64>) {
        if let Some(before) = std::mem::replace(&mut self.node_mut(id).timer, at_ms) {
            self.timers.remove(&(before, id));
        }
        self.timers.extend(at_ms.map(|at| (at, id)));
    }

    fn set_busy(&mut self, id: NodeId, busy: bool) {
        if std::mem::replace(&mut self.node_mut(id).busy, busy) != busy {
            self.each_agent(id, |goal, agent| {
                let meter = &mut goal.agent_mut(agent).meter;
                meter.busy = if busy { meter.busy + 1 } else { meter.busy - 1 };
                goal.sync_clock(agent);
            });
        }
    }

    fn sync_clock(&mut self, agent: NodeId) {
        let (now_ms, ended) = (self.updated_ms, self.ended.is_some());
        let meter = &mut self.agent_mut(agent).meter;
        meter.run_clock(meter.busy > 0 && !ended, now_ms);
        let deadline = meter.deadline();
        self.set_timer(agent, deadline);
    }

    fn sync_clocks(&mut self) {
        for agent in self.open_nodes().filter(|&id| self.node(id).agent.is_some()).collect::<Vec<_>>() {
            self.sync_clock(agent);
        }
    }

    fn each_meter(&mut self, id: NodeId, change: impl Fn(&mut Meter)) {
        self.each_agent(id, |goal, agent| change(&mut goal.agent_mut(agent).meter));
    }

    pub(super) fn each_agent(&mut self, id: NodeId, visit: impl Fn(&mut Self, NodeId)) {
        let mut next = self.lineage(id).next();
        while let Some(agent) = next {
            visit(self, agent);
            next = self.lineage(agent).nth(1);
        }
    }
}
