//! One membership of the cluster: an id, a log, and the goals held under them.
//!
//! When its log is fenced, a tenure ends with all that it held in memory, and the process begins another.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use muster_agent::Context;
use muster_bus::{Log, StoreError, subjects};
use muster_proto::Holder;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::fleet::Fleet;
use crate::quotas::Quotas;
use crate::registry::Registry;
use crate::{Node, census, lock};

/// Shorter than the silence after which others take over, so that a woken owner does not answer from the past.
const LEASE_TRUSTED_FOR: Duration = Duration::from_secs(3);
const COPIES_AT_ONCE: usize = 32;
const LOADS_AT_ONCE: usize = 64;

pub(crate) struct Tenure {
    pub(crate) node: Arc<Node>,
    pub(crate) member: String,
    /// Under this name the process runs the tenure's own attempts. A later tenure may number its nodes otherwise.
    pub(crate) holder: Holder,
    pub(crate) log: Log,
    pub(crate) goals: Registry,
    /// The size of the loaded goals' journals.
    pub(crate) loaded_bytes: AtomicUsize,
    pub(crate) fleet: Fleet,
    pub(crate) quotas: Quotas,
    pub(crate) copies: Semaphore,
    pub(crate) loads: Semaphore,
    pub(crate) over: CancellationToken,
    /// When the roster was last seen to name this member.
    confirmed: Mutex<Option<Instant>>,
}

impl Tenure {
    /// It holds nothing until [`crate::membership`] has entered it in the roster.
    pub(crate) async fn begin(node: Arc<Node>) -> Result<Arc<Self>, StoreError> {
        let member = node.bus.new_id();
        let mut questions = node.bus.subscribe(&subjects::coordinator(&member)).await?;
        let (log, writer) = Log::begin(node.bus.clone(), &member).await?;
        let tenure = Arc::new(Self {
            holder: node.worker.new_holder(),
            node,
            member,
            log,
            goals: Registry::default(),
            loaded_bytes: AtomicUsize::new(0),
            fleet: Fleet::default(),
            quotas: Quotas::default(),
            copies: Semaphore::new(COPIES_AT_ONCE),
            loads: Semaphore::new(LOADS_AT_ONCE),
            over: CancellationToken::new(),
            confirmed: Mutex::default(),
        });
        let over = tenure.over.clone();
        tenure.spawn(async move {
            writer.await;
            over.cancel();
        });
        let this = tenure.clone();
        tenure.spawn(async move {
            while let Some(question) = questions.next().await {
                // An empty question only asks whether we are here.
                if !question.payload.is_empty() {
                    question.reply.send(census::answer(&this, &question.payload));
                }
            }
        });
        Ok(tenure)
    }

    /// The task ends with the tenure. If it panics, the tenure ends: a successor then starts from what is stored.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (over, task) = (self.over.clone(), Box::pin(task));
        tokio::spawn(async move {
            let unless_panic = over.clone().drop_guard();
            tokio::select! {
                biased;
                () = over.cancelled() => {}
                () = task => {}
            }
            unless_panic.disarm();
        });
    }

    pub(crate) fn context(&self) -> Context<'_> {
        let local = (!self.node.passive && !self.node.winding_down.is_cancelled()).then_some(&self.holder);
        let outages = lock(&self.node.health).outages.clone();
        Context { now_ms: self.node.bus.now_ms(), current: self.node.catalog.current(), local, outages }
    }

    pub(crate) fn confirm(&self, as_of: Instant) {
        *lock(&self.confirmed) = Some(as_of);
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        lock(&self.confirmed).is_some_and(|at| at.elapsed() < LEASE_TRUSTED_FOR) && !self.over.is_cancelled()
    }

    pub(crate) fn has_served(&self) -> bool {
        lock(&self.confirmed).is_some()
    }
}
