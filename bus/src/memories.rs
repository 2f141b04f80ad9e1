//! Long-term memories: one subject for each, which holds only its newest message.
//!
//! Nothing is purged. A memory is removed by putting a mark without text in its place, so a reader that follows the
//! stream sees every change, and the id cannot be used again by accident.

use muster_proto::Memory;

use crate::{Bus, StoreError, envelope, subjects};

/// Enough for a read to be worth its round trip, and few enough to hold at once.
const PAGE: usize = 1000;

#[derive(Clone, Debug)]
pub struct MemoryVersion {
    pub id: String,
    pub sequence: u64,
    pub memory: Memory,
}

impl Bus {
    /// Stores `memory` if the id's newest message has this sequence, or is missing for 0. Says whether it did.
    pub async fn put_memory(&self, id: &str, sequence: u64, memory: &Memory) -> Result<bool, StoreError> {
        let subject = subjects::memories(Some(&memory.agent), Some(&memory.user), Some(id));
        match self.append(&subject, Some(sequence), envelope::seal(memory)).await {
            Err(StoreError::Conflict) => Ok(false),
            stored => stored.map(|_| true),
        }
    }

    /// Replaces a memory with a mark that holds neither text nor names. `same_as` is the id of one that stands for it.
    pub async fn mark_memory(
        &self,
        id: &str,
        memory: &Memory,
        guard: Option<u64>,
        same_as: &str,
    ) -> Result<(), StoreError> {
        let subject = subjects::memories(Some(&memory.agent), Some(&memory.user), Some(id));
        let mark = Memory { same_as: same_as.to_owned(), ..Memory::default() };
        self.append(&subject, guard, envelope::seal(&mark)).await.map(drop)
    }

    /// A page of memories and marks, in the order they were written, and where the next begins if there may be one.
    pub async fn read_memories(
        &self,
        agent: Option<&str>,
        user: Option<&str>,
        from: u64,
    ) -> Result<(Vec<MemoryVersion>, Option<u64>), StoreError> {
        let page = self.read(&subjects::memories(agent, user, None), from, PAGE).await?;
        let version = |stored| {
            let memory = envelope::open(stored)?.unwrap_or_default();
            Ok(MemoryVersion {
                id: subjects::last_token(&stored.subject).to_owned(),
                sequence: stored.sequence,
                memory,
            })
        };
        let next = page.get(PAGE - 1).map(|last| last.sequence + 1);
        Ok((page.iter().map(version).collect::<Result<_, StoreError>>()?, next))
    }
}
