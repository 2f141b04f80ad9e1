//! Finds memories by keywords and by meaning (cosine), with the ranking that document search uses too.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use muster_proto::Embedding;
use muster_workers::ranking::{Index, IndexError, Scores, rank};

use super::embedder::comparable;
use super::scope::{Kept, Scope};
use crate::lock;

/// Any two texts are somewhat alike. Below this, a memory is not found by meaning.
const LEAST_SIMILARITY: f32 = 0.2;

/// A scope's index, and the memories in it by their sequence. A search brings it up to date.
#[derive(Default)]
pub(super) struct Keywords(Mutex<Option<(Index, HashSet<i64>)>>);

impl Keywords {
    fn scores(&self, memories: &HashMap<i64, &Kept>, query: &str) -> Result<Scores, IndexError> {
        let mut slot = lock(&self.0);
        // It is put back only if nothing fails.
        let (index, indexed) = match slot.take() {
            Some(kept) => kept,
            None => (Index::in_memory()?, HashSet::new()),
        };
        indexed.iter().filter(|id| !memories.contains_key(id)).try_for_each(|&id| index.remove(id))?;
        let mut new: Vec<i64> = memories.keys().copied().filter(|id| !indexed.contains(id)).collect();
        // The index is much faster with rising ids.
        new.sort_unstable();
        new.into_iter().try_for_each(|id| index.insert(id, &memories[&id].memory.text))?;
        let scores = index.scores(query)?;
        *slot = Some((index, memories.keys().copied().collect()));
        Ok(scores)
    }
}

pub(super) fn best<'a>(
    scope: &'a Scope,
    query: &str,
    meaning: Option<&Embedding>,
    limit: usize,
) -> Result<Vec<&'a Kept>, IndexError> {
    let memories: HashMap<i64, &Kept> = scope.memories().map(|kept| (kept.sequence as i64, &**kept)).collect();
    let by_keywords = scope.keywords.scores(&memories, query)?;
    let by_meaning = memories.iter().filter_map(|(&id, kept)| Some((id, similarity(kept, meaning?)?))).collect();
    let newest_first = |a, b| memories[&b].age().cmp(&memories[&a].age());
    let ordered = rank([by_keywords, by_meaning], newest_first).into_iter().map(|id| memories[&id]);
    // A coordinator that dies in a race with another can leave a text stored twice.
    let mut shown = HashSet::new();
    Ok(ordered.filter(|kept| shown.insert(&kept.memory.text)).take(limit).collect())
}

fn similarity(kept: &Kept, meaning: &Embedding) -> Option<f64> {
    let cosine: f32 = comparable(kept, meaning)?.iter().zip(&meaning.vector).map(|(a, b)| a * b).sum();
    (cosine >= LEAST_SIMILARITY).then_some(cosine.into())
}
