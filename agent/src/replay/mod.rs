//! Runs a recorded goal again under other definitions, on its recorded results, until it behaves otherwise.
//!
//! Each result is given at its recorded time and in its recorded order. Failed attempts and polls are left out.

mod comparing;
mod matching;
mod recording;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_proto::{
    Accepted, Decision, Entry, Failure, Holder, NodeKind, Prompt, StopReason, Verdict, api, event::Kind,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::decide::parse_arguments;
use crate::state::{NodeId, ROOT};
use crate::text::to_value;
use crate::{AttemptKey, Context, Definitions, Effect, Finding, Goal, Input, Output, Step, Work};
use recording::Recording;

/// What an expectation can see.
pub const VARIABLES: &[&str] = &["input", "status", "stop_reason", "output", "calls", "usage"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The task of the recorded goal at which it shows.
    pub task: u32,
    pub what: String,
    pub recorded: String,
    pub now: String,
}

pub struct Replay {
    recording: Recording,
    goal: Goal,
    holder: Holder,
    now_ms: u64,
    /// Whether turns go to a real model.
    is_live: bool,
    /// The recorded node of each new one that has one, and the other way round.
    recorded_as: BTreeMap<NodeId, NodeId>,
    replayed_as: BTreeMap<NodeId, NodeId>,
    /// Nodes that wait for a result or an answer, by the number of the recorded event that gave it.
    due: BTreeSet<(u64, NodeId)>,
    live_turns: Vec<AttemptKey>,
    runs_ended: usize,
    /// The first one. Only a live model's other wording, and the runtime's notes, do not end the replay.
    pub difference: Option<Difference>,
    /// Whether it could not go on to where the recording ends.
    pub is_cut_short: bool,
}

impl Replay {
    pub fn new(
        id: &str,
        recorded: Definitions,
        entries: &[Entry],
        today: &Definitions,
        is_live: bool,
    ) -> Result<Self, String> {
        let recording = Recording::read(id, recorded, entries)?;
        let (original, holder) = (&recording.goal, Holder { worker: "replay".to_owned(), ticket: 0 });
        let (today, now_ms) = (Arc::new(recording.complete(today)), original.created_ms);
        let accepted = Accepted { instructions: BTreeMap::new(), ..original.accepted.clone() };
        let context = Context { now_ms, current: today.clone(), local: Some(&holder), outages: Default::default() };
        let begun = Goal::accept(id.to_owned(), today, accepted, original.node(ROOT).input.clone(), context);
        let (goal, step) = begun.map_err(|refusal| format!("today's project refuses the goal: {refusal}"))?;
        let (recorded_as, replayed_as) = (BTreeMap::from([(ROOT, ROOT)]), BTreeMap::from([(ROOT, ROOT)]));
        let mut replay = Self {
            recording,
            goal,
            holder,
            now_ms,
            is_live,
            recorded_as,
            replayed_as,
            due: BTreeSet::new(),
            live_turns: Vec::new(),
            runs_ended: 0,
            difference: None,
            is_cut_short: false,
        };
        replay.follow(step);
        Ok(replay)
    }

    /// Goes on until a live model must be asked, whose answer then goes to [`Self::decide`], or until it is over.
    pub fn next_turn(&mut self) -> Option<(AttemptKey, Prompt)> {
        while !self.is_cut_short {
            if let Some(key) = self.live_turns.pop() {
                let Some(Work::Turn(prompt)) = self.goal.work(key) else { continue };
                return Some((key, prompt));
            }
            let next_result = self.due.first().map_or(u64::MAX, |(event, _)| *event);
            if let Some((_, at_ms, input)) = self.recording.from_people.pop_front_if(|(event, ..)| *event < next_result)
            {
                self.now_ms = self.now_ms.max(at_ms);
                self.feed(input);
            } else if let Some((_, node)) = self.due.pop_first() {
                self.give_recorded(node);
            } else if let Some(at_ms) = self.goal.next_timer().filter(|&at_ms| at_ms <= self.recording.goal.updated_ms)
            {
                self.now_ms = self.now_ms.max(at_ms);
                self.feed(Input::Tick);
            } else {
                self.compare_endings();
                break;
            }
        }
        None
    }

    /// Whether the goal's own definitions give the same difference, which then comes from what a replay leaves out.
    pub fn differs_regardless(&self, entries: &[Entry]) -> bool {
        let (id, own) = (self.recording.goal.id(), &*self.recording.given);
        let control = self.difference.as_ref().and_then(|_| Self::new(id, own.clone(), entries, own, false).ok());
        control.is_some_and(|mut control| control.next_turn().is_none() && control.difference == self.difference)
    }

    pub fn decide(&mut self, key: AttemptKey, decision: Decision) {
        self.report(key, Finding::Decision(decision));
    }

