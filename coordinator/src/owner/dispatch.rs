//! Gets a goal's attempts to workers, and notices when the queue has lost one or its holder has gone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use muster_agent::{Attempt, AttemptKey, Effect, Goal, Input, Work};
use muster_bus::subjects::{self, Route};
use muster_proto::{AttemptId, NodeKind, Recall, Task};
use muster_workers::{Assignment, HEARTBEAT, Job};
use prost::Message;
use tokio::time::Instant;

use super::Owner;
use super::prompts::{fill_images, has_images};
use super::reports::RunningHashes;
use super::spans::task_span;
use crate::fleet::{QueueWatch, WorkerWatch};
use crate::tenure::Tenure;

/// A goal has at most this many unclaimed tasks in a pool's queue, so a large one cannot crowd out the rest.
const WINDOW: usize = 32;
/// How long after a stored step a task that is safe to repeat may be started without asking. No second copy is sent
/// within it, by this owner or the next. Counted from the sending, it would let a stale owner rerun a stored call.
const HEAD_START: Duration = Duration::from_millis(200);
const LARGEST_HEAD_START_BYTES: usize = 16 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
/// With nothing in a queue, only silence is looked for, and that takes seconds.
const SLOW_SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = HEARTBEAT.saturating_mul(4);
/// A task lost from a queue that never empties is sent again after this, and then ever more rarely.
const FIRST_BLIND_RESEND: Duration = Duration::from_secs(30);

struct Offer {
    sent: Instant,
    patience: Duration,
}

/// A goal's tasks for one pool.
struct Lane {
    /// With whether each may have a head start.
    unsent: VecDeque<(AttemptKey, bool)>,
    offers: BTreeMap<AttemptKey, Offer>,
    queue: Arc<QueueWatch>,
}

struct Holding {
    worker: Arc<WorkerWatch>,
    /// Added up in sweeps rather than read off the clock, so that our own freeze is not taken for the worker's.
    silence: Duration,
}

#[derive(Default)]
pub(super) struct Dispatcher {
    lanes: BTreeMap<String, Lane>,
    holdings: BTreeMap<AttemptKey, Holding>,
    /// The time of the next sweep, and the interval that it ends.
    sweep: Option<(Instant, Duration)>,
    /// Until then, a former owner's head starts may still be taken.
    quiet_until: Option<Instant>,
    /// The time of the newest stored step, when this was surely still the owner.
    pub(super) owned_at_ms: u64,
    /// The running hashes of sub-agents' histories, by node.
    pub(super) histories: BTreeMap<u32, RunningHashes>,
}

impl Dispatcher {
    pub(super) fn next_sweep(&self) -> Option<Instant> {
        self.sweep.map(|(at, _)| at)
    }

    pub(super) fn sweep_is_due(&self) -> bool {
        self.next_sweep().is_some_and(|at| at <= Instant::now())
    }

    fn add(&mut self, tenure: &Arc<Tenure>, attempt: Attempt<'_>, head_start: bool) {
        let lane = self.lanes.entry(attempt.pool.to_owned());
        let lane = lane.or_insert_with(|| Lane {
            unsent: VecDeque::new(),
            offers: BTreeMap::new(),
            queue: tenure.watch_queue(attempt.pool),
        });
        lane.unsent.push_back((attempt.key, head_start));
    }

    fn watch_holder(&mut self, tenure: &Arc<Tenure>, attempt: Attempt<'_>, worker: &str) {
        self.holdings.insert(
            attempt.key,
            Holding { worker: tenure.watch_worker(attempt.pool, worker), silence: Duration::ZERO },
        );
    }

    pub(super) fn hear_from_holder(&mut self, tenure: &Arc<Tenure>, attempt: Attempt<'_>) {
        // What we have started in this very process cannot be lost without us.
        let watched = |worker: &&str| *worker != tenure.holder.worker || self.holdings.contains_key(&attempt.key);
        if let Some(worker) = attempt.worker.filter(watched) {
            self.watch_holder(tenure, attempt, worker);
        }
    }

    pub(super) fn forget_holder(&mut self, key: AttemptKey) {
        self.holdings.remove(&key);
    }
}

fn route(attempt: Attempt<'_>) -> Route {
    Route::new(attempt.kind == NodeKind::Turn, attempt.name, attempt.pool)
}

fn attempt_id(goal: &Goal, key: AttemptKey) -> AttemptId {
    AttemptId { goal: goal.id().to_owned(), node: key.node, attempt: key.attempt }
}

fn unclaimed(goal: &Goal, key: AttemptKey) -> Option<Attempt<'_>> {
    goal.attempt(key).filter(|attempt| attempt.worker.is_none())
}

fn send(tenure: &Tenure, goal: &Goal, attempt: Attempt<'_>, start_by_ms: u64) {
    let bus = &tenure.node.bus;
    let has_workspace = goal.sees_workspace(attempt.key.node);
    // Later attempts are always claimed, so that a task which kills its worker at once is counted.
    let work = (bus.now_ms() < start_by_ms && attempt.repeatable && attempt.key.attempt == 1 && !has_workspace)
        .then(|| goal.work(attempt.key))
        .flatten();
    let head_start = match work {
        Some(Work::Tool(work, supplies)) if supplies.is_empty() && work.encoded_len() <= LARGEST_HEAD_START_BYTES => {
            Some(*work)
        }
        _ => None,
    };
    let task = Task {
        id: Some(attempt_id(goal, attempt.key)),
        agent_node: (attempt.kind == NodeKind::Turn).then_some(attempt.agent),
        head_start,
        start_by_ms,
        has_workspace,
    };
    let traceparent = task_span(goal, attempt).map(|span| span.traceparent());
    bus.enqueue(&route(attempt).tasks(), traceparent, task.encode_to_vec().into());
}

