//! What the driver needs to know to carry out an effect.

use muster_proto::{
    EffectClass, Entry, FILE_HANDLE_PREFIX, File, MemoryScope, NodeKind, Prompt, Purpose, Resume, ToolWork, Trace,
};
use serde_json::Value;

use super::parse_arguments;
use crate::builtins;
use crate::decide::{AttemptKey, CHECK};
use crate::state::{Goal, NodeId, Phase};
use crate::tools::{Wait, Workspace, family_of};

/// An attempt that is queued or running.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub key: AttemptKey,
    pub kind: NodeKind,
    /// The tool that it calls, or the agent whose turn it is.
    pub name: &'a str,
    /// Empty unless it is a turn.
    pub model: &'a str,
    /// Empty if it runs in a coordinator.
    pub pool: &'a str,
    /// The node of the agent that it belongs to.
    pub agent: NodeId,
    /// Whether it could be run twice without harm or cost.
    pub repeatable: bool,
    /// The process that holds it, once it is claimed.
    pub worker: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub enum Work {
    Tool(Box<ToolWork>, Supplies),
    Turn(Prompt),
    Notice { id: String, body: String },
}

/// What the driver must add to a call.
#[derive(Clone, Debug, Default)]
pub struct Supplies {
    /// The files that its arguments name.
    pub files: Vec<File>,
    pub workspace: Vec<File>,
    pub callback_url: bool,
}

impl Supplies {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.workspace.is_empty() && !self.callback_url
    }
}

