//! The goal's CSV and SQLite files, loaded only when SQLite misses a table, so that the others cost a query nothing.

use std::mem::take;

use muster_proto::WorkspaceFile;

use super::QueryError;
use super::database::{CATALOG, Database, ONLY_TABLE, SQLITE_MAGIC, table_name};
use super::names::UniqueNames;

#[derive(Default)]
pub(super) struct Unloaded {
    /// Each with the name of its table.
    csv: Vec<(String, WorkspaceFile)>,
    sqlite: Vec<WorkspaceFile>,
    /// Each file that could not be loaded, by its table's name if it has one, with the reason.
    broken: Vec<(Option<String>, String)>,
    /// `data` can be one of these only if the query has no other files.
    may_be_data: bool,
}

impl Unloaded {
    pub(super) fn new(mut files: Vec<WorkspaceFile>, names: &mut UniqueNames, is_alone: bool) -> Self {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let (sqlite, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.content.starts_with(SQLITE_MAGIC));
        let is_csv = |file: &WorkspaceFile| [".csv", ".tsv"].iter().any(|end| file.path.to_lowercase().ends_with(end));
        let named = |file: WorkspaceFile| (names.take(&table_name(&file.path)), file);
        let csv: Vec<_> = others.into_iter().filter(is_csv).map(named).collect();
        let may_be_data = is_alone && matches!((csv.len(), sqlite.len()), (1, _) | (0, 1));
        Self { csv, sqlite, broken: Vec::new(), may_be_data }
    }

    pub(super) fn has_csv(&self, table: &str) -> bool {
        self.csv.iter().any(|(name, _)| name.eq_ignore_ascii_case(table))
    }

    /// For a list of the tables.
    pub(super) fn describe(&self) -> impl Iterator<Item = String> {
        let csv = self.csv.iter().map(|(name, _)| name.clone());
        let sqlite = self.sqlite.iter().map(|file| format!("those of {}", file.path));
        csv.chain(sqlite).chain(self.broken.iter().map(|(_, why)| format!("none from one file ({why})")))
    }
}

impl Database {
    /// Loads what may give the table that a query misses. False if there is nothing more to try.
    pub(super) fn supply(&mut self, table: &str) -> Result<bool, QueryError> {
        let is_wanted = |name: &str| name.eq_ignore_ascii_case(table);
        if let Some((_, why)) = self.unloaded.broken.iter().find(|(name, _)| name.as_deref().is_some_and(is_wanted)) {
            return Err(QueryError::Refused(why.clone()));
        }
        if let Some(place) = self.unloaded.csv.iter().position(|(name, _)| is_wanted(name)) {
            let (name, file) = self.unloaded.csv.remove(place);
            self.add_csv(name, &file.path, &file.content)?;
        } else if is_wanted(CATALOG) {
            self.load_workspace();
            self.write_catalog()?;
        } else if !self.unloaded.sqlite.is_empty() {
            self.attach_workspace();
        } else if is_wanted(ONLY_TABLE) && take(&mut self.unloaded.may_be_data) {
            if let Some((name, file)) = self.unloaded.csv.pop() {
                self.add_csv(name, &file.path, &file.content)?;
            }
            self.alias_only_table(1)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Loads all that can be loaded.
    pub(super) fn load_workspace(&mut self) {
        self.attach_workspace();
        for (name, file) in take(&mut self.unloaded.csv) {
            if let Err(error) = self.add_csv(name.clone(), &file.path, &file.content) {
                self.unloaded.broken.push((Some(name), error.to_string()));
            }
        }
    }

    /// All at once and in order, so that a name means the same table in every query.
    fn attach_workspace(&mut self) {
        for file in take(&mut self.unloaded.sqlite) {
            if let Err(error) = self.attach_copy(&file.path, &file.content) {
                self.unloaded.broken.push((None, error.to_string()));
            }
        }
    }
}
