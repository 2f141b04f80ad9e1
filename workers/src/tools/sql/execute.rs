//! Runs one statement under SQLite's authorizer, and writes its rows as JSON.

use std::collections::HashSet;
use std::sync::mpsc;

use muster_proto::limits::MAX_VALUE_BYTES;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OptionalExtension, Statement};
use serde_json::Value;

use super::QueryError;
use super::access::{HIDDEN, LISTING_PRAGMAS};
use super::csv::Kind;
use super::database::{Column, Database, MAX_MEMORY_BYTES, Table};
use super::names::{quoted, shown};
use super::rows::Rows;
use super::usage::{Query, Usage};

/// How much of an error message may go to the list of tables.
const LISTING_BYTES: usize = 4_000;

pub(super) fn run(database: &mut Database, sql: &str, max_rows: usize) -> Result<String, QueryError> {
    let query = Query::new(sql);
    if query.has_several_statements() {
        return Err(QueryError::Refused(database.access.refusal()));
    }
    // These say nothing of a table that is missing.
    if LISTING_PRAGMAS.iter().any(|pragma| query.has_word(pragma) || query.has_word(&format!("pragma_{pragma}"))) {
        database.load_workspace();
    }
    while let Some(table) = missing_table(database, sql)?
        && database.supply(&table)?
    {}
    if database.access.writable.is_none() {
        database.connection.execute_batch("pragma query_only = on")?;
        return answer(database, sql, &query, max_rows);
    }
    // Closing the connection rolls it back.
    database.connection.execute_batch("begin")?;
    let result = answer(database, sql, &query, max_rows)?;
    commit(database).map(|()| result)
}

fn commit(database: &mut Database) -> Result<(), QueryError> {
    if database.stop.is_cancelled() {
        return Err(QueryError::Refused("the query was stopped".to_owned()));
    }
    database.connection.progress_handler(0, None::<fn() -> bool>)?;
    remove_authorizer(database)?;
    database.connection.execute_batch("commit").map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => QueryError::Locked,
        Some(ErrorCode::ConstraintViolation) => QueryError::Sqlite(error),
        _ => QueryError::InDoubt(error),
    })
}

/// Gives the schema and name of each table that is read from now on.
fn install_authorizer(database: &mut Database) -> rusqlite::Result<mpsc::Receiver<(String, String)>> {
    let ((note_read, reads), access) = (mpsc::channel(), database.access.clone());
    database.connection.authorizer(Some(move |context: AuthContext<'_>| {
        if let (AuthAction::Read { table_name, .. }, Some(schema)) = (context.action, context.database_name) {
            let _ = note_read.send((schema.to_owned(), table_name.to_owned()));
        }
        access.judge(&context)
    }))?;
    Ok(reads)
}

fn remove_authorizer(database: &mut Database) -> rusqlite::Result<()> {
    database.connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)
}

/// The first table that SQLite cannot find for `sql`.
fn missing_table(database: &mut Database, sql: &str) -> rusqlite::Result<Option<String>> {
    // Some pragmas take effect as they are compiled.
    install_authorizer(database)?;
    let message = database.connection.prepare(sql).err().map(|error| words(&error));
    remove_authorizer(database)?;
    let name = message.as_deref().and_then(|message| message.strip_prefix("no such table: "));
    Ok(name.map(|name| name.trim_start_matches("main.").to_owned()))
}

fn answer(database: &mut Database, sql: &str, query: &Query, max_rows: usize) -> Result<String, QueryError> {
    let reads = install_authorizer(database)?;
    let database = &*database;
    let mut statement = database.connection.prepare(sql).map_err(|error| explain(database, error))?;
    // The authorizer is not asked about VACUUM, which also fails inside a writer's transaction.
    if !statement.readonly() && database.access.writable.is_none() {
        return Err(QueryError::Refused(database.access.refusal()));
    }
    let reads: HashSet<(String, String)> = reads.try_iter().collect();
    let tables = database.tables.iter().filter(|table| reads.contains(&table.home));
    let columns: Vec<_> = tables.flat_map(|table| table.columns.iter().map(move |column| (table, column))).collect();
    let usages = query.usages();
    let is_used = |column: &Column, usage| usages.contains(&(column.name.to_ascii_lowercase().as_str(), usage));
    for &(table, column) in &columns {
        check_usage(database, table, column, |usage| is_used(column, usage))?;
    }

    rows_as_json(database, &mut statement, max_rows).map_err(|error| {
        let QueryError::Sqlite(error) = error else { return error };
        // The same text may also be in a column that has nothing to do with the sum.
        let summed_first = columns.iter().filter(|(_, column)| is_used(column, Usage::Summed)).chain(&columns);
        let cell = database.culprit.get().and_then(|text| {
            summed_first
                .into_iter()
                .find_map(|(table, column)| find_non_number(database, table, column, Some(text)).ok()?)
        });
        cell.map_or_else(|| explain(database, error), QueryError::Refused)
    })
}

