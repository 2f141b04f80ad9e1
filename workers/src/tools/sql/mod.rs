//! The `sql` tool: one statement on PostgreSQL, or over CSV and SQLite files in a database made for it alone.

mod access;
mod casing;
mod csv;
mod database;
mod execute;
mod names;
mod postgres;
mod rows;
mod sums;
#[cfg(test)]
mod tests;
mod usage;
mod workspace;

use std::time::Duration;

use async_trait::async_trait;
use muster_config::SqlSettings;
use muster_proto::{Attachment, FILE_HANDLE_PREFIX, Failure, FailureKind, ToolOutput, ToolWork};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Tool, uncertain};
use crate::secrets::Secrets;
use database::Database;

const MAX_QUERY_BYTES: usize = 1 << 20;
/// How long past its time limit a write may take to tell whether it was committed.
const GRACE: Duration = Duration::from_secs(5);
const ROLLED_BACK: &str = "Nothing was changed.";

/// Queries on files share one memory limit, so only this many run at once.
static RUNNING: Semaphore = Semaphore::const_new(8);

pub(super) fn build(
    settings: &SqlSettings,
    timeout: Duration,
    secrets: &Secrets<'_>,
) -> Result<Box<dyn Tool>, Failure> {
    Ok(match &settings.postgres {
        Some(server) => Box::new(postgres::Postgres::new(settings, server, timeout, secrets)?),
        None => Box::new(OnFiles { settings: settings.clone(), timeout }),
    })
}

struct OnFiles {
    settings: SqlSettings,
    timeout: Duration,
}

#[async_trait]
impl Tool for OnFiles {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        query(&self.settings, &work, self.timeout).await
    }
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
    files: Option<Vec<String>>,
}

impl Arguments {
    fn of(work: &ToolWork) -> Result<Self, Failure> {
        let arguments: Self = serde_json::from_str(&work.arguments)
            .map_err(|error| Failure::permanent(format!("the arguments must be {{query, files?}}: {error}")))?;
        if arguments.query.len() > MAX_QUERY_BYTES {
            return Err(Failure::permanent(format!("a query may have {} MiB at most", MAX_QUERY_BYTES >> 20)));
        }
        Ok(arguments)
    }
}

/// Why a query has no result, for a model or a person to read.
#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("another program has locked the database")]
    Locked,
    #[error("{0}")]
    InDoubt(rusqlite::Error),
}

/// Runs the query on a thread of its own. Dropping the future stops it.
async fn query(settings: &SqlSettings, work: &ToolWork, timeout: Duration) -> Result<ToolOutput, Failure> {
    let arguments = Arguments::of(work)?;
    let attached = attached(arguments.files.as_deref().unwrap_or_default(), &work.files)?;
    let workspace = if attached.is_empty() { work.workspace.clone() } else { Vec::new() };
    let (writes, deadline) = (settings.write, Instant::now() + timeout);
    let undone = |kind, message| Failure::new(kind, undone(message, writes));
    let too_slow = || undone(FailureKind::Permanent, too_slow(timeout));

    let turn = timeout_at(deadline, RUNNING.acquire()).await.map_err(|_| too_slow())?;
    let stop = CancellationToken::new();
    let _stop_when_dropped = stop.clone().drop_guard();
    let (settings, stopped) = (settings.clone(), stop.clone());
    let mut running = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let mut database = Database::load(&settings, &attached, workspace, stopped)?;
        execute::run(&mut database, &arguments.query, settings.max_rows)
    });
    let outcome = match timeout_at(deadline, &mut running).await {
        Ok(outcome) => outcome,
        Err(_) if !writes => return Err(too_slow()),
        Err(_) => {
            stop.cancel();
            timeout_at(deadline + GRACE, running).await.map_err(|_| in_doubt("the database did not answer in time"))?
        }
    };
    Err(match outcome {
        Ok(Ok(text)) => return Ok(ToolOutput { text, ..ToolOutput::default() }),
        Ok(Err(QueryError::InDoubt(error))) => in_doubt(error),
        Ok(Err(error @ QueryError::Locked)) => undone(FailureKind::Unavailable, error.to_string()),
        Ok(Err(_)) if stop.is_cancelled() => too_slow(),
        Ok(Err(error)) => undone(FailureKind::Permanent, error.to_string()),
        Err(crash) if writes => in_doubt(crash),
        Err(crash) => Failure::permanent(format!("the query crashed: {crash}")),
    })
}

fn too_slow(timeout: Duration) -> String {
    format!("the query was stopped at its time limit of {timeout:?}")
}

/// The message of a failure that came before any commit.
fn undone(message: String, writes: bool) -> String {
    if writes { format!("{}. {ROLLED_BACK}", message.trim_end_matches('.')) } else { message }
}

fn in_doubt(cause: impl std::fmt::Display) -> Failure {
    uncertain(format!("the statement may have been committed: {cause}"))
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
