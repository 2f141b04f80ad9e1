use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::secrets::conceal;

/// How many characters of a long line are shown on each side of the fault.
const CONTEXT: usize = 100;

/// What is wrong with a `muster.toml`. It prints as a sentence and the line at fault.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct ConfigError {
    pub path: PathBuf,
    /// Unset if the file could not be read.
    pub place: Option<Place>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Counts from 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    width: usize,
    source: String,
}

impl ConfigError {
    pub(crate) fn of_file(path: &Path, message: String) -> Self {
        Self { path: path.to_owned(), place: None, message }
    }

    pub(crate) fn at(path: &Path, text: &str, span: Range<usize>, message: String) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let place = Place {
            line: text[..start].matches('\n').count() + 1,
            column: text[line_start..start].chars().count() + 1,
            width: text[start..text.floor_char_boundary(span.end.clamp(start, line_end))].chars().count(),
            source: conceal(text[line_start..line_end].trim_end()),
        };
        Self { path: path.to_owned(), place: Some(place), message }
    }

    /// Hides the line from the fault on, since a secret may stand there.
    pub(crate) fn concealed(mut self) -> Self {
        if let Some(place) = &mut self.place {
            place.source = place.source.chars().take(place.column - 1).chain("***".chars()).collect();
            place.width = 3;
        }
        self
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, message) = (self.path.display(), printable(&self.message));
        let Some(Place { line, column, width, source }) = &self.place else {
            return write!(out, "{path}: {message}");
        };
        let indent = (column - 1).min(CONTEXT);
        let shown: String = source.chars().skip(column - 1 - indent).take(indent + CONTEXT).collect();
        let (margin, marks) = (" ".repeat(line.to_string().len()), "^".repeat(*width.clamp(&1, &CONTEXT)));
        writeln!(out, "{path}:{line}:{column}: {message}")?;
        write!(out, "  {line} | {}\n  {margin} | {:indent$}{marks}", printable(&shown), "")
    }
}

/// One line that cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
