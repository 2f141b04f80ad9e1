//! Parses, checks and explains `muster.toml`. Loading reads no secret and calls nothing.

pub mod access;
mod agents;
mod document;
mod error;
mod explain;
mod expressions;
#[cfg(test)]
mod manual_tests;
mod models;
mod pools;
mod prices;
mod project;
mod prompts;
mod rates;
mod rules;
mod schemas;
mod secrets;
mod settings;
#[cfg(test)]
mod tests;
mod tools;
pub mod triggers;
mod workflow;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use muster_agent::Definitions;

pub use error::{ConfigError, Place};
pub use models::ModelSettings;
pub use secrets::{Header, read_secret};
pub use settings::origin;
pub use tools::*;
pub use url::Url;

pub const FILE_NAME: &str = "muster.toml";
/// For editors. It has the keys and their types; loading checks much more.
pub const JSON_SCHEMA: &str = include_str!("../muster.schema.json");
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A checked project. It names secrets, and holds none.
#[derive(Clone, Debug)]
pub struct Config {
    /// The folder of the file, as an absolute path.
    pub root: PathBuf,
    pub definitions: Definitions,
    /// How to reach each model of `definitions`.
    pub models: IndexMap<String, ModelSettings>,
    /// How to run each tool or family of tools.
    pub tools: IndexMap<String, ToolSettings>,
    pub webhook: Option<WebhookSettings>,
    /// Where jobs reach the API, if not at the address that it listens on.
    pub callbacks: Option<Url>,
    /// How long an ended goal is kept; for ever if unset.
    pub retention: Option<Retention>,
    pub triggers: IndexMap<String, triggers::Trigger>,
    /// A link to a trace in an outside backend, with `{trace_id}` in it.
    pub trace_url: Option<String>,
    pub access: access::Access,
    pools: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub ended: Duration,
    /// How long the id of a deleted goal stays taken.
    pub ids: Duration,
}

#[derive(Clone, Debug)]
pub struct WebhookSettings {
    pub url: Url,
    pub secret_env: String,
}

impl Config {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Self::parse(&read_text(path)?, path)
    }

    /// `path` need not exist. Errors name it, and paths in `text` are relative to its folder.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        project::read(text, path.as_ref(), &|name| std::env::var(name).ok())
    }

    /// All pools, `default` first.
    pub fn pools(&self) -> Vec<String> {
        self.pools.clone()
    }
}

/// With one kind of line end, a prompt is the same text whichever editor saved it.
fn normalise(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::of_file(path, format!("cannot read it: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::of_file(path, format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    match std::str::from_utf8(&bytes) {
        Ok(text) => Ok(normalise(text)),
        Err(error) => {
            let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
            let message = "this is not UTF-8 text. Save the file as UTF-8.";
            Err(ConfigError::at(path, &before, before.len()..before.len(), message.to_owned()))
        }
    }
}
