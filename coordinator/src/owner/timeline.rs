//! Reads a journal as stretches of time: in a queue, at work, waiting. Spans and metrics are both made from these,
//! so any owner that reads the same entries makes the same spans.

use std::collections::BTreeMap;

use muster_agent::NodeId;
use muster_proto::{
    Charge, Decision, Entry, FailureKind, NodeKind, Opened, Outcome, Purpose, RequestKind, StopReason, Verdict,
    event::Kind, name_of,
};

const ROOT: NodeId = 0;

/// A node that has not finished.
#[derive(Default)]
pub(super) struct Node {
    /// The nearest node above it that is no turn.
    pub(super) parent: Option<NodeId>,
    pub(super) kind: NodeKind,
    pub(super) purpose: Purpose,
    pub(super) name: String,
    pub(super) label: String,
    /// Empty unless content is captured.
    pub(super) input: String,
    /// What was charged at and beneath it in this run.
    pub(super) charged: Charge,
    pub(super) attempts: u32,
    pub(super) last_failure: Option<String>,
    started_ms: Option<u64>,
    attempt: Option<Attempt>,
    request: Option<(u32, RequestKind, u64)>,
    job_since_ms: Option<u64>,
    jobs: u32,
}

pub(super) struct Attempt {
    pub(super) number: u32,
    pub(super) pool: String,
    pub(super) model: String,
    scheduled_ms: u64,
    claimed_ms: Option<u64>,
}

/// What a stretch of time was spent on.
pub(super) enum Spent<'a> {
    /// The moment at which the goal was accepted.
    Accepting,
    Queued(&'a Attempt),
    Trying {
        attempt: &'a Attempt,
        decision: Option<&'a Decision>,
        charged: Charge,
    },
    Asking {
        request: u32,
        kind: RequestKind,
        verdict: Option<Verdict>,
        is_closed: bool,
    },
    /// The node's nth wait for a job or a time.
    Suspended(u32),
    /// All of a node's part in a run.
    Whole {
        reason: StopReason,
        output: &'a str,
    },
}

pub(super) struct Stretch<'a> {
    pub(super) id: NodeId,
    pub(super) node: &'a Node,
    pub(super) spent: Spent<'a>,
    pub(super) start_ms: u64,
    pub(super) clock: Clock,
}

/// Where the journal stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub(super) now_ms: u64,
    pub(super) run: u32,
    pub(super) run_started_ms: u64,
    pub(super) has_ended: bool,
}

