//! The database of one query: CSV files as tables in memory, and SQLite files attached.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use bytes::Bytes;
use muster_config::SqlSettings;
use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES};
use muster_proto::{Attachment, WorkspaceFile};
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::csv::{self, Kind};
use super::names::{UniqueNames, quoted, snake_case};
use super::workspace::Unloaded;
use super::{QueryError, casing, sums};

/// For all queries of the process together: SQLite has no limit for one connection.
pub(super) const MAX_MEMORY_BYTES: usize = 1 << 30;
pub(super) const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
pub(super) const CATALOG: &str = "muster_columns";
pub(super) const ONLY_TABLE: &str = "data";

pub(super) struct Database {
    pub(super) connection: Connection,
    pub(super) tables: Vec<Table>,
    pub(super) names: UniqueNames,
    /// The table that is also `data`.
    pub(super) data: Option<String>,
    pub(super) unloaded: Unloaded,
    pub(super) access: Access,
    pub(super) stop: CancellationToken,
    decimal: Option<char>,
    pub(super) culprit: sums::Culprit,
    /// Holds the copies of attached SQLite files.
    copies: Option<TempDir>,
}

pub(super) struct Table {
    /// What a query calls it.
    pub(super) name: String,
    pub(super) file: String,
    /// Where it really is: the schema, and its name there.
    pub(super) home: (String, String),
    pub(super) columns: Vec<Column>,
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) declared: String,
    /// The sign that was taken off a CSV column's amounts.
    pub(super) currency: Option<&'static str>,
    /// For a CSV column that is not all numbers: what it is, and a message that names the first such cell.
    pub(super) flaw: Option<(Kind, String)>,
}

impl Table {
    pub(super) fn is_csv(&self) -> bool {
        self.home.0 == "main"
    }

    pub(super) fn address(&self) -> String {
        format!("{}.{}", self.home.0, quoted(&self.home.1))
    }
}

impl Database {
    /// Loads the tool's files and the `attached` ones. Those of the `workspace` wait until the query needs them.
    pub(super) fn load(
        settings: &SqlSettings,
        attached: &[Attachment],
        workspace: Vec<WorkspaceFile>,
        stop: CancellationToken,
    ) -> Result<Self, QueryError> {
        let mut database = Self::empty(settings, stop)?;
        database.names.claim(CATALOG);
        // SQLite files come first, so that their tables keep their names.
        let mut csv_files = Vec::new();
        for path in &settings.files {
            let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match read_unless_sqlite(path).map_err(|error| cannot_read(&path.display().to_string(), error))? {
                Some(_) if settings.write => {
                    return Err(QueryError::Refused(format!("`write` needs a SQLite file, which {file} is not")));
                }
                Some(content) => csv_files.push((file, content)),
                None if settings.write => database.access.writable = Some(database.attach(&file, path, "mode=rw")?),
                None => drop(database.attach(&file, path, "mode=ro")?),
            }
        }
        if let Some(allowed) = &settings.tables {
            database.add_csv_files(&std::mem::take(&mut csv_files))?;
            database.hide_all_but(allowed)?;
        }
        for Attachment { name, content } in attached {
            if content.starts_with(SQLITE_MAGIC) {
                database.attach_copy(name, content)?;
            } else {
                csv_files.push((name.clone(), content.clone()));
            }
        }
        database.add_csv_files(&csv_files)?;
        let file_count = settings.files.len() + attached.len();
        database.alias_only_table(file_count)?;
        database.unloaded = Unloaded::new(workspace, &mut database.names, file_count == 0);
        Ok(database)
    }

