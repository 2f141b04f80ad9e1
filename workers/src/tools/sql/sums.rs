//! `sum`, `total` and `avg` that fail on a value that is not a number, where SQLite's own count it as zero.

use std::sync::{Arc, OnceLock};

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error, Result};

use super::names::shown;

/// The text that a sum failed on, so that its cell can be looked up.
pub(super) type Culprit = Arc<OnceLock<String>>;

pub(super) fn install(connection: &Connection) -> Result<Culprit> {
    let culprit = Culprit::default();
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, function) in [("sum", Function::Sum), ("total", Function::Total), ("avg", Function::Average)] {
        connection.create_window_function(name, 1, flags, Strict { function, culprit: culprit.clone() })?;
    }
    Ok(culprit)
}

#[derive(Clone, Copy)]
enum Function {
    Sum,
    Total,
    Average,
}

struct Strict {
    function: Function,
    culprit: Culprit,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: i64,
    wholes: i128,
    has_reals: bool,
    reals: f64,
    /// What rounding has taken from `reals` (Neumaier's summation).
    lost: f64,
}

impl Tally {
    fn add_real(&mut self, real: f64) {
        let sum = self.reals + real;
        self.lost += if self.reals.abs() >= real.abs() { (self.reals - sum) + real } else { (real - sum) + self.reals };
        self.reals = sum;
        self.has_reals = true;
    }

    /// Rounded to the 15 digits that a float is sure of, so that 0.1 and 0.2 make 0.3.
    fn real(&self) -> Result<f64> {
        let sum = self.wholes as f64 + self.reals + self.lost;
        format!("{sum:.14e}").parse().ok().filter(|sum: &f64| sum.is_finite()).ok_or_else(too_large)
    }
}

fn too_large() -> Error {
    Error::UserFunctionError("the sum is too large".into())
}

impl Strict {
    /// `sign` is -1 for a row that leaves a window.
    fn add(&self, tally: &mut Tally, value: ValueRef<'_>, sign: i8) -> Result<()> {
        match value {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(whole) => tally.wholes += i128::from(whole) * i128::from(sign),
            ValueRef::Real(real) => tally.add_real(real * f64::from(sign)),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                // Databases that were imported from CSV hold their numbers, and their blanks, as text.
                let text = String::from_utf8_lossy(bytes);
                let number = match (text.trim().parse(), text.trim().parse::<f64>()) {
                    _ if text.trim().is_empty() => ValueRef::Null,
                    (Ok(whole), _) => ValueRef::Integer(whole),
                    (_, Ok(real)) if real.is_finite() => ValueRef::Real(real),
                    _ => {
                        let culprit = self.culprit.get_or_init(|| text.into_owned());
                        return Err(Error::UserFunctionError(
                            format!("cannot add up {}, which is not a number", shown(culprit)).into(),
                        ));
                    }
                };
                return self.add(tally, number, sign);
            }
        }
        tally.count += i64::from(sign);
        Ok(())
    }

    fn result(&self, tally: Tally) -> Result<Value> {
        Ok(match self.function {
            Function::Sum | Function::Average if tally.count == 0 => Value::Null,
            Function::Sum if !tally.has_reals => Value::Integer(tally.wholes.try_into().map_err(|_| too_large())?),
            Function::Sum | Function::Total => Value::Real(tally.real()?),
            Function::Average => Value::Real(tally.real()? / tally.count as f64),
        })
    }
}

impl Aggregate<Tally, Value> for Strict {
    fn init(&self, _: &mut Context<'_>) -> Result<Tally> {
        Ok(Tally::default())
    }

    fn step(&self, context: &mut Context<'_>, tally: &mut Tally) -> Result<()> {
        self.add(tally, context.get_raw(0), 1)
    }

    fn finalize(&self, _: &mut Context<'_>, tally: Option<Tally>) -> Result<Value> {
        self.result(tally.unwrap_or_default())
    }
}

impl WindowAggregate<Tally, Value> for Strict {
    fn value(&self, tally: Option<&mut Tally>) -> Result<Value> {
        self.result(tally.copied().unwrap_or_default())
    }

    fn inverse(&self, context: &mut Context<'_>, tally: &mut Tally) -> Result<()> {
        self.add(tally, context.get_raw(0), -1)
    }
}
