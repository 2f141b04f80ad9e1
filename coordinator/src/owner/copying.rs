//! Copies a goal's entries from the log to its own subject, with its listing and its alarm. Only when all three
//! are stored may the log be trimmed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use muster_bus::{Alarm, Backoff, Bus, Hold, Position, StoreError};
use muster_proto::{Listing, Record};
use tokio::time::Instant;

use super::{Action, Inheritance, Owner, Unstored};
use crate::listing::Sight;
use crate::lock;
use crate::protocol::FaultKind;
use crate::tenure::Tenure;

/// Most goals end sooner, and are then copied in one write.
const COPY_RUNNING_AFTER: Duration = Duration::from_secs(8);
const COPY_AFTER_BYTES: usize = 4 << 20;
/// A goal that could not be read is tried again this often, in case it was NATS that was at fault.
const RETRY_UNREADABLE_MS: u64 = 60_000;

/// A goal as of a number of entries.
pub(super) struct Snapshot {
    listing: Listing,
    wake_at_ms: Option<u64>,
}

/// What is known to be stored for a goal.
#[derive(Clone, Copy)]
pub(super) struct Shelved {
    position: Position,
    listing_sequence: u64,
    alarm: Option<Alarm>,
    alarm_is_ours: bool,
}

enum Stage {
    Idle,
    /// A snapshot waits for its entries to be stored.
    Planned,
    Copying(Mutex<BoxFuture<'static, (u32, Shelved)>>),
}

pub(super) struct Copier {
    pub(super) position: Position,
    pub(super) alarm: Option<Alarm>,
    /// Whether a predecessor's log must be kept for this goal.
    pub(super) indebted: bool,
    /// An alarm from before may be one that a stale owner is about to clear, so it is set again.
    alarm_is_ours: bool,
    listing_sequence: u64,
    records: VecDeque<Record>,
    bytes: usize,
    oldest: Option<Instant>,
    holds: VecDeque<(u32, Hold)>,
    stage: Stage,
}

impl Copier {
    pub(super) fn new(inheritance: &Inheritance) -> Self {
        Self {
            position: Position::default(),
            alarm: inheritance.alarm,
            indebted: !inheritance.records.is_empty(),
            alarm_is_ours: false,
            listing_sequence: 0,
            records: VecDeque::new(),
            bytes: 0,
            oldest: None,
            holds: VecDeque::new(),
            stage: Stage::Idle,
        }
    }

    pub(super) fn add(&mut self, record: Record) {
        self.oldest.get_or_insert_with(Instant::now);
        self.bytes += record.entry.len();
        self.records.push_back(record);
    }

    pub(super) fn hold(&mut self, index: u32, hold: Hold) {
        self.holds.push_back((index, hold));
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::Idle) && self.records.is_empty()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.oldest.filter(|_| matches!(self.stage, Stage::Idle)).map(|oldest| oldest + COPY_RUNNING_AFTER)
    }

    pub(super) fn start(&mut self, tenure: Arc<Tenure>, goal: String, snapshot: Snapshot) {
        let entries = snapshot.listing.entries;
        let records: Vec<Record> =
            self.records.drain(..self.records.partition_point(|record| record.index < entries)).collect();
        self.bytes -= records.iter().map(|record| record.entry.len()).sum::<usize>();
        self.oldest = self.records.front().map(|_| Instant::now());
        let Self { position, listing_sequence, alarm, alarm_is_ours, .. } = *self;
        let mut shelved = Shelved { position, listing_sequence, alarm, alarm_is_ours };
        self.stage = Stage::Copying(Mutex::new(Box::pin(async move {
            let mut backoff = Backoff::default();
            loop {
                let turn = tenure.copies.acquire().await;
                match copy(&tenure.node.bus, &goal, &records, &snapshot, &mut shelved).await {
                    Ok(()) => return (entries, shelved),
                    Err(fault) => tracing::debug!(goal, "copying failed, and is tried again: {fault}"),
                }
                drop(turn);
                backoff.wait().await;
            }
        })));
    }

    /// Never returns while no copy is under way.
    pub(super) async fn finished(&mut self) -> (u32, Shelved) {
        match &mut self.stage {
            Stage::Copying(copying) => copying.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()).await,
            _ => std::future::pending().await,
        }
    }
}

