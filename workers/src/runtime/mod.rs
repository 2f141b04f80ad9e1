//! The worker's side of the protocol: take a task, claim it, run it, and keep its result until that is stored.

mod assignment;
mod histories;
mod intake;
mod offers;
mod text;
mod workspaces;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use muster_bus::subjects::{self, Route};
use muster_bus::{Bus, StoreError};
use muster_proto::{AttemptId, Holder, Recall, Report, Ruling};
use prost::Message;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use assignment::{Assignment, HEARTBEAT, Job};
use histories::Histories;

use crate::Executor;

/// How a worker reaches the owners of goals.
#[async_trait]
pub trait Owners: Send + Sync {
    /// Sends a report once. Gives nothing if no owner answered within `wait`.
    async fn report(&self, route: &Route, report: &Report, wait: Duration) -> Option<Ruling>;
}

#[async_trait]
impl Owners for Bus {
    async fn report(&self, route: &Route, report: &Report, wait: Duration) -> Option<Ruling> {
        let subject = route.reports(&report.id.as_ref()?.goal);
        let answer = self.ask_owner(&subject, report.encode_to_vec().into(), wait).await?;
        Ruling::decode_length_delimited(answer).ok()
    }
}

/// One process's executor of attempts. It holds no state that matters beyond them.
pub struct Worker {
    id: String,
    bus: Bus,
    executor: Arc<dyn Executor>,
    owners: Arc<dyn Owners>,
    tickets: AtomicU64,
    /// Of all the pools that it serves.
    slots: AtomicU64,
    /// What stops each attempt under way, by goal, node, attempt and serial number.
    recalls: Mutex<BTreeMap<(String, u32, u32, u64), CancellationToken>>,
    histories: Mutex<Histories>,
    workspaces: Mutex<workspaces::Workspaces>,
    running: TaskTracker,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    pub fn new(bus: Bus, executor: Arc<dyn Executor>) -> Arc<Self> {
        Self::with_owners(bus.clone(), executor, Arc::new(bus))
    }

    /// For a coordinator, whose own turns reach it without NATS.
    pub async fn start_within(
        bus: Bus,
        executor: Arc<dyn Executor>,
        owners: Arc<dyn Owners>,
    ) -> Result<Arc<Self>, StoreError> {
        let worker = Self::with_owners(bus, executor, owners);
        worker.listen_to_owners("").await.map(|()| worker)
    }

    fn with_owners(bus: Bus, executor: Arc<dyn Executor>, owners: Arc<dyn Owners>) -> Arc<Self> {
        Arc::new(Self {
            id: bus.new_id(),
            bus,
            executor,
            owners,
            tickets: AtomicU64::new(1),
            slots: AtomicU64::new(0),
            recalls: Mutex::default(),
            histories: Mutex::default(),
            workspaces: Mutex::default(),
            running: TaskTracker::new(),
        })
    }

    /// For as long as the worker lives, so also while it drains.
    async fn listen_to_owners(self: &Arc<Self>, pool: &str) -> Result<(), StoreError> {
        let (mut recalls, listener) =
            (self.bus.subscribe(&subjects::worker(pool, &self.id)).await?, Arc::downgrade(self));
        tokio::spawn(async move {
            while let Some((request, worker)) = recalls.next().await.zip(listener.upgrade()) {
                if let Ok(Recall { id: Some(id) }) = Recall::decode(request.payload) {
                    worker.recall(&id);
                }
                request.reply.send(Bytes::new());
            }
        });
        Ok(())
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Stops an attempt, unless it is a write.
    pub fn recall(&self, id: &AttemptId) {
        let key = |serial| (id.goal.clone(), id.node, id.attempt, serial);
        lock(&self.recalls).range(key(0)..key(u64::MAX)).for_each(|(_, recall)| recall.cancel());
    }

    /// Runs a job whose claim is already stored in this worker's name. If `in_doubt`, the goal may have moved on
    /// under another owner, which is asked first.
    pub fn run_granted(self: &Arc<Self>, assignment: Assignment, holder: Holder, job: Job, in_doubt: bool) {
        let worker = self.clone();
        self.running.spawn(async move {
            assignment::Run::new(&worker, assignment, holder, None).run_granted(job, in_doubt).await;
        });
    }

    /// Waits until every attempt has finished and its result is stored. False if time ran out first.
    pub async fn drain(&self, timeout: Duration) -> bool {
        self.running.close();
        tokio::time::timeout(timeout, self.running.wait()).await.is_ok()
    }

    /// A name under which this worker has never held anything.
    pub fn new_holder(&self) -> Holder {
        Holder { worker: self.id.clone(), ticket: self.next_ticket() }
    }

    fn next_ticket(&self) -> u64 {
        self.tickets.fetch_add(1, Relaxed)
    }
}