/// Refuses a query that would silently give a wrong result because of what is in `column`.
fn check_usage(
    database: &Database,
    table: &Table,
    column: &Column,
    is_used: impl Fn(Usage) -> bool,
) -> Result<(), QueryError> {
    let refusal = match &column.flaw {
        Some((kind, flaw)) => {
            let unsafe_usages: &[Usage] = match kind {
                Kind::Text => &[Usage::Arithmetic, Usage::Summed],
                Kind::Unclear => &[Usage::Arithmetic, Usage::Summed, Usage::Sorted, Usage::Other],
                // A plain sum checks each value, so it works for rows that leave the cell out.
                Kind::Whole | Kind::Real => &[Usage::Arithmetic, Usage::Other],
            };
            unsafe_usages.iter().copied().find(|&usage| is_used(usage)).map(|usage| match usage {
                Usage::Sorted | Usage::Other => {
                    format!("{flaw}. To use the column as text, write cast({} as text)", column.name)
                }
                _ => flaw.clone(),
            })
        }
        None if !table.is_csv() && is_used(Usage::Arithmetic) => find_non_number(database, table, column, None)?,
        None => None,
    };
    refusal.map_or(Ok(()), |message| Err(QueryError::Refused(message)))
}

/// A message that names the first cell that is not a number, or the first that holds `text`.
fn find_non_number(
    database: &Database,
    table: &Table,
    column: &Column,
    text: Option<&str>,
) -> rusqlite::Result<Option<String>> {
    let (name, address) = (quoted(&column.name), table.address());
    // Comparing with the cast turns text that is a whole number's or a decimal's into that number.
    let search = |id: &str| {
        database.connection.prepare(&format!(
            "select {id}, cast({name} as text) from {address} \
             where typeof({name}) = 'text' and cast({name} as numeric) != {name} and (?1 is null or {name} = ?1) limit 1"
        ))
    };
    // Views, and some tables, have no row ids.
    let mut search = search("_rowid_").or_else(|_| search("null"))?;
    let cell =
        search.query_row([text], |row| Ok((row.get::<_, Option<i64>>(0)?, row.get::<_, String>(1)?))).optional()?;
    Ok(cell.map(|(id, value)| {
        let place = match id {
            Some(line) if table.is_csv() => format!("line {line}"),
            Some(id) => format!("table {}, rowid {id}", table.name),
            None => format!("table {}", table.name),
        };
        let (file, value, name) = (&table.file, shown(&value), &column.name);
        format!("{file}, {place}: {value} in column {name} is not a number; correct the cell or empty it")
    }))
}

fn rows_as_json(database: &Database, statement: &mut Statement<'_>, max_rows: usize) -> Result<String, QueryError> {
    let (mut result, writes) = (Rows::new(statement.column_names(), max_rows), !statement.readonly());
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let has_room = result.push(|index| row.get_ref(index).map_or(Value::Null, json_value));
        // A write checks its foreign keys after its last row.
        if !has_room.map_err(QueryError::Refused)? && !writes {
            break;
        }
    }
    Ok(result.finish(writes.then(|| database.connection.changes())))
}

fn json_value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => whole.into(),
        ValueRef::Real(real) if real.is_finite() => real.into(),
        // JSON has no infinity, and null would pass for a blank.
        ValueRef::Real(real) => real.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}

fn words(error: &rusqlite::Error) -> String {
    if let rusqlite::Error::SqlInputError { msg, .. } = error { msg.clone() } else { error.to_string() }
}

fn explain(database: &Database, error: rusqlite::Error) -> QueryError {
    let words = words(&error);
    let message = match (&error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::DatabaseBusy)) => return QueryError::Locked,
        (_, Some(ErrorCode::ReadOnly)) if database.access.writable.is_some() => words,
        (_, Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly)) => database.access.refusal(),
        (rusqlite::Error::Empty, _) => format!("the query is empty. {}", listing(database)),
        (_, Some(ErrorCode::OutOfMemory)) => {
            format!("the query ran past the memory limit of {} MiB", MAX_MEMORY_BYTES >> 20)
        }
        (_, Some(ErrorCode::TooBig)) => format!("the query made a value of over {} MiB", MAX_VALUE_BYTES >> 20),
        _ if words.ends_with(HIDDEN) => {
            format!("{}. {}", words.trim_start_matches("no such table: "), listing(database))
        }
        _ => format!("{words}. {}", listing(database)),
    };
    QueryError::Refused(message)
}

fn listing(database: &Database) -> String {
    let describe = |table: &Table| {
        let columns: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        format!("{}({})", table.name, columns.join(", "))
    };
    let tables: Vec<String> = database.tables.iter().map(describe).chain(database.unloaded.describe()).collect();
    if tables.is_empty() {
        return "There are no tables, as no file has one.".to_owned();
    }
    let mut tables = tables.join(", ").replace(char::is_control, " ");
    if tables.len() > LISTING_BYTES {
        tables.truncate(tables.floor_char_boundary(LISTING_BYTES));
        tables.push_str("... (the table muster_columns lists them all)");
    }
    let alias = database.data.as_ref().map(|name| format!("; data is {name}")).unwrap_or_default();
    format!("The tables are {tables}{alias}.")
}
