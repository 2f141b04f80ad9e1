//! Finds a file's separator and its header row.

use std::collections::BTreeMap;

use super::Problem;
use super::records::{Row, Rows};
use crate::tools::sql::names::shown;

/// In a tie the later wins, as commas are the likeliest to be part of the cells.
const SEPARATORS: [u8; 4] = *b",;|\t";
const SAMPLE_ROWS: usize = 200;

pub(super) struct Layout<'a> {
    pub(super) separator: Option<u8>,
    pub(super) header: Row<'a>,
    /// The rows under the header.
    pub(super) body: Rows<'a>,
}

pub(super) fn find(text: &str) -> Result<Layout<'_>, Problem> {
    let (first_line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
    // A table that is too wide to split is to be refused, not taken for one column.
    let is_too_frequent = |separator: &u8| first_line.matches(char::from(*separator)).count() >= super::MAX_COLUMNS;
    let (separator, text) = match first_line.trim_matches('"').to_ascii_lowercase().strip_prefix("sep=") {
        Some(stated) if stated.starts_with(|letter: char| letter.is_ascii()) => (stated.bytes().next(), rest),
        _ => (guess_separator(text).or_else(|| SEPARATORS.into_iter().find(is_too_frequent)), text),
    };
    let mut body = Rows::new(text, 1, separator);
    let sample: Vec<Row<'_>> = body.clone().take(SAMPLE_ROWS).collect::<Result<_, _>>()?;
    let no_rows = || Problem::new(1, "the file is empty; it needs at least a row of column names");
    let header = body.nth(header_index(&sample)?).ok_or_else(no_rows)??;
    Ok(Layout { separator, header, body })
}

/// The separator that gives the most rows of one width.
fn guess_separator(text: &str) -> Option<u8> {
    let agreeing_rows = |separator| {
        let sample: Vec<Row<'_>> = Rows::new(text, 1, Some(separator)).take(SAMPLE_ROWS).flatten().collect();
        let (width, count) = usual_width(&sample)?;
        // Where most rows lack it, it is only punctuation in a single column.
        let table = || sample.iter().skip_while(|row| row.cells.len() != width);
        (table().filter(|row| row.cells.len() > 1).count() * 2 >= table().count()).then_some((count, separator))
    };
    SEPARATORS.into_iter().filter_map(agreeing_rows).max_by_key(|&(count, _)| count).map(|(_, separator)| separator)
}

/// The commonest number of cells above one, and how many rows have it.
fn usual_width(sample: &[Row<'_>]) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    for row in sample.iter().filter(|row| row.cells.len() > 1) {
        *counts.entry(row.cells.len()).or_insert(0) += 1;
    }
    // In a tie, the header's width is the one to hold the rest to.
    let first_row = |width| sample.iter().position(|row| row.cells.len() == width && value_in(row).is_none());
    counts.into_iter().max_by_key(|&(width, count)| (count, first_row(width).is_some()))
}

/// The header is the fullest row of names that comes before the data. What is above it is a title.
fn header_index(sample: &[Row<'_>]) -> Result<usize, Problem> {
    let width = usual_width(sample).map_or(1, |(width, _)| width);
    let fullest = sample.iter().filter(|row| row.cells.len() == width).map(|row| row.filled().count()).max();
    let Some(fullest) = fullest else { return Ok(0) };
    // An index column often has no name.
    let names = |row: &Row<'_>| {
        let unnamed_index =
            row.cells.len() == fullest && row.filled().count() + 1 == fullest && row.cells[0].is_empty();
        (row.filled().count() + usize::from(unnamed_index)).min(fullest)
    };
    let is_note =
        |row: &Row<'_>| row.cells[0].ends_with(':') || row.cells[0].starts_with("# ") && row.cells.len() != width;
    let data = sample.iter().position(|row| names(row) == fullest && value_in(row).is_some() && !is_note(row));
    let above_data = sample[..data.unwrap_or(sample.len())].iter().enumerate();
    let header = above_data
        .filter(|(_, row)| names(row) * 2 > fullest && value_in(row).is_none())
        .min_by_key(|(_, row)| (is_note(row), fullest - names(row)));
    let Some((index, header)) = header else {
        let row = &sample[data.unwrap_or(0)];
        let value = shown(value_in(row).unwrap_or_default());
        return Err(Problem::new(row.line, format!("{value} is no column name; start the table with a row of names")));
    };
    let rival = sample[..index]
        .iter()
        .find(|row| names(row) > 2 && names(row) * 2 > fullest && row.cells.len() >= width && !is_note(row));
    match rival {
        Some(rival) => Err(Problem::new(
            rival.line,
            format!(
                "this row or line {} could be the header; keep one header row, with a name for each column",
                header.line
            ),
        )),
        None => Ok(index),
    }
}

/// A cell such as an amount or a date, which no header has. A year or a month may name a column.
fn value_in<'r>(row: &'r Row<'_>) -> Option<&'r str> {
    let is_period = |cell: &str| {
        let year = cell.split_once('-').filter(|(_, month)| month.len() == 2).map_or(cell, |(year, _)| year);
        year.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
    };
    row.filled().find(|cell| cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic) && !is_period(cell))
}
