//! `[mcp.NAME]`: where the server is. What may be done with its tools is read as for any family.

use std::path::Path;

use sha2::{Digest, Sha256};
use url::Url;

use super::command::{CommandSettings, command};
use crate::document::{Result, Table};
use crate::secrets::{self, Header};
use crate::{origin, settings};

pub(super) const KEYS: &[&str] = &["command", "env", "url", "headers_env", "trusted"];

#[derive(Clone, Debug)]
pub struct McpSettings {
    pub transport: McpTransport,
    /// Whether its annotations count.
    pub trusted: bool,
    /// Names the server as the file gives it. It is the same in every process, wherever the project lies.
    pub fingerprint: String,
}

#[derive(Clone, Debug)]
pub enum McpTransport {
    Stdio(CommandSettings),
    Http { url: Url, headers_env: Vec<Header> },
}

impl McpSettings {
    pub(super) fn secrets(&self) -> Vec<&str> {
        match &self.transport {
            McpTransport::Stdio(command) => command.secrets(),
            McpTransport::Http { headers_env, .. } => {
                headers_env.iter().map(|header| header.variable.as_str()).collect()
            }
        }
    }

    pub(super) fn describe(&self, root: &Path) -> String {
        match &self.transport {
            McpTransport::Stdio(command) => format!("MCP, {}", command.describe(root)),
            McpTransport::Http { url, .. } => format!("MCP at {}", origin(url)),
        }
    }
}

pub(super) fn read(table: &Table<'_>) -> Result<McpSettings> {
    let node = table.one_of(&["command", "url"])?;
    let transport = if node.key == "command" {
        table.refuse(&["headers_env"], "is for a server at a `url`. A `command` gets secrets from `env`")?;
        McpTransport::Stdio(command(node, table)?)
    } else {
        table.refuse(&["env"], "is for a `command`. A server at a `url` is sent secrets with `headers_env`")?;
        let headers_env = table.optional("headers_env", secrets::headers)?.unwrap_or_default();
        McpTransport::Http { url: settings::url(node)?, headers_env }
    };
    let trusted = table.optional("trusted", crate::document::Node::boolean)?.unwrap_or_default();
    // A hash, since it is stored with every goal, and a URL can hold a token.
    let fingerprint = hex::encode(&Sha256::digest(format!("{} {trusted}", node.json()?))[..8]);
    Ok(McpSettings { transport, trusted, fingerprint })
}
