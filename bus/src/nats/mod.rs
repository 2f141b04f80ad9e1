//! The transport on a real NATS server.

mod connect;
mod events;
mod inspection;
mod messaging;
mod permissions;
mod queue;
mod storage;
mod streams;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_nats::{Client, HeaderMap};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

use connect::Signs;
pub use connect::{ConnectError, NatsFiles, NatsOptions};
pub use inspection::Inspection;
use messaging::Outbox;
pub use permissions::Permissions;

use crate::{Delivery, Incoming, OutsideEvent, QueueState, RequestError, StoreError, Stored, Transport};

/// Others need time to reconnect too.
const HOLD_OFF_MS: u64 = 10_000;
const TRACEPARENT: &str = "traceparent";

pub struct Nats {
    client: Client,
    outbox: Outbox,
    namespace: String,
    replicas: usize,
    /// What goes before a subject to store under it, by the subject's first token.
    entrances: BTreeMap<&'static str, String>,
    signs: Arc<Signs>,
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

impl Nats {
    fn absolute(&self, subject: &str) -> String {
        [&self.namespace, ".", subject].concat()
    }

    /// How much of a subject is the namespace.
    fn prefix_length(&self) -> usize {
        self.namespace.len() + 1
    }

    fn unavailable(&self, fault: impl ToString) -> StoreError {
        self.signs.disturbed_ms.store(now_ms(), Relaxed);
        StoreError::Unavailable(fault.to_string())
    }

    /// Sends what is still buffered, for a process that is about to exit. A lost connection is then no news.
    pub async fn leave(&self) {
        self.signs.is_leaving.store(true, Relaxed);
        let _ = tokio::time::timeout(Duration::from_secs(1), self.outbox.flush()).await;
    }
}

#[async_trait]
impl Transport for Nats {
    fn now_ms(&self) -> u64 {
        now_ms()
    }

    fn random(&self) -> u128 {
        rand::random()
    }

    fn is_replicated(&self) -> bool {
        self.replicas > 1
    }

    fn is_steady(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
            && now_ms().saturating_sub(self.signs.disturbed_ms.load(Relaxed)) > HOLD_OFF_MS
    }

    async fn append(&self, subject: &str, guard: Option<u64>, payload: Bytes) -> Result<u64, StoreError> {
        self.store(subject, guard, HeaderMap::new(), payload).await
    }

    async fn replace(
        &self,
        subject: &str,
        guard: Option<u64>,
        payload: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<u64, StoreError> {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Rollup", "sub");
        lifetime.into_iter().for_each(|lifetime| headers.insert("Nats-TTL", lifetime.as_secs().max(1).to_string()));
        self.store(subject, guard, headers, payload).await
    }

    async fn read(&self, filter: &str, from: u64, most: usize) -> Result<Vec<Stored>, StoreError> {
        self.read_stored(filter, from, most).await
    }

    async fn read_at(&self, subject: &str, sequence: u64) -> Result<Option<Stored>, StoreError> {
        match self.get_exactly(subject, sequence).await {
            None => Ok(self.read_stored(subject, sequence, 1).await?.pop()),
            found => Ok(found),
        }
    }

    async fn last(&self, filter: &str) -> Result<Option<Stored>, StoreError> {
        self.ask_leader(filter, serde_json::json!({"last_by_subj": self.selector(filter)})).await
    }

    async fn purge(&self, filter: &str, before: Option<u64>) -> Result<(), StoreError> {
        self.purge_stored(filter, before).await
    }

    fn publish(&self, subject: &str, payload: Bytes) {
        self.outbox.send(self.absolute(subject).into(), None, payload);
    }

    async fn request(&self, subject: &str, payload: Bytes, timeout: Duration) -> Result<Bytes, RequestError> {
        self.outbox.request(self.absolute(subject), payload, timeout).await
    }

    async fn subscribe(&self, filter: &str) -> Result<BoxStream<'static, Incoming>, StoreError> {
        let subscriber = self.client.subscribe(self.absolute(filter)).await.map_err(|fault| self.unavailable(fault))?;
        Ok(self.outbox.receive(subscriber, self.prefix_length()))
    }

    fn enqueue(&self, subject: &str, traceparent: Option<String>, payload: Bytes) {
        let headers = traceparent.map(|traceparent| {
            let mut headers = HeaderMap::new();
            headers.insert(TRACEPARENT, traceparent);
            headers
        });
        self.outbox.send(self.absolute(subject).into(), headers, payload);
    }

    async fn pull(&self, pool: &str, most: usize, wait: Duration) -> Result<BoxStream<'static, Delivery>, StoreError> {
        self.pull_tasks(pool, most, wait).await
    }

    async fn queue_state(&self, pool: &str) -> Result<QueueState, StoreError> {
        self.inspect_queue(pool).await
    }

    async fn events(
        &self,
        name: &str,
        subject: &str,
        stream: Option<&str>,
    ) -> Result<BoxStream<'static, OutsideEvent>, StoreError> {
        self.outside_events(name, subject, stream).await.map_err(StoreError::Unavailable)
    }
}
