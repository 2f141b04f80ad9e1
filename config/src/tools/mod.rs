//! `[tools.NAME]`. A new kind of tool is a module here, a row of [`KINDS`] and a variant of [`ToolKind`].

pub(crate) mod a2a;
mod clock;
mod command;
mod documents;
mod fetch;
mod files;
mod http;
mod mail;
mod mcp;
#[cfg(test)]
mod network_tests;
mod openapi;
mod overrides;
mod sandbox;
mod search;
mod sleep;
mod sql;
mod toolbox;

use std::time::Duration;

use muster_agent::tools::{Offered, Wait, Workspace};
use muster_proto::EffectClass;
use serde_json::{Value, json};

pub use a2a::A2aSettings;
pub use clock::{ClockSettings, time_zone};
pub use command::CommandSettings;
pub use documents::DocumentsSettings;
pub use fetch::FetchSettings;
pub use files::FilesSettings;
pub use http::{
    BodyFormat, Carrier, Credential, HttpSettings, Operation, Parameter, Pattern, Payload, Piece, Scheme, Style,
};
pub use mail::{MailSettings, MailTls};
pub use mcp::{McpSettings, McpTransport};
pub use sandbox::SandboxSettings;
pub use search::{SearchApi, SearchSettings};
pub use sql::{PostgresSettings, SqlSettings};
pub(crate) use toolbox::Toolbox;

use crate::document::{Node, Result, Table};

/// Gets the value of the kind's key, and the whole table that it stands in.
type ReadKind = for<'a> fn(Node<'a>, &Table<'a>) -> Result<Kit>;

/// Each kind's key, its reader, and the further keys that it takes beside it.
const KINDS: &[(&str, ReadKind, &[&str])] = &[
    ("http", http::read, &[]),
    ("openapi", openapi::read, &[]),
    ("command", command::read, &["env", "workspace"]),
    ("sql", sql::read, &[]),
    ("documents", documents::read, &[]),
    ("files", files::read, &[]),
    ("sandbox", sandbox::read, &[]),
    ("fetch", fetch::read, &[]),
    ("search", search::read, &[]),
    ("mail", mail::read, &[]),
    ("clock", clock::read, &[]),
    ("sleep", sleep::read, &[]),
    ("external", external, &["trusted"]),
];

/// How to run what goes by one name: a tool, or a family of them.
#[derive(Clone, Debug)]
pub struct ToolSettings {
    pub kind: ToolKind,
    /// For one attempt.
    pub timeout: Duration,
    pub pool: String,
}

#[derive(Clone, Debug)]
pub enum ToolKind {
    Http(HttpSettings),
    Command(CommandSettings),
    Sql(SqlSettings),
    Documents(DocumentsSettings),
    Files(FilesSettings),
    Sandbox(SandboxSettings),
    Fetch(FetchSettings),
    Search(SearchSettings),
    Mail(MailSettings),
    Clock(ClockSettings),
    Mcp(McpSettings),
    A2a(A2aSettings),
    /// The core serves it.
    Sleep,
    /// A worker in code serves it.
    External,
}

impl ToolKind {
    /// The variables that its worker needs.
    pub(crate) fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Http(http) => http.secrets(),
            Self::Command(command) => command.secrets(),
            Self::Mcp(mcp) => mcp.secrets(),
            Self::A2a(a2a) => a2a.headers_env.iter().map(|header| header.variable.as_str()).collect(),
            Self::Sql(sql) => sql.secrets(),
            Self::Search(search) => search.http.secrets(),
            Self::Mail(mail) => mail.secrets(),
            _ => Vec::new(),
        }
    }

    /// For `muster check`.
    pub(crate) fn describe(&self, root: &std::path::Path) -> String {
        match self {
            Self::Http(http) => http.describe(),
            Self::Command(command) => command.describe(root),
            Self::Sql(sql) => sql.describe(),
            Self::Documents(documents) => documents.describe(),
            Self::Mcp(mcp) => mcp.describe(root),
            Self::A2a(a2a) => format!("A2A at {}", crate::origin(&a2a.card)),
            Self::Files(files) => files.describe(),
            Self::Sandbox(sandbox) => sandbox.describe(),
            Self::Fetch(fetch) => fetch.describe(),
            Self::Search(search) => search.describe(),
            Self::Mail(mail) => mail.describe(),
            Self::Clock(clock) => clock.describe(),
            Self::Sleep => "sleeps".to_owned(),
            Self::External => "served by a worker in code".to_owned(),
        }
    }
}

/// What a kind makes of its settings.
struct Kit {
    kind: ToolKind,
    /// One with no name, or a family. Empty if only a worker can tell.
    members: Vec<Member>,
}

/// A tool as it is, unless the project says otherwise.
#[derive(Default)]
struct Member {
    offered: Offered,
    workspace: Workspace,
    wait: Option<Wait>,
}

impl Kit {
    fn of_one(kind: ToolKind, member: Member) -> Self {
        Self { kind, members: vec![member] }
    }
}

impl Member {
    /// `name` is empty if it is the only one. Any argument but those of `properties` is refused.
    fn built_in(name: &str, description: &str, effect: EffectClass, properties: Value, required: &[&str]) -> Self {
        let parameters =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let (name, description) = (name.to_owned(), description.to_owned());
        Self {
            offered: Offered { name, description, parameters, effect: Some(effect), ..Offered::default() },
            ..Self::default()
        }
    }
}

/// With `parameters` in the file, goals need not wait for a worker to announce them.
fn external(node: Node<'_>, table: &Table<'_>) -> Result<Kit> {
    if !node.boolean()? {
        return Err(node.expected("true, or left out"));
    }
    table.refuse(&["timeout"], "is set in the code of an external tool's worker")?;
    Ok(Kit {
        kind: ToolKind::External,
        members: table.get("parameters").map(|_| Member::default()).into_iter().collect(),
    })
}
