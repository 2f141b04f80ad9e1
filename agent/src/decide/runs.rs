//! How a run of a goal begins, is stopped, and ends.

use std::collections::BTreeMap;

use muster_proto::limits::{INPUT_PAGE_BYTES, MAX_VALUE_BYTES};
use muster_proto::{
    Accepted, Decider, DeciderKind, Ended, Failure, FailureKind, Halted, Limits, Messaged, NodeKind, Opened, Outcome,
    RequestKind, Restored, Role, StopReason, event::Kind,
};

use super::{Refusal, Stepper, failure};
use crate::definitions::ModelAgent;
use crate::state::{NodeId, Phase, ROOT};
use crate::text::{excerpt, suggest};

impl Stepper<'_> {
    pub(super) fn accept(&mut self, mut accepted: Accepted, input: String) -> Result<(), Refusal> {
        let agents = || self.goal.pinned.agents.keys().map(String::as_str);
        if accepted.agent.is_empty() {
            let unnamed = || format!("Name an agent, since none is called `coordinator`. {}", suggest("", agents()));
            accepted.agent = self.goal.pinned.default_agent().ok_or_else(unnamed).map_err(Refusal::Invalid)?.to_owned();
        }
        if !self.goal.pinned.agents.contains_key(&accepted.agent) {
            let (name, others) = (excerpt(&accepted.agent, 100), suggest(&accepted.agent, agents()));
            return Err(Refusal::Invalid(format!("There is no agent `{name}`. {others}")));
        }
        if input.trim().is_empty() {
            return Err(Refusal::Invalid("The goal is empty: say what you want done.".to_owned()));
        }
        if input.len() > MAX_VALUE_BYTES {
            return Err(Refusal::Invalid(format!("A goal's input may be {} MiB at most.", MAX_VALUE_BYTES >> 20)));
        }
        self.check_priced(&accepted.agent, accepted.limits)?;
        accepted.files = self.name_files(accepted.files);
        if accepted.user.is_empty() {
            accepted.user.clone_from(&accepted.caller);
        }
        accepted.instructions = self.fill_instructions(&accepted)?;
        let name = accepted.agent.clone();
        self.emit(Kind::Accepted(accepted));
        self.open(Opened { kind: NodeKind::Agent.into(), name, input, ..Opened::default() });
        Ok(())
    }

    /// Done once for the whole goal, so that a missing variable is refused before any work.
    fn fill_instructions(&self, accepted: &Accepted) -> Result<BTreeMap<String, String>, Refusal> {
        let fill = |(name, agent): (&str, &ModelAgent)| {
            let filled = agent.instructions.render(&mut self.goal.opening_scope(accepted, name, self.now_ms));
            let unfit = |fault| Refusal::Invalid(format!("The instructions of `{name}` cannot be filled in: {fault}."));
            Ok((name.to_owned(), filled.map_err(unfit)?))
        };
        let agents = self.goal.pinned.model_agents_from(&accepted.agent).into_iter();
        agents.filter(|(_, agent)| agent.instructions.literal().is_none()).map(fill).collect()
    }

    pub(super) fn check_priced(&self, agent: &str, limits: Option<Limits>) -> Result<(), Refusal> {
        match limits.and_then(|limits| limits.cost_nano_usd).and_then(|_| self.goal.pinned.unpriced_model(agent)) {
            Some(model) => {
                Err(Refusal::Invalid(format!("A cost limit cannot hold, since the model `{model}` has no `price`.")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn take_message(&mut self, mut message: Messaged) -> Result<(), Refusal> {
        if self.goal.operations.contains(&message.message_id) {
            return Ok(());
        }
        let conflict = |text: &str| Err(Refusal::Conflict(text.to_owned()));
        let invalid = |text: &str| Err(Refusal::Invalid(text.to_owned()));
        let has_words = !message.input.trim().is_empty() || !message.files.is_empty();
        let (root, finished) = (self.goal.agent(ROOT), self.goal.node(ROOT).outcome.is_some());
        let spoke_last = root.conversation.history.last().is_some_and(|last| last.role() == Role::Assistant);
        if root.halted.is_some() && !finished {
            return match self.goal.open_requests.is_empty() {
                true => conflict("The goal is stopping. Send the message when it has ended."),
                false => conflict("The goal cannot go on until its unknown outcome is settled."),
            };
        }
        if message.trigger.is_some() && (finished || self.goal.has_ended()) {
            return conflict("The goal has ended, and an event does not continue it.");
        }
        if self.goal.model_agent(ROOT).is_none() && (has_words || finished) {
            return conflict("A workflow reads no messages, and goes on only from a limit. Submit a new goal.");
        }
        if !has_words && finished && spoke_last && !root.conversation.has_news() {
            return invalid("The goal has given its answer, so a message needs `input`.");
        }
        if !has_words && message.limits.is_none() && !self.goal.has_ended() {
            return invalid("The message is empty: give `input`, `files` or `limits`.");
        }
        if message.input.len() > INPUT_PAGE_BYTES {
            return invalid("A message may be 1 MiB at most. Attach more as a file.");
        }
        self.check_priced(&self.goal.accepted.agent, message.limits)?;
        if !has_words {
            message.input.clear();
        }
        message.files = self.name_files(message.files);
        self.emit(Kind::Messaged(message));
        Ok(())
    }

    pub(super) fn cancel(&mut self, caller: &str) {
        self.halt(
            ROOT,
            StopReason::Cancelled,
            format!("Cancelled by {caller}."),
            Decider::new(DeciderKind::Person, caller),
        );
    }

    /// Any write that was under way when the backup was taken may have happened since.
    pub(super) fn restore(&mut self) {
        if self.goal.node(ROOT).outcome.is_some() {
            return;
        }
        self.emit(Kind::Restored(Restored {}));
        let under_way = |&id: &NodeId| self.is_write(id) && self.goal.node(id).phase() != Phase::Idle;
        for id in self.goal.open_nodes().filter(under_way).collect::<Vec<_>>() {
            self.fail_attempt(id, Failure::new(FailureKind::Lost, "The call was under way when the backup was taken."));
        }
    }

    /// Orders an agent, and all beneath it, to stop. The first order stands.
    pub(super) fn halt(&mut self, agent: NodeId, reason: StopReason, detail: String, by: Decider) {
        if self.goal.node(agent).outcome.is_none() && self.goal.halt_over(agent).is_none() {
            self.emit(Kind::Halted(Halted { node: agent, reason: reason.into(), detail, by: Some(by) }));
        }
    }

    /// Ends a node of a halted agent, as soon as the truth about it is known.
    pub(super) fn wind_down(&mut self, id: NodeId) {
        self.withdraw(id);
        self.limit_cancellation(id);
        let node = self.goal.node(id);
        let request = node.request.and_then(|request| self.goal.open_requests.get(&request));
        let unknown = request.is_some_and(|asked| asked.kind() == RequestKind::OutcomeUnknown);
        if unknown || node.open_children > 0 || node.phase() != Phase::Idle {
            return;
        }
        if node.kind == NodeKind::Call && (self.conclude_call(id) || self.cancel_job(id)) {
            return;
        }
        let node = self.goal.node(id);
        let tried = node.tries.as_ref().is_some_and(|tries| tries.in_doubt);
        match node.agent.as_ref().map(|agent| &agent.halted) {
            Some(Some(halted)) => {
                let outcome =
                    failure(halted.reason(), format!("{}\n\n{}", halted.detail, self.goal.progress(id)).trim_end());
                self.finish_agent(id, outcome);
            }
            // Its parent must learn what it did, or might have it done again.
            Some(None) if node.started_ms.is_some() => {
                let outcome =
                    failure(StopReason::Cancelled, format!("Cancelled.\n\n{}", self.goal.progress(id)).trim_end());
                self.finish_agent(id, outcome);
            }
            _ if node.job.as_ref().is_some_and(|job| !job.state.is_empty()) => {
                let fate = if self.has_cancelled_job(id) { "was told to stop" } else { "may go on" };
                let text = format!("Cancelled while it waited. What it began ({}) {fate}.", self.job_name(id));
                self.finish(id, failure(StopReason::Cancelled, text));
            }
            _ if tried => {
                self.finish(id, failure(StopReason::Cancelled, "Cancelled before its result came. It may have run."))
            }
            _ => self.finish(id, failure(StopReason::Cancelled, "Cancelled before it ran.")),
        }
    }

    /// A run ends when its first agent does, or when it is stopping and nothing is under way any more.
    pub(super) fn end_run_if_over(&mut self) {
        if self.goal.has_ended() || self.goal.in_flight > 0 {
            return;
        }
        let stopped = |reason: i32, detail: &str, by: Option<Decider>| Ended {
            reason,
            detail: detail.to_owned(),
            output: self.goal.progress(ROOT),
            by,
        };
        let ended = match (&self.goal.agent(ROOT).halted, &self.goal.node(ROOT).outcome, &self.goal.paused) {
            (Some(_), ..) | (.., Some(_)) if self.is_cancelling_jobs() => return,
            (Some(halted), ..) => stopped(halted.reason, &halted.detail, halted.by.clone()),
            (_, Some(Outcome { text, .. }), _) if self.goal.node(ROOT).succeeded() => {
                Ended { output: text.clone(), ..Ended::default() }
            }
            (_, Some(outcome), _) => stopped(outcome.reason, &outcome.text, outcome.by.clone()),
            (.., Some(paused)) => stopped(paused.reason, &paused.detail, None),
            _ => return,
        };
        self.emit(Kind::Ended(ended));
        self.announce_ending();
    }
}
