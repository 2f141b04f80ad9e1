//! Embeddings for memories and queries. Memory works without them, so no failure here fails a call.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use muster_bus::Bus;
use muster_proto::{Embedding, Failure, FailureKind, Memory};
use muster_workers::Executor;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::failure;
use super::scope::{Kept, Scope};

/// How long a call waits for its own text's embedding, and again for those that are missing.
const PATIENCE: Duration = Duration::from_secs(5);
const BATCH: usize = 32;
const MAX_DIMENSIONS: usize = 8192;

pub(super) struct Embedder {
    executor: Arc<dyn Executor>,
    model: String,
}

/// The memory's vector, if it is of the same model as `other`.
pub(super) fn comparable<'a>(kept: &'a Kept, other: &Embedding) -> Option<&'a [f32]> {
    let Embedding { space, vector } = kept.memory.embedding.as_ref()?;
    (*space == other.space && vector.len() == other.vector.len()).then_some(vector)
}

impl Embedder {
    pub(super) fn new(executor: Arc<dyn Executor>, model: &str) -> Self {
        Self { executor, model: model.to_owned() }
    }

    pub(super) async fn try_embed(&self, text: &str) -> Option<Embedding> {
        let why = match timeout(PATIENCE, self.embed(vec![text.to_owned()])).await {
            Ok(Ok(mut embeddings)) => return embeddings.pop(),
            Ok(Err(failure)) => failure.message,
            Err(_) => format!("none came within {PATIENCE:?}"),
        };
        tracing::warn!(model = self.model, "memory goes on without an embedding: {why}");
        None
    }

    /// Embeds the memories that cannot be compared with `query`, newest first. What takes too long goes on unwatched.
    pub(super) async fn catch_up(self, bus: &Bus, scope: OwnedMutexGuard<Scope>, query: &Embedding) {
        let Ok(turn) = scope.catching_up.clone().try_lock_owned() else { return };
        let is_missing = |kept: &&Arc<Kept>| comparable(kept, query).is_none() && !kept.is_refused.load(Relaxed);
        let mut missing: Vec<Arc<Kept>> = scope.memories().filter(is_missing).cloned().collect();
        drop(scope);
        if missing.is_empty() {
            return;
        }
        missing.sort_unstable_by_key(|kept| Reverse(kept.memory.at_ms));
        let bus = bus.clone();
        let work = tokio::spawn(async move {
            if let Err(failure) = self.renew_all(&bus, &missing).await {
                tracing::warn!(model = self.model, "older memories are left for the next recall: {}", failure.message);
            }
            drop(turn);
        });
        let _ = timeout(PATIENCE, work).await;
    }

    async fn renew_all(&self, bus: &Bus, missing: &[Arc<Kept>]) -> Result<(), Failure> {
        let mut batches: Vec<&[Arc<Kept>]> = missing.chunks(BATCH).rev().collect();
        while let Some(batch) = batches.pop() {
            match self.renew(bus, batch).await {
                // One text that is too long for the model must not hold back the others.
                Err(failure) if matches!(failure.kind(), FailureKind::Permanent | FailureKind::Overflow) => match batch
                {
                    [only] => only.is_refused.store(true, Relaxed),
                    _ => batches.extend(batch.chunks(batch.len().div_ceil(2))),
                },
                renewed => renewed?,
            }
        }
        Ok(())
    }

    async fn renew(&self, bus: &Bus, batch: &[Arc<Kept>]) -> Result<(), Failure> {
        let embeddings = self.embed(batch.iter().map(|kept| kept.memory.text.clone()).collect()).await?;
        let memory =
            |(kept, embedding): (&Arc<Kept>, Embedding)| Memory { embedding: Some(embedding), ..kept.memory.clone() };
        let memories: Vec<Memory> = batch.iter().zip(embeddings).map(memory).collect();
        // The guard keeps this from bringing back a memory that was forgotten meanwhile.
        let writes = batch.iter().zip(&memories).map(|(kept, memory)| bus.put_memory(&kept.id, kept.sequence, memory));
        try_join_all(writes.collect::<Vec<_>>()).await.map(drop).map_err(failure)
    }

    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Embedding>, Failure> {
        let space = self.executor.embedding_space(&self.model);
        let embedding = |mut vector: Vec<f32>| {
            if vector.len() > MAX_DIMENSIONS {
                return Err(Failure::permanent(format!("the model's vectors have over {MAX_DIMENSIONS} dimensions")));
            }
            let length = vector.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            vector.iter_mut().for_each(|part| *part /= length);
            Ok(Embedding { space: space.clone(), vector })
        };
        self.executor.embed(&self.model, texts).await?.into_iter().map(embedding).collect()
    }
}
