//! The life of an attempt: scheduled, claimed, then reported, lost or withdrawn; and whether another follows.

use std::hash::{DefaultHasher, Hash, Hasher};

use muster_proto::{
    AttemptFailed, Claimed, EffectClass, Failure, FailureKind, Holder, Narrowed, NodeKind, Outcome, Purpose, Scheduled,
    Standing, StopReason, event::Kind,
};

use super::{AttemptKey, Edit, Effect, Finding, Output, Stepper, error, failure, success};
use crate::builtins;
use crate::state::{NodeId, Phase, Tries};
use crate::tools::Workspace;

/// A task that has lost this many workers is taken to be what kills them.
const MOST_LOSSES: u32 = 5;
const MEMORY_RETRIES: u32 = 8;
const DISCOVERY_RETRIES: u32 = 2;
const NOTICE_RETRIES: u32 = 36;
const NEXT_OWNER_MS: u64 = 100;
pub(super) const FIRST_BACKOFF_MS: u64 = 500;
pub(super) const LONGEST_BACKOFF_MS: u64 = 60_000;
const LONGEST_WAIT_MS: u64 = 60 * 60_000;

impl Stepper<'_> {
    fn schedule(&mut self, scheduled: Scheduled) -> AttemptKey {
        let attempt = self.tries(scheduled.node).map_or(0, |tries| tries.latest.attempt) + 1;
        let key = AttemptKey { node: scheduled.node, attempt };
        self.emit(Kind::Scheduled(Scheduled { attempt, ..scheduled }));
        key
    }

    pub(super) fn enqueue(&mut self, scheduled: Scheduled) {
        let key = self.schedule(scheduled);
        self.step.effects.push(Effect::Enqueue(key));
    }

    /// False if it must wait for another owner.
    pub(super) fn run_here(&mut self, scheduled: Scheduled) -> bool {
        let Some(local) = self.local else {
            self.goal.set_timer(scheduled.node, Some(self.now_ms.saturating_add(NEXT_OWNER_MS)));
            return false;
        };
        let key = self.schedule(scheduled);
        self.grant(key, local.clone());
        self.step.effects.push(Effect::RunHere(key));
        true
    }

    fn grant(&mut self, key: AttemptKey, holder: Holder) {
        self.emit(Kind::Claimed(Claimed { node: key.node, attempt: key.attempt, holder: Some(holder) }));
    }

    fn tries(&self, id: NodeId) -> Option<&Tries> {
        self.goal.nodes.get(id as usize)?.tries.as_deref()
    }

    pub(super) fn is_write(&self, id: NodeId) -> bool {
        self.goal.node(id).kind == NodeKind::Call
            && self.tries(id).is_some_and(|t| t.latest.effect() == EffectClass::Write)
    }

    pub(super) fn awaits_retry(&self, id: NodeId) -> bool {
        self.tries(id).and_then(|tries| tries.failure.as_ref()).is_some_and(|failed| failed.retry_at_ms > self.now_ms)
    }

    pub(super) fn claim(&mut self, key: AttemptKey, holder: Holder) -> Standing {
        // An attempt from the future means that another coordinator owns the goal by now.
        let Some(tries) = self.tries(key.node).filter(|tries| key.attempt <= tries.latest.attempt) else {
            return Standing::Undecided;
        };
        match tries.phase {
            _ if key.attempt != tries.latest.attempt => Standing::Settled,
            Phase::Queued if !self.is_still_cleared(key.node, tries) => {
                self.withdraw(key.node);
                Standing::Settled
            }
            Phase::Queued => {
                self.grant(key, holder);
                Standing::Granted
            }
            Phase::Running if permits(tries, key, &holder) => Standing::Granted,
            Phase::Running | Phase::Idle => Standing::Settled,
        }
    }

    /// The rules, or what they say, may have changed while the call was queued.
    fn is_still_cleared(&self, id: NodeId, tries: &Tries) -> bool {
        let node = self.goal.node(id);
        node.kind != NodeKind::Call || (self.effect_of_call(id) >= tries.latest.effect() && self.clear(id).is_ok())
    }

    pub(super) fn report(&mut self, key: AttemptKey, holder: &Holder, finding: Finding) -> Standing {
        let Some(tries) = self.tries(key.node).filter(|tries| key.attempt <= tries.latest.attempt) else {
            return Standing::Undecided;
        };
        let (id, node) = (key.node, self.goal.node(key.node));
        if node.outcome.is_some() || node.held.is_some() || node.job.is_some() || node.open_children > 0 {
            return Standing::Settled;
        }
        let (permitted, is_write) = (permits(tries, key, holder), self.is_write(id));
        let repeatable = node.kind == NodeKind::Call && !is_write;
        let is_current = key.attempt == tries.latest.attempt
            && match tries.phase {
                Phase::Running => permitted,
                Phase::Queued => repeatable,
                Phase::Idle => false,
            };
        match (finding, node.kind) {
            (Finding::Decision(decision), NodeKind::Turn) if is_current => self.take_decision(id, decision),
            (Finding::Output(_), NodeKind::Notice) if is_current => self.finish(id, success("")),
            // A result is as good from an attempt that was given up for lost.
            (Finding::Output(output), NodeKind::Call) if repeatable || permitted => {
                if !is_current {
                    self.recall(id);
                }
                let is_plain = output.edits.is_empty() && output.pending.is_none();
                self.take_output(id, output, holder);
                self.deferrable_events += usize::from(repeatable && is_plain && self.goal.node(id).outcome.is_some());
            }
            (Finding::Failure(fault), _) if is_current => self.fail_attempt(id, fault),
            // The write is now known not to have happened, which answers the open request.
            (Finding::Failure(fault), _)
                if is_write && permitted && node.request.is_some() && !may_have_acted(fault.kind()) =>
            {
                self.take_result(id, error(fault.message));
            }
            _ => {}
        }
        Standing::Settled
    }

    fn take_output(&mut self, id: NodeId, output: Output, holder: &Holder) {
        let Output { text, mut files, edits, is_error, pending } = output;
        let only_edits = self.versions_of(&self.goal.node(id).name).any(|tool| tool.workspace == Workspace::Edited);
        let is_stale = |edit: &Edit| self.goal.file(&edit.path).map_or("", |file| &file.hash) != edit.base_hash;
        if only_edits && !self.is_write(id) && edits.iter().any(is_stale) {
            if self.goal.node(id).phase() != Phase::Idle {
                let again = Failure::new(FailureKind::Withdrawn, "Another call changed the file first.");
                self.record_failure(id, &again, None, None);
            }
            return;
        }
        let mut context = Vec::new();
        let (written, clashing) = self.take_edits(id, edits, &mut context);
        files.extend(clashing);
        let files = [written, self.name_files(files)].concat();
        let outcome = Outcome {
            files,
            context,
            worker: holder.worker.clone(),
            ..if is_error { error(text) } else { success(text) }
        };
        self.take_reply(id, outcome, pending);
    }

    pub(super) fn lose(&mut self, key: AttemptKey) {
        if self
            .tries(key.node)
            .is_some_and(|tries| tries.phase == Phase::Running && tries.latest.attempt == key.attempt)
        {
            self.fail_attempt(
                key.node,
                Failure::new(FailureKind::Lost, "The process that ran it died or fell silent."),
            );
        }
    }

    /// Takes back the attempt under way, unless it is a write that has its permit.
    pub(super) fn withdraw(&mut self, id: NodeId) {
        let phase = self.goal.node(id).phase();
        if phase == Phase::Queued || (phase == Phase::Running && !self.is_write(id)) {
            self.recall(id);
            self.record_failure(id, &Failure::new(FailureKind::Withdrawn, "It was stopped."), None, None);
        }
    }

    pub(super) fn recall(&mut self, id: NodeId) {
        let Some(tries) = self.tries(id).filter(|tries| tries.phase != Phase::Idle) else { return };
        let holder = tries.permit.as_ref().filter(|_| tries.phase == Phase::Running).and_then(|p| p.holder.as_ref());
        let key = AttemptKey { node: id, attempt: tries.latest.attempt };
        self.step.effects.push(Effect::Recall { key, worker: holder.map(|holder| holder.worker.clone()) });
    }

    pub(super) fn fail_attempt(&mut self, id: NodeId, fault: Failure) {
        if self.is_write(id) && may_have_acted(fault.kind()) {
            self.record_failure(id, &fault, None, None);
            return self.ask_about_unknown_outcome(id, self.redact_failure(id, &fault.message));
        }
        let (kind, agent) = (self.goal.node(id).kind, self.goal.node(id).owner);
        let is_models_fault = kind == NodeKind::Turn && fault.kind() != FailureKind::Lost;
        let narrower = self.room_after(id, &fault);
        let again_at_ms = self.wait_before_retry(id, &fault).map(|wait| self.now_ms.saturating_add(wait));
        let fallback_at_ms = (is_models_fault && narrower.is_none()).then(|| self.fallback_at_ms(id)).flatten();
        let retry_at_ms = again_at_ms.into_iter().chain(fallback_at_ms).min();
        self.record_failure(id, &fault, retry_at_ms, again_at_ms.filter(|_| is_models_fault));
        if retry_at_ms.is_some() {
            return;
        }
        let attempts = self.tries(id).map_or(1, |tries| tries.latest.attempt);
        let text = if attempts > 1 { format!("{} (Tried {attempts} times.)", fault.message) } else { fault.message };
        match kind {
            NodeKind::Call => self.take_result(id, error(text)),
            _ => self.finish(id, failure(StopReason::Error, text)),
        }
        if let Some(tokens) = narrower {
            self.emit(Kind::Narrowed(Narrowed { node: agent, tokens }));
        }
    }

    fn record_failure(&mut self, id: NodeId, fault: &Failure, retry_at_ms: Option<u64>, model_back_at_ms: Option<u64>) {
        let node = self.goal.node(id);
        let billed = node.kind == NodeKind::Turn && node.phase() == Phase::Running && may_have_acted(fault.kind());
        self.emit(Kind::AttemptFailed(AttemptFailed {
            node: id,
            kind: fault.kind,
            message: self.redact_failure(id, &fault.message),
            charged: billed.then(|| self.charge_for(id, None)),
            retry_at_ms: retry_at_ms.unwrap_or_default(),
            model_back_at_ms,
        }));
    }

    /// Whether, and after how long, the same tool, model or webhook is tried again.
    fn wait_before_retry(&self, id: NodeId, fault: &Failure) -> Option<u64> {
        let (node, tries) = (self.goal.node(id), self.tries(id)?);
        let (again, longest_ms) = match (node.kind, fault.kind()) {
            _ if self.is_write(id) => return None,
            (_, FailureKind::Lost) => return (tries.losses + 1 < MOST_LOSSES).then_some(0),
            (NodeKind::Notice, _) => (tries.faults < NOTICE_RETRIES, LONGEST_WAIT_MS),
            (NodeKind::Turn, _) => self.retry_of_model(id, fault),
            (_, FailureKind::Permanent | FailureKind::Overflow | FailureKind::Unpaid | FailureKind::Withdrawn) => {
                return None;
            }
            _ if builtins::MEMORY.contains(&node.name.as_str()) => (tries.faults < MEMORY_RETRIES, LONGEST_BACKOFF_MS),
            _ if node.purpose == Purpose::Discovery => (tries.faults < DISCOVERY_RETRIES, LONGEST_BACKOFF_MS),
            _ => (tries.faults < self.versions_of(&node.name).next()?.retries, LONGEST_BACKOFF_MS),
        };
        let backoff = (FIRST_BACKOFF_MS << tries.faults.min(20)).min(longest_ms);
        let least = fault.retry_after_ms.map_or(backoff / 2, |hint| hint.min(LONGEST_WAIT_MS));
        again.then(|| least + self.jitter(id, backoff / 2))
    }

    /// It comes from the goal's nonce, so the core needs no randomness of its own.
    pub(super) fn jitter(&self, id: NodeId, below: u64) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.goal.nonce(), id, self.now_ms).hash(&mut hasher);
        hasher.finish() % below
    }
}

fn permits(tries: &Tries, key: AttemptKey, holder: &Holder) -> bool {
    tries.permit.as_ref().is_some_and(|permit| permit.attempt == key.attempt && permit.holder.as_ref() == Some(holder))
}

fn may_have_acted(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Uncertain | FailureKind::Lost | FailureKind::Withdrawn)
}
