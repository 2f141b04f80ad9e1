//! Loads a CSV file as people really save it. What could be read in two ways is refused, with its line.

mod columns;
mod layout;
mod number;
mod records;
mod totals;

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tokio_util::sync::CancellationToken;

use super::QueryError;
use super::database::Column;
use super::names::{UniqueNames, quoted, shown, snake_case};
pub(super) use columns::Kind;
use columns::{Decision, Profile};
use layout::Layout;
use number::{Mark, Number, Reading};
use records::Row;
use totals::{Totals, is_labelled_total};

/// SQLite's limit.
const MAX_COLUMNS: usize = 2_000;

/// What is wrong at a line of the file, and how to fix it.
struct Problem {
    line: usize,
    what: String,
}

impl Problem {
    fn new(line: usize, what: impl Into<String>) -> Self {
        Self { line, what: what.into() }
    }

    fn in_file(&self, file: &str) -> String {
        format!("{file}, line {}: {}", self.line, self.what)
    }
}

/// A file to load.
pub(super) struct Source<'a> {
    pub(super) file: &'a str,
    pub(super) content: &'a [u8],
    pub(super) decimal: Option<char>,
    pub(super) stop: &'a CancellationToken,
}

/// A column of the file that goes into the table.
struct Field {
    index: usize,
    name: String,
    decision: Decision,
}

impl Source<'_> {
    /// Makes the table. A row's id is its line in the file.
    pub(super) fn load(&self, connection: &Connection, table: &str) -> Result<Vec<Column>, QueryError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(self.content);
        if let Some(at) = text.find('\0').or_else(|| is_malformed.then(|| text.find('\u{fffd}')).flatten()) {
            let what = "this is not UTF-8 text or a SQLite database; save the file as CSV UTF-8";
            return Err(self.refuse(Problem::new(1 + records::line_breaks(&text[..at]), what)));
        }
        // An accent can be stored in two ways that look the same, which would split a group.
        let text =
            if text.is_ascii() { Cow::from(&*text) } else { ComposingNormalizerBorrowed::new_nfc().normalize(&text) };
        // Old Windows tools end a file with Ctrl-Z.
        let layout = layout::find(text.trim_end_matches('\u{1a}')).map_err(|problem| self.refuse(problem))?;
        let fields = self.fields(&layout)?;
        self.insert(connection, &quoted(table), &layout, &fields)?;
        let column = |Field { name, decision, .. }| Column {
            name,
            declared: sql_type(decision.kind).to_owned(),
            currency: decision.currency,
            flaw: decision.flaw.map(|problem| (decision.kind, problem.in_file(self.file))),
        };
        Ok(fields.into_iter().map(column).collect())
    }

    fn refuse(&self, problem: Problem) -> QueryError {
        QueryError::Refused(problem.in_file(self.file))
    }

    /// The rows under the header, without comments and repeats of the header.
    fn rows<'t>(&self, layout: &Layout<'t>) -> impl Iterator<Item = Result<Row<'t>, QueryError>> {
        let header = &layout.header.cells;
        let is_comment = |row: &Row<'_>| row.cells[0].starts_with("# ") && row.cells.len() != header.len();
        // Files that were joined end to end each bring their header, and perhaps their byte order mark.
        let is_header = |row: &Row<'_>| {
            header.len() > 1
                && row.cells[1..] == header[1..]
                && row.cells[0].trim_matches(['\u{feff}', '"']) == header[0]
        };
        layout.body.clone().filter(move |row| !row.as_ref().is_ok_and(|row| is_comment(row) || is_header(row))).map(
            |row| {
                if self.stop.is_cancelled() {
                    return Err(QueryError::Refused("the query was stopped".to_owned()));
                }
                row.map_err(|problem| self.refuse(problem))
            },
        )
    }

    /// Reads every row once, to check its width and to learn what each column holds.
    fn fields(&self, layout: &Layout<'_>) -> Result<Vec<Field>, QueryError> {
        let header = &layout.header;
        let mut profiles: Vec<Profile> = header.cells.iter().map(|_| Profile::default()).collect();
        let mut first_row = None;
        for row in self.rows(layout) {
            let row = row?;
            if !is_labelled_total(&row) {
                let first_row = *first_row.get_or_insert((row.line, row.cells.len()));
                check_width(&row, header, first_row).map_err(|problem| self.refuse(problem))?;
                profiles.iter_mut().zip(&row.cells).for_each(|(profile, cell)| profile.add(row.line, cell));
            }
        }
        let stated = self.decimal.map(|mark| if mark == ',' { Mark::Comma } else { Mark::Point });
        let usual = usual_mark(&profiles, layout.separator);
        let mut names = UniqueNames::default();
        let fields = header.cells.iter().zip(&profiles).enumerate().filter_map(|(index, (title, profile))| {
            let name = match snake_case(title) {
                name if !name.is_empty() => names.take(&name),
                _ if profile.has_cells || !title.is_empty() => names.take(&format!("column_{}", index + 1)),
                _ => return None,
            };
            Some(Field { index, decision: profile.decide(&name, stated, usual), name })
        });
        Ok(fields.collect())
    }

    fn insert(
        &self,
        connection: &Connection,
        table: &str,
        layout: &Layout<'_>,
        fields: &[Field],
    ) -> Result<(), QueryError> {
        let list = |item: fn(&Field) -> String| fields.iter().map(item).collect::<Vec<_>>().join(", ");
        let definitions = list(|field| format!("{} {}", quoted(&field.name), sql_type(field.decision.kind)));
        let transaction = connection.unchecked_transaction()?;
        connection.execute_batch(&format!("create table main.{table} ({definitions})"))?;
        let (names, slots) = (list(|field| quoted(&field.name)), list(|_| "?".to_owned()));
        let mut insert =
            connection.prepare(&format!("insert into main.{table} (_rowid_, {names}) values (?, {slots})"))?;

        let mut marks = vec![None; layout.header.cells.len()];
        for field in fields.iter().filter(|field| field.decision.kind != Kind::Text) {
            marks[field.index] = Some(field.decision.mark);
        }
        let mut totals = Totals::new(marks);
        for row in self.rows(layout) {
            let row = row?;
            if is_labelled_total(&row) {
                totals.leave_out(&row).map_err(|problem| self.refuse(problem))?;
                continue;
            }
            totals.start_row(&row);
            insert.raw_bind_parameter(1, row.line as i64)?;
            for (slot, field) in fields.iter().enumerate() {
                let value = value(row.cells.get(field.index).map_or("", |cell| cell), &field.decision);
                match value {
                    ValueRef::Integer(whole) => totals.add(field.index, whole as f64),
                    ValueRef::Real(real) => totals.add(field.index, real),
                    _ => {}
                }
                insert.raw_bind_parameter(slot + 2, value)?;
            }
            insert.raw_execute()?;
        }
        totals.finish().map_err(|problem| self.refuse(problem))?;
        Ok(transaction.commit()?)
    }
}

