//! One subject for each goal: the lasting copy of its entries.
//!
//! An old owner and a new one may copy the same entries at once. Each write is guarded and each entry numbered,
//! so the subject holds every entry once, in order.

use std::time::Duration;

use bytes::Bytes;
use muster_proto::{Record, Segment};
use prost::Message;

use crate::{Bus, Shelf, StoreError, Stored, envelope, sha256, subjects};

/// A larger entry is a blob, and its record only names it.
pub const LARGEST_INLINE_ENTRY: usize = 256 << 10;
/// With one more record, a write stays under the 1 MiB that NATS allows by default.
pub(crate) const FULL_WRITE_BYTES: usize = 512 << 10;

/// The end of a goal's subject, as last seen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    sequence: u64,
    pub entries: u32,
    pub deleted: bool,
}

#[derive(Debug, Default)]
pub struct Journal {
    pub records: Vec<Record>,
    pub position: Position,
}

impl Bus {
    pub async fn read_journal(&self, goal: &str) -> Result<Journal, StoreError> {
        let mut position = Position::default();
        let records = self.read_on(goal, &mut position).await?;
        Ok(Journal { records, position })
    }

    async fn read_on(&self, goal: &str, position: &mut Position) -> Result<Vec<Record>, StoreError> {
        let (mut records, mut gap) = (Vec::new(), None);
        for stored in self.read(&subjects::goal(goal), position.sequence + 1, usize::MAX).await? {
            let mut segment: Segment = envelope::open(&stored)?.unwrap_or_default();
            if !segment.blob.is_empty() {
                let payload = self.get_blob(Shelf::Goal(goal), &segment.blob).await?;
                segment = envelope::open(&Stored { payload, ..stored.clone() })?.unwrap_or_default();
            }
            position.sequence = stored.sequence;
            position.deleted |= segment.deleted;
            for record in segment.records {
                if record.index == position.entries {
                    position.entries += 1;
                    records.push(record);
                } else if record.index > position.entries {
                    gap = gap.or(Some(position.entries));
                }
            }
        }
        match gap {
            _ if position.deleted => Ok(Vec::new()),
            Some(entry) => Err(StoreError::Unreadable(format!("entry {entry} of its journal is missing"))),
            None => Ok(records),
        }
    }

    /// Proves that nothing lies beyond `position`, which a read from a replica cannot.
    pub async fn confirm_journal(&self, goal: &str, position: &mut Position) -> Result<(), StoreError> {
        self.append_segment(goal, position, &Segment::default()).await
    }

    async fn append_segment(&self, goal: &str, position: &mut Position, segment: &Segment) -> Result<(), StoreError> {
        position.sequence =
            self.append(&subjects::goal(goal), Some(position.sequence), envelope::seal(segment)).await?;
        position.entries += segment.records.len() as u32;
        Ok(())
    }

    /// Appends, or else learns what another writer put there first.
    async fn try_segment(&self, goal: &str, position: &mut Position, segment: &Segment) -> Result<(), StoreError> {
        let before = *position;
        match self.append_segment(goal, position, segment).await {
            Err(StoreError::Conflict) => {
                let mut seen = before;
                self.read_on(goal, &mut seen).await?;
                *position = seen;
                if seen == before { Err(StoreError::Conflict) } else { Ok(()) }
            }
            appended => appended,
        }
    }

    /// Copies those of `records` that are not there yet. After an error it can be called again.
    pub async fn copy_journal(
        &self,
        goal: &str,
        position: &mut Position,
        records: &[Record],
    ) -> Result<(), StoreError> {
        loop {
            let (mut bytes, copied) = (0, position.entries);
            let fits = |record: &&Record| {
                let room = bytes < FULL_WRITE_BYTES;
                bytes += record.encoded_len();
                room
            };
            let records: Vec<Record> =
                records.iter().filter(|record| record.index >= copied).take_while(fits).cloned().collect();
            if records.is_empty() || position.deleted {
                return Ok(());
            }
            self.try_segment(goal, position, &Segment { records, ..Segment::default() }).await?;
        }
    }

    /// Stores a whole journal in one write, since the start of one would be a goal that repeats its steps.
    pub async fn import_journal(
        &self,
        goal: &str,
        mut position: Position,
        entries: Vec<Bytes>,
    ) -> Result<(), StoreError> {
        let records = (0..).zip(entries).map(|(index, entry)| Record { index, entry, ..Record::default() }).collect();
        let whole = envelope::seal(&Segment { records, ..Segment::default() });
        let blob = sha256(&whole);
        self.put_blob(Shelf::Goal(goal), &blob, &whole).await?;
        self.append_segment(goal, &mut position, &Segment { blob, ..Segment::default() }).await
    }

    /// Leaves only a tombstone, for `lifetime`, which keeps an old log from bringing the goal back. It can be called again.
    pub async fn delete_journal(&self, goal: &str, lifetime: Option<Duration>) -> Result<(), StoreError> {
        let tombstone = envelope::seal(&Segment { deleted: true, ..Segment::default() });
        self.replace(&subjects::goal(goal), None, tombstone, lifetime).await?;
        self.purge(&subjects::wake(goal), None).await?;
        self.clear_shelf(Shelf::Goal(goal)).await?;
        self.unlist(goal, lifetime).await
    }

    /// The encoded entry that a record holds or names.
    pub async fn entry_of(&self, goal: &str, record: &Record) -> Result<Bytes, StoreError> {
        if record.blob.is_empty() {
            Ok(record.entry.clone())
        } else {
            self.get_blob(Shelf::Goal(goal), &record.blob).await
        }
    }
}
