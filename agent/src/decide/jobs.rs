//! Calls that wait without a worker or a turn: for a job, for a person's answer to the tool, or for a time.
//!
//! Each poll or answer is a call of its own beneath the one that waits, with its own attempts and permits.

use muster_proto::api::timestamp;
use muster_proto::{
    Asked, Decider, EffectClass, Outcome, Pending, Purpose, RequestKind, StopReason, Suspended, event::Kind,
};
use serde_json::{Value, json};

use super::{Refusal, Stepper, error, parse_arguments, success};
use crate::expression::Scope;
use crate::schema::Schema;
use crate::state::{Node, NodeId, Phase};
use crate::text::{excerpt, to_value};
use crate::tools::{Poll, Wait};

/// The labels of the calls beneath: to another tool that tells a job's state, or to the same tool again.
const POLL: &str = "poll";
pub(crate) const CHECK: &str = "check";
const ANSWER: &str = "answer";
/// To either: stop the job.
pub(crate) const CANCEL: &str = "cancel";

const MOST_FAILED_POLLS: usize = 10;
const DEFAULT_POLL_MS: u64 = 5000;
const SHORTEST_POLL_MS: u64 = 100;
/// For a job that the tool itself declares, of which the project says nothing.
const LONGEST_JOB_MS: u64 = 7 * 24 * 60 * 60 * 1000;
const LONGEST_STATE_BYTES: usize = 1 << 20;