async fn copy(
    bus: &Bus,
    goal: &str,
    records: &[Record],
    snapshot: &Snapshot,
    shelved: &mut Shelved,
) -> Result<(), StoreError> {
    let journal = bus.copy_journal(goal, &mut shelved.position, records);
    let (journal, listing) =
        tokio::join!(biased; journal, bus.list(goal, &snapshot.listing, &mut shelved.listing_sequence));
    journal.and(listing)?;
    if shelved.alarm.map(|alarm| alarm.at_ms) != snapshot.wake_at_ms || !shelved.alarm_is_ours {
        let new = match snapshot.wake_at_ms {
            Some(at_ms) => Some(bus.set_alarm(goal, at_ms).await?),
            None => None,
        };
        shelved.alarm_is_ours = true;
        if let Some(old) = std::mem::replace(&mut shelved.alarm, new) {
            // One that stays only wakes the goal for nothing.
            let _ = bus.clear_alarm(goal, old).await;
        }
    }
    Ok(())
}

impl Owner {
    pub(super) fn plan_copy(&mut self) {
        let (copier, Ok(goal)) = (&self.copier, &self.goal) else { return };
        if !self.adopted || !matches!(copier.stage, Stage::Idle) {
            return;
        }
        let resting = self.is_at_rest(goal);
        let wake_at_ms = if goal.has_attempts() || self.tenure.node.passive { Some(0) } else { goal.next_timer() };
        let behind =
            !copier.records.is_empty() || copier.indebted || copier.alarm.map(|alarm| alarm.at_ms) != wake_at_ms;
        let overdue = || copier.bytes > COPY_AFTER_BYTES || copier.next_due().is_some_and(|due| due <= Instant::now());
        if (resting && behind) || copier.indebted || overdue() {
            let summary = serde_json::to_vec(&goal.summary(self.now_ms())).unwrap_or_default().into();
            let listing = Listing { entries: self.pages.len() as u32, summary, requests: goal.open_request_count() };
            let snapshot = Snapshot { listing, wake_at_ms };
            self.copier.stage = Stage::Planned;
            self.after_storing(Action::Copy(snapshot));
        }
    }

    pub(super) fn on_copied(&mut self, (entries, shelved): (u32, Shelved)) {
        let copier = &mut self.copier;
        (copier.position, copier.listing_sequence, copier.alarm) =
            (shelved.position, shelved.listing_sequence, shelved.alarm);
        (copier.alarm_is_ours, copier.stage) = (shelved.alarm_is_ours, Stage::Idle);
        let copied = copier.holds.partition_point(|(index, _)| *index < entries);
        let holds = copier.holds.drain(..copied).map(|(_, hold)| hold).collect();
        self.release_once_exported(holds);
        self.settle_debt();
    }

    fn settle_debt(&mut self) {
        if std::mem::take(&mut self.copier.indebted) {
            self.tenure.goals.settle_debt(&self.id);
        }
    }

    /// When the goal must be loaded again.
    pub(super) fn parting_alarm(&self) -> Option<Alarm> {
        let not_before_ms = if self.lacks_goal(FaultKind::Internal) { self.now_ms() + RETRY_UNREADABLE_MS } else { 0 };
        self.copier.alarm.map(|alarm| Alarm { at_ms: alarm.at_ms.max(not_before_ms), ..alarm })
    }

    /// Stores the decision to delete, so that a stale owner deletes nothing and a successor finishes the job.
    pub(super) async fn commit_deletion(&mut self) {
        let stored =
            self.tenure.log.commit(Record { goal: self.id.clone(), deletion: true, ..Record::default() }, false);
        self.unstored.push_back(Unstored {
            stored,
            index: Some(u32::MAX),
            at_ms: 0,
            deferrable: false,
            then: Vec::new(),
        });
        while let Some(first) = self.unstored.front_mut() {
            match (&mut first.stored).await {
                Ok(hold) => self.on_stored(hold),
                // The tenure is over, and this task with it.
                Err(_) => std::future::pending().await,
            }
        }
        if matches!(self.copier.stage, Stage::Copying(_)) {
            let copied = self.copier.finished().await;
            self.on_copied(copied);
        }
    }

    /// Deletes all that is stored of the goal.
    pub(super) async fn erase(&mut self) {
        let mut backoff = Backoff::default();
        let node = &self.tenure.node;
        while node.bus.delete_journal(&self.id, node.retention.map(|retention| retention.ids)).await.is_err() {
            backoff.wait().await;
        }
        self.copier.holds.drain(..).for_each(|(_, hold)| hold.release());
        self.settle_debt();
        (self.copier, self.observer) = (Copier::new(&Inheritance::default()), Default::default());
        (self.goal, self.pages, self.adopted) = (Err(self.deleted()), Vec::new(), false);
        *lock(&self.sight) = Sight::AsListed;
    }
}
