//! `sql`

use std::path::PathBuf;

use muster_agent::tools::Workspace;
use muster_proto::EffectClass;
use serde_json::json;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

const DESCRIPTION: &str = "Run one read-only SQLite SQL query. Each CSV file is a table named after the file; if \
    there is exactly one CSV file, it is also `data`. `select * from muster_columns` lists the tables and columns.";

#[derive(Clone, Debug)]
pub struct SqlSettings {
    /// Absolute paths of the files that every query sees.
    pub files: Vec<PathBuf>,
    pub max_rows: usize,
    /// The decimal mark of numbers in CSV files.
    pub decimal: Option<char>,
}

impl Default for SqlSettings {
    fn default() -> Self {
        Self { files: Vec::new(), max_rows: 1000, decimal: None }
    }
}

impl SqlSettings {
    pub(super) fn describe(&self) -> String {
        format!("SQL, up to {} rows", self.max_rows)
    }
}

pub(super) fn read(node: Node<'_>, tool: &Table<'_>) -> Result<Kit> {
    if let Some(effect) =
        tool.get("effect").filter(|effect| effect.text().is_ok_and(|text| ["write", "idempotent"].contains(&text)))
    {
        return Err(effect.expected("\"read\": an `sql` tool changes nothing"));
    }
    let table = node.table(&["files", "max_rows", "decimal"])?;
    let settings = SqlSettings {
        files: table.optional("files", |node| node.list(settings::path))?.unwrap_or_default(),
        max_rows: table.optional("max_rows", |node| node.count(1))?.unwrap_or(SqlSettings::default().max_rows),
        decimal: table.optional("decimal", |node| node.choice(&[(".", '.'), (",", ',')]))?,
    };
    let files =
        json!({"type": "array", "items": {"type": "string"}, "description": "File handles, such as file:a.csv"});
    let properties = json!({"query": {"type": "string"}, "files": files});
    let member = Member::built_in("", DESCRIPTION, EffectClass::Read, properties, &["query"]);
    Ok(Kit::of_one(ToolKind::Sql(settings), Member { workspace: Workspace::UnlessFilesAreNamed, ..member }))
}