type Tell<'a> = &'a mut dyn FnMut(Stretch<'_>);

#[derive(Default)]
pub(super) struct Timeline {
    /// How many entries it has read.
    pub(super) entries: usize,
    nodes: BTreeMap<NodeId, Node>,
    clock: Clock,
}

impl Timeline {
    /// Tells of each stretch that `entry` ends.
    pub(super) fn follow(&mut self, entry: &Entry, tell: Tell<'_>) {
        self.entries += 1;
        self.clock.now_ms = self.clock.now_ms.max(entry.at_ms);
        for event in entry.events.iter().filter_map(|event| event.kind.as_ref()) {
            self.apply(event, tell);
        }
    }

    /// Gives nothing for the events of a webhook's delivery, which is not followed.
    fn apply(&mut self, event: &Kind, tell: Tell<'_>) -> Option<()> {
        let clock = self.clock;
        match event {
            Kind::Opened(opened) if opened.kind() != NodeKind::Notice => self.open(opened, tell),
            Kind::Started(started) => {
                let node = self.nodes.get_mut(&started.node)?;
                node.started_ms = Some(clock.now_ms);
                node.take_input(started.input.as_deref()?);
            }
            Kind::Scheduled(next) => {
                let node = self.nodes.get_mut(&next.node)?;
                let (number, pool, model) = (next.attempt, next.pool.clone(), next.model.clone());
                node.attempt = Some(Attempt { number, pool, model, scheduled_ms: clock.now_ms, claimed_ms: None });
                node.attempts = number;
            }
            Kind::Claimed(claimed) => {
                let node = self.nodes.get_mut(&claimed.node)?;
                node.attempt.as_mut()?.claimed_ms = Some(clock.now_ms);
                let attempt = node.attempt.as_ref().filter(|attempt| !attempt.pool.is_empty())?;
                tell(node.stretch(claimed.node, Spent::Queued(attempt), attempt.scheduled_ms, clock));
            }
            Kind::AttemptFailed(failed) => {
                let node = self.nodes.get_mut(&failed.node)?;
                let unbegun = |attempt: &mut Attempt| attempt.claimed_ms.is_none();
                match node.attempt.take_if(|attempt| failed.kind() == FailureKind::Withdrawn && unbegun(attempt)) {
                    Some(attempt) => {
                        tell(node.stretch(failed.node, Spent::Queued(&attempt), attempt.scheduled_ms, clock))
                    }
                    None => self.end_attempt(failed.node, Some(name_of(failed.kind())), None, failed.charged, tell)?,
                }
            }
            Kind::Decided(decided) => {
                self.end_attempt(decided.node, None, decided.decision.as_ref(), decided.charged, tell);
                self.nodes.remove(&decided.node);
            }
            Kind::Held(held) => self.come_to_rest(held.node, held.outcome.as_ref(), tell)?,
            Kind::Suspended(suspended) => {
                self.end_attempt(suspended.node, None, None, None, tell);
                self.nodes.get_mut(&suspended.node)?.job_since_ms.get_or_insert(clock.now_ms);
            }
            Kind::Asked(asked) => {
                self.come_to_rest(asked.node, None, tell);
                self.nodes.get_mut(&asked.node)?.request = Some((asked.request, asked.kind(), clock.now_ms));
            }
            Kind::Answered(answered) => {
                let node = self.nodes.get_mut(&answered.node)?;
                node.tell_waits(answered.node, Some(answered.verdict()), true, clock, tell);
                (node.request, node.job_since_ms) = (None, None);
                node.take_input(answered.arguments.as_deref()?);
            }
            // The first agent's stretch lasts until its run ends.
            Kind::Finished(finished) if finished.node != ROOT => {
                self.come_to_rest(finished.node, finished.outcome.as_ref(), tell);
                let (node, outcome) = (self.nodes.remove(&finished.node)?, finished.outcome.as_ref()?);
                let whole = Spent::Whole { reason: outcome.reason(), output: &outcome.text };
                tell(node.stretch(finished.node, whole, node.started_ms?, clock));
            }
            Kind::Ended(ended) => {
                // What is still open is cut short here, and has new spans if there is another run.
                for (&id, node) in self.nodes.iter_mut().rev() {
                    node.tell_waits(id, None, false, clock, tell);
                    let output = if id == ROOT { &ended.output } else { "" };
                    if let Some(start_ms) = node.started_ms {
                        tell(node.stretch(id, Spent::Whole { reason: ended.reason(), output }, start_ms, clock));
                    }
                    node.charged = Charge::default();
                }
                self.clock.has_ended = true;
            }
            Kind::Messaged(message) if clock.has_ended => {
                self.begin_run();
                self.nodes.get_mut(&ROOT)?.take_input(&message.input);
            }
            _ => {}
        }
        Some(())
    }

    fn begin_run(&mut self) {
        let Clock { now_ms, run, .. } = self.clock;
        self.clock = Clock { now_ms, run: run + 1, run_started_ms: now_ms, has_ended: false };
    }

    fn open(&mut self, opened: &Opened, tell: Tell<'_>) {
        let above = |id| match self.nodes.get(&id) {
            Some(turn) if turn.kind == NodeKind::Turn => turn.parent,
            _ => Some(id),
        };
        let mut node = Node {
            parent: opened.parent.and_then(above),
            kind: opened.kind(),
            purpose: opened.purpose(),
            name: opened.name.clone(),
            label: opened.label.clone(),
            started_ms: (!opened.planned).then_some(self.clock.now_ms),
            ..Node::default()
        };
        node.take_input(&opened.input);
        if opened.node == ROOT {
            self.begin_run();
            tell(node.stretch(ROOT, Spent::Accepting, self.clock.now_ms, self.clock));
        }
        self.nodes.insert(opened.node, node);
    }

    fn end_attempt(
        &mut self,
        id: NodeId,
        failure: Option<String>,
        decision: Option<&Decision>,
        charged: Option<Charge>,
        tell: Tell<'_>,
    ) -> Option<()> {
        let node = self.nodes.get_mut(&id)?;
        let attempt = node.attempt.take()?;
        node.last_failure = failure;
        let trying = Spent::Trying { attempt: &attempt, decision, charged: charged.unwrap_or_default() };
        // A quick call with a head start is never claimed.
        tell(node.stretch(id, trying, attempt.claimed_ms.unwrap_or(attempt.scheduled_ms), self.clock));
        let (mut above, more) = (node.parent, charged?);
        while let Some(Node { charged: sum, parent, .. }) = above.and_then(|id| self.nodes.get_mut(&id)) {
            sum.input_tokens = sum.input_tokens.saturating_add(more.input_tokens);
            sum.output_tokens = sum.output_tokens.saturating_add(more.output_tokens);
            sum.cost_nano_usd = sum.cost_nano_usd.saturating_add(more.cost_nano_usd);
            sum.unpriced |= more.unpriced;
            above = *parent;
        }
        Some(())
    }

    fn come_to_rest(&mut self, id: NodeId, outcome: Option<&Outcome>, tell: Tell<'_>) -> Option<()> {
        let is_error = outcome.is_some_and(|outcome| outcome.reason() == StopReason::Error);
        self.end_attempt(id, is_error.then(|| "tool_error".to_owned()), None, None, tell);
        let node = self.nodes.get_mut(&id)?;
        node.tell_waits(id, None, true, self.clock, tell);
        (node.request, node.job_since_ms) = (None, None);
        Some(())
    }
}

impl Node {
    fn take_input(&mut self, input: &str) {
        if muster_telemetry::captures_content() {
            self.input = super::content::cut(input);
        }
    }

    fn stretch<'a>(&'a self, id: NodeId, spent: Spent<'a>, start_ms: u64, clock: Clock) -> Stretch<'a> {
        Stretch { id, node: self, spent, start_ms, clock }
    }

    fn tell_waits(&mut self, id: NodeId, verdict: Option<Verdict>, is_closed: bool, clock: Clock, tell: Tell<'_>) {
        if let Some((request, kind, since_ms)) = self.request {
            tell(self.stretch(id, Spent::Asking { request, kind, verdict, is_closed }, since_ms, clock));
        }
        if let Some(since_ms) = self.job_since_ms {
            self.jobs += 1;
            tell(self.stretch(id, Spent::Suspended(self.jobs), since_ms, clock));
        }
    }
}
