//! Attempts are scheduled and settled.

use muster_proto::{AttemptFailed, Charge, Decided, EffectClass, FailureKind, NodeKind, Outcome, Purpose, Scheduled};

use crate::state::node::Tries;
use crate::state::{Goal, Node, NodeId, Phase, meter};

impl Goal {
    pub(super) fn schedule(&mut self, scheduled: &Scheduled) {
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

    pub(super) fn settle(&mut self, id: NodeId, charged: Option<Charge>) {
        let (tries, charged) = (self.tries_mut(id), charged.unwrap_or_default());
        meter::add(&mut tries.charged, &charged);
        if let Some(reserved) = tries.latest.reserved.take() {
            self.each_meter(id, |meter| meter.settle(&reserved, &charged));
        }
        self.set_phase(id, Phase::Idle);
    }

    pub(super) fn fail_attempt(&mut self, failed: &AttemptFailed) {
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

    pub(super) fn end_turn(&mut self, decided: &Decided) {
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

    pub(super) fn tries_mut(&mut self, id: NodeId) -> &mut Tries {
        self.node_mut(id).tries.get_or_insert_default()
    }

    pub(super) fn set_phase(&mut self, id: NodeId, phase: Phase) {
        let before = std::mem::replace(&mut self.tries_mut(id).phase, phase);
        if phase == Phase::Idle {
            let at_ms = self.updated_ms;
            self.tries_mut(id).history.end(at_ms);
        }
        let count =
            if self.node(id).kind == NodeKind::Notice { &mut self.notices_in_flight } else { &mut self.in_flight };
        *count = *count + u32::from(phase != Phase::Idle) - u32::from(before != Phase::Idle);
    }
}
