//! Sees every write, purge, task and effect as it happens, and checks the promises against what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use muster_bus::Stored;
use muster_proto::event::Kind;
use muster_proto::{Asked, Batch, EffectClass, Ended, Entry, Record, Segment, Task, ToolWork, Verdict, api};
use prost::Message;
use tokio::time::Instant;

use crate::project::MODEL_IS_DOWN;

/// A permit or a head start that was given just before another attempt's result was stored can still be on its way.
const PERMIT_IN_TRANSIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Node {
    pub input: String,
    attempts: u32,
    permits: u32,
    retries: u32,
    finished: Option<Instant>,
}

/// A goal as it is stored, whichever log or subject holds each part.
#[derive(Default)]
pub struct Journal {
    records: Vec<Record>,
    copied: usize,
    pub events: u64,
    nonce: String,
    pub nodes: BTreeMap<u32, Node>,
    pub requests: BTreeMap<u32, Asked>,
    pub ending: Option<Ended>,
    pub messages: Vec<String>,
    /// Whether some attempt failed for good, so that the script's answer is not the one to expect.
    pub gave_up_on_a_task: bool,
    pub gave_up_on_a_model: bool,
    pub charged_tokens: u64,
    pub billed_tokens: u64,
    pub deletion_decided: bool,
    pub deleted: bool,
}

#[derive(Default)]
pub struct Oracle {
    pub goals: BTreeMap<String, Journal>,
    /// The idempotency key of each run of each call.
    pub ledger: BTreeMap<String, Vec<String>>,
    pub model_requests: Vec<Instant>,
    fenced: BTreeSet<String>,
    /// All that happened, for reading when a seed fails.
    pub story: Option<(Instant, Vec<String>)>,
    pub violations: Vec<String>,
    /// How often each thing worth covering happened.
    pub seen: BTreeMap<&'static str, u64>,
}

fn open<M: Message + Default>(message: &Stored) -> M {
    muster_bus::envelope::open(message).unwrap().unwrap()
}

