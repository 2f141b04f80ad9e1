//! The read-only `sql` tool: one query over CSV and SQLite files, in a database made for that query alone.

mod casing;
mod csv;
mod database;
mod execute;
mod names;
mod sums;
#[cfg(test)]
mod tests;
mod usage;

use std::time::Duration;

use muster_config::SqlSettings;
use muster_proto::{Attachment, FILE_HANDLE_PREFIX, Failure, ToolOutput, ToolWork};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use database::Database;

/// Queries share one memory limit, so only this many run at once.
static RUNNING: Semaphore = Semaphore::const_new(8);

#[derive(Deserialize)]
struct Arguments {
    query: String,
    files: Option<Vec<String>>,
}

/// Why a query has no result, for a model or a person to read.
#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
}

/// Runs the query on a thread of its own. Dropping the future stops it.
pub(crate) async fn query(settings: &SqlSettings, work: &ToolWork, timeout: Duration) -> Result<ToolOutput, Failure> {
    let arguments: Arguments = serde_json::from_str(&work.arguments)
        .map_err(|error| Failure::permanent(format!("the arguments must be {{query, files?}}: {error}")))?;
    let attached = attached(arguments.files.as_deref().unwrap_or_default(), &work.files)?;
    let settings = settings.clone();
    let stop = CancellationToken::new();
    let _stop_when_dropped = stop.clone().drop_guard();
    let run = async {
        let turn = RUNNING.acquire().await;
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut database = Database::load(&settings, &attached, &stop)?;
            execute::run(&mut database, &arguments.query, settings.max_rows)
        })
        .await
    };
    let message = match tokio::time::timeout(timeout, run).await {
        Ok(Ok(Ok(text))) => return Ok(ToolOutput { text, ..ToolOutput::default() }),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(crash)) => format!("the query crashed: {crash}"),
        Err(_) => format!("the query was stopped at its time limit of {timeout:?}"),
    };
    Err(Failure::permanent(message))
}

fn attached(handles: &[String], files: &[Attachment]) -> Result<Vec<Attachment>, Failure> {
    let mut chosen: Vec<Attachment> = Vec::new();
    for handle in handles {
        let name = handle.strip_prefix(FILE_HANDLE_PREFIX);
        let file = files.iter().find(|file| Some(file.name.as_str()) == name).ok_or_else(|| {
            let handle = names::shown(handle);
            Failure::permanent(format!("{handle} is not the handle ({FILE_HANDLE_PREFIX}NAME) of a file of this goal"))
        })?;
        if chosen.iter().all(|earlier| earlier.name != file.name) {
            chosen.push(file.clone());
        }
    }
    Ok(chosen)
}