impl Goal {
    /// Gives nothing if the attempt is over.
    pub fn attempt(&self, key: AttemptKey) -> Option<Attempt<'_>> {
        self.attempt_at(key.node).filter(|attempt| attempt.key == key)
    }

    pub fn attempts(&self) -> impl Iterator<Item = Attempt<'_>> {
        self.open_nodes().filter_map(|id| self.attempt_at(id))
    }

    fn attempt_at(&self, id: NodeId) -> Option<Attempt<'_>> {
        let node = self.nodes.get(id as usize)?;
        let tries = node.tries.as_ref().filter(|tries| tries.phase != Phase::Idle)?;
        let permit = tries.permit.as_ref().filter(|_| tries.phase == Phase::Running);
        Some(Attempt {
            key: AttemptKey { node: id, attempt: tries.latest.attempt },
            kind: node.kind,
            name: self.subject_of(id)?.1,
            model: &tries.latest.model,
            pool: &tries.latest.pool,
            agent: node.owner,
            repeatable: node.kind == NodeKind::Call && tries.latest.effect() != EffectClass::Write,
            worker: permit.and_then(|permit| permit.holder.as_ref()).map(|holder| holder.worker.as_str()),
        })
    }

    /// Where a node's attempts go: whether it is a turn, its tool or agent, and its pool.
    pub fn subject_of(&self, id: NodeId) -> Option<(bool, &str, &str)> {
        let node = self.nodes.get(id as usize)?;
        let is_turn = node.kind == NodeKind::Turn;
        let name = if is_turn { &self.node(node.owner).name } else { family_of(&node.name) };
        Some((is_turn, name, &node.tries.as_ref()?.latest.pool))
    }

    pub fn work(&self, key: AttemptKey) -> Option<Work> {
        self.attempt(key)?;
        let node = self.node(key.node);
        let latest = &node.tries.as_ref()?.latest;
        let idempotency_key = || format!("{}-{}", self.nonce(), latest.key_node);
        Some(match node.kind {
            NodeKind::Turn => {
                // An external agent's worker goes by the agent's name.
                let model = if latest.model.is_empty() { &node.name } else { &latest.model };
                Work::Turn(self.prompt(key.node, model, latest.reserved?.output_tokens))
            }
            NodeKind::Notice => Work::Notice { id: idempotency_key(), body: node.input.clone() },
            _ => {
                // The tool gets the value that was checked, not text that its own parser might read otherwise.
                let resumed =
                    node.parent.filter(|&call| node.purpose == Purpose::Job && self.node(call).name == node.name);
                let call = resumed.unwrap_or(key.node);
                let arguments = parse_arguments(&self.node(call).input).ok()?;
                let supplies = Supplies {
                    files: self.files_named(call, &arguments).into_iter().cloned().collect(),
                    workspace: self.workspace_for(call, &arguments).into_iter().cloned().collect(),
                    callback_url: matches!(self.wait_of(key.node), Some(Wait::Callback { .. })),
                };
                let resume = resumed.and_then(|call| self.node(call).job.as_ref()).map(|job| Resume {
                    cancel: node.is_cancellation(),
                    state: job.state.clone(),
                    is_poll: node.label == CHECK,
                    answer: parse_arguments(&node.input).ok().and_then(|said| Some(said.get("value")?.to_string())),
                });
                let work = ToolWork {
                    tool: node.name.clone(),
                    arguments: arguments.to_string(),
                    effect: latest.effect,
                    idempotency_key: idempotency_key(),
                    memory: self.memory_scope(key.node),
                    resume,
                    discover: node.purpose == Purpose::Discovery,
                    ..ToolWork::default()
                };
                Work::Tool(Box::new(work), supplies)
            }
        })
    }

    /// The name whose tools a call asks for, if it is one that does.
    pub fn source_asked(&self, call: NodeId) -> Option<&str> {
        self.nodes.get(call as usize).filter(|call| call.purpose == Purpose::Discovery).map(|call| call.name.as_str())
    }

    /// Whether an attempt's work comes with any of the workspace.
    pub fn sees_workspace(&self, call: NodeId) -> bool {
        let tool = self.pinned.tools.get(&self.node(call).name).filter(|_| self.node(call).kind == NodeKind::Call);
        !self.files.is_empty() && tool.is_some_and(|tool| tool.workspace != Workspace::Unseen)
    }

    pub(crate) fn workspace_for(&self, call: NodeId, arguments: &Value) -> Vec<&File> {
        match self.pinned.tools.get(&self.node(call).name).map(|tool| tool.workspace) {
            None | Some(Workspace::Unseen) => Vec::new(),
            Some(Workspace::UnlessFilesAreNamed) if !self.files_named(call, arguments).is_empty() => Vec::new(),
            Some(_) => self.workspace().collect(),
        }
    }

    /// A call that a rule or a job makes takes the tool's first answer as it is.
    pub(crate) fn wait_of(&self, call: NodeId) -> Option<&Wait> {
        let call = Some(self.node(call)).filter(|call| call.kind == NodeKind::Call && !call.is_check())?;
        self.pinned.tools.get(&call.name)?.wait.as_ref()
    }

    fn memory_scope(&self, call: NodeId) -> Option<MemoryScope> {
        let call = Some(self.node(call)).filter(|call| builtins::MEMORY.contains(&call.name.as_str()))?;
        Some(MemoryScope {
            agent: self.node(call.owner).name.clone(),
            user: self.accepted.user.clone(),
            embedding_model: self.model_agent(call.owner)?.memory.as_ref()?.embedding_model.clone().unwrap_or_default(),
        })
    }

    /// What the latest attempt at a turn sent, from the goal's journal.
    pub fn recall_prompt(&self, entries: &[Entry], turn: NodeId) -> Option<Prompt> {
        let attempt = self.nodes.get(turn as usize)?.tries.as_ref()?.latest.attempt;
        let mut past = Self::empty(self.id.clone(), self.pinned.clone());
        for (at_ms, event) in entries.iter().flat_map(|entry| entry.events.iter().map(|event| (entry.at_ms, event))) {
            past.apply(at_ms, event.kind.as_ref()?).ok()?;
            if let Some(Work::Turn(prompt)) = past.work(AttemptKey { node: turn, attempt }) {
                return Some(prompt);
            }
        }
        None
    }

    /// The files whose handles are among the strings of `value`.
    pub(crate) fn files_named(&self, call: NodeId, value: &Value) -> Vec<&File> {
        let (mut found, mut rest) = (Vec::new(), vec![value]);
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) => {
                    found.extend(text.strip_prefix(FILE_HANDLE_PREFIX).and_then(|name| self.file_for(call, name)))
                }
                Value::Array(items) => rest.extend(items),
                Value::Object(fields) => rest.extend(fields.values()),
                _ => {}
            }
        }
        found.sort_by_key(|file| &file.name);
        found.dedup();
        found
    }

    /// Tells this goal from any other of the same id.
    pub fn nonce(&self) -> &str {
        &self.accepted.nonce
    }

    pub fn trace(&self) -> &Trace {
        static NONE: Trace = Trace { id: String::new(), parent_span: String::new(), unsampled: false };
        self.accepted.trace.as_ref().unwrap_or(&NONE)
    }

    /// Counts from 1.
    pub fn run(&self) -> u32 {
        self.run
    }
}
