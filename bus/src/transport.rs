//! The few things that Muster asks of NATS, and of the machine. All else in this crate is built on them, so a
//! simulation can run the real protocols on a network that misbehaves.
//!
//! Subjects here are relative to the namespace. The first token of a stored subject names its stream.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    /// The guard failed, and nothing was stored.
    #[error("another writer came first")]
    Conflict,
    /// A write may have been stored, and may yet be.
    #[error("NATS is not available: {0}")]
    Unavailable(String),
    #[error("{0}")]
    Unreadable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum RequestError {
    #[error("nobody is listening")]
    NoResponders,
    #[error("no answer came")]
    NoAnswer,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub subject: String,
    pub sequence: u64,
    pub payload: Bytes,
}

/// Sends the answer to a request. Dropping it sends an empty one, which means "ask again".
pub struct Reply(Option<Box<dyn FnOnce(Bytes) + Send + Sync>>);

impl Reply {
    pub fn new(send: impl FnOnce(Bytes) + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(send)))
    }

    pub fn send(mut self, payload: Bytes) {
        if let Some(send) = self.0.take() {
            send(payload);
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(send) = self.0.take() {
            send(Bytes::new());
        }
    }
}

pub struct Incoming {
    pub subject: String,
    pub payload: Bytes,
    pub reply: Reply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ack {
    /// Keep it from other workers a little longer.
    InProgress,
    Done,
}

/// A message from a work queue. Without an acknowledgement it is delivered again.
pub struct Delivery {
    pub subject: String,
    pub payload: Bytes,
    pub traceparent: Option<String>,
    pub ack: Box<dyn Fn(Ack) + Send + Sync>,
}

/// Without an acknowledgement it is delivered again.
pub struct OutsideEvent {
    /// The same at each delivery.
    pub id: String,
    pub subject: String,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub payload: Bytes,
    pub ack: Box<dyn Fn(Ack) + Send + Sync>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueState {
    /// Changes when the queue is lost and made anew.
    pub epoch: String,
    /// Messages that no worker has acknowledged.
    pub backlog: u64,
}

#[async_trait]
pub trait Transport: Send + Sync + 'static {
    fn now_ms(&self) -> u64;

    fn random(&self) -> u128;

    /// Whether streams have replicas. A read can then miss the newest writes; only a guarded write is sure.
    fn is_replicated(&self) -> bool;

    /// False for a while after NATS itself has failed, when a process's silence says nothing about it.
    fn is_steady(&self) -> bool;

    /// Stores a message durably. With a guard, only if that is the sequence of the subject's newest, or 0 for none.
    async fn append(&self, subject: &str, guard: Option<u64>, payload: Bytes) -> Result<u64, StoreError>;

    /// As [`Self::append`], but the subject then holds no other message, and none at all after `lifetime`.
    async fn replace(
        &self,
        subject: &str,
        guard: Option<u64>,
        payload: Bytes,
        _lifetime: Option<Duration>,
    ) -> Result<u64, StoreError> {
        let sequence = self.append(subject, guard, payload).await?;
        self.purge(subject, Some(sequence)).await.map(|()| sequence)
    }

    /// Up to `most` messages that match `filter`, in order, from sequence `from` on.
    async fn read(&self, filter: &str, from: u64, most: usize) -> Result<Vec<Stored>, StoreError>;

    /// A subject's first message from `sequence` on. It is quickest if the message has just that sequence.
    async fn read_at(&self, subject: &str, sequence: u64) -> Result<Option<Stored>, StoreError> {
        Ok(self.read(subject, sequence, 1).await?.pop())
    }

    async fn last(&self, filter: &str) -> Result<Option<Stored>, StoreError>;

    /// Removes the messages that match `filter`: all, or those before a sequence.
    async fn purge(&self, filter: &str, before: Option<u64>) -> Result<(), StoreError>;

    /// At most once.
    fn publish(&self, subject: &str, payload: Bytes);

    /// Request and answer may be of any size.
    async fn request(&self, subject: &str, payload: Bytes, timeout: Duration) -> Result<Bytes, RequestError>;

    async fn subscribe(&self, filter: &str) -> Result<BoxStream<'static, Incoming>, StoreError>;

    /// At most once.
    fn enqueue(&self, subject: &str, traceparent: Option<String>, payload: Bytes);

    /// Up to `most` of a pool's tasks, as they come, for as long as `wait`.
    async fn pull(&self, pool: &str, most: usize, wait: Duration) -> Result<BoxStream<'static, Delivery>, StoreError>;

    /// Makes the pool's queue if it is missing.
    async fn queue_state(&self, pool: &str) -> Result<QueueState, StoreError>;

    /// Others' messages on `subject`, which is not relative, from the first call under this `name` on. They are kept in
    /// `stream`, or else in one of Muster's own.
    async fn events(
        &self,
        _name: &str,
        _subject: &str,
        _stream: Option<&str>,
    ) -> Result<BoxStream<'static, OutsideEvent>, StoreError> {
        Err(StoreError::Unavailable("this transport has no outside".to_owned()))
    }
}
