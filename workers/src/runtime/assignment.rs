//! One attempt in a worker, from the claim to the stored result.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use muster_bus::subjects::Route;
use muster_bus::{Ack, Backoff};
use muster_proto::{
    AttemptId, Claim, EffectClass, Failure, FailureKind, Holder, Prompt, Report, Ruling, Standing, Task, ToolOutput,
    ToolWork, TurnWork, name_of, report::Kind, ruling::Work,
};
use muster_telemetry::{Scope, SpanRef};
use prost::Message;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::histories::History;
use super::{Worker, lock, text};

/// How often a holder says that it is still at work.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A task with a head start is claimed only if it runs longer than this.
const CLAIM_AFTER: Duration = Duration::from_millis(50);
/// Well within the queue's wait for an acknowledgement.
const KEEP_DELIVERY_EVERY: Duration = Duration::from_millis(200);
const RULING_TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_RULING_TIMEOUT: Duration = Duration::from_secs(48);
/// An owner that knows nothing of an attempt for this long never will.
const PATIENCE_WITH_UNDECIDED: Duration = Duration::from_secs(30);

/// Which attempt, and where it belongs.
#[derive(Clone)]
pub struct Assignment {
    pub id: AttemptId,
    pub route: Route,
    pub parent: Option<SpanRef>,
}

#[allow(clippy::large_enum_variant, reason = "one is made for each attempt, and moved once")]
pub enum Job {
    Tool(ToolWork),
    Turn(Prompt),
    Notice { id: String, body: String },
}

type Acknowledge = Box<dyn Fn(Ack) + Send + Sync>;

pub(super) struct Run<'a> {
    worker: &'a Worker,
    assignment: Assignment,
    holder: Holder,
    /// Until an owner has ruled, the queue must be able to deliver the task again.
    delivery: Option<Acknowledge>,
    is_from_queue: bool,
    serial: u64,
    recalled: CancellationToken,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        worker: &'a Worker,
        assignment: Assignment,
        holder: Holder,
        delivery: Option<Acknowledge>,
    ) -> Self {
        let run = Self {
            worker,
            assignment,
            holder,
            is_from_queue: delivery.is_some(),
            delivery,
            serial: worker.next_ticket(),
            recalled: CancellationToken::new(),
        };
        lock(&worker.recalls).insert(run.key(), run.recalled.clone());
        run
    }

    fn key(&self) -> (String, u32, u32, u64) {
        let id = &self.assignment.id;
        (id.goal.clone(), id.node, id.attempt, self.serial)
    }

    pub(super) async fn run_granted(mut self, job: Job, in_doubt: bool) {
        if in_doubt && !Box::pin(self.still_holds()).await {
            return;
        }
        if let Some(result) = self.execute(job, HEARTBEAT).await {
            self.tell_owner(result).await;
        }
    }

    pub(super) async fn run_task(mut self, task: Task, slot: OwnedSemaphorePermit) {
        // A late delivery may be of a task that has been done or withdrawn since, so it is claimed first.
        let fresh = self.worker.bus.now_ms() <= task.start_by_ms;
        let (job, first_heartbeat) = match task.head_start.filter(|work| fresh && work.effect() != EffectClass::Write) {
            Some(work) => (Some(Job::Tool(work)), CLAIM_AFTER),
            None => (Box::pin(self.claim(task.agent_node, task.has_workspace)).await, HEARTBEAT),
        };
        let Some(job) = job else { return };
        let Some(result) = self.execute(job, first_heartbeat).await else { return };
        drop(slot);
        self.tell_owner(result).await;
    }

    async fn claim(&mut self, agent_node: Option<u32>, has_workspace: bool) -> Option<Job> {
        let key = agent_node.map(|node| (self.assignment.id.goal.clone(), node));
        let history = key.as_ref().map(|key| lock(&self.worker.histories).take(key)).unwrap_or_default();
        let held =
            if has_workspace { lock(&self.worker.workspaces).of(&self.assignment.id.goal) } else { Arc::default() };
        let claim =
            Claim { wants_work: true, cached: history.name.clone(), cached_files: held.keys().cloned().collect() };
        match self.tell_owner(Kind::Claim(claim)).await.work? {
            Work::Tool(mut work) => {
                lock(&self.worker.workspaces).complete(&self.assignment.id.goal, &mut work.workspace, &held);
                Some(Job::Tool(work))
            }
            Work::Turn(work) => {
                let (prompt, history) = complete(work, history);
                lock(&self.worker.histories).put(key?, history);
                Some(Job::Turn(prompt))
            }
        }
    }

    /// Gives nothing if the attempt was recalled.
    async fn execute(&mut self, job: Job, first_heartbeat: Duration) -> Option<Kind> {
        // A write that has its permit runs to its end, whatever happens: only then is its outcome known.
        let is_write = matches!(&job, Job::Tool(work) if work.effect() == EffectClass::Write);
        let work = perform(self.worker, job, self.assignment.clone(), self.is_from_queue);
        let recalled = self.recalled.clone();
        let unwanted = async {
            sleep(first_heartbeat).await;
            let heartbeat = async {
                while self.still_holds().await {
                    sleep(HEARTBEAT).await;
                }
            };
            Box::pin(heartbeat).await;
        };
        tokio::select! {
            biased;
            () = recalled.cancelled(), if !is_write => None,
            result = work => Some(result),
            () = async { unwanted.await; if is_write { std::future::pending().await } } => None,
        }
    }

    async fn still_holds(&mut self) -> bool {
        self.tell_owner(Kind::Claim(Claim::default())).await.standing() == Standing::Granted
    }

    /// Repeats a report until an owner rules on it, however long there is none.
    async fn tell_owner(&mut self, kind: Kind) -> Ruling {
        let is_heartbeat = matches!(&kind, Kind::Claim(claim) if !claim.wants_work);
        let report =
            Report { id: Some(self.assignment.id.clone()), holder: Some(self.holder.clone()), kind: Some(kind) };
        let ruled = async {
            let (mut backoff, mut undecided_since, mut wait) = (Backoff::default(), None, RULING_TIMEOUT);
            loop {
                let asked = Instant::now();
                let answer = self.worker.owners.report(&self.assignment.route, &report, wait).await;
                // Large work or a large result can take the owner longer than this, each time that it is asked.
                let was_late = !is_heartbeat && asked.elapsed() >= wait;
                wait = if was_late { LONGEST_RULING_TIMEOUT.min(wait * 2) } else { RULING_TIMEOUT };
                match answer {
                    Some(ruling) if ruling.standing() != Standing::Undecided => return ruling,
                    Some(ruling)
                        if undecided_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE_WITH_UNDECIDED =>
                    {
                        return ruling;
                    }
                    _ => backoff.wait().await,
                }
            }
        };
        let ruling = {
            let mut ruled = pin!(ruled);
            loop {
                let Some(ack) = &self.delivery else { break ruled.await };
                match tokio::time::timeout(KEEP_DELIVERY_EVERY, &mut ruled).await {
                    Ok(ruling) => break ruling,
                    Err(_) => ack(Ack::InProgress),
                }
            }
        };
        if let Some(ack) = self.delivery.take() {
            ack(Ack::Done);
        }
        ruling
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        lock(&self.worker.recalls).remove(&self.key());
    }
}

