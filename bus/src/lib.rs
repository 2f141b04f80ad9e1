//! All that knows NATS: subjects, the journal, the roster of leases, blobs and the work queue.

mod blobs;
mod bookmarks;
pub mod envelope;
mod index;
mod journal;
mod log;
mod memories;
mod nats;
mod offers;
mod roll_call;
mod roster;
pub mod subjects;
mod tallies;
mod transport;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::Notify;

pub use blobs::{Shelf, sha256};
pub use index::{Alarm, Listed};
pub use journal::{Journal, LARGEST_INLINE_ENTRY, Position};
pub use log::{Hold, Log};
pub use memories::MemoryVersion;
pub use nats::{ConnectError, Inspection, Nats, NatsFiles, NatsOptions, Permissions};
pub use roll_call::{EXAMINE, Examined, Presence};
pub use roster::RosterVersion;
pub use tallies::TallyVersion;
pub use transport::{
    Ack, Delivery, Incoming, OutsideEvent, QueueState, Reply, RequestError, StoreError, Stored, Transport,
};

/// One process's connection.
#[derive(Clone)]
pub struct Bus {
    transport: Arc<dyn Transport>,
    roster_changed: Arc<Notify>,
}

impl Bus {
    pub async fn new(transport: Arc<dyn Transport>) -> Result<Self, StoreError> {
        let mut notices = transport.subscribe(subjects::ROSTER_CHANGED).await?;
        let roster_changed = Arc::new(Notify::new());
        let listeners = Arc::downgrade(&roster_changed);
        tokio::spawn(async move {
            while let Some(listeners) = notices.next().await.and_then(|_| listeners.upgrade()) {
                listeners.notify_waiters();
            }
        });
        Ok(Self { transport, roster_changed })
    }

    /// A new id for a process, a goal or an operation.
    pub fn new_id(&self) -> String {
        format!("{:020x}", self.random() >> 48)
    }

    /// Asks a partition's owner once. Gives nothing if there is none, or it is changing: the caller asks again.
    pub async fn ask_owner(&self, subject: &str, payload: Bytes, timeout: Duration) -> Option<Bytes> {
        tokio::select! {
            biased;
            // The request may have gone to an owner that will never answer.
            () = self.roster_changed.notified() => None,
            answer = self.request(subject, payload, timeout) => answer.ok().filter(|answer| !answer.is_empty()),
        }
    }
}

impl Deref for Bus {
    type Target = dyn Transport;

    fn deref(&self) -> &Self::Target {
        &*self.transport
    }
}

/// Pauses between tries at something that should soon work again.
#[derive(Default)]
pub struct Backoff {
    tries: u32,
}

impl Backoff {
    pub async fn wait(&mut self) {
        tokio::time::sleep(Duration::from_millis((10 << self.tries).min(250))).await;
        self.tries = (self.tries + 1).min(5);
    }
}
