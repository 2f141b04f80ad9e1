//! `sql`

use std::path::PathBuf;

use muster_agent::tools::Workspace;
use muster_proto::EffectClass;
use serde_json::json;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::{secrets, settings};

const ON_FILES: &str = "Each CSV file is a table named after the file; if there is exactly one CSV file, it is also \
    `data`. `select * from muster_columns` lists the tables and columns.";
const ON_POSTGRES: &str = "`information_schema.columns` lists the tables and columns.";

#[derive(Clone, Debug)]
pub struct SqlSettings {
    /// Absolute paths of the files that every query sees.
    pub files: Vec<PathBuf>,
    pub max_rows: usize,
    /// The decimal mark of numbers in CSV files.
    pub decimal: Option<char>,
    /// The only tables of `files`, or of the server, that a query may name.
    pub tables: Option<Vec<String>>,
    /// Whether a statement may change rows: on the server, or in the one of `files`.
    pub write: bool,
    pub postgres: Option<PostgresSettings>,
}

#[derive(Clone, Debug)]
pub struct PostgresSettings {
    /// The variable that holds the connection string.
    pub url_env: String,
    /// The certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Functions that the role may run although they reach past its own privileges.
    pub functions: Vec<String>,
}

impl Default for SqlSettings {
    fn default() -> Self {
        Self { files: Vec::new(), max_rows: 1000, decimal: None, tables: None, write: false, postgres: None }
    }
}

impl SqlSettings {
    pub(super) fn secrets(&self) -> Vec<&str> {
        self.postgres.iter().map(|postgres| postgres.url_env.as_str()).collect()
    }

    pub(super) fn describe(&self) -> String {
        let place = if self.postgres.is_some() { " on PostgreSQL" } else { "" };
        format!("SQL{place}, up to {} rows", self.max_rows)
    }
}

pub(super) fn read(node: Node<'_>, tool: &Table<'_>) -> Result<Kit> {
    let table =
        node.table(&["files", "max_rows", "decimal", "tables", "write", "postgres_env", "ca_file", "functions"])?;
    let settings = SqlSettings {
        files: table.optional("files", |node| node.list(settings::path))?.unwrap_or_default(),
        max_rows: table.optional("max_rows", |node| node.count(1))?.unwrap_or(SqlSettings::default().max_rows),
        decimal: table.optional("decimal", |node| node.choice(&[(".", '.'), (",", ',')]))?,
        tables: table.optional("tables", names)?,
        write: table.optional("write", Node::boolean)?.unwrap_or(false),
        postgres: table.optional("postgres_env", |variable| postgres(variable, &table))?,
    };
    if settings.postgres.is_none() {
        table.refuse(&["ca_file", "functions"], "needs `postgres_env`")?;
        if settings.files.is_empty() {
            table.refuse(&["tables"], "needs `files` or `postgres_env`: it does not apply to a goal's own files")?;
        }
        if settings.write && settings.files.len() != 1 {
            table.refuse(&["write"], "needs `postgres_env`, or `files` with exactly one SQLite file")?;
        }
    }
    if let Some(effect) = tool.get("effect") {
        match (effect.text()?, settings.write) {
            ("read", true) => {
                return Err(effect.expected("\"write\" or \"idempotent\", as the tool has `write = true`"));
            }
            ("write" | "idempotent", false) => {
                return Err(effect.expected("\"read\": without `write = true`, an `sql` tool changes nothing"));
            }
            _ => {}
        }
    }
    let member = member(&settings);
    Ok(Kit::of_one(ToolKind::Sql(settings), member))
}

fn names(node: Node<'_>) -> Result<Vec<String>> {
    node.list(|name| name.text().map(str::to_owned))
}

fn postgres(variable: Node<'_>, table: &Table<'_>) -> Result<PostgresSettings> {
    table.refuse(&["files", "decimal"], "does not go with `postgres_env`: make a second tool for files")?;
    Ok(PostgresSettings {
        url_env: secrets::variable(variable)?,
        ca_file: table.optional("ca_file", settings::path)?,
        functions: table.optional("functions", names)?.unwrap_or_default(),
    })
}

fn member(settings: &SqlSettings) -> Member {
    let mut properties = json!({"query": {"type": "string"}});
    let (dialect, advice, workspace) = if settings.postgres.is_some() {
        ("PostgreSQL", ON_POSTGRES, Workspace::Unseen)
    } else {
        let description = "File handles, such as file:a.csv. Without them, all of the goal's files are tables.";
        properties["files"] = json!({"type": "array", "items": {"type": "string"}, "description": description});
        ("SQLite SQL", ON_FILES, Workspace::UnlessFilesAreNamed)
    };
    let (effect, action) = match settings.write {
        true => (EffectClass::Write, format!("Run and commit one {dialect} SELECT, INSERT, UPDATE or DELETE.")),
        false => (EffectClass::Read, format!("Run one read-only {dialect} query.")),
    };
    let tables = settings.tables.as_ref().map(|tables| format!(" It can use the tables {}.", tables.join(", ")));
    let description = format!("{action}{} {advice}", tables.unwrap_or_default());
    Member { workspace, ..Member::built_in("", &description, effect, properties, &["query"]) }
}
