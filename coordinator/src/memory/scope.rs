//! One agent's memories of one user: a copy that follows the stream. Every change goes through the stream first.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use muster_bus::{Bus, MemoryVersion, StoreError};
use muster_proto::Memory;
use tokio::sync::Mutex;

use super::ranking::Keywords;

/// Roughly what an entry of a map takes, with its id.
const ENTRY_BYTES: usize = 256;
/// Marks lead to one another only after a race between coordinators.
const LONGEST_CHAIN: usize = 8;

pub(super) struct Kept {
    pub(super) id: String,
    pub(super) sequence: u64,
    pub(super) memory: Memory,
    /// The embedding model refuses this text, so this copy does not offer it again.
    pub(super) is_refused: AtomicBool,
}

impl Kept {
    /// An order that all coordinators agree on.
    pub(super) fn age(&self) -> (u64, &str) {
        (self.memory.at_ms, &self.id)
    }

    fn bytes(&self) -> usize {
        let vector = self.memory.embedding.as_ref().map_or(0, |embedding| size_of_val(&*embedding.vector));
        // The index of keywords takes about as much as the text.
        2 * self.memory.text.len() + vector
    }
}

/// What is left of a call whose text is forgotten, or is kept under the id `same_as`.
struct Mark {
    sequence: u64,
    same_as: String,
}

pub(super) struct Scope {
    bus: Bus,
    agent: String,
    user: String,
    memories: HashMap<String, Arc<Kept>>,
    marks: HashMap<String, Mark>,
    next_sequence: u64,
    pub(super) keywords: Keywords,
    pub(super) bytes: Arc<AtomicUsize>,
    /// Held while missing embeddings are being made.
    pub(super) catching_up: Arc<Mutex<()>>,
}

impl Scope {
    pub(super) fn new(bus: Bus, agent: &str, user: &str) -> Self {
        Self {
            bus,
            agent: agent.to_owned(),
            user: user.to_owned(),
            memories: HashMap::new(),
            marks: HashMap::new(),
            next_sequence: 0,
            keywords: Keywords::default(),
            bytes: Arc::new(AtomicUsize::new(ENTRY_BYTES)),
            catching_up: Arc::default(),
        }
    }

    pub(super) async fn refresh(&mut self) -> Result<(), StoreError> {
        loop {
            let (page, next) = self.bus.read_memories(Some(&self.agent), Some(&self.user), self.next_sequence).await?;
            page.into_iter().for_each(|version| self.apply(version));
            if next.is_none() {
                return Ok(());
            }
        }
    }

    fn apply(&mut self, MemoryVersion { id, sequence, memory }: MemoryVersion) {
        self.next_sequence = sequence + 1;
        if let Some(old) = self.memories.remove(&id) {
            self.bytes.fetch_sub(old.bytes(), Relaxed);
        } else if self.marks.remove(&id).is_none() {
            self.bytes.fetch_add(ENTRY_BYTES, Relaxed);
        }
        if memory.text.is_empty() {
            self.marks.insert(id, Mark { sequence, same_as: memory.same_as });
        } else {
            let kept = Kept { id: id.clone(), sequence, memory, is_refused: false.into() };
            self.bytes.fetch_add(kept.bytes(), Relaxed);
            self.memories.insert(id, Arc::new(kept));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.memories.len()
    }

    pub(super) fn memories(&self) -> impl Iterator<Item = &Arc<Kept>> {
        self.memories.values()
    }

    pub(super) fn knows(&self, id: &str) -> bool {
        self.memories.contains_key(id) || self.marks.contains_key(id)
    }

    /// The guard for storing a memory under this id, unless it has one.
    pub(super) fn vacancy(&self, id: &str) -> Option<u64> {
        (!self.memories.contains_key(id)).then(|| self.marks.get(id).map_or(0, |mark| mark.sequence))
    }

    /// The memory that has this id, or stands for it.
    pub(super) fn resolve(&self, id: &str) -> Option<&Arc<Kept>> {
        let chain = std::iter::successors(Some(id), |id| Some(self.marks.get(*id)?.same_as.as_str()));
        chain.take(LONGEST_CHAIN).find_map(|id| self.memories.get(id))
    }

    fn all_with<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a Arc<Kept>> {
        self.memories().filter(move |kept| kept.memory.text == text)
    }

    pub(super) fn oldest_with<'a>(&'a self, text: &'a str) -> Option<&'a Arc<Kept>> {
        self.all_with(text).min_by_key(|kept| kept.age())
    }

    /// Stores nothing under an id that was ever used, and no text twice.
    pub(super) async fn add(&mut self, id: &str, memory: &Memory) -> Result<(), StoreError> {
        if !self.knows(id) {
            let stored = match self.oldest_with(&memory.text) {
                Some(twin) => self.bus.mark_memory(id, memory, Some(0), &twin.id).await,
                None => self.bus.put_memory(id, 0, memory).await.map(drop),
            };
            unless_overtaken(stored)?;
            self.refresh().await?;
        }
        // Another coordinator may have stored the same text at the same time. The later writer sees both.
        let Some(oldest) = self.oldest_with(&memory.text) else { return Ok(()) };
        let twins: Vec<&Arc<Kept>> = self.all_with(&memory.text).filter(|twin| twin.id != oldest.id).collect();
        for twin in &twins {
            unless_overtaken(self.bus.mark_memory(&twin.id, memory, Some(twin.sequence), &oldest.id).await)?;
        }
        if twins.is_empty() { Ok(()) } else { self.refresh().await }
    }

    pub(super) async fn remove(&self, id: &str) -> Result<(), StoreError> {
        let Some(kept) = self.resolve(id) else { return Ok(()) };
        let mut doomed: Vec<&Arc<Kept>> = self.all_with(&kept.memory.text).collect();
        // The one that was named goes last, so that a retry still finds the others.
        doomed.sort_by_key(|twin| twin.id == kept.id);
        for twin in doomed {
            self.bus.mark_memory(&twin.id, &twin.memory, None, "").await?;
        }
        Ok(())
    }
}

fn unless_overtaken(stored: Result<(), StoreError>) -> Result<(), StoreError> {
    if stored == Err(StoreError::Conflict) { Ok(()) } else { stored }
}