/// Puts the cached start of a history before its new end.
fn complete(work: TurnWork, cached: History) -> (Prompt, History) {
    let mut history = if work.cached == 0 { History::default() } else { cached };
    history.name = work.whole;
    history.bytes += work.messages.iter().map(|message| message.encoded_len() + size_of_val(message)).sum::<usize>();
    history.messages.extend(work.messages.into_iter().map(Arc::new));
    let prompt = Prompt {
        model: work.model,
        system: work.system.into(),
        tools: work.tools.into(),
        messages: history.messages.clone(),
        max_output_tokens: work.max_output_tokens,
    };
    (prompt, history)
}

async fn perform(worker: &Worker, job: Job, assignment: Assignment, is_from_queue: bool) -> Kind {
    let scope = Scope::new(&assignment.id.goal, assignment.parent);
    let began = (is_from_queue && muster_telemetry::is_tracing()).then(SystemTime::now);
    let work = async {
        match job {
            Job::Tool(work) => worker.executor.call_tool(work).await.map(Kind::Output),
            Job::Turn(prompt) => text::take_turn(worker, &assignment, prompt).await.map(Kind::Decision),
            Job::Notice { id, body } => {
                worker.executor.announce(&id, &body).await.map(|()| Kind::Output(ToolOutput::default()))
            }
        }
    };
    let result = scope.clone().around(AssertUnwindSafe(work).catch_unwind()).await;
    let result =
        result.unwrap_or_else(|_| Err(Failure::new(FailureKind::Uncertain, "The worker failed while running it.")));
    if let Some(span) = began.and_then(|began| scope.process_span(&assignment.route.tasks(), began)) {
        let failure = result.as_ref().err().map(|failure| name_of(failure.kind()));
        span.count("muster.attempt", assignment.id.attempt.into()).failed(failure.as_deref()).emit();
    }
    result.unwrap_or_else(Kind::Failure)
}
