//! Splits text into rows of trimmed cells.
//!
//! Unlike a lenient CSV reader, it refuses a stray quote that would swallow the rows after it, and it accepts
//! spaces around a quoted cell.

use std::borrow::Cow;

use super::Problem;

pub(super) struct Row<'a> {
    /// The line of the file on which the row starts.
    pub(super) line: usize,
    pub(super) cells: Vec<Cow<'a, str>>,
}

impl Row<'_> {
    /// The cells that are not blank.
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.as_ref()).filter(|cell| !cell.is_empty())
    }
}

/// The rows that are not blank.
#[derive(Clone)]
pub(super) struct Rows<'a> {
    rest: &'a str,
    line: usize,
    /// An ASCII character, or none if there is one column.
    separator: Option<u8>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, first_line: usize, separator: Option<u8>) -> Self {
        Self { rest: text, line: first_line, separator }
    }

    fn row(&mut self) -> Result<Row<'a>, Problem> {
        let mut row = Row { line: self.line, cells: Vec::new() };
        loop {
            row.cells.push(self.cell()?);
            let ending = self.rest.bytes().next();
            self.rest = &self.rest[if self.rest.starts_with("\r\n") { 2 } else { ending.map_or(0, |_| 1) }..];
            if ending.is_none() || ending != self.separator {
                self.line += 1;
                return Ok(row);
            }
            if row.cells.len() >= super::MAX_COLUMNS {
                return Err(Problem::new(row.line, format!("the row has more than {} cells", super::MAX_COLUMNS)));
            }
        }
    }

    /// Reads up to the next separator or line end.
    fn cell(&mut self) -> Result<Cow<'a, str>, Problem> {
        let (bare, after_bare) = self.split_at_ending(self.rest);
        let Some(inside) = bare.trim_start().starts_with('"').then(|| &self.rest.trim_start()[1..]) else {
            self.rest = after_bare;
            return Ok(bare.trim().into());
        };
        if let Some(end) = closing_quote(inside) {
            let (content, (trailing, rest)) = (&inside[..end], self.split_at_ending(&inside[end + 1..]));
            if trailing.trim().is_empty() {
                self.line += line_breaks(content);
                self.rest = rest;
                let content = content.trim();
                let is_plain = !content.contains(['"', '\r']);
                return Ok(if is_plain {
                    content.into()
                } else {
                    content.replace("\"\"", "\"").replace("\r\n", "\n").into()
                });
            }
            // Typed text such as `"Pro" plan`: the quotes are part of it.
            if content.len() < bare.len() && rest.len() == after_bare.len() {
                self.rest = rest;
                return Ok(bare.trim().into());
            }
        }
        let start = crate::tools::sql::names::shown(bare.trim());
        Err(Problem::new(
            self.line,
            format!("the quote that opens {start} does not close its cell; close it, and double any quote inside"),
        ))
    }

    fn split_at_ending(&self, text: &'a str) -> (&'a str, &'a str) {
        let separator = self.separator.unwrap_or(b'\n');
        text.split_at(
            text.bytes().position(|byte| byte == separator || byte == b'\n' || byte == b'\r').unwrap_or(text.len()),
        )
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Result<Row<'a>, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.row() {
                Ok(row) if row.filled().next().is_none() => {}
                Ok(row) => return Some(Ok(row)),
                Err(problem) => {
                    self.rest = "";
                    return Some(Err(problem));
                }
            }
        }
        None
    }
}

fn closing_quote(inside: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + inside[from..].find('"')?;
        if !inside[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// Counts LF, CRLF and a lone CR as one break each.
pub(super) fn line_breaks(text: &str) -> usize {
    text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n")).count()
}
