//! The `documents` tools: keyword search with citations over a folder, which each call first looks over for changes.

mod folder;
mod formats;
mod library;
mod passages;
mod pdf;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::DocumentsSettings;
use muster_proto::{Failure, FailureKind, ToolOutput, ToolWork};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Tool, arguments, blocking};
use crate::ranking::IndexError;
use folder::Folder;
use library::Library;

const MAX_QUERY_BYTES: usize = 8 << 10;
const DEFAULT_PASSAGES: usize = 5;
const MAX_PASSAGES: usize = 50;

pub(super) struct Documents {
    folder: PathBuf,
    /// How long a call waits for indexing, before it answers from what is ready.
    patience: Duration,
    /// Its lock is fair, so a call gets its turn between two files.
    library: Arc<Mutex<Library>>,
    /// Held during a refresh. It is when the last whole one began.
    refreshed: Arc<Mutex<Option<Instant>>>,
    stop: DropGuard,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    query: String,
    /// To JSON Schema, `5.0` is an integer too.
    limit: Option<f64>,
    path: String,
    after: String,
}

impl Documents {
    pub(super) fn new(settings: &DocumentsSettings, timeout: Duration) -> Self {
        Self {
            folder: settings.folder.clone(),
            patience: timeout / 2,
            library: Arc::default(),
            refreshed: Arc::default(),
            stop: CancellationToken::new().drop_guard(),
        }
    }

    /// Once it has begun, it goes on even if the future is dropped.
    async fn refresh(&self) -> Result<(), Failure> {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.clone().lock_owned().await;
        if refreshed.is_some_and(|began| began > asked) {
            return Ok(());
        }
        let (folder, library, stop) = (self.folder.clone(), self.library.clone(), self.stop.token().clone());
        let refresh = move || {
            let began = Instant::now();
            let folder = Folder::open(&folder)?;
            let files = folder.list()?;
            let changed = library.blocking_lock().keep_unchanged(files).map_err(broken)?;
            for file in changed.into_iter().take_while(|_| !stop.is_cancelled()) {
                let (stamp, reading) = folder.read(&file);
                library.blocking_lock().add(file.path, stamp, reading).map_err(broken)?;
            }
            *refreshed = Some(began);
            Ok(())
        };
        blocking(refresh).await
    }
}

#[async_trait]
impl Tool for Documents {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let Arguments { query, limit, path, after } = arguments(&work)?;
        if query.len() > MAX_QUERY_BYTES {
            return Err(Failure::permanent(format!("a query may have {} KiB at most", MAX_QUERY_BYTES >> 10)));
        }
        let limit = limit.map_or(DEFAULT_PASSAGES, |limit| limit as usize).clamp(1, MAX_PASSAGES);
        let is_current = timeout(self.patience, self.refresh()).await.ok().transpose()?.is_some();
        let library = timeout(self.patience, self.library.clone().lock_owned()).await;
        let library =
            library.map_err(|_| Failure::new(FailureKind::Unavailable, "a large document is being indexed"))?;
        let answer = move || {
            let path = path.trim_start_matches("./").trim_matches('/');
            let path = if path == "." { "" } else { path };
            if is_current && !library.has(path) {
                let path = muster_agent::text::excerpt(path, 200);
                return Err(Failure::permanent(format!("there is no document or subfolder {path:?}")));
            }
            let mut answer = match work.tool.split_once('.').map_or("", |(_, member)| member) {
                "rag_search" => library.search(&query, path, limit).map_err(broken)?,
                "list_documents" => library.list(path, &after),
                "document_status" => library.status(path, &after),
                _ => return Err(Failure::permanent(format!("`{}` is not a tool for documents", work.tool))),
            };
            if !is_current {
                let unread = library.unread;
                answer["incomplete"] = format!("Indexing goes on, with {unread} files to go; ask again later.").into();
            }
            Ok(ToolOutput { text: answer.to_string(), ..ToolOutput::default() })
        };
        blocking(answer).await
    }
}

fn broken(error: IndexError) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the index of the documents cannot be used: {error}"))
}
