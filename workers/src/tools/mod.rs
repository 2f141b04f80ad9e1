//! The kinds of tool. A new kind is a module that implements [`Tool`], and a line in [`build`].

mod command;
mod files;
mod http;
mod process;
mod sql;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::{SqlSettings, ToolKind, ToolSettings};
use muster_proto::{Failure, FailureKind, ToolOutput, ToolWork};

use crate::secrets::Secrets;

/// How much of stderr, or of an HTTP error's body, a failure quotes.
const QUOTED_BYTES: usize = 2000;
/// How much of it is kept until it is redacted, so that the cut does not leave half a secret in the quote.
const UNREDACTED_BYTES: usize = 256 << 10;

#[async_trait]
pub(crate) trait Tool: Send + Sync {
    /// Makes one attempt, within the tool's timeout. Dropping the future stops it.
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure>;
}

pub(crate) fn build(settings: &ToolSettings, root: &Path, secrets: &Secrets<'_>) -> Result<Box<dyn Tool>, Failure> {
    let timeout = settings.timeout;
    Ok(match &settings.kind {
        ToolKind::Http(http) => Box::new(http::Http::new(http, timeout, secrets)?),
        ToolKind::Command(command) => Box::new(command::Command::new(command, root, timeout, secrets)?),
        ToolKind::Sql(sql) => Box::new(Sql { settings: sql.clone(), timeout }),
        ToolKind::Mcp(_) | ToolKind::Sleep | ToolKind::External => {
            return Err(Failure::permanent("this worker does not serve the tool"));
        }
    })
}

struct Sql {
    settings: SqlSettings,
    timeout: Duration,
}

#[async_trait]
impl Tool for Sql {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        sql::query(&self.settings, &work, self.timeout).await
    }
}

/// The tool ran, so its work may have been done.
fn uncertain(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Uncertain, message)
}

fn timed_out(timeout: Duration) -> Failure {
    uncertain(format!("the tool timed out after {timeout:?}"))
}

fn too_large(what: &str, limit: usize) -> Failure {
    uncertain(format!("the tool ran, but {what} is over the limit of {} MiB", limit >> 20))
}

/// `message`, followed by the tool's own words if there are any.
fn with_words(message: String, words: &str) -> String {
    if words.trim().is_empty() { message } else { format!("{message}: {}", words.trim()) }
}
