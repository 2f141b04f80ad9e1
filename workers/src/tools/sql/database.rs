//! The database of one query: CSV files as tables in memory, and SQLite files attached read-only.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use bytes::Bytes;
use muster_config::SqlSettings;
use muster_proto::Attachment;
use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::csv::{self, Kind};
use super::names::{UniqueNames, quoted, snake_case};
use super::{QueryError, casing, sums};

/// For all queries of the process together: SQLite has no limit for one connection.
pub(super) const MAX_MEMORY_BYTES: usize = 1 << 30;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const CATALOG: &str = "muster_columns";
const ONLY_TABLE: &str = "data";

pub(super) struct Database {
    pub(super) connection: Connection,
    pub(super) tables: Vec<Table>,
    pub(super) has_data_alias: bool,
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
    pub(super) fn load(
        settings: &SqlSettings,
        attached: &[Attachment],
        stop: &CancellationToken,
    ) -> Result<Self, QueryError> {
        let mut database = Self::empty(stop.clone())?;
        let mut names = UniqueNames::default();
        names.claim(CATALOG);
        // SQLite files come first, so that their tables keep their names.
        let mut csv_files = Vec::new();
        for path in &settings.files {
            let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match read_unless_sqlite(path).map_err(|error| cannot_read(&path.display().to_string(), error))? {
                Some(content) => csv_files.push((file, content)),
                None => {
                    database.attach(&file, path, "mode=ro", &mut names).map_err(|error| cannot_read(&file, error))?
                }
            }
        }
        for Attachment { name, content } in attached {
            if content.starts_with(SQLITE_MAGIC) {
                let copy = database.copy(content).map_err(|error| cannot_read(name, error))?;
                database.attach(name, &copy, "immutable=1", &mut names).map_err(|error| cannot_read(name, error))?;
            } else {
                csv_files.push((name.clone(), content.clone()));
            }
        }
        for (file, content) in &csv_files {
            let name = names.take(&table_name(file));
            let source = csv::Source { file, content, decimal: settings.decimal, stop };
            let columns = source.load(&database.connection, &name)?;
            database.tables.push(Table { home: ("main".to_owned(), name.clone()), name, file: file.clone(), columns });
        }
        let is_only_file = settings.files.len() + attached.len() == 1;
        if let Some(table) = database.tables.last()
            && (csv_files.len() == 1 || (is_only_file && database.tables.len() == 1))
            && names.claim(ONLY_TABLE)
        {
            database.alias(ONLY_TABLE, table)?;
            database.has_data_alias = true;
        }
        database.write_catalog()?;
        Ok(database)
    }

    fn empty(stop: CancellationToken) -> rusqlite::Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES as i32)?;
        // Sorting in memory puts it under the limit, where on disk it would have none.
        connection
            .execute_batch(&format!("pragma hard_heap_limit = {MAX_MEMORY_BYTES}; pragma temp_store = memory"))?;
        connection.progress_handler(1_000, Some(move || stop.is_cancelled()))?;
        casing::install(&connection)?;
        let culprit = sums::install(&connection)?;
        Ok(Self { connection, tables: Vec::new(), has_data_alias: false, culprit, copies: None })
    }

    fn copy(&mut self, content: &[u8]) -> io::Result<std::path::PathBuf> {
        let folder = self.copies.take().map_or_else(tempfile::tempdir, Ok)?;
        let (mut file, path) = tempfile::NamedTempFile::new_in(self.copies.insert(folder))?.keep()?;
        file.write_all(content).map(|()| path)
    }

    fn attach(&mut self, file: &str, path: &Path, options: &str, names: &mut UniqueNames) -> rusqlite::Result<()> {
        let count: i64 =
            self.connection.query_row("select max(seq) from pragma_database_list", [], |row| row.get(0))?;
        let schema = format!("file_{count}");
        let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        self.connection.execute(&format!("attach ? as {schema}"), [format!("file:{escaped}?{options}")])?;

        let listing = "select name from pragma_table_list where schema = ? and type != 'shadow' \
                       and name not glob 'sqlite_*' order by name";
        let own_names: Vec<String> =
            self.connection.prepare(listing)?.query_map([&schema], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for own_name in own_names {
            // A view or a virtual table may need an extension that is not here. The other tables still work.
            let Ok(columns) = self.columns(&schema, &own_name) else { continue };
            let keeps_name = names.claim(&own_name);
            let name =
                if keeps_name { own_name.clone() } else { names.take(&format!("{}_{own_name}", table_name(file))) };
            let table = Table { name, file: file.to_owned(), home: (schema.clone(), own_name), columns };
            if !keeps_name {
                self.alias(&table.name, &table)?;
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

    fn alias(&self, name: &str, table: &Table) -> rusqlite::Result<()> {
        self.connection.execute_batch(&format!(
            "create temp view {} as select * from {}",
            quoted(name),
            table.address()
        ))
    }

    fn write_catalog(&self) -> rusqlite::Result<()> {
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

fn table_name(file: &str) -> String {
    match snake_case(file.rsplit_once('.').map_or(file, |(stem, _)| stem)) {
        name if name.is_empty() => "file".to_owned(),
        // SQLite keeps these names for itself.
        name if name == "sqlite" || name.starts_with("sqlite_") => format!("_{name}"),
        name => name,
    }
}