    fn empty(settings: &SqlSettings, stop: CancellationToken) -> rusqlite::Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES as i32)?;
        // Sorting in memory puts it under the limit, where on disk it would have none.
        connection
            .execute_batch(&format!("pragma hard_heap_limit = {MAX_MEMORY_BYTES}; pragma temp_store = memory"))?;
        let stopped = stop.clone();
        connection.progress_handler(1_000, Some(move || stopped.is_cancelled()))?;
        // An index on `lower(x)` that other programs keep would be corrupted by another `lower`.
        if !settings.write {
            casing::install(&connection)?;
        }
        Ok(Self {
            culprit: sums::install(&connection)?,
            connection,
            tables: Vec::new(),
            names: UniqueNames::default(),
            data: None,
            unloaded: Unloaded::default(),
            access: Access::default(),
            stop,
            decimal: settings.decimal,
            copies: None,
        })
    }

    fn add_csv_files(&mut self, files: &[(String, Bytes)]) -> Result<(), QueryError> {
        files.iter().try_for_each(|(file, content)| {
            let name = self.names.take(&table_name(file));
            self.add_csv(name, file, content)
        })
    }

    pub(super) fn add_csv(&mut self, name: String, file: &str, content: &[u8]) -> Result<(), QueryError> {
        let source = csv::Source { file, content, decimal: self.decimal, stop: &self.stop };
        let columns = source.load(&self.connection, &name)?;
        self.tables.push(Table { home: ("main".to_owned(), name.clone()), name, file: file.to_owned(), columns });
        Ok(())
    }

    pub(super) fn alias_only_table(&mut self, file_count: usize) -> rusqlite::Result<()> {
        let csv_tables: Vec<&Table> = self.tables.iter().filter(|table| table.is_csv()).collect();
        let only = match (&csv_tables[..], &self.tables[..]) {
            (&[table], _) => table,
            (_, [table]) if file_count == 1 => table,
            _ => return Ok(()),
        };
        if self.names.claim(ONLY_TABLE) {
            self.alias(ONLY_TABLE, &only.address())?;
            self.data = Some(only.name.clone());
        }
        Ok(())
    }

    pub(super) fn attach_copy(&mut self, file: &str, content: &[u8]) -> Result<(), QueryError> {
        let copy = self.copy(content).map_err(|error| cannot_read(file, error))?;
        self.attach(file, &copy, "immutable=1").map(drop)
    }

    fn copy(&mut self, content: &[u8]) -> io::Result<std::path::PathBuf> {
        let folder = self.copies.take().map_or_else(tempfile::tempdir, Ok)?;
        let (mut file, path) = tempfile::NamedTempFile::new_in(self.copies.insert(folder))?.keep()?;
        file.write_all(content).map(|()| path)
    }

    /// Gives the file's schema.
    fn attach(&mut self, file: &str, path: &Path, options: &str) -> Result<String, QueryError> {
        let schema: String = self.connection.query_row("select 'f' || hex(randomblob(16))", [], |row| row.get(0))?;
        match self.attach_as(&schema, file, path, options) {
            Ok(()) => Ok(schema),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Err(QueryError::Locked),
            Err(error) => Err(cannot_read(file, error)),
        }
    }

    fn attach_as(&mut self, schema: &str, file: &str, path: &Path, options: &str) -> rusqlite::Result<()> {
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        self.connection.execute(&format!("attach ? as {schema}"), [format!("file:{escaped}?{options}")])?;

        let listing = "select name from pragma_table_list where schema = ? and type != 'shadow' \
                       and name not glob 'sqlite_*' order by name";
        let own_names: Vec<String> =
            self.connection.prepare(listing)?.query_map([schema], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for own_name in own_names {
            // A view or a virtual table may need an extension that is not here. The other tables still work.
            let Ok(columns) = self.columns(schema, &own_name) else { continue };
            let keeps_name = self.names.claim(&own_name);
            let name = if keeps_name {
                own_name.clone()
            } else {
                self.names.take(&format!("{}_{own_name}", table_name(file)))
            };
            let table = Table { name, file: file.to_owned(), home: (schema.to_owned(), own_name), columns };
            if !keeps_name {
                self.alias(&table.name, &table.address())?;
                // Until the CSV file that has the name is loaded, SQLite would take this table for it.
                if self.unloaded.has_csv(&table.home.1) {
                    self.alias(&table.home.1, &format!("main.{}", quoted(&table.home.1)))?;
                }
            }
            self.tables.push(table);
        }
        Ok(())
    }

    fn columns(&self, schema: &str, table: &str) -> rusqlite::Result<Vec<Column>> {
        self.connection
            .prepare("select name, type from pragma_table_xinfo(?, ?) where hidden != 1")?
            .query_map([table, schema], |row| {
                Ok(Column { name: row.get(0)?, declared: row.get(1)?, currency: None, flaw: None })
            })?
            .collect()
    }

    fn alias(&self, name: &str, address: &str) -> rusqlite::Result<()> {
        let name = quoted(name);
        self.connection.execute_batch(&format!("create temp view if not exists {name} as select * from {address}"))
    }

    pub(super) fn write_catalog(&self) -> rusqlite::Result<()> {
        self.connection
            .execute_batch(&format!("create table main.{CATALOG} (table_name, column_name, type, file, currency)"))?;
        let mut insert = self.connection.prepare(&format!("insert into main.{CATALOG} values (?, ?, ?, ?, ?)"))?;
        for table in &self.tables {
            for column in &table.columns {
                insert.execute((&table.name, &column.name, &column.declared, &table.file, column.currency))?;
            }
        }
        Ok(())
    }
}

fn cannot_read(file: &str, error: impl std::fmt::Display) -> QueryError {
    QueryError::Refused(format!("cannot read {file}: {error}"))
}

fn read_unless_sqlite(path: &Path) -> io::Result<Option<Bytes>> {
    let mut file = File::open(path)?;
    let mut content = Vec::new();
    (&file).take(SQLITE_MAGIC.len() as u64).read_to_end(&mut content)?;
    if content == SQLITE_MAGIC {
        return Ok(None);
    }
    if file.metadata()?.len() > MAX_FILES_BYTES as u64 {
        let limit = MAX_FILES_BYTES >> 20;
        return Err(io::Error::other(format!("a CSV file may have {limit} MiB at most; import it into a SQLite file")));
    }
    file.read_to_end(&mut content)?;
    Ok(Some(content.into()))
}

pub(super) fn table_name(file: &str) -> String {
    match snake_case(file.rsplit_once('.').filter(|(_, end)| !end.contains('/')).map_or(file, |(stem, _)| stem)) {
        name if name.is_empty() => "file".to_owned(),
        // SQLite keeps these names for itself.
        name if name == "sqlite" || name.starts_with("sqlite_") => format!("_{name}"),
        name => name,
    }
}