fn run_here(tenure: &Arc<Tenure>, goal: &Goal, key: AttemptKey) {
    let Some((attempt, work)) = goal.attempt(key).zip(goal.work(key)) else { return };
    let assignment = Assignment { id: attempt_id(goal, key), route: route(attempt), parent: task_span(goal, attempt) };
    let job = match work {
        Work::Turn(mut prompt) if has_images(&prompt) => {
            let this = tenure.clone();
            return tenure.spawn(async move {
                fill_images(&this.node.bus, &assignment.id.goal, &mut prompt.messages).await;
                // It may have been recalled meanwhile.
                this.node.worker.run_granted(assignment, this.holder.clone(), Job::Turn(prompt), true);
            });
        }
        Work::Turn(prompt) => Job::Turn(prompt),
        Work::Tool(work, _) => Job::Tool(*work),
        Work::Notice { id, body } => Job::Notice { id, body },
    };
    tenure.node.worker.run_granted(assignment, tenure.holder.clone(), job, !tenure.is_confirmed());
}

impl Owner {
    /// The step behind the effects is stored. The goal may have moved on since, so each is checked against it.
    pub(super) fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            let (Ok(goal), node) = (&self.goal, &self.tenure.node) else { return };
            match effect {
                Effect::Enqueue(key) => {
                    unclaimed(goal, key)
                        .into_iter()
                        .for_each(|attempt| self.dispatcher.add(&self.tenure, attempt, true));
                }
                Effect::RunHere(key) => run_here(&self.tenure, goal, key),
                Effect::Admit { node, quotas } => self.seek_admission(node, quotas),
                Effect::Recall { key, worker: Some(worker) } if worker == node.worker.id() => {
                    node.worker.recall(&attempt_id(goal, key))
                }
                Effect::Recall { key, worker: Some(worker) } => {
                    let recall = Recall { id: Some(attempt_id(goal, key)) };
                    let pool = goal.subject_of(key.node).map_or("", |(.., pool)| pool);
                    node.bus.publish(&subjects::worker(pool, &worker), recall.encode_to_vec().into());
                }
                Effect::Recall { worker: None, .. } => {}
            }
        }
    }

    /// Carries on with the attempts that a former owner left.
    pub(super) fn take_up_attempts(&mut self) {
        let Ok(goal) = &self.goal else { return };
        for attempt in goal.attempts() {
            match attempt.worker {
                Some(worker) => self.dispatcher.watch_holder(&self.tenure, attempt, worker),
                None => {
                    self.dispatcher.add(&self.tenure, attempt, false);
                    self.dispatcher.quiet_until = Some(Instant::now() + HEAD_START);
                }
            }
        }
    }

    /// Fills each lane's window.
    pub(super) fn dispatch(&mut self) {
        let (true, Ok(goal), dispatcher) = (self.is_working(), &self.goal, &mut self.dispatcher) else { return };
        let now = Instant::now();
        let start_by_ms = dispatcher.owned_at_ms + HEAD_START.as_millis() as u64;
        let quiet = dispatcher.quiet_until.is_some_and(|until| now < until);
        dispatcher.lanes.retain(|_, lane| {
            lane.offers.retain(|&key, _| unclaimed(goal, key).is_some());
            while let Some((key, head_start)) = lane.unsent.pop_front_if(|_| !quiet && lane.offers.len() < WINDOW) {
                if let Some(attempt) = unclaimed(goal, key) {
                    send(&self.tenure, goal, attempt, if head_start { start_by_ms } else { 0 });
                    lane.offers.insert(key, Offer { sent: now, patience: FIRST_BLIND_RESEND });
                }
            }
            !lane.offers.is_empty() || !lane.unsent.is_empty()
        });
        let interval = if dispatcher.lanes.is_empty() { SLOW_SWEEP_INTERVAL } else { SWEEP_INTERVAL };
        if dispatcher.lanes.is_empty() && dispatcher.holdings.is_empty() {
            dispatcher.sweep = None;
        } else if dispatcher.sweep.is_none_or(|(at, _)| at > now + interval) {
            dispatcher.sweep = Some((now + interval, interval));
        }
    }

    /// Sends again what the queue has lost, and counts holders' silence.
    pub(super) fn sweep(&mut self) {
        let (Some((_, interval)), Ok(goal), now) = (self.dispatcher.sweep.take(), &self.goal, Instant::now()) else {
            return;
        };
        for lane in self.dispatcher.lanes.values_mut() {
            for (&key, offer) in &mut lane.offers {
                let blind = now > offer.sent + offer.patience;
                if let Some(attempt) =
                    unclaimed(goal, key).filter(|_| blind || lane.queue.emptied_after(offer.sent + HEAD_START))
                {
                    send(&self.tenure, goal, attempt, 0);
                    *offer = Offer { sent: now, patience: if blind { offer.patience * 2 } else { offer.patience } };
                }
            }
        }
        let can_hear = self.tenure.node.bus.is_steady() && self.tenure.is_confirmed();
        self.dispatcher.holdings.retain(|&key, holding| {
            holding.silence = if can_hear { holding.silence + interval } else { Duration::ZERO };
            goal.attempt(key).is_some()
        });
    }

    pub(super) async fn give_up_on_lost_holders(&mut self) {
        let is_lost =
            |_: &AttemptKey, holding: &mut Holding| holding.worker.is_gone() || holding.silence >= LONGEST_SILENCE;
        let lost: Vec<AttemptKey> = self.dispatcher.holdings.extract_if(.., is_lost).map(|(key, _)| key).collect();
        for key in lost {
            self.feed(Input::Lost(key)).await;
        }
    }
}
