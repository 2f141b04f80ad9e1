//! What SQLite lets a query do: its authorizer, and the list of tables.

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::QueryError;
use super::database::Database;
use super::names::{quoted, shown};

/// Full-text tables ask for it by themselves.
const HARMLESS_PRAGMA: &str = "data_version";
pub(super) const LISTING_PRAGMAS: [&str; 5] =
    ["table_info", "table_xinfo", "table_list", "index_list", "foreign_key_list"];
/// Ends the name of the table that SQLite misses when a query names a hidden one.
pub(super) const HIDDEN: &str = " is not among this tool's tables";

#[derive(Clone, Default)]
pub(super) struct Access {
    /// The schema whose rows may be changed.
    pub(super) writable: Option<String>,
    /// Whether tables are hidden, and with them all that describes or samples them.
    pub(super) has_list: bool,
}

impl Access {
    pub(super) fn judge(&self, context: &AuthContext<'_>) -> Authorization {
        let is_internal = |table: &str| table.to_ascii_lowercase().starts_with("sqlite_") || table == "dbstat";
        let is_allowed = match context.action {
            AuthAction::Select | AuthAction::Recursive => true,
            // SQLite reads `main`'s own list of tables to set up `json_each` and its like.
            AuthAction::Read { table_name: "sqlite_master", .. } if context.database_name == Some("main") => true,
            AuthAction::Read { table_name, .. } => !(self.has_list && is_internal(table_name)),
            AuthAction::Function { function_name } => !matches!(function_name, "load_extension" | "fts3_tokenizer"),
            AuthAction::Pragma { pragma_name, .. } => {
                let is = |name: &&str| name.eq_ignore_ascii_case(pragma_name);
                is(&HARMLESS_PRAGMA) || (!self.has_list && LISTING_PRAGMAS.iter().any(is))
            }
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name } => {
                self.writable.is_some() && context.database_name == self.writable.as_deref() && !is_internal(table_name)
            }
            _ => false,
        };
        if is_allowed { Authorization::Allow } else { Authorization::Deny }
    }

    pub(super) fn refusal(&self) -> String {
        let rule = match self.writable {
            Some(_) => "send one SELECT, or one INSERT, UPDATE or DELETE on the tool's own database",
            None => "this tool only reads: send one SELECT statement",
        };
        if self.has_list { format!("{rule}. The table muster_columns lists what it can use") } else { rule.to_owned() }
    }
}

impl Database {
    /// Puts the tables that are loaded so far, except those of `allowed`, out of a query's reach.
    ///
    /// The authorizer cannot: it is not asked about the columns of a natural join, and it cannot tell a view from a
    /// CTE of the same name. So each hidden name is taken by a temporary view that does not compile, and the real
    /// table is in a schema whose name cannot be guessed. The file's own views and triggers still find it there.
    pub(super) fn hide_all_but(&mut self, allowed: &[String]) -> Result<(), QueryError> {
        let is_in = |names: &[String], name: &str| names.iter().any(|other| other.eq_ignore_ascii_case(name));
        let names: Vec<String> = self.tables.iter().map(|table| table.name.clone()).collect();
        if let Some(absent) = allowed.iter().find(|name| !is_in(&names, name)) {
            return Err(QueryError::Refused(format!(
                "`tables` lists {}, which no file of the tool has",
                shown(absent)
            )));
        }
        self.tables.retain(|table| is_in(allowed, &table.name));
        // Empty tables of statistics, found ahead of the files' own, which hold samples of rows.
        self.connection.execute_batch(
            "create temp table [] (id integer primary key autoincrement); analyze temp; drop table temp.[]",
        )?;
        let listing = "select distinct name collate nocase from pragma_table_list where name not glob 'sqlite_*'";
        let all: Vec<String> =
            self.connection.prepare(listing)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for name in all.iter().filter(|name| !is_in(allowed, name)) {
            self.names.claim(name);
            let (name, missing) = (quoted(name), quoted(&format!("{name}{HIDDEN}")));
            self.connection.execute_batch(&format!(
                "drop view if exists temp.{name}; drop table if exists main.{name};
                 create temp view {name} as select * from {missing}"
            ))?;
        }
        self.access.has_list = true;
        Ok(())
    }
}
