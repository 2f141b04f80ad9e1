//! `lower` and `upper` for all alphabets, where SQLite's own change only A to Z.

use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};

pub(super) fn install(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, change) in [("lower", str::to_lowercase as fn(&str) -> String), ("upper", str::to_uppercase)] {
        connection.create_scalar_function(name, 1, flags, move |context| {
            Ok(match context.get_raw(0) {
                ValueRef::Null => None,
                ValueRef::Integer(whole) => Some(whole.to_string()),
                ValueRef::Real(real) => Some(format!("{real:?}")),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(change(&String::from_utf8_lossy(bytes))),
            })
        })?;
    }
    Ok(())
}
