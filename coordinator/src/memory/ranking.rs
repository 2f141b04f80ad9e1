//! Orders memories by keywords (BM25) and by meaning (cosine), and fuses the two orders by reciprocal rank.

use std::collections::HashSet;
use std::sync::Arc;

use muster_proto::Embedding;

use super::embedder::comparable;
use super::scope::Kept;
use super::terms;

/// BM25's `k1` and `b`, and rank fusion's `k`, at their customary values.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
const RANK_OFFSET: f32 = 60.0;
/// Any two texts are somewhat alike. Below this, a memory is not found by meaning.
const LEAST_SIMILARITY: f32 = 0.2;

pub(super) fn best<'a>(
    memories: &[&'a Arc<Kept>],
    query: &str,
    meaning: Option<&Embedding>,
    limit: usize,
) -> Vec<&'a Kept> {
    let by_meaning = meaning.map(|meaning| memories.iter().map(|kept| similarity(kept, meaning)).collect());
    let mut fused = vec![0.0; memories.len()];
    for scores in [bm25(memories, query)].into_iter().chain(by_meaning) {
        for (rank, place) in order(memories, &scores).into_iter().enumerate() {
            fused[place] += 1.0 / (RANK_OFFSET + 1.0 + rank as f32);
        }
    }
    // A coordinator that dies in a race with another can leave a text stored twice.
    let mut shown = HashSet::new();
    let ordered = order(memories, &fused).into_iter().map(|place| &**memories[place]);
    ordered.filter(|kept| shown.insert(&kept.memory.text)).take(limit).collect()
}

/// The places of those that score at all: the best first, and among equals the newest.
fn order(memories: &[&Arc<Kept>], scores: &[f32]) -> Vec<usize> {
    let mut places: Vec<usize> = (0..scores.len()).filter(|&place| scores[place] > 0.0).collect();
    places.sort_unstable_by(|&a, &b| {
        scores[b].total_cmp(&scores[a]).then_with(|| memories[b].age().cmp(&memories[a].age()))
    });
    places
}

fn bm25(memories: &[&Arc<Kept>], query: &str) -> Vec<f32> {
    let wanted = terms::of_query(query);
    // Each is a place in `wanted` and one in `memories`, once for each time that the term is in the memory.
    let mut hits: Vec<(usize, usize)> = Vec::new();
    for (place, kept) in memories.iter().enumerate() {
        hits.extend(kept.terms.iter().filter_map(|term| Some((wanted.binary_search(term).ok()?, place))));
    }
    hits.sort_unstable();
    let count = memories.len() as f32;
    let mean_length = memories.iter().map(|kept| kept.terms.len()).sum::<usize>() as f32 / count;
    let mut scores = vec![0.0; memories.len()];
    for of_term in hits.chunk_by(|a, b| a.0 == b.0) {
        let holders = of_term.chunk_by(PartialEq::eq).count() as f32;
        let rarity = ((count - holders + 0.5) / (holders + 0.5)).ln_1p();
        for in_memory in of_term.chunk_by(PartialEq::eq) {
            let (place, times) = (in_memory[0].1, in_memory.len() as f32);
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * memories[place].terms.len() as f32 / mean_length;
            scores[place] += rarity * times * (SATURATION + 1.0) / (times + SATURATION * length);
        }
    }
    scores
}

fn similarity(kept: &Kept, meaning: &Embedding) -> f32 {
    let cosine = comparable(kept, meaning).map(|vector| vector.iter().zip(&meaning.vector).map(|(a, b)| a * b).sum());
    cosine.filter(|cosine: &f32| *cosine >= LEAST_SIMILARITY).unwrap_or(0.0)
}
