//! Takes tasks from the queues of a worker's pools: never more than it has free slots.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, future};
use muster_bus::subjects::{self, Route};
use muster_bus::{Ack, Backoff, Delivery, EXAMINE, Incoming, Presence};
use muster_proto::Task;
use muster_proto::limits::is_name;
use muster_telemetry::SpanRef;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::assignment::Run;
use super::{Assignment, Worker, lock};

const LARGEST_PULL: usize = 64;
const PULL_WAIT: Duration = Duration::from_secs(1);
/// An open pull holds its slots. With few of them, pools must take turns quickly.
const SCARCE_PULL_WAIT: Duration = Duration::from_millis(50);

impl Worker {
    /// Takes tasks of `pools` until `stop`.
    pub async fn serve(self: &Arc<Self>, pools: Vec<String>, slots: usize, stop: CancellationToken) {
        self.slots.fetch_add(slots as u64, Relaxed);
        let free = Arc::new(Semaphore::new(slots));
        // Two pulls a pool, so that one is open while the other is being renewed.
        let pulls = 2 * pools.len().max(1);
        let wait = if pools.len() > 1 && slots < 4 * pulls { SCARCE_PULL_WAIT } else { PULL_WAIT };
        let share = (slots / pulls).clamp(1, LARGEST_PULL);
        let pullers = pools.iter().chain(&pools).map(|pool| self.keep_pulling(pool, &free, share, wait));
        let beacons = pools.iter().map(|pool| self.say_that_we_serve(pool));
        let offers = self.keep_offering(&pools);
        let serving = async {
            let mut backoff = Backoff::default();
            for pool in &pools {
                while self.listen_to_owners(pool).await.is_err() {
                    backoff.wait().await;
                }
            }
            future::join3(future::join_all(beacons), future::join_all(pullers), offers).await
        };
        stop.run_until_cancelled(serving).await;
    }

    async fn say_that_we_serve(&self, pool: &str) {
        if let Ok(questions) = self.bus.subscribe(&subjects::pool(pool)).await {
            let answer = |Incoming { payload, reply, .. }| async move {
                drop(reply);
                if !payload.is_empty() {
                    let examined = if payload == EXAMINE { Some(self.executor.examine(pool).await) } else { None };
                    let slots = self.slots.load(Relaxed) as u32;
                    // An attempt whose result is on its way has given up its slot.
                    let busy = slots.min(lock(&self.recalls).len() as u32);
                    self.bus.answer_roll_call(
                        pool,
                        &self.id,
                        &Presence { slots: Some(slots), busy: Some(busy), examined },
                    );
                }
            };
            questions.for_each_concurrent(None, answer).await;
        }
    }

    async fn keep_pulling(self: &Arc<Self>, pool: &str, free: &Arc<Semaphore>, share: usize, wait: Duration) {
        let mut backoff = Backoff::default();
        while let Ok(mut slots) = free.clone().acquire_owned().await {
            if let Ok(more) = free.clone().try_acquire_many_owned(free.available_permits().min(share - 1) as u32) {
                slots.merge(more);
            }
            let began = Instant::now();
            if let Ok(mut deliveries) = self.bus.pull(pool, slots.num_permits(), wait).await {
                while let Some((delivery, slot)) =
                    deliveries.next().await.and_then(|next| Some((next, slots.split(1)?)))
                {
                    backoff = Backoff::default();
                    self.take(delivery, slot);
                }
            }
            // A pull that ends early and unfilled found no queue: a coordinator will make one.
            if slots.num_permits() > 0 && began.elapsed() < wait / 2 {
                drop(slots);
                backoff.wait().await;
            }
        }
    }

    fn take(self: &Arc<Self>, delivery: Delivery, slot: OwnedSemaphorePermit) {
        let mut task = Task::decode(delivery.payload).unwrap_or_default();
        let Some((id, route)) = task.id.take().filter(|id| is_name(&id.goal)).zip(Route::of_task(&delivery.subject))
        else {
            tracing::warn!("dropped a message on `{}` that is not a task", delivery.subject.escape_debug());
            return (delivery.ack)(Ack::Done);
        };
        let assignment = Assignment { id, route, parent: delivery.traceparent.as_deref().and_then(SpanRef::parse) };
        let worker = self.clone();
        self.running.spawn(async move {
            Run::new(&worker, assignment, worker.new_holder(), Some(delivery.ack)).run_task(task, slot).await;
        });
    }
}
