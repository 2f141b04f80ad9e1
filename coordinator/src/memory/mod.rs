//! Long-term memory: the tools `remember`, `recall` and `forget`, and the operator's view of what they keep.

mod admin;
mod cache;
mod embedder;
mod ranking;
mod scope;

use std::sync::Arc;

use async_trait::async_trait;
use muster_agent::text::excerpt;
use muster_bus::{Bus, StoreError, sha256};
use muster_proto::{Decision, Failure, FailureKind, Memory, MemoryScope, Prompt, ToolOutput, ToolWork, api};
use muster_workers::{Executor, OnText};
use serde::Deserialize;
use serde_json::{Value, json};

pub use admin::MemoryFilter;
use cache::Cache;
use embedder::Embedder;

const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_MEMORIES_IN_SCOPE: usize = 20_000;
const DEFAULT_RECALLED: usize = 5;
const MAX_RECALLED: usize = 50;
const ID_DIGITS: usize = 16;

/// Serves the memory tools, and passes all else on.
pub(crate) struct WithMemory {
    bus: Bus,
    inner: Arc<dyn Executor>,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    text: String,
    query: String,
    /// To JSON Schema, `5.0` is an integer too.
    limit: Option<f64>,
    id: String,
}

impl WithMemory {
    pub(crate) fn new(bus: Bus, inner: Arc<dyn Executor>) -> Self {
        Self { cache: Cache::new(bus.clone()), bus, inner }
    }

    fn embedder(&self, names: &MemoryScope) -> Option<Embedder> {
        (!names.embedding_model.is_empty()).then(|| Embedder::new(self.inner.clone(), &names.embedding_model))
    }

    async fn remember(&self, names: &MemoryScope, key: &str, text: &str) -> Result<String, Failure> {
        let text = checked("text", text).map_err(Failure::permanent)?;
        let id = &sha256(key.as_bytes())[..ID_DIGITS];
        let (agent, user) = (names.agent.clone(), names.user.clone());
        let mut memory = Memory { agent, user, text: text.to_owned(), at_ms: self.bus.now_ms(), ..Memory::default() };
        let mut scope = self.cache.open(names).await.map_err(failure)?;
        if let Some(embedder) = self.embedder(names).filter(|_| !scope.knows(id) && scope.oldest_with(text).is_none()) {
            // The scope's other calls need not wait for the model.
            drop(scope);
            memory.embedding = embedder.try_embed(text).await;
            scope = self.cache.open(names).await.map_err(failure)?;
        }
        if !scope.knows(id) && scope.oldest_with(text).is_none() && scope.len() >= MAX_MEMORIES_IN_SCOPE {
            return Err(Failure::permanent(format!(
                "the memory is full at {MAX_MEMORIES_IN_SCOPE}: forget some first"
            )));
        }
        scope.add(id, &memory).await.map_err(failure)?;
        Ok(match scope.resolve(id) {
            Some(kept) => format!("Remembered, with the id {}.", kept.id),
            None => "This was remembered, and has since been forgotten.".to_owned(),
        })
    }

    async fn recall(&self, names: &MemoryScope, query: &str, limit: usize) -> Result<String, Failure> {
        let query = checked("query", query).map_err(Failure::permanent)?.to_owned();
        let mut meaning = None;
        if let Some(embedder) = self.embedder(names)
            && self.cache.open(names).await.map_err(failure)?.len() > 0
        {
            meaning = embedder.try_embed(&query).await;
            if let Some(meaning) = &meaning {
                let scope = self.cache.open(names).await.map_err(failure)?;
                embedder.catch_up(&self.bus, scope, meaning).await;
            }
        }
        let scope = self.cache.open(names).await.map_err(failure)?;
        let search = move || {
            let found = ranking::best(&scope, &query, meaning.as_ref(), limit).map_err(|fault| {
                Failure::new(FailureKind::Unavailable, format!("the memory cannot be searched: {fault}"))
            })?;
            let shown = |kept: &scope::Kept| json!({"id": kept.id, "time": api::timestamp(kept.memory.at_ms), "text": kept.memory.text});
            Ok(if found.is_empty() {
                "No memory matches.".to_owned()
            } else {
                Value::from_iter(found.into_iter().map(shown)).to_string()
            })
        };
        tokio::task::spawn_blocking(search).await.map_err(|fault| Failure::permanent(fault.to_string()))?
    }

    async fn forget(&self, names: &MemoryScope, id: &str) -> Result<String, Failure> {
        let scope = self.cache.open(names).await.map_err(failure)?;
        if !scope.knows(id) {
            return Err(Failure::permanent(format!("no memory has the id `{}`; `recall` gives ids", excerpt(id, 64))));
        }
        scope.remove(id).await.map_err(failure)?;
        Ok("Forgotten.".to_owned())
    }
}

fn checked<'a>(what: &str, text: &'a str) -> Result<&'a str, String> {
    match text.trim() {
        "" => Err(format!("`{what}` is blank")),
        text if text.len() > MAX_TEXT_BYTES => {
            Err(format!("`{what}` has {} bytes, and the limit is {MAX_TEXT_BYTES}", text.len()))
        }
        text => Ok(text),
    }
}

/// Each of the tools is safe to repeat, even if its write was stored.
fn failure(error: StoreError) -> Failure {
    let kind =
        if matches!(error, StoreError::Unreadable(_)) { FailureKind::Permanent } else { FailureKind::Unavailable };
    Failure::new(kind, format!("the memory cannot be used: {error}"))
}

#[async_trait]
impl Executor for WithMemory {
    async fn call_tool(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let Some(names) = &work.memory else { return self.inner.call_tool(work).await };
        if names.agent.is_empty() || names.user.is_empty() {
            return Err(Failure::permanent("memory needs the names of an agent and a user"));
        }
        let Arguments { text, query, limit, id } = serde_json::from_str(&work.arguments)
            .map_err(|fault| Failure::permanent(format!("the arguments do not fit: {fault}")))?;
        let limit = limit.map_or(DEFAULT_RECALLED, |limit| limit as usize).clamp(1, MAX_RECALLED);
        let text = match work.tool.as_str() {
            "remember" => self.remember(names, &work.idempotency_key, &text).await,
            "recall" => self.recall(names, &query, limit).await,
            "forget" => self.forget(names, id.trim()).await,
            other => Err(Failure::permanent(format!("`{other}` is not a memory tool"))),
        }?;
        Ok(ToolOutput { text, ..ToolOutput::default() })
    }

    async fn take_turn(&self, prompt: Prompt, on_text: &OnText<'_>) -> Result<Decision, Failure> {
        self.inner.take_turn(prompt, on_text).await
    }

    fn request_body(&self, prompt: &Prompt) -> Result<Vec<u8>, Failure> {
        self.inner.request_body(prompt)
    }

    async fn announce(&self, id: &str, body: &str) -> Result<(), Failure> {
        self.inner.announce(id, body).await
    }

    async fn embed(&self, model: &str, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        self.inner.embed(model, texts).await
    }

    fn provider_of(&self, model: &str) -> Option<(&'static str, &str)> {
        self.inner.provider_of(model)
    }

    fn is_mcp(&self, tool: &str) -> bool {
        self.inner.is_mcp(tool)
    }

    fn embedding_space(&self, model: &str) -> String {
        self.inner.embedding_space(model)
    }
}
