//! What a goal does next. Every decision is an event, applied at once and handed to the driver to store.

mod admission;
mod agents;
mod answers;
mod attempts;
mod budget;
mod calls;
mod cancelling;
mod clearance;
mod compaction;
mod digest;
mod discovery;
mod files;
mod forks;
mod jobs;
mod models;
mod notices;
mod plans;
mod requests;
mod rules;
mod runs;
mod workflows;

use std::sync::Arc;

use muster_proto::limits::{MAX_GOAL_BYTES, MAX_NODES};
use muster_proto::{
    Accepted, Decider, DeciderKind, Decision, Entry, Event, Failure, File, Finished, Holder, Messaged, NodeKind,
    Opened, Outcome, Pending, Standing, StopReason, api, event::Kind,
};

pub(crate) use answers::OUTPUT_SCHEMA;
pub(crate) use clearance::parse_arguments;
pub use forks::{Fork, ForkOrder};
pub(crate) use jobs::{CANCEL, CHECK};
pub use models::{Outage, Outages};

use crate::Quota;
use crate::definitions::Definitions;
use crate::state::{Goal, NodeId, Phase, ROOT};

/// What the core is told about the world at each step.
#[derive(Clone)]
pub struct Context<'a> {
    pub now_ms: u64,
    /// Today's definitions, which may forbid what a goal's own would allow.
    pub current: Arc<Definitions>,
    /// Who takes the first agent's turns and sends notices. Nobody, if this process is about to stop.
    pub local: Option<&'a Holder>,
    pub outages: Outages,
}

/// One attempt at a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptKey {
    pub node: NodeId,
    pub attempt: u32,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
pub enum Finding {
    Output(Output),
    Decision(Decision),
    Failure(Failure),
}

/// What a tool gave. The driver stores the contents of its files.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    pub files: Vec<File>,
    pub edits: Vec<Edit>,
    pub is_error: bool,
    pub pending: Option<Pending>,
}

/// A change to one path of the workspace.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: String,
    /// Of the file as the tool found it. Empty if there was none.
    pub base_hash: String,
    /// Named `path`. Absent if it was removed.
    pub file: Option<File>,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    /// A new owner has replayed the journal.
    Adopt,
    /// The owner is about to hand the goal over, with all stored.
    HandOver,
    /// The journal came from a backup.
    Restore,
    Message(Messaged),
    Answer {
        request: String,
        answer: api::Answer,
        caller: String,
        operation: String,
    },
    Cancel {
        caller: String,
    },
    /// The result of the job that a call started.
    Callback {
        node: NodeId,
        text: String,
        is_error: bool,
    },
    /// The holder of an attempt is dead or silent.
    Lost(AttemptKey),
    /// What [`Effect::Admit`] asked for is held. Unless this step schedules the node, it is not needed after all.
    Admitted {
        node: NodeId,
        quotas: Vec<Quota>,
    },
}

/// What the driver must do once the step is stored.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Offer the attempt to workers.
    Enqueue(AttemptKey),
    /// Run the attempt in this process, which holds it.
    RunHere(AttemptKey),
    /// Take these, in order, for the node's next attempt.
    Admit { node: NodeId, quotas: Vec<Quota> },
    /// The attempt is no longer wanted.
    Recall { key: AttemptKey, worker: Option<String> },
}

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// Possibly without events.
    pub entry: Entry,
    pub effects: Vec<Effect>,
    /// Only results that are safe to repeat, and a turn whose budget is already stored: the effects need not
    /// wait for this entry, provided that all earlier entries are stored or deferrable too.
    pub deferrable: bool,
}

/// Why a person's input was not taken. Nothing has changed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
}

impl Goal {
    /// Starts a goal under today's definitions, which `accepted` names by hash.
    pub fn accept(
        id: String,
        pinned: Arc<Definitions>,
        accepted: Accepted,
        input: String,
        context: Context<'_>,
    ) -> Result<(Self, Step), Refusal> {
        let mut goal = Self::empty(id, pinned);
        let mut stepper = Stepper::new(&mut goal, &context);
        stepper.accept(accepted, input)?;
        let step = stepper.conclude();
        Ok((goal, step))
    }

    pub fn handle(&mut self, input: Input, context: Context<'_>) -> Result<Step, Refusal> {
        let mut stepper = Stepper::new(self, &context);
        match input {
            Input::Tick => {}
            Input::Adopt => stepper.release_advance(true),
            Input::HandOver => stepper.release_advance(false),
            Input::Restore => stepper.restore(),
            Input::Message(message) => stepper.take_message(message)?,
            Input::Answer { request, answer, caller, operation } => {
                stepper.answer(&request, answer, &caller, operation)?
            }
            Input::Cancel { caller } => stepper.cancel(&caller),
            Input::Callback { node, text, is_error } => stepper.take_callback(node, text, is_error)?,
            Input::Lost(key) => stepper.lose(key),
            Input::Admitted { node, quotas } => stepper.take_admission(node, quotas),
        }
        Ok(stepper.conclude())
    }

    /// A worker asks for an attempt. It may be told the standing once the step is stored.
    pub fn claim(&mut self, key: AttemptKey, holder: Holder, context: Context<'_>) -> (Standing, Step) {
        let mut stepper = Stepper::new(self, &context);
        // Limits that have run out take the attempt back first.
        stepper.work_through_agenda();
        (stepper.claim(key, holder), stepper.conclude())
    }

