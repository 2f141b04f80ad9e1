//! Watches the workers that hold attempts and the queues that hold tasks, once for all goals.
//!
//! A watch lasts as long as some goal holds its handle.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_bus::subjects;
use tokio::time::{Instant, sleep, timeout};

use crate::tenure::Tenure;
use crate::{liveness, lock};

/// Longer than it takes to find a frozen process.
const WORKER_WATCH_SPELL: Duration = Duration::from_secs(8);
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct WorkerWatch {
    gone: AtomicBool,
}

impl WorkerWatch {
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct QueueWatch {
    emptied: Mutex<Option<Instant>>,
}

impl QueueWatch {
    /// Whether the queue was seen empty, or made anew, after `time`.
    pub(crate) fn emptied_after(&self, time: Instant) -> bool {
        lock(&self.emptied).is_some_and(|emptied| emptied > time)
    }
}

#[derive(Default)]
pub(crate) struct Fleet {
    workers: Mutex<BTreeMap<String, Arc<WorkerWatch>>>,
    queues: Mutex<BTreeMap<String, Arc<QueueWatch>>>,
}

impl Tenure {
    pub(crate) fn watch_worker(self: &Arc<Self>, pool: &str, worker: &str) -> Arc<WorkerWatch> {
        let mut workers = lock(&self.fleet.workers);
        let watch = workers.entry(subjects::worker(pool, worker)).or_insert_with_key(|subject| {
            self.spawn(self.clone().keep_watching_worker(subject.clone()));
            Arc::default()
        });
        watch.clone()
    }

    async fn keep_watching_worker(self: Arc<Self>, subject: String) {
        let mut probing = std::pin::pin!(liveness::until_gone(&self.node.bus, &subject));
        loop {
            let gone = timeout(WORKER_WATCH_SPELL, &mut probing).await.is_ok();
            let mut workers = lock(&self.fleet.workers);
            if gone || workers.get(&subject).is_none_or(|watch| Arc::strong_count(watch) == 1) {
                // If it comes back, its next claim starts a new watch.
                workers.remove(&subject).iter().for_each(|watch| watch.gone.store(gone, Relaxed));
                drop(workers);
                return if gone {
                    self.goals.nudge_all()
                };
            }
        }
    }

    /// The watch also makes the queue if it is missing.
    pub(crate) fn watch_queue(self: &Arc<Self>, pool: &str) -> Arc<QueueWatch> {
        let mut queues = lock(&self.fleet.queues);
        if let Some(watch) = queues.get(pool) {
            return watch.clone();
        }
        let watch = Arc::<QueueWatch>::default();
        queues.insert(pool.to_owned(), watch.clone());
        self.spawn(self.clone().keep_watching_queue(pool.to_owned(), watch.clone()));
        watch
    }

    async fn keep_watching_queue(self: Arc<Self>, pool: String, watch: Arc<QueueWatch>) {
        const OWN_HANDLES: usize = 2;
        let mut epoch = None;
        loop {
            if epoch.is_none() || Arc::strong_count(&watch) > OWN_HANDLES {
                let asked = Instant::now();
                if let Ok(state) = self.node.bus.queue_state(&pool).await {
                    let renewed = epoch.replace(state.epoch.clone()).is_some_and(|before| before != state.epoch);
                    if renewed || state.backlog == 0 {
                        // Whatever was sent up to a moment ago may have gone to the queue that was lost.
                        *lock(&watch.emptied) =
                            Some(if renewed { Instant::now() + QUEUE_CHECK_INTERVAL } else { asked });
                    }
                }
            }
            sleep(QUEUE_CHECK_INTERVAL).await;
        }
    }
}