impl Stepper<'_> {
    pub(super) fn begin_sleep(&mut self, id: NodeId, arguments: &Value, longest_ms: u64) {
        let until_ms = match (arguments["seconds"].as_f64(), arguments["until"].as_str()) {
            (Some(seconds), None) => Ok(self.now_ms.saturating_add((seconds * 1000.0) as u64)),
            (None, Some(time)) => chrono::DateTime::parse_from_rfc3339(time)
                .map(|time| time.timestamp_millis().max(0) as u64)
                .map_err(|_| "`until` is a time with its offset, such as 2030-01-31T09:00:00+01:00.".to_owned()),
            _ => Err("Give `seconds` or `until`, and not both.".to_owned()),
        };
        match until_ms {
            Ok(until_ms) if until_ms.saturating_sub(self.now_ms) <= longest_ms => {
                self.emit(Kind::Suspended(Suspended { node: id, until_ms: Some(until_ms), ..Suspended::default() }));
            }
            Ok(_) => self.finish(id, error(format!("The longest sleep is {} seconds.", longest_ms / 1000))),
            Err(fault) => self.finish(id, error(fault)),
        }
    }

    /// The tool has answered a call or one beneath it: with a result, or with something to wait for.
    pub(super) fn take_reply(&mut self, id: NodeId, outcome: Outcome, pending: Option<Pending>) {
        let node = self.goal.node(id);
        let (Purpose::Job, Some(call)) = (node.purpose, node.parent) else {
            return self.begin_wait(id, outcome, pending);
        };
        if node.label == POLL {
            return self.take_poll(id, call, outcome);
        }
        if node.is_cancellation() {
            let text = self.redact_failure(call, &outcome.text);
            return self.finish(id, Outcome { text, files: Vec::new(), ..outcome });
        }
        // The result is stored once, on the call itself, after its hooks.
        self.finish(id, Outcome { worker: outcome.worker.clone(), ..success("") });
        match pending {
            Some(pending) => self.follow_pending(call, pending),
            None => self.take_result(call, outcome),
        }
    }

    fn begin_wait(&mut self, id: NodeId, outcome: Outcome, pending: Option<Pending>) {
        let (timeout_ms, poll_ms) = match (pending, self.goal.wait_of(id)) {
            (Some(_), _) if self.goal.node(id).is_check() => {
                return self.take_result(id, error("A tool that a rule calls must answer at once."));
            }
            (Some(pending), _) => return self.follow_pending(id, pending),
            _ if outcome.reason() != StopReason::Completed => return self.take_result(id, outcome),
            (_, Some(Wait::Callback { timeout_ms })) => (*timeout_ms, None),
            (_, Some(Wait::Poll { timeout_ms, poll })) => (*timeout_ms, Some(poll.every_ms)),
            _ => return self.take_result(id, outcome),
        };
        let state = self.redact(id, &excerpt(&outcome.text, LONGEST_STATE_BYTES));
        self.emit(Kind::Suspended(Suspended {
            node: id,
            state,
            poll_ms,
            until_ms: Some(self.now_ms.saturating_add(timeout_ms)),
            cancellable: self.poll_of(id).is_some_and(|poll| poll.cancel.is_some()),
        }));
    }

    fn follow_pending(&mut self, id: NodeId, pending: Pending) {
        let Pending { state, question, schema, poll_after_ms, cancellable } = pending;
        let before = self.goal.node(id).job.as_deref();
        if question.is_empty() {
            let poll_ms = Some(poll_after_ms.unwrap_or(DEFAULT_POLL_MS).max(SHORTEST_POLL_MS));
            let until_ms = before.and_then(|job| job.until_ms).or(Some(self.now_ms.saturating_add(LONGEST_JOB_MS)));
            let job = Suspended { node: id, state, poll_ms, until_ms, cancellable };
            if before != Some(&job) {
                self.emit(Kind::Suspended(job));
            }
            return;
        }
        self.emit(Kind::Suspended(Suspended { node: id, state, cancellable, ..Suspended::default() }));
        if self.goal.halt_over(id).is_none() {
            let schema =
                Some(schema).filter(|schema| serde_json::from_str::<Schema>(schema).is_ok()).unwrap_or_default();
            // The person must know that it is not the agent who asks.
            let text = format!("The tool `{}` asks: {}", self.goal.node(id).name, self.redact(id, &question));
            self.ask(
                RequestKind::Question,
                Asked { node: id, text, schema, by: Some(Decider::default()), ..Asked::default() },
                None,
            );
        }
    }

    /// No answer means that the person declined.
    pub(super) fn pass_answer_on(&mut self, id: NodeId, answer: Option<Value>) {
        let (tool, input) =
            (self.goal.node(id).name.clone(), answer.map_or(json!({}), |value| json!({"value": value})));
        self.open_check(id, Purpose::Job, ANSWER, &tool, input.to_string());
    }

    pub(super) fn job_scope(&self, call: NodeId) -> Scope<'static> {
        let (node, mut scope) = (self.goal.node(call), Scope::new(|_| None));
        scope.set("args", &parse_arguments(&node.input).unwrap_or_default());
        scope.set("job", &to_value(node.job.as_ref().map_or("", |job| &job.state)));
        scope
    }

    pub(super) fn poll_of(&self, call: NodeId) -> Option<&Poll> {
        if let Some(Wait::Poll { poll, .. }) = self.goal.wait_of(call) { Some(poll) } else { None }
    }

    fn take_poll(&mut self, id: NodeId, call: NodeId, mut outcome: Outcome) {
        let mut scope = self.job_scope(call);
        scope.set("result", &to_value(&outcome.text));
        let ending = match self.poll_of(call) {
            Some(poll) if outcome.reason() == StopReason::Completed => {
                match poll.failed.as_ref().map_or(Ok(false), |failed| failed.holds(&mut scope)) {
                    Ok(false) => poll.done.holds(&mut scope).map(|done| done.then_some(StopReason::Completed)),
                    failed => failed.map(|_| Some(StopReason::Error)),
                }
            }
            _ => Err(outcome.text.clone()),
        };
        match ending {
            Err(fault) => self.finish(id, error(self.redact_failure(call, &fault))),
            Ok(None) => self.finish(id, success(self.redact_failure(call, &outcome.text))),
            Ok(Some(reason)) => {
                outcome.set_reason(reason);
                outcome.untrusted = self.versions_of(&self.goal.node(id).name).any(|tool| tool.untrusted);
                self.finish(id, success(""));
                self.take_result(call, outcome);
            }
        }
    }

    /// The call is suspended, and nothing is under way beneath it.
    pub(super) fn advance_job(&mut self, id: NodeId) {
        let call = self.goal.node(id);
        let Some(job) = call.job.as_deref() else { return };
        let (suspended_ms, earlier) = call.suspended_at;
        let beneath = || call.children[earlier..].iter().rev().map(|&child| self.goal.node(child));
        let failed: Vec<&Node> = beneath().take_while(|child| !child.succeeded()).take(MOST_FAILED_POLLS).collect();
        let is_over = job.until_ms.is_some_and(|until_ms| until_ms <= self.now_ms);
        let last_ms = beneath().next().and_then(|child| child.ended_ms).unwrap_or(suspended_ms);
        // A failing poll is tried more and more rarely.
        let poll_at_ms = job.poll_ms.map(|pause| last_ms.saturating_add(pause.saturating_mul(1 + failed.len() as u64)));
        match failed.first() {
            _ if is_over && matches!(self.goal.wait_of(id), Some(Wait::Sleep { .. })) => {
                self.take_result(id, success(format!("It is now {}.", timestamp(self.now_ms))));
            }
            Some(last) if last.label == ANSWER && job.poll_ms.is_none() => self.take_result(id, error(last.text())),
            Some(last) if failed.len() == MOST_FAILED_POLLS => {
                self.lose_job(id, &format!("could not be polled {MOST_FAILED_POLLS} times in a row: {}", last.text()));
            }
            // One last poll, in case Muster itself was down when the job ended.
            _ if poll_at_ms.is_some_and(|at_ms| at_ms <= self.now_ms) => self.poll(id),
            _ if is_over => self.lose_job(id, "did not end in time"),
            _ => self.goal.set_timer(id, poll_at_ms.into_iter().chain(job.until_ms).min()),
        }
    }

    fn poll(&mut self, id: NodeId) {
        let Some(poll) = self.poll_of(id) else {
            return self.open_check(id, Purpose::Job, CHECK, &self.goal.node(id).name.clone(), String::new());
        };
        match (poll.arguments.render(&mut self.job_scope(id)), poll.tool.clone()) {
            (Ok(arguments), tool) => self.open_check(id, Purpose::Job, POLL, &tool, arguments),
            (Err(fault), _) => self.lose_job(id, &format!("cannot be polled, since {fault}")),
        }
    }

    /// What the call has begun, for someone who must look it up.
    pub(super) fn job_name(&self, id: NodeId) -> String {
        excerpt(self.goal.node(id).job.as_ref().map_or("", |job| &job.state), 300)
    }

    fn lose_job(&mut self, id: NodeId, why: &str) {
        let text = format!("The job was started ({}), but {}.", self.job_name(id), why.trim_end_matches('.'));
        if self.is_write(id) { self.ask_about_unknown_outcome(id, text) } else { self.take_result(id, error(text)) }
    }

    /// It may come before the answer of the call that started the job, or after that answer was lost.
    pub(super) fn take_callback(&mut self, id: NodeId, text: String, is_error: bool) -> Result<(), Refusal> {
        let has_begun = |call: &&Node| {
            call.tries
                .as_ref()
                .is_some_and(|tries| tries.permit.is_some() || tries.latest.effect() != EffectClass::Write)
        };
        let call = self.goal.nodes.get(id as usize).filter(has_begun);
        let call = call.filter(|_| matches!(self.goal.wait_of(id), Some(Wait::Callback { .. })));
        let call = call.ok_or_else(|| Refusal::NotFound("The goal has no such job.".to_owned()))?;
        if call.open_children > 0 && call.held.is_none() {
            return Err(Refusal::Conflict("The call is about to be made again.".to_owned()));
        }
        if call.outcome.is_none() && call.held.is_none() {
            if call.phase() != Phase::Idle {
                self.recall(id);
            }
            self.take_result(id, if is_error { error(text) } else { success(text) });
        }
        Ok(())
    }
}