    /// A worker says how an attempt ended. It may be told the standing once the step is stored.
    pub fn report(
        &mut self,
        key: AttemptKey,
        holder: &Holder,
        finding: Finding,
        context: Context<'_>,
    ) -> (Standing, Step) {
        let mut stepper = Stepper::new(self, &context);
        (stepper.report(key, holder, finding), stepper.conclude())
    }
}

/// One step in the making.
struct Stepper<'a> {
    goal: &'a mut Goal,
    now_ms: u64,
    current: &'a Definitions,
    local: Option<&'a Holder>,
    outages: Outages,
    /// The quotas that the driver holds for a node, for this step only.
    admitted: Option<(NodeId, Vec<Quota>)>,
    step: Step,
    /// How many of the step's events may be stored after its effects.
    deferrable_events: usize,
}

impl<'a> Stepper<'a> {
    fn new(goal: &'a mut Goal, context: &'a Context<'a>) -> Self {
        // Owners' clocks differ, and a goal's time never runs backwards.
        let now_ms = context.now_ms.max(goal.updated_ms);
        let step = Step { entry: Entry { at_ms: now_ms, events: Vec::new() }, ..Step::default() };
        let (current, local, outages) = (&*context.current, context.local, context.outages.clone());
        Self { goal, now_ms, current, local, outages, admitted: None, step, deferrable_events: 0 }
    }

    fn emit(&mut self, event: Kind) {
        if let Err(fault) = self.goal.apply(self.now_ms, &event) {
            // Storing it would make the goal unreadable for good.
            panic!("a new event {fault}: {event:?}");
        }
        self.step.entry.events.push(Event { kind: Some(event) });
    }

    fn open(&mut self, opened: Opened) -> NodeId {
        let node = self.goal.nodes.len() as NodeId;
        self.emit(Kind::Opened(Opened { node, ..opened }));
        node
    }

    fn finish(&mut self, node: NodeId, outcome: Outcome) {
        self.emit(Kind::Finished(Finished { node, outcome: Some(outcome) }));
    }

    fn conclude(mut self) -> Step {
        self.work_through_agenda();
        self.reserve_advance();
        self.end_run_if_over();
        if self.goal.in_flight == 0 {
            // The goal may be unloaded while it waits, and whoever loads it again would count the advance as spent.
            self.release_advance(false);
        }
        self.work_through_agenda();
        self.step.deferrable = self.deferrable_events == self.step.entry.events.len();
        self.step
    }

    fn work_through_agenda(&mut self) {
        while let Some(&(_, node)) = self.goal.timers.first().filter(|(at, _)| *at <= self.now_ms) {
            self.goal.set_timer(node, None);
            self.goal.agenda.push_back(node);
        }
        loop {
            while let Some(id) = self.goal.agenda.pop_front() {
                self.stop_if_oversized();
                self.advance(id);
            }
            self.wake_turns_awaiting_budget();
            if self.goal.agenda.is_empty() {
                return;
            }
        }
    }

    fn stop_if_oversized(&mut self) {
        if self.goal.nodes.len() > MAX_NODES || self.goal.bytes > MAX_GOAL_BYTES {
            let detail = format!("The goal grew past {MAX_NODES} tasks or {} MiB of text.", MAX_GOAL_BYTES >> 20);
            self.halt(ROOT, StopReason::Error, detail, Decider::default());
        }
    }

    /// Takes a node as far as it can go now.
    fn advance(&mut self, id: NodeId) {
        let node = self.goal.node(id);
        if node.outcome.is_some() {
            return;
        }
        if node.kind == NodeKind::Notice {
            return self.advance_notice(id);
        }
        if node.is_cancellation() {
            return self.advance_cancellation(id);
        }
        if self.goal.halt_over(id).is_some() {
            return self.wind_down(id);
        }
        if node.request.is_some() {
            return self.expire_request_if_due(id);
        }
        // An answer that is already paid for is taken, however late.
        let may_finish = node.kind == NodeKind::Agent && node.open_children == 0;
        if self.goal.has_ended() || (!may_finish && self.stop_if_out_of_time(id)) {
            return;
        }
        if self.goal.paused.as_ref().is_some_and(|paused| paused.reason() == StopReason::TimeLimit) {
            return self.withdraw(id);
        }
        let node = self.goal.node(id);
        if node.blockers > 0 || node.open_children > 0 || node.phase() != Phase::Idle || self.awaits_retry(id) {
            return;
        }
        match node.kind {
            _ if node.started_ms.is_none() => self.start_planned(id),
            NodeKind::Agent => self.advance_agent(id),
            NodeKind::Turn => self.advance_turn(id),
            NodeKind::Call => self.advance_call(id),
            NodeKind::Each => self.finish_each(id),
            NodeKind::Notice => {}
        }
    }
}

fn success(text: impl Into<String>) -> Outcome {
    Outcome { text: text.into(), ..Outcome::default() }
}

fn failure(reason: StopReason, text: impl Into<String>) -> Outcome {
    Outcome { reason: reason.into(), ..success(text) }
}

fn error(text: impl Into<String>) -> Outcome {
    failure(StopReason::Error, text)
}

fn rule(name: &str) -> Decider {
    Decider::new(DeciderKind::Rule, name)
}

fn child(parent: NodeId, kind: NodeKind, name: &str) -> Opened {
    Opened { parent: Some(parent), kind: kind.into(), name: name.to_owned(), ..Opened::default() }
}
