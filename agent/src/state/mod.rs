//! What a goal is, and how each event changes it. Nothing here decides anything.

mod apply;
mod brief;
pub(crate) mod conversation;
mod fits;
mod meter;
mod node;
pub(crate) mod prompt;
mod times;
pub(crate) mod weight;
mod workspace;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use muster_proto::{Accepted, Asked, Ended, Entry, File, Halted, NodeKind, Paused, event::Kind};

pub(crate) use meter::{DEFAULT_OWN_TURNS, Meter, total_tokens};
pub(crate) use node::{AgentState, Node, Phase, Tries};
pub use times::{AttemptTimes, WaitTimes};

use crate::Quota;
use crate::definitions::{Agent, Definitions, ModelAgent};
use brief::Brief;

pub type NodeId = u32;
pub(crate) const ROOT: NodeId = 0;

/// A journal that this version cannot replay.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("event {event} {fault}")]
pub struct ReplayError {
    pub event: u64,
    pub fault: &'static str,
}

/// Why a turn or call has no attempt yet. It is not stored: a new owner finds it out again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    /// The driver has been asked for these.
    Quotas(Vec<Quota>),
    /// Its models are down, in these words.
    Outage(String),
}

/// One goal: its whole tree of agents, turns and calls.
#[derive(Clone, Debug)]
pub struct Goal {
    pub(crate) id: String,
    pub(crate) pinned: Arc<Definitions>,
    pub(crate) accepted: Accepted,
    /// Whoever last told it what to do.
    pub(crate) caller: String,
    /// All who ever did, by its input or by a message.
    pub(crate) submitters: BTreeSet<String>,
    pub(crate) nodes: Vec<Node>,
    unfinished: BTreeSet<NodeId>,
    pub(crate) dependants: BTreeMap<NodeId, Vec<NodeId>>,
    /// With the node that made each, unless a person attached it.
    pub(crate) files: IndexMap<String, (File, Option<NodeId>)>,
    /// For each path that a file has ever had: what was there before each event that changed it.
    superseded: BTreeMap<String, Vec<(u64, Option<File>)>>,
    pub(crate) open_requests: BTreeMap<u32, Asked>,
    pub(crate) requests_made: u32,
    /// The ids of the messages and answers that it has taken.
    pub(crate) operations: BTreeSet<String>,
    pub(crate) briefs: BTreeMap<String, Arc<Brief>>,
    /// What people have said to it since its input.
    pub(crate) messages: Vec<String>,
    pub(crate) run: u32,
    pub(crate) run_started_ms: u64,
    pub(crate) paused: Option<Paused>,
    pub(crate) ended: Option<Ended>,
    pub(crate) restored: bool,
    pub(crate) forked: Option<muster_proto::Forked>,
    /// Turns and calls that are queued or running.
    pub(crate) in_flight: u32,
    pub(crate) notices_in_flight: u32,
    pub(crate) bytes: usize,
    pub(crate) events: u64,
    pub(crate) created_ms: u64,
    pub(crate) updated_ms: u64,
    /// Nodes that may have something to do. Looking at one that has not is harmless.
    pub(crate) agenda: VecDeque<NodeId>,
    /// Turns that wait for other turns to settle their reservations.
    pub(crate) awaiting_budget: VecDeque<NodeId>,
    pub(crate) waits: BTreeMap<NodeId, Wait>,
    pub(crate) timers: BTreeSet<(u64, NodeId)>,
}

impl Goal {
    pub(crate) fn empty(id: String, pinned: Arc<Definitions>) -> Self {
        Self {
            id,
            pinned,
            accepted: Accepted::default(),
            caller: String::new(),
            submitters: BTreeSet::new(),
            nodes: Vec::new(),
            unfinished: BTreeSet::new(),
            dependants: BTreeMap::new(),
            files: IndexMap::new(),
            superseded: BTreeMap::new(),
            open_requests: BTreeMap::new(),
            requests_made: 0,
            operations: BTreeSet::new(),
            briefs: BTreeMap::new(),
            messages: Vec::new(),
            run: 1,
            run_started_ms: 0,
            paused: None,
            ended: None,
            restored: false,
            forked: None,
            in_flight: 0,
            notices_in_flight: 0,
            bytes: 0,
            events: 0,
            created_ms: 0,
            updated_ms: 0,
            agenda: VecDeque::new(),
            awaiting_budget: VecDeque::new(),
            waits: BTreeMap::new(),
            timers: BTreeSet::new(),
        }
    }

    /// The hash of the definitions that [`Goal::replay`] needs for a journal that begins with `first`.
    pub fn definitions_named(first: &Entry) -> Option<&str> {
        match first.events.first()?.kind.as_ref()? {
            Kind::Accepted(accepted) => Some(&accepted.definitions),
            _ => None,
        }
    }

    /// Rebuilds a goal from its journal. It has no effects.
    pub fn replay<'a>(
        id: String,
        pinned: Arc<Definitions>,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Self, ReplayError> {
        let mut goal = Self::empty(id, pinned);
        for entry in entries {
            for event in &entry.events {
                let number = goal.events + 1;
                let applied =
                    event.kind.as_ref().ok_or("is of an unknown kind").and_then(|e| goal.apply(entry.at_ms, e));
                applied.map_err(|fault| ReplayError { event: number, fault })?;
                goal.agenda.clear();
            }
        }
        if goal.nodes.is_empty() {
            return Err(ReplayError { event: 1, fault: "does not begin a goal" });
        }
        goal.agenda = goal.open_nodes().collect();
        Ok(goal)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn definitions(&self) -> &Arc<Definitions> {
        &self.pinned
    }

    /// How many events it has.
    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Whether any attempt is queued or running, or waits for a quota or a model.
    pub fn has_attempts(&self) -> bool {
        self.in_flight + self.notices_in_flight > 0 || !self.waits.is_empty()
    }

    /// When it next needs [`crate::Input::Tick`].
    pub fn next_timer(&self) -> Option<u64> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        let node = &mut self.nodes[id as usize];
        node.changed_at_event = self.events;
        node
    }

    pub(crate) fn agent(&self, id: NodeId) -> &AgentState {
        self.node(id).agent.as_deref().expect("an owner is an agent")
    }

    pub(crate) fn agent_mut(&mut self, id: NodeId) -> &mut AgentState {
        self.node_mut(id).agent.as_deref_mut().expect("an owner is an agent")
    }

    /// `apply` opens no agent that the pinned definitions lack.
    pub(crate) fn definition(&self, agent: NodeId) -> &Agent {
        &self.pinned.agents[&self.node(agent).name]
    }

    pub(crate) fn model_agent(&self, agent: NodeId) -> Option<&ModelAgent> {
        self.definition(agent).with_model()
    }

    pub(crate) fn open_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.unfinished.iter().copied()
    }

    /// The agents that `id` counts towards, nearest first: itself if it is one, and all above it.
    pub(crate) fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let node = self.node(id);
        let nearest = if node.kind == NodeKind::Agent { Some(id) } else { node.parent.map(|_| node.owner) };
        std::iter::successors(nearest, |&agent| (agent != ROOT).then(|| self.node(agent).owner))
    }

    /// The outermost order to stop that covers `id`.
    pub(crate) fn halt_over(&self, id: NodeId) -> Option<&Halted> {
        self.lineage(id).filter_map(|agent| self.agent(agent).halted.as_ref()).last()
    }
}
