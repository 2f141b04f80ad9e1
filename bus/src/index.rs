//! What is kept beside journals so that nobody need read them: a goal's line in the list, and when to wake it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use muster_proto::{Listing, Wake};

use crate::{Bus, StoreError, Stored, envelope, subjects};

/// A wake mark that is no goal's.
const BARRIER: &str = "~";

/// When a goal must be loaded, even if nobody asks for it.
///
/// Marks are only ever added, and purged up to a sequence. So a stale owner can cause a needless wake, but never
/// a missed one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alarm {
    pub at_ms: u64,
    /// Of the newest mark.
    pub sequence: u64,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub goal: String,
    pub sequence: u64,
    /// Empty if the goal was deleted.
    pub summary: Bytes,
    /// How many are open.
    pub requests: u32,
}

impl Listed {
    fn of(stored: &Stored) -> Self {
        let Listing { summary, requests, .. } = envelope::open(stored).ok().flatten().unwrap_or_default();
        let goal = stored.subject.split_once('.').unwrap_or_default().1.to_owned();
        Self { goal, sequence: stored.sequence, summary, requests }
    }
}

impl Bus {
    pub async fn set_alarm(&self, goal: &str, at_ms: u64) -> Result<Alarm, StoreError> {
        let sequence = self.append(&subjects::wake(goal), None, envelope::seal(&Wake { at_ms })).await?;
        Ok(Alarm { at_ms, sequence })
    }

    /// Clears this alarm, and all that were set before it.
    pub async fn clear_alarm(&self, goal: &str, alarm: Alarm) -> Result<(), StoreError> {
        self.purge(&subjects::wake(goal), Some(alarm.sequence + 1)).await
    }

    /// The earliest alarm of every goal that has one.
    pub async fn alarms(&self) -> Result<BTreeMap<String, Alarm>, StoreError> {
        let barrier = if self.is_replicated() { Some(self.set_alarm(BARRIER, 0).await?) } else { None };
        let marks = self.read(subjects::WAKES, 0, usize::MAX).await?;
        if let Some(barrier) = barrier {
            if marks.last().is_none_or(|last| last.sequence < barrier.sequence) {
                return Err(StoreError::Unavailable("a replica is behind".to_owned()));
            }
            self.purge(&subjects::wake(BARRIER), Some(barrier.sequence)).await?;
        }
        let mut alarms = BTreeMap::<String, Alarm>::new();
        for mark in marks.iter().filter(|mark| muster_proto::limits::is_name(subjects::last_token(&mark.subject))) {
            let at_ms = envelope::open::<Wake>(mark).ok().flatten().map_or(0, |wake| wake.at_ms);
            let alarm =
                alarms.entry(subjects::last_token(&mark.subject).to_owned()).or_insert(Alarm { at_ms, sequence: 0 });
            *alarm = Alarm { at_ms: alarm.at_ms.min(at_ms), sequence: mark.sequence };
        }
        Ok(alarms)
    }

    /// Replaces a goal's line, unless it has a newer one. `sequence` is the line's, as far as the caller knows.
    pub async fn list(&self, goal: &str, listing: &Listing, sequence: &mut u64) -> Result<(), StoreError> {
        let subject = subjects::listing(goal);
        loop {
            match self.append(&subject, Some(*sequence), envelope::seal(listing)).await {
                Err(StoreError::Conflict) => {}
                appended => return appended.map(|stored| *sequence = stored),
            }
            let last = self.last(&subject).await?;
            let theirs = last.as_ref().and_then(|last| envelope::open::<Listing>(last).ok()?);
            let seen = last.map_or(0, |last| last.sequence);
            if theirs.is_some_and(|theirs| theirs.entries >= listing.entries) {
                return Ok(());
            }
            if std::mem::replace(sequence, seen) == seen {
                return Err(StoreError::Conflict);
            }
        }
    }

    pub(crate) async fn unlist(&self, goal: &str, lifetime: Option<Duration>) -> Result<(), StoreError> {
        let last_word = envelope::seal(&Listing { entries: u32::MAX, ..Listing::default() });
        self.replace(&subjects::listing(goal), None, last_word, lifetime).await.map(drop)
    }

    /// Lines in the order they were written, from a sequence on.
    pub async fn listings(&self, from: u64, most: usize) -> Result<Vec<Listed>, StoreError> {
        Ok(self.read(subjects::LISTINGS, from, most).await?.iter().map(Listed::of).collect())
    }

    /// A goal's line, if it has this sequence or a later one.
    pub async fn listing(&self, goal: &str, from: u64) -> Result<Option<Listed>, StoreError> {
        Ok(self.read_at(&subjects::listing(goal), from).await?.as_ref().map(Listed::of))
    }

    pub async fn newest_listing(&self) -> Result<u64, StoreError> {
        Ok(self.last(subjects::LISTINGS).await?.map_or(0, |last| last.sequence))
    }
}