    /// The values of [`VARIABLES`].
    pub fn facts(&self) -> Map<String, Value> {
        let calls = self.goal.nodes.iter().filter(|node| node.kind == NodeKind::Call && node.is_work()).map(|call| {
            json!({
                "tool": call.name,
                "agent": self.goal.node(call.owner).name,
                "args": parse_arguments(&call.input).unwrap_or_default(),
                "made": call.tries.is_some(),
                "asked": !call.waits.is_empty(),
                "ok": call.succeeded(),
                "result": to_value(call.text()),
            })
        });
        let api::Goal { status, stop_reason, output, usage, .. } = self.goal.view(self.now_ms);
        let (input, output) = (json!(self.goal.node(ROOT).input), json!(output.unwrap_or_default()));
        let values = [input, json!(status), json!(stop_reason), output, calls.collect(), json!(usage)];
        VARIABLES.iter().map(|name| (*name).to_owned()).zip(values).collect()
    }

    fn step<T>(&mut self, decide: impl FnOnce(&mut Goal, Context<'_>) -> T) -> T {
        let current = self.goal.pinned.clone();
        decide(
            &mut self.goal,
            Context { now_ms: self.now_ms, current, local: Some(&self.holder), outages: Default::default() },
        )
    }

    fn feed(&mut self, input: Input) {
        match self.step(|goal, context| goal.handle(input, context)) {
            Ok(step) => self.follow(step),
            Err(refusal) => self.differ(ROOT, "what a person said", "It was taken.", &refusal.to_string()),
        }
    }

    fn report(&mut self, key: AttemptKey, finding: Finding) {
        let holder = self.holder.clone();
        let (_, step) = self.step(|goal, context| goal.report(key, &holder, finding, context));
        self.follow(step);
    }

    fn follow(&mut self, step: Step) {
        for event in step.entry.events.iter().filter_map(|event| event.kind.as_ref()) {
            self.compare(event);
            if self.is_cut_short {
                return;
            }
            match event {
                Kind::Scheduled(next) if self.is_live_turn(next.node) => {
                    self.live_turns.push(AttemptKey { node: next.node, attempt: next.attempt });
                }
                Kind::Scheduled(next) => {
                    self.expect(next.node, |recording, old| recording.results.get(&old).map(|result| result.event))
                }
                Kind::Asked(asked) => {
                    self.expect(asked.node, |recording, old| recording.answers.get(&old).map(|answer| answer.0))
                }
                _ => {}
            }
        }
        for effect in step.effects {
            match effect {
                Effect::Admit { node, quotas } => self.feed(Input::Admitted { node, quotas }),
                Effect::Enqueue(key) if self.is_live_turn(key.node) || self.has_recorded_result(key.node) => {
                    let holder = self.holder.clone();
                    let (_, step) = self.step(|goal, context| goal.claim(key, holder, context));
                    self.follow(step);
                }
                _ => {}
            }
        }
    }

    fn is_live_turn(&self, id: NodeId) -> bool {
        let node = self.goal.node(id);
        self.is_live
            && node.kind == NodeKind::Turn
            && self.goal.model_agent(node.owner).is_some_and(|agent| !agent.external)
    }

    fn has_recorded_result(&self, id: NodeId) -> bool {
        self.recorded_as.get(&id).is_some_and(|old| self.recording.results.contains_key(old))
    }

    fn expect(&mut self, id: NodeId, event: impl FnOnce(&Recording, NodeId) -> Option<u64>) {
        self.due
            .extend(self.recorded_as.get(&id).and_then(|&old| event(&self.recording, old)).map(|event| (event, id)));
    }

    fn give_recorded(&mut self, id: NodeId) {
        let (node, old) = (self.goal.node(id), self.recorded_as[&id]);
        if let Some((request, (_, at_ms, answered))) = node.request.zip(self.recording.answers.get(&old)) {
            let wants_json = self.goal.open_requests.get(&request).is_some_and(|asked| !asked.schema.is_empty());
            let said = self.recording.goal.node(old).text();
            let answer = api::Answer {
                approve: (answered.verdict() != Verdict::Value).then_some(answered.verdict() == Verdict::Approved),
                value: (answered.verdict() == Verdict::Value)
                    .then(|| if wants_json { to_value(said) } else { said.into() }),
                arguments: answered.arguments.as_deref().map(to_value),
                reason: Some(answered.reason.clone()),
                retry: None,
            };
            let caller = answered.by.clone().unwrap_or_default().name;
            self.now_ms = self.now_ms.max(*at_ms);
            return self.feed(Input::Answer {
                request: format!("r{request}"),
                answer,
                caller,
                operation: String::new(),
            });
        }
        let Some((tries, result)) = node.tries.as_ref().zip(self.recording.results.get(&old)) else { return };
        let key = AttemptKey { node: id, attempt: tries.latest.attempt };
        let finding = match (&result.decision, &result.outcome) {
            (Some(decision), _) => Finding::Decision(self.with_new_handles(decision.clone())),
            (None, outcome) if node.kind == NodeKind::Turn => Finding::Failure(Failure::permanent(&outcome.text)),
            (None, outcome) => {
                let (edits, files) = self.recording.edits_of(old, &outcome.files, &self.goal);
                let is_error = outcome.reason() != StopReason::Completed;
                Finding::Output(Output { text: outcome.text.clone(), files, edits, is_error, pending: None })
            }
        };
        self.now_ms = self.now_ms.max(result.at_ms);
        self.report(key, finding);
    }
}
