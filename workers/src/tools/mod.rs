//! The kinds of tool. A new kind is a module that implements [`Tool`], and a line in [`build`].

mod a2a;
mod clock;
mod command;
mod documents;
mod fetch;
mod file_tools;
mod files;
pub(crate) mod html;
mod http;
mod mail;
mod mcp;
mod process;
#[cfg(target_os = "linux")]
mod sandbox;
mod scratch;
mod search;
mod sql;
mod tree;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use muster_config::{ToolKind, ToolSettings};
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

    /// Finds out, with no effect, whether this machine can run it.
    async fn try_out(&self) -> Result<(), Failure> {
        Ok(())
    }
}

pub(crate) fn build(settings: &ToolSettings, root: &Path, secrets: &Secrets<'_>) -> Result<Box<dyn Tool>, Failure> {
    let timeout = settings.timeout;
    Ok(match &settings.kind {
        ToolKind::Http(http) => Box::new(http::Http::new(http, timeout, secrets)?),
        ToolKind::Command(command) => Box::new(command::Command::new(command, root, timeout, secrets)?),
        ToolKind::Sql(sql) => sql::build(sql, timeout, secrets)?,
        ToolKind::Documents(documents) => Box::new(documents::Documents::new(documents, timeout)),
        ToolKind::Files(files) => Box::new(file_tools::FileTools { settings: files.clone(), timeout }),
        #[cfg(target_os = "linux")]
        ToolKind::Sandbox(sandbox) => Box::new(sandbox::Sandbox::new(sandbox, root, timeout)?),
        #[cfg(not(target_os = "linux"))]
        ToolKind::Sandbox(_) => return Err(Failure::permanent("the sandbox needs Linux, so the code was not run")),
        ToolKind::Fetch(fetch) => Box::new(fetch::Fetch::new(fetch, timeout)?),
        ToolKind::Search(search) => Box::new(search::Search::new(search, timeout, secrets)?),
        ToolKind::Mail(mail) => Box::new(mail::Mail::new(mail, timeout, secrets)?),
        ToolKind::Clock(clock) => Box::new(clock::Clock(clock.clone())),
        ToolKind::Mcp(mcp) => Box::new(mcp::Mcp::new(mcp, root, timeout, secrets)?),
        ToolKind::A2a(a2a) => Box::new(a2a::RemoteAgent::new(a2a, timeout, secrets)?),
        ToolKind::Sleep | ToolKind::External => {
            return Err(Failure::permanent("this worker does not serve the tool"));
        }
    })
}

/// Runs `work` off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Failure> + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| uncertain(error.to_string()))?
}

fn arguments<T: serde::de::DeserializeOwned>(work: &ToolWork) -> Result<T, Failure> {
    serde_json::from_str(&work.arguments).map_err(|error| Failure::permanent(format!("wrong arguments: {error}")))
}

/// The tool ran, so its work may have been done.
fn uncertain(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Uncertain, message)
}

fn timed_out(timeout: Duration) -> Failure {
    uncertain(format!("the tool timed out after {timeout:?}"))
}

fn too_large(what: &str, limit: usize) -> Failure {
    let limit =
        if limit.is_multiple_of(1 << 20) { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    uncertain(format!("the tool ran, but {what} is over the limit of {limit}"))
}

/// `message`, followed by the tool's own words if there are any.
fn with_words(message: String, words: &str) -> String {
    if words.trim().is_empty() { message } else { format!("{message}: {}", words.trim()) }
}
