//! Drives the core: holds goals, stores their steps, sends out their tasks, and serves the HTTP API.

mod access;
mod callbacks;
mod catalog;
mod census;
mod copies;
mod directory;
mod fleet;
mod fronts;
pub mod http;
mod inbound;
mod inbox;
mod leases;
mod levels;
mod listing;
mod liveness;
mod membership;
mod memory;
mod operations;
mod outages;
mod owner;
mod protocol;
mod quotas;
mod registry;
mod retention;
mod routing;
mod seats;
mod stats;
mod tenure;
mod tools;
mod triggers;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use muster_agent::Definitions;
use muster_bus::{Backoff, Bus, StoreError};
use muster_config::Retention;
use muster_workers::{Executor, Worker};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub use access::{Caller, Gate};
pub use inbox::InboxPage;
pub use listing::Filter;
pub use memory::MemoryFilter;
pub use protocol::{Fault, FaultKind, Request, Response};
pub use stats::Period;
pub use triggers::Triggers;

use catalog::Catalog;
use routing::NearestOwner;
use tenure::Tenure;

const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
/// However short the drain, this long is allowed for handing goals over.
const LEAST_HANDOVER_TIME: Duration = Duration::from_secs(5);

pub struct Settings {
    pub definitions: Arc<Definitions>,
    /// Takes the turns of each goal's first agent, and sends webhooks.
    pub executor: Arc<dyn Executor>,
    /// How long an ended goal is kept. Unset, for good.
    pub retention: Option<Retention>,
    /// With this many goals loaded, new ones are refused. A goal that waits for a person is not loaded.
    pub most_open_goals: usize,
    /// It answers requests and stores changes, but leaves all work to the next coordinator that is not passive.
    pub passive: bool,
    /// Where jobs reach the HTTP API, to call back.
    pub public_url: String,
}

/// One coordinator process.
#[derive(Clone)]
pub struct Coordinator {
    node: Arc<Node>,
}

/// What lasts from one tenure to the next.
struct Node {
    bus: Bus,
    catalog: Catalog,
    executor: Arc<dyn Executor>,
    worker: Arc<Worker>,
    health: Mutex<outages::Health>,
    seating: seats::Seating,
    directory: tokio::sync::Mutex<directory::Directory>,
    /// It can be read while the directory is locked.
    directory_read_up_to: AtomicU64,
    callbacks: callbacks::Callbacks,
    seat: Arc<Seat>,
    retention: Option<Retention>,
    most_open_goals: usize,
    passive: bool,
    joined: CancellationToken,
    /// A lone coordinator that is about to leave stores results, but starts nothing.
    winding_down: CancellationToken,
    leaving: CancellationToken,
    left: CancellationToken,
}

/// The process's present place in the cluster.
#[derive(Default)]
struct Seat {
    tenure: Mutex<Weak<Tenure>>,
    members: Mutex<Vec<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Node {
    fn publish(&self, tenure: &Arc<Tenure>, members: &[String]) {
        *lock(&self.seat.tenure) = Arc::downgrade(tenure);
        *lock(&self.seat.members) = members.to_vec();
        self.joined.cancel();
    }

    async fn hold_tenures(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        while !self.leaving.is_cancelled() {
            if let Ok(tenure) = Tenure::begin(self.clone()).await {
                if !self.passive {
                    let this = tenure.clone();
                    tenure.spawn(async move { this.goals.ring_alarms(&this).await });
                    tenure.spawn(retention::enforce(tenure.clone()));
                    tenure.spawn(levels::keep_fresh(self.clone()));
                    self.catalog.project.pools().for_each(|pool| drop(tenure.watch_queue(pool)));
                    let this = self.clone();
                    tenure.spawn(async move { this.catalog.follow_offers().await });
                }
                let (membership, over) = (membership::keep(tenure.clone()), tenure.over.clone());
                tenure.spawn(async move {
                    membership.await;
                    over.cancel();
                });
                tenure.over.cancelled().await;
                if self.leaving.is_cancelled() {
                    break;
                }
                if tenure.has_served() {
                    tracing::warn!("this coordinator was taken for dead and has lost its goals; it joins again");
                }
            }
            backoff.wait().await;
        }
        self.left.cancel();
    }
}

impl Coordinator {
    /// Returns once the coordinator has joined the cluster.
    pub async fn start(bus: Bus, settings: Settings) -> Result<Self, StoreError> {
        let (deadline, mut backoff) = (Instant::now() + JOIN_TIMEOUT, Backoff::default());
        let catalog = loop {
            match Catalog::open(bus.clone(), settings.definitions.clone()).await {
                Err(StoreError::Unavailable(_)) if Instant::now() < deadline => backoff.wait().await,
                opened => break opened?,
            }
        };
        let seat = Arc::<Seat>::default();
        let owners = Arc::new(NearestOwner { bus: bus.clone(), seat: Arc::downgrade(&seat) });
        let executor = Arc::new(memory::WithMemory::new(bus.clone(), settings.executor));
        let node = Arc::new(Node {
            worker: Worker::start_within(bus.clone(), executor.clone(), owners).await?,
            executor,
            health: Mutex::default(),
            seating: Mutex::default(),
            directory: tokio::sync::Mutex::default(),
            directory_read_up_to: AtomicU64::new(0),
            callbacks: callbacks::Callbacks::new(bus.clone(), settings.public_url),
            bus,
            catalog,
            seat,
            retention: settings.retention,
            most_open_goals: settings.most_open_goals,
            passive: settings.passive,
            joined: CancellationToken::new(),
            winding_down: CancellationToken::new(),
            leaving: CancellationToken::new(),
            left: CancellationToken::new(),
        });
        tokio::spawn(node.clone().hold_tenures());
        if timeout_at(deadline, node.joined.cancelled()).await.is_err() {
            node.leaving.cancel();
            let fault = node.bus.read_roster().await.err();
            return Err(
                fault.unwrap_or_else(|| StoreError::Unavailable("the coordinator could not join in time".to_owned()))
            );
        }
        Ok(Self { node })
    }

    /// Whether it is a member that can store, and is not leaving.
    pub fn is_ready(&self) -> bool {
        let tenure = lock(&self.node.seat.tenure).upgrade();
        let staying = !self.node.winding_down.is_cancelled() && !self.node.leaving.is_cancelled();
        staying && tenure.is_some_and(|tenure| tenure.is_confirmed() && !tenure.log.is_failing())
    }

    /// Hands every goal over, and waits for this process's model calls to be stored. Running out of time loses
    /// nothing: to the others it is a crash.
    pub async fn drain(&self, timeout: Duration) {
        let (node, deadline) = (&self.node, Instant::now() + timeout);
        let alone = lock(&node.seat.members).len() <= 1;
        if alone {
            // There is nobody to store the results of calls under way, so we stay until they are in.
            node.winding_down.cancel();
            node.worker.drain(timeout).await;
        }
        node.leaving.cancel();
        let _ = timeout_at(deadline.max(Instant::now() + LEAST_HANDOVER_TIME), node.left.cancelled()).await;
        let anyone_left = async {
            while node.bus.read_roster().await.map_or(true, |version| !version.roster.members.is_empty()) {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        tokio::select! {
            biased;
            _ = node.worker.drain(deadline.saturating_duration_since(Instant::now())) => {}
            () = anyone_left => {}
        }
    }
}