impl Oracle {
    pub fn check(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violations.push(violation());
        }
    }

    pub fn tell(&mut self, what: impl FnOnce() -> String) {
        if let Some((began, story)) = &mut self.story {
            story.push(format!("{:>7} {:.300}", began.elapsed().as_millis(), what()));
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn on_append(&mut self, message: &Stored, stored: &BTreeMap<String, Vec<Stored>>) {
        self.tell(|| format!("stored {} as {}", message.subject, message.sequence));
        if message.subject.starts_with("log.") {
            let batch: Batch = open(message);
            if batch.fence && self.fenced.insert(message.subject.clone()) {
                self.count("takeovers");
            }
            let allowed = batch.records.is_empty() || !self.fenced.contains(&message.subject);
            self.check(allowed, || format!("a stale owner committed to {}", message.subject));
            batch.records.into_iter().for_each(|record| self.on_commit(record, stored));
        } else if let Some(id) = message.subject.strip_prefix("goals.") {
            self.on_copy(id, open(message));
        }
    }

    fn on_commit(&mut self, mut record: Record, stored: &BTreeMap<String, Vec<Stored>>) {
        let id = std::mem::take(&mut record.goal);
        let goal = self.goals.entry(id.clone()).or_default();
        if record.deletion {
            goal.deletion_decided = true;
            let ended = goal.ending.is_some();
            return self.check(ended, || format!("{id} is deleted while it runs"));
        }
        if record.index as usize != goal.records.len() || goal.deletion_decided {
            return self.violations.push(format!("{id} forked or came back at entry {}", record.index));
        }
        let chunks = (0..).map_while(|chunk| stored.get(&format!("blobs.{id}.{}.{chunk}", record.blob))?.first());
        let encoded: Vec<u8> = chunks.fold(record.entry.to_vec(), |all, chunk| [&all[..], &chunk.payload].concat());
        let entry = Entry::decode(Bytes::from(encoded)).unwrap_or_default();
        goal.records.push(record);
        self.check(!entry.events.is_empty(), || format!("an entry of {id} was committed before its blob"));
        entry.events.into_iter().flat_map(|event| event.kind).for_each(|event| self.on_event(&id, event));
    }

    fn on_event(&mut self, id: &str, event: Kind) {
        self.tell(|| format!("  {id} {}", serde_json::to_string(&event).unwrap()));
        let goal = self.goals.get_mut(id).unwrap();
        goal.events += 1;
        let (mut fault, mut notable) = (None, None);
        let charge = |charge: Option<muster_proto::Charge>| charge.map_or(0, |c| c.input_tokens + c.output_tokens);
        match event {
            Kind::Accepted(accepted) => goal.nonce = accepted.nonce,
            Kind::Opened(opened) => {
                let node = Node { input: opened.input, ..Node::default() };
                goal.nodes.insert(opened.node, node);
            }
            Kind::Started(started) => goal.nodes.get_mut(&started.node).unwrap().input.extend(started.input),
            Kind::Scheduled(scheduled) => {
                let node = goal.nodes.get_mut(&scheduled.node).unwrap();
                node.attempts = scheduled.attempt;
                fault = node.finished.map(|_| "a stored step was scheduled again");
            }
            Kind::Claimed(claimed) => goal.nodes.get_mut(&claimed.node).unwrap().permits += 1,
            Kind::AttemptFailed(failed) => goal.charged_tokens += charge(failed.charged),
            Kind::Decided(decided) => {
                goal.charged_tokens += charge(decided.charged);
                goal.nodes.get_mut(&decided.node).unwrap().finished = Some(Instant::now());
            }
            Kind::Finished(finished) => {
                let says = |words| finished.outcome.as_ref().is_some_and(|outcome| outcome.text.contains(words));
                goal.gave_up_on_a_task |= says("(Tried ");
                goal.gave_up_on_a_model |= says(MODEL_IS_DOWN);
                let before = goal.nodes.get_mut(&finished.node).unwrap().finished.replace(Instant::now());
                fault = before.filter(|_| finished.node != 0).map(|_| "a call got a second result");
                let answers_request = goal.requests.extract_if(.., |_, asked| asked.node == finished.node).next();
                notable = answers_request
                    .filter(|(_, asked)| asked.kind() == muster_proto::RequestKind::OutcomeUnknown)
                    .map(|_| "late results");
            }
            Kind::Asked(asked) => {
                notable = (asked.kind() == muster_proto::RequestKind::OutcomeUnknown).then_some("unknown outcomes");
                goal.requests.insert(asked.request, asked);
            }
            Kind::Answered(answered) => {
                fault = goal.requests.remove(&answered.request).is_none().then_some("a request was answered twice");
                goal.nodes.get_mut(&answered.node).unwrap().retries += u32::from(answered.verdict() == Verdict::Retry);
            }
            Kind::Ended(ended) => fault = goal.ending.replace(ended).map(|_| "a run ended twice"),
            Kind::Messaged(messaged) => {
                fault = goal.messages.contains(&messaged.message_id).then_some("a message was taken twice");
                goal.messages.push(messaged.message_id);
                goal.ending = None;
            }
            Kind::Released(released) => {
                notable = Some(if released.forfeited { "advances forfeited" } else { "advances handed over" })
            }
            _ => {}
        }
        self.violations.extend(fault.map(|fault| format!("{id}: {fault}")));
        notable.into_iter().for_each(|what| self.count(what));
    }

    fn on_copy(&mut self, id: &str, segment: Segment) {
        let goal = self.goals.entry(id.to_owned()).or_default();
        let mut faithful = (!segment.deleted || goal.deletion_decided) && (segment.records.is_empty() || !goal.deleted);
        goal.deleted |= segment.deleted;
        for record in segment.records {
            faithful &= goal.records.get(goal.copied) == Some(&record);
            goal.copied += 1;
        }
        self.check(faithful, || format!("the copy of {id} differs from what was committed"));
    }

    pub fn on_purge(&mut self, message: &Stored) {
        self.tell(|| format!("purged {} {}", message.subject, message.sequence));
        if message.subject.starts_with("log.") {
            for record in open::<Batch>(message).records {
                let goal = &self.goals[&record.goal];
                let safe = goal.deleted || (!record.deletion && (record.index as usize) < goal.copied);
                self.check(safe, || {
                    format!("entry {} of {} was trimmed before it was copied", record.index, record.goal)
                });
            }
        } else if let Some(id) = message.subject.strip_prefix("goals.").or(message.subject.strip_prefix("blobs.")) {
            let deleted = self.goals[id.split('.').next().unwrap()].deleted;
            self.check(deleted, || format!("{} was purged", message.subject));
        }
    }

    pub fn on_enqueue(&mut self, payload: &Bytes) {
        let id = Task::decode(payload.clone()).unwrap().id.unwrap();
        let stored = self
            .goals
            .get(&id.goal)
            .and_then(|goal| goal.nodes.get(&id.node))
            .is_some_and(|n| n.attempts >= id.attempt);
        self.check(stored, || format!("{id:?} was sent before it was stored"));
    }

    pub fn on_call(&mut self, call: &str, work: &ToolWork) {
        self.tell(|| format!("ran {call}"));
        let keys = self.ledger.entry(call.to_owned()).or_default();
        keys.push(work.idempotency_key.clone());
        let (runs, same_key) = (keys.len() as u32, keys[0] == work.idempotency_key);
        let (nonce, node) = work.idempotency_key.split_once('-').unwrap();
        let goal = self.goals.values().find(|goal| goal.nonce == nonce);
        let Some(node) = goal.and_then(|goal| goal.nodes.get(&node.parse().unwrap())) else {
            return self.violations.push(format!("{call} ran before it was stored"));
        };
        let (is_write, retried) = (work.effect() == EffectClass::Write, node.retries > 0);
        let faults = [
            (!same_key, "ran under two keys"),
            (is_write && runs > node.permits, "ran without a stored permit"),
            (is_write && runs > 1 + node.retries, "ran twice without a person's retry"),
            (node.finished.is_some_and(|at| at.elapsed() > PERMIT_IN_TRANSIT), "ran after its result was stored"),
        ];
        self.violations.extend(faults.iter().filter(|(broken, _)| *broken).map(|(_, fault)| format!("{call} {fault}")));
        if runs > 1 || retried {
            self.count(if is_write { "writes retried by a person" } else { "safe calls repeated" });
        }
    }

    /// Whatever the API says of a goal must be stored.
    pub fn on_answer(&mut self, view: &api::Goal) {
        let stored = self.goals.get(&view.id).is_some_and(|goal| goal.events >= view.last_event);
        self.check(stored, || {
            format!("{} was acknowledged up to event {}, which is not stored", view.id, view.last_event)
        });
    }

    pub fn is_all_copied(&self) -> bool {
        self.goals.values().all(|goal| goal.deleted || (goal.copied == goal.records.len() && !goal.deletion_decided))
    }
}
