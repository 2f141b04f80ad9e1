//! A coordinator's own log. A commit is a guarded append to it.
//!
//! One write is in flight at a time, and the entries of all goals batch behind it. Another coordinator closes
//! the log by appending a fence, after which every guard fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use muster_proto::{Batch, Record};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::journal::FULL_WRITE_BYTES;
use crate::{Backoff, Bus, StoreError, envelope, subjects};

/// How long a deferrable entry waits for another to ride with.
const LONGEST_DEFERRAL: Duration = Duration::from_millis(18);
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// Keeps a stored record in the log. Dropping it does not release it: only a finished copy may.
#[must_use]
pub struct Hold(Arc<AtomicUsize>);

impl Hold {
    pub fn release(self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

struct Commit {
    record: Record,
    deferrable: bool,
    stored: oneshot::Sender<Hold>,
}

#[derive(Default)]
struct Health {
    failing: AtomicBool,
    waiting_bytes: AtomicUsize,
}

pub struct Log {
    commits: mpsc::UnboundedSender<Commit>,
    health: Arc<Health>,
}

impl Log {
    /// Begins `member`'s log. The future writes it, and ends when the log is fenced or dropped.
    pub async fn begin(bus: Bus, member: &str) -> Result<(Self, impl Future<Output = ()> + use<>), StoreError> {
        let subject = subjects::log(member);
        // From here on the subject is never empty, so no guard of 0 can slip past a purge.
        let sequence = bus.append(&subject, Some(0), envelope::seal(&Batch::default())).await?;
        let (commits, incoming) = mpsc::unbounded_channel();
        let health = Arc::new(Health::default());
        let writer =
            Writer { bus, subject, sequence, number: 0, own: sequence, held: VecDeque::new(), health: health.clone() };
        Ok((Self { commits, health }, writer.run(incoming)))
    }

    /// Records are stored in the order given. The receiver fails if the log is fenced first.
    pub fn commit(&self, record: Record, deferrable: bool) -> oneshot::Receiver<Hold> {
        let (stored, receiver) = oneshot::channel();
        self.health.waiting_bytes.fetch_add(record.encoded_len(), Relaxed);
        let _ = self.commits.send(Commit { record, deferrable, stored });
        receiver
    }

    /// Stores nothing, but shows that the log was not fenced when this was called.
    pub fn probe(&self) -> oneshot::Receiver<Hold> {
        self.commit(Record::default(), false)
    }

    /// Whether the write in flight has failed at least once.
    pub fn is_failing(&self) -> bool {
        self.health.failing.load(Relaxed)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.health.waiting_bytes.load(Relaxed)
    }
}

struct Fenced;

struct Writer {
    bus: Bus,
    subject: String,
    /// Of the subject's newest message.
    sequence: u64,
    /// The number and the sequence of our newest batch.
    number: u64,
    own: u64,
    /// Each batch that is not yet trimmed, and how many of its records are not yet copied.
    held: VecDeque<(u64, Arc<AtomicUsize>)>,
    health: Arc<Health>,
}

impl Writer {
    async fn run(mut self, mut incoming: mpsc::UnboundedReceiver<Commit>) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let (mut write_at, mut trim_at) = (Instant::now(), Instant::now() + TRIM_INTERVAL);
        loop {
            let mut due = false;
            let mut next = match (batch.is_empty(), self.held.is_empty()) {
                (true, true) => incoming.recv().await,
                (empty, _) => tokio::select! {
                    biased;
                    commit = incoming.recv() => commit,
                    () = sleep_until(if empty { trim_at } else { write_at }) => {
                        due = true;
                        None
                    }
                },
            };
            if next.is_none() && !due {
                return;
            }
            while let Some(commit) = next {
                if batch.is_empty() {
                    write_at = Instant::now() + LONGEST_DEFERRAL;
                }
                bytes += commit.record.encoded_len();
                due |= !commit.deferrable || bytes >= FULL_WRITE_BYTES;
                batch.push(commit);
                next = (bytes < FULL_WRITE_BYTES).then(|| incoming.try_recv().ok()).flatten();
            }
            if !batch.is_empty() && (due || Instant::now() >= write_at) {
                if self.write(std::mem::take(&mut batch)).await.is_err() {
                    return;
                }
                self.health.waiting_bytes.fetch_sub(std::mem::take(&mut bytes), Relaxed);
            }
            if Instant::now() >= trim_at {
                trim_at = Instant::now() + TRIM_INTERVAL;
                if self.trim().await.is_err() {
                    return;
                }
            }
        }
    }

    async fn write(&mut self, commits: Vec<Commit>) -> Result<(), Fenced> {
        let (mut records, waiters): (Vec<Record>, Vec<_>) =
            commits.into_iter().map(|commit| (commit.record, commit.stored)).unzip();
        records.retain(|record| !record.goal.is_empty());
        self.number += 1;
        let payload = envelope::seal(&Batch { number: self.number, records, fence: false });
        let mut backoff = Backoff::default();
        loop {
            let fault = match self.bus.append(&self.subject, Some(self.sequence), payload.clone()).await {
                Ok(sequence) => {
                    (self.sequence, self.own) = (sequence, sequence);
                    break;
                }
                Err(StoreError::Conflict) => match self.find_out().await? {
                    true => break,
                    false => StoreError::Conflict,
                },
                Err(fault) => fault,
            };
            if fault != StoreError::Conflict && !self.health.failing.swap(true, Relaxed) {
                tracing::warn!("cannot store, and will keep trying: {fault}");
            }
            backoff.wait().await;
        }
        if self.health.failing.swap(false, Relaxed) {
            tracing::warn!("storing works again");
        }
        if !waiters.is_empty() {
            let uncopied = Arc::new(AtomicUsize::new(waiters.len()));
            waiters.into_iter().for_each(|waiter| drop(waiter.send(Hold(uncopied.clone()))));
            self.held.push_back((self.own, uncopied));
        }
        Ok(())
    }

    /// Looks at what beat the guard: a fence, a stranger's message, or this very batch, whose acknowledgement was lost.
    async fn find_out(&mut self) -> Result<bool, Fenced> {
        let Ok(messages) = self.bus.read(&self.subject, self.own, usize::MAX).await else { return Ok(false) };
        // Only the purge that follows a fence removes our newest batch.
        let Some((_, later)) = messages.split_first().filter(|(first, _)| first.sequence == self.own) else {
            return Err(Fenced);
        };
        for stored in later {
            match envelope::open::<Batch>(stored).map_err(|_| Fenced)? {
                Some(batch) if batch.number == self.number && !batch.fence => {
                    (self.sequence, self.own) = (stored.sequence, stored.sequence);
                    return Ok(true);
                }
                Some(_) => return Err(Fenced),
                None => self.sequence = stored.sequence,
            }
        }
        Ok(false)
    }

    /// Removes the batches that are wholly copied. It names a sequence of our own, so it never reaches a fence.
    async fn trim(&mut self) -> Result<(), Fenced> {
        let copied = self.held.iter().take_while(|(_, uncopied)| uncopied.load(Relaxed) == 0).count();
        if copied == 0 {
            return Ok(());
        }
        self.held.drain(..copied);
        if self.held.is_empty() {
            // The newest message must stay for the guard, and must not keep a deleted goal's words.
            self.write(Vec::new()).await?;
        }
        let (bus, subject) = (self.bus.clone(), self.subject.clone());
        let before = self.held.front().map_or(self.own, |(sequence, _)| *sequence);
        tokio::spawn(async move {
            let mut backoff = Backoff::default();
            for _ in 0..5 {
                if bus.purge(&subject, Some(before)).await.is_ok() {
                    return;
                }
                backoff.wait().await;
            }
        });
        Ok(())
    }
}

impl Bus {
    /// Closes a member's log for good. A conflict means that the member has just written, so it is alive.
    pub async fn fence_log(&self, member: &str) -> Result<(), StoreError> {
        let subject = subjects::log(member);
        let last = self.last(&subject).await?;
        if last.as_ref().map(envelope::open::<Batch>).transpose()?.flatten().is_some_and(|batch| batch.fence) {
            return Ok(());
        }
        let fence = envelope::seal(&Batch { fence: true, ..Batch::default() });
        self.append(&subject, Some(last.map_or(0, |last| last.sequence)), fence).await.map(drop)
    }

    /// The records that a fenced log still holds. Reading as far as the fence shows that none is missed.
    pub async fn read_fenced_log(&self, member: &str) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        for stored in self.read(&subjects::log(member), 0, usize::MAX).await? {
            match envelope::open::<Batch>(&stored)? {
                Some(batch) if batch.fence => return Ok(records),
                Some(batch) => records.extend(batch.records),
                None => {}
            }
        }
        Err(StoreError::Unavailable(format!("the fence of the log of {member} cannot be read yet")))
    }

    /// For a log that no lease names any more.
    pub async fn delete_log(&self, member: &str) -> Result<(), StoreError> {
        self.purge(&subjects::log(member), None).await
    }
}
