//! What a journal says that models, tools and people gave.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use muster_proto::{
    Answered, Changed, DeciderKind, Decision, Ended, Entry, File, Message, NodeKind, Outcome, Prompt, Purpose,
    RequestKind, StopReason, Verdict, event::Kind,
};

use crate::state::{NodeId, ROOT};
use crate::tools::{Offer, Offered, family_of};
use crate::{AttemptKey, Definitions, Edit, Goal, Input, Work};

pub(super) struct Recorded {
    pub(super) event: u64,
    pub(super) at_ms: u64,
    pub(super) decision: Option<Decision>,
    /// Before any hook that is a tool has seen it.
    pub(super) outcome: Outcome,
}

pub(super) struct Recording {
    /// As it was at the end.
    pub(super) goal: Goal,
    /// What it started with.
    pub(super) given: Arc<Definitions>,
    pub(super) results: BTreeMap<NodeId, Recorded>,
    /// Each turn's prompt, without the messages that its agent's last one began with, and how many those are.
    pub(super) prompts: BTreeMap<NodeId, (usize, Prompt)>,
    /// The first answer about each node, with its event's number and its time.
    pub(super) answers: BTreeMap<NodeId, (u64, u64, Answered)>,
    /// Why each call needed approval, unless Muster itself asked for it.
    pub(super) approvals: BTreeMap<NodeId, String>,
    pub(super) from_people: VecDeque<(u64, u64, Input)>,
    pub(super) endings: Vec<Ended>,
    changes: BTreeMap<NodeId, Changed>,
    histories: BTreeMap<NodeId, Vec<Arc<Message>>>,
}

impl Recording {
    pub(super) fn read(id: &str, definitions: Definitions, entries: &[Entry]) -> Result<Self, String> {
        let definitions = Arc::new(definitions);
        Goal::replay(id.to_owned(), definitions.clone(), entries).map_err(|fault| fault.to_string())?;
        let mut recording = Self {
            goal: Goal::empty(id.to_owned(), definitions.clone()),
            given: definitions,
            results: BTreeMap::new(),
            prompts: BTreeMap::new(),
            answers: BTreeMap::new(),
            approvals: BTreeMap::new(),
            from_people: VecDeque::new(),
            endings: Vec::new(),
            changes: BTreeMap::new(),
            histories: BTreeMap::new(),
        };
        for entry in entries {
            for event in entry.events.iter().filter_map(|event| event.kind.as_ref()) {
                recording.note(entry.at_ms, event)?;
            }
        }
        Ok(recording)
    }

    fn note(&mut self, at_ms: u64, kind: &Kind) -> Result<(), &'static str> {
        let settles_a_call = |answered: &Answered| {
            let asked = self.goal.open_requests.get(&answered.request).map(|asked| asked.kind());
            asked == Some(RequestKind::OutcomeUnknown) || self.goal.node(answered.node).job.is_some()
        };
        let is_first_answer = matches!(kind, Kind::Answered(answered) if !settles_a_call(answered) && answered.verdict() != Verdict::Expired);
        self.goal.apply(at_ms, kind)?;
        self.goal.agenda.clear();
        let event = self.goal.events;
        let mut keep = |node, decision: &Option<Decision>, outcome: Outcome| {
            self.results.entry(node).or_insert(Recorded { event, at_ms, decision: decision.clone(), outcome });
        };
        match kind {
            Kind::Decided(decided) => keep(decided.node, &decided.decision, Outcome::default()),
            Kind::Held(held) => keep(held.node, &None, held.outcome.clone().unwrap_or_default()),
            Kind::Finished(finished) if let Some(outcome) = &finished.outcome => {
                if outcome.reason() != StopReason::Cancelled {
                    keep(finished.node, &None, outcome.clone());
                }
            }
            Kind::Scheduled(next) if next.attempt == 1 => self.note_prompt(AttemptKey { node: next.node, attempt: 1 }),
            Kind::Asked(asked) if asked.kind() == RequestKind::Approval => {
                let is_by_rule = asked.by.as_ref().is_some_and(|by| by.kind() != DeciderKind::Runtime);
                self.approvals.extend(is_by_rule.then(|| (asked.node, asked.text.clone())));
            }
            Kind::Answered(answered) if is_first_answer => {
                self.answers.entry(answered.node).or_insert((event, at_ms, answered.clone()));
            }
            Kind::Changed(changed) => drop(self.changes.insert(changed.node, changed.clone())),
            Kind::Messaged(message) => self.from_people.push_back((event, at_ms, Input::Message(message.clone()))),
            Kind::Halted(halted) if halted.node == ROOT && halted.reason() == StopReason::Cancelled => {
                let caller = halted.by.clone().unwrap_or_default().name;
                self.from_people.push_back((event, at_ms, Input::Cancel { caller }));
            }
            Kind::Ended(ended) => self.endings.push(ended.clone()),
            _ => {}
        }
        Ok(())
    }

    fn note_prompt(&mut self, key: AttemptKey) {
        let turn = self.goal.node(key.node);
        let Some(Work::Turn(mut prompt)) = (turn.kind == NodeKind::Turn).then(|| self.goal.work(key)).flatten() else {
            return;
        };
        let before = self.histories.insert(turn.owner, prompt.messages.clone()).unwrap_or_default();
        let same = before.iter().zip(&prompt.messages).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
        prompt.messages = prompt.messages.split_off(same);
        self.prompts.insert(key.node, (same, prompt));
    }

    /// `today`, with the tools that servers offered then, and with nothing that would wait or reach out.
    pub(super) fn complete(&self, today: &Definitions) -> Definitions {
        let mut definitions = Definitions { webhook: false, ..today.clone() };
        for source in today.sources.keys() {
            let own = self.goal.pinned.tools.iter().filter(|(name, _)| family_of(name) == source);
            let tools = own.map(|(name, tool)| Offered {
                name: name.split_once('.').unwrap_or_default().1.to_owned(),
                description: tool.description.clone(),
                parameters: tool.parameters.source().clone(),
                returns: tool.returns.as_ref().map(|schema| schema.source().clone()),
                effect: Some(tool.effect),
                untrusted: tool.untrusted,
            });
            definitions.take_offer(source, &Offer { tools: tools.collect(), ..Offer::default() });
        }
        definitions.tools.values_mut().for_each(|tool| tool.wait = None);
        definitions
    }

    /// What a call did to the workspace, as it would to that of `goal`; and the rest of its `files`.
    pub(super) fn edits_of(&self, call: NodeId, files: &[File], goal: &Goal) -> (Vec<Edit>, Vec<File>) {
        let Changed { written, removed, .. } = self.changes.get(&call).cloned().unwrap_or_default();
        let others = files.iter().filter(|file| !written.contains(file)).cloned().collect();
        let paths = written
            .into_iter()
            .map(|file| (file.name.clone(), Some(file)))
            .chain(removed.into_iter().map(|path| (path, None)));
        let base_hash = |path: &str| goal.file(path).map(|file| file.hash.clone()).unwrap_or_default();
        (paths.map(|(path, file)| Edit { base_hash: base_hash(&path), path, file }).collect(), others)
    }

    /// Whether a replay has a node like it.
    pub(super) fn is_replayed(&self, id: NodeId) -> bool {
        let node = self.goal.node(id);
        node.kind != NodeKind::Notice && !matches!(node.purpose, Purpose::Job | Purpose::Discovery)
    }
}
