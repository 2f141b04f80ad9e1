use std::collections::BTreeMap;

use indexmap::IndexSet;
use muster_proto::api::Action;
use muster_proto::{
    AttemptFailed, Charge, Claimed, Decider, File, Halted, Held, NodeKind, Outcome, Purpose, Scheduled, StopReason,
    Suspended,
};

use super::conversation::Conversation;
use super::times::{History, WaitTimes};
use super::{Meter, NodeId};
use crate::decide::{CANCEL, parse_arguments};
use crate::expression::GrowingList;

/// An agent, a turn, a call, a `for_each` step or a notice.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub(crate) parent: Option<NodeId>,
    /// The nearest agent above it.
    pub(crate) owner: NodeId,
    pub(crate) kind: NodeKind,
    pub(crate) purpose: Purpose,
    pub(crate) name: String,
    pub(crate) label: String,
    pub(crate) input: String,
    pub(crate) after: Vec<NodeId>,
    /// How many of `after` have not finished.
    pub(crate) blockers: usize,
    pub(crate) children: Vec<NodeId>,
    pub(crate) open_children: usize,
    pub(crate) started_ms: Option<u64>,
    /// How many events the goal had when it started. Its handles name files as they were then.
    pub(crate) started_at_event: u64,
    pub(crate) ended_ms: Option<u64>,
    pub(crate) outcome: Option<Outcome>,
    /// Whether its agents' clocks run for it.
    pub(crate) busy: bool,
    pub(crate) awaits_budget: bool,
    pub(crate) timer: Option<u64>,
    pub(crate) tries: Option<Box<Tries>>,
    pub(crate) agent: Option<Box<AgentState>>,
    pub(crate) request: Option<u32>,
    pub(crate) approved: bool,
    pub(crate) edited: bool,
    /// Guards that answered before this child did so before the approval, and are asked again.
    pub(crate) checks_from: usize,
    pub(crate) held: Option<Box<Held>>,
    pub(crate) job: Option<Box<Suspended>>,
    /// When it was last suspended, and how many children it had then.
    pub(crate) suspended_at: (u64, usize),
    /// When this owner stops trying to cancel its job. It is not stored, so that a new owner tries too.
    pub(crate) cancel_by_ms: Option<u64>,
    pub(crate) decisions: Vec<Verdict>,
    /// Its waits for people.
    pub(crate) waits: Vec<WaitTimes>,
    /// No event after this one has changed it.
    pub(crate) changed_at_event: u64,
}

/// Something that was decided about a node, and by whom.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub(crate) action: Action,
    pub(crate) by: Decider,
    pub(crate) reason: String,
    pub(crate) at_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    /// No attempt is under way.
    #[default]
    Idle,
    Queued,
    Running,
}

/// The attempts at a turn, call or notice.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tries {
    pub(crate) latest: Scheduled,
    pub(crate) phase: Phase,
    /// The newest permit, which may be an earlier attempt's.
    pub(crate) permit: Option<Claimed>,
    pub(crate) failure: Option<AttemptFailed>,
    pub(crate) faults: u32,
    pub(crate) losses: u32,
    /// The faults that may have been billed.
    pub(crate) doubts: u32,
    /// For each model that has failed this turn: when it may be used again, if ever.
    pub(crate) models_back_at_ms: BTreeMap<String, Option<u64>>,
    /// Whether an attempt may have taken effect without saying so.
    pub(crate) in_doubt: bool,
    pub(crate) charged: Charge,
    pub(crate) history: History,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AgentState {
    pub(crate) meter: Meter,
    /// Empty for a workflow.
    pub(crate) conversation: Conversation,
    pub(crate) halted: Option<Halted>,
    /// Whether untrusted text has reached it, by any path.
    pub(crate) untrusted: bool,
    pub(crate) advance: Option<Charge>,
    /// The keys of idempotent calls that ended in doubt, by signature. The same call again carries the same key.
    pub(crate) keys_in_doubt: BTreeMap<String, NodeId>,
    /// The calls that it and its sub-agents have finished, oldest first.
    pub(crate) observations: Vec<NodeId>,
    pub(crate) observations_in_cel: GrowingList,
    /// What a person last refused it, which is then the likely reason if it gives up.
    pub(crate) refused: Option<StopReason>,
    /// The names of the files made beneath it.
    pub(crate) files: IndexSet<String>,
}

impl Node {
    pub(crate) fn phase(&self) -> Phase {
        self.tries.as_ref().map_or(Phase::Idle, |tries| tries.phase)
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.reason() == StopReason::Completed)
    }

    pub(crate) fn is_untrusted(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.untrusted)
    }

    /// The same for calls of one tool with equal arguments.
    pub(crate) fn signature(&self) -> String {
        let mut arguments = parse_arguments(&self.input).unwrap_or_default();
        arguments.sort_all_objects();
        format!("{} {arguments}", self.name)
    }

    pub(crate) fn text(&self) -> &str {
        self.outcome.as_ref().map_or("", |outcome| &outcome.text)
    }

    pub(crate) fn files(&self) -> &[File] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.files)
    }

    /// Whether Muster or a rule makes this call on another's behalf, so that no rule applies to it.
    pub(crate) fn is_check(&self) -> bool {
        !matches!(self.purpose, Purpose::Work | Purpose::Context | Purpose::Summary)
    }

    /// Whether it stops the job of the call above it.
    pub(crate) fn is_cancellation(&self) -> bool {
        self.purpose == Purpose::Job && self.label == CANCEL
    }

    /// Whether it is part of what an agent set out to do, rather than a turn or a rule's check.
    pub(crate) fn is_work(&self) -> bool {
        self.purpose == Purpose::Work && !matches!(self.kind, NodeKind::Turn | NodeKind::Notice)
    }
}