/// A row of another width has lost a cell or split one, so its cells may be in the wrong columns.
///
/// Only a separator at the end of the header, or at the end of every row, is harmless.
fn check_width(row: &Row<'_>, header: &Row<'_>, (first_line, first_width): (usize, usize)) -> Result<(), Problem> {
    let overhangs = |longer: &Row<'_>, shorter: &Row<'_>| {
        longer.cells.iter().skip(shorter.cells.len()).any(|cell| !cell.is_empty())
    };
    let (line, width) = match row.cells.len() {
        _ if overhangs(row, header) || overhangs(header, row) => (header.line, header.cells.len()),
        width if width != first_width => (first_line, first_width),
        _ => return Ok(()),
    };
    let (start, cells) = (shown(row.filled().next().unwrap_or_default()), row.cells.len());
    let plural = if cells == 1 { "" } else { "s" };
    let fix =
        "put quotes around a cell that holds the separator, add the missing cells, or delete the row if it is not data";
    Err(Problem::new(
        row.line,
        format!("the row that starts {start} has {cells} cell{plural}, but line {line} has {width}; {fix}"),
    ))
}

/// The mark that the file's columns agree on, unless its separator speaks for the other.
fn usual_mark(profiles: &[Profile], separator: Option<u8>) -> Option<Mark> {
    let mut proven = profiles.iter().filter_map(Profile::proven_mark);
    let mark = proven.next()?;
    let is_odd = matches!((mark, separator), (Mark::Point, Some(b';')) | (Mark::Comma, Some(b',')));
    (!is_odd && proven.all(|other| other == mark)).then_some(mark)
}

fn sql_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Text | Kind::Unclear => "TEXT",
        Kind::Whole => "INTEGER",
        Kind::Real => "REAL",
    }
}

fn value<'c>(cell: &'c str, decision: &Decision) -> ValueRef<'c> {
    if decision.kind == Kind::Text {
        return if number::is_blank(cell) { ValueRef::Null } else { cell.into() };
    }
    match number::read(cell) {
        Reading::Blank | Reading::Gap => ValueRef::Null,
        Reading::Amount(amount) if decision.kind != Kind::Unclear => match amount.with(decision.mark) {
            Some(Number::Whole(whole)) => ValueRef::Integer(whole),
            Some(Number::Real(real)) => ValueRef::Real(real),
            None => cell.into(),
        },
        _ => cell.into(),
    }
}
