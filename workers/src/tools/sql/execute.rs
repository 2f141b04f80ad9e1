//! Runs one statement under SQLite's authorizer, and writes its rows as JSON.

use std::collections::HashSet;
use std::sync::mpsc;

use muster_proto::limits::MAX_VALUE_BYTES;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OptionalExtension, Statement};
use serde_json::{Map, Value};

use super::QueryError;
use super::csv::Kind;
use super::database::{Column, Database, MAX_MEMORY_BYTES, Table};
use super::names::{UniqueNames, quoted, shown};
use super::usage::{Query, Usage};

const MAX_QUERY_BYTES: usize = 1 << 20;
/// How much of an error message may go to the list of tables.
const LISTING_BYTES: usize = 4_000;
const READ_ONLY: &str = "this tool only reads: send one SELECT statement";
/// Full-text tables ask for `data_version` by themselves.
const READING_PRAGMAS: [&str; 6] =
    ["table_info", "table_xinfo", "table_list", "index_list", "foreign_key_list", "data_version"];

pub(super) fn run(database: &mut Database, sql: &str, max_rows: usize) -> Result<String, QueryError> {
    if sql.len() > MAX_QUERY_BYTES {
        return Err(QueryError::Refused(format!("a query may have {} MiB at most", MAX_QUERY_BYTES >> 20)));
    }
    let query = Query::new(sql);
    if query.has_several_statements() {
        return Err(QueryError::Refused(READ_ONLY.to_owned()));
    }
    let (note_read, reads) = mpsc::channel();
    database.connection.execute_batch("pragma query_only = on")?;
    database.connection.authorizer(Some(move |context: AuthContext<'_>| {
        if let (AuthAction::Read { table_name, .. }, Some(schema)) = (context.action, context.database_name) {
            let _ = note_read.send((schema.to_owned(), table_name.to_owned()));
        }
        if only_reads(context.action) { Authorization::Allow } else { Authorization::Deny }
    }))?;

    let database = &*database;
    let mut statement = database.connection.prepare(sql).map_err(|error| explain(database, error))?;
    if !statement.readonly() {
        return Err(QueryError::Refused(READ_ONLY.to_owned()));
    }
    let reads: HashSet<(String, String)> = reads.try_iter().collect();
    let tables = database.tables.iter().filter(|table| reads.contains(&table.home));
    let columns: Vec<_> = tables.flat_map(|table| table.columns.iter().map(move |column| (table, column))).collect();
    let usages = query.usages();
    let is_used = |column: &Column, usage| usages.contains(&(column.name.to_ascii_lowercase().as_str(), usage));
    for &(table, column) in &columns {
        check_usage(database, table, column, |usage| is_used(column, usage))?;
    }

    rows_as_json(&mut statement, max_rows).map_err(|error| {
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

fn only_reads(action: AuthAction<'_>) -> bool {
    match action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
        AuthAction::Function { function_name } => !matches!(function_name, "load_extension" | "fts3_tokenizer"),
        AuthAction::Pragma { pragma_name, .. } => {
            READING_PRAGMAS.iter().any(|name| name.eq_ignore_ascii_case(pragma_name))
        }
        _ => false,
    }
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

fn rows_as_json(statement: &mut Statement<'_>, max_rows: usize) -> Result<String, QueryError> {
    let mut unique = UniqueNames::default();
    let names: Vec<String> = statement.column_names().map(|name| unique.take(name)).collect();
    let too_large = || {
        QueryError::Refused(format!("the result is over {} MiB; select fewer rows or columns", MAX_VALUE_BYTES >> 20))
    };
    let mut json = String::from("{\"rows\":[");
    let mut rows = statement.query([])?;
    let mut count = 0;
    while let Some(row) = rows.next()? {
        if count == max_rows {
            return Ok(json + "],\"truncated\":true}");
        }
        let (mut object, mut bytes) = (Map::new(), json.len());
        for (index, name) in names.iter().enumerate() {
            let value = json_value(row.get_ref(index)?);
            bytes += value.as_str().map_or(0, str::len);
            if bytes > MAX_VALUE_BYTES {
                return Err(too_large());
            }
            object.insert(name.clone(), value);
        }
        json.extend([if count == 0 { "" } else { "," }, &Value::Object(object).to_string()]);
        // The end of the text needs room too.
        if json.len() + 32 > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        count += 1;
    }
    Ok(json + "]}")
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

fn explain(database: &Database, error: rusqlite::Error) -> QueryError {
    let message = match (&error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly)) => READ_ONLY.to_owned(),
        (rusqlite::Error::Empty, _) => format!("the query is empty. {}", listing(database)),
        (_, Some(ErrorCode::OutOfMemory)) => {
            format!("the query ran past the memory limit of {} MiB", MAX_MEMORY_BYTES >> 20)
        }
        (_, Some(ErrorCode::TooBig)) => format!("the query made a value of over {} MiB", MAX_VALUE_BYTES >> 20),
        (rusqlite::Error::SqlInputError { msg, .. }, _) => format!("{msg}. {}", listing(database)),
        _ => format!("{error}. {}", listing(database)),
    };
    QueryError::Refused(message)
}

fn listing(database: &Database) -> String {
    let Some(last) = database.tables.last() else { return "There are no tables, as no file has one.".to_owned() };
    let describe = |table: &Table| {
        let columns: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        format!("{}({})", table.name, columns.join(", "))
    };
    let mut tables = database.tables.iter().map(describe).collect::<Vec<_>>().join(", ").replace(char::is_control, " ");
    if tables.len() > LISTING_BYTES {
        tables.truncate(tables.floor_char_boundary(LISTING_BYTES));
        tables.push_str("... (the table muster_columns lists them all)");
    }
    let alias = if database.has_data_alias { format!("; data is {}", last.name) } else { String::new() };
    format!("The tables are {tables}{alias}.")
}
