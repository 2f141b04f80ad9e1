//! Decides, from all of a column's cells, whether it holds numbers, and with which decimal mark.

use super::Problem;
use super::number::{self, Mark, Number, Reading};
use crate::tools::sql::names::shown;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::tools::sql) enum Kind {
    Text,
    /// Numbers that could be read in more than one way. They are kept as written.
    Unclear,
    Whole,
    Real,
}

pub(super) struct Decision {
    pub(super) kind: Kind,
    pub(super) mark: Mark,
    pub(super) currency: Option<&'static str>,
    /// The first cell that stands in the way of arithmetic.
    pub(super) flaw: Option<Problem>,
}

struct Cell {
    line: usize,
    shown: String,
}

/// What a column's cells have shown so far. Each `Option` is the first cell of its sort.
#[derive(Default)]
pub(super) struct Profile {
    pub(super) has_cells: bool,
    amounts: usize,
    texts: usize,
    gap: Option<Cell>,
    text: Option<Cell>,
    id: Option<Cell>,
    needs_point: Option<Cell>,
    needs_comma: Option<Cell>,
    either_mark: Option<Cell>,
    real_with_point: bool,
    real_with_comma: bool,
    currency: Option<&'static str>,
    other_currency: Option<Cell>,
}

impl Profile {
    pub(super) fn add(&mut self, line: usize, cell: &str) {
        self.has_cells |= !cell.is_empty();
        let note = |first: &mut Option<Cell>| {
            first.get_or_insert_with(|| Cell { line, shown: shown(cell) });
        };
        match number::read(cell) {
            Reading::Blank => {}
            Reading::Gap => note(&mut self.gap),
            Reading::Id => note(&mut self.id),
            Reading::Text => {
                self.texts += 1;
                note(&mut self.text);
            }
            Reading::Amount(amount) => {
                self.amounts += 1;
                self.real_with_point |= matches!(amount.with_point, Some(Number::Real(_)));
                self.real_with_comma |= matches!(amount.with_comma, Some(Number::Real(_)));
                match (amount.with_point, amount.with_comma) {
                    (_, None) => note(&mut self.needs_point),
                    (None, _) => note(&mut self.needs_comma),
                    (point, comma) if point != comma => note(&mut self.either_mark),
                    _ => {}
                }
                if amount.currency.is_some_and(|currency| *self.currency.get_or_insert(currency) != currency) {
                    note(&mut self.other_currency);
                }
            }
        }
    }

    /// The decimal mark that the column leaves no doubt about.
    pub(super) fn proven_mark(&self) -> Option<Mark> {
        match (&self.needs_point, &self.needs_comma, &self.text) {
            (Some(_), None, None) => Some(Mark::Point),
            (None, Some(_), None) => Some(Mark::Comma),
            _ => None,
        }
    }

    /// `stated` is the tool's setting, and `usual` is what the file's other columns prove.
    pub(super) fn decide(&self, name: &str, stated: Option<Mark>, usual: Option<Mark>) -> Decision {
        let flaw = |cell: &Cell, why: &str| Problem::new(cell.line, format!("{} in column {name} {why}", cell.shown));
        let as_written =
            |kind, cell, why: &str| Decision { kind, mark: Mark::Point, currency: None, flaw: Some(flaw(cell, why)) };
        const NO_NUMBER: &str = "is not a number; correct the cell or empty it";

        let is_words = self.texts > self.amounts * 3 || self.amounts == 0;
        if let Some(cell) = self.text.as_ref().or(self.gap.as_ref()).filter(|_| is_words) {
            return as_written(Kind::Text, cell, NO_NUMBER);
        }
        if let Some(cell) = &self.id {
            return as_written(
                Kind::Text,
                cell,
                "looks like an id, so the column is text; if it is an amount, write it plainly",
            );
        }
        if let Some(cell) = &self.other_currency {
            return as_written(
                Kind::Unclear,
                cell,
                "is in another currency than the cells above it; use one currency a column",
            );
        }
        let mark = match (stated, &self.needs_point, &self.needs_comma) {
            (Some(Mark::Point), _, Some(cell)) | (Some(Mark::Comma), Some(cell), _) => {
                return as_written(
                    Kind::Unclear,
                    cell,
                    "does not fit the tool's `decimal` setting; correct the cell or the setting",
                );
            }
            (None, Some(point), Some(comma)) => {
                let (earlier, later) = if point.line < comma.line { (point, comma) } else { (comma, point) };
                let why = format!(
                    "has another decimal mark than {} on line {}; write both the same way",
                    earlier.shown, earlier.line
                );
                return as_written(Kind::Unclear, later, &why);
            }
            (Some(mark), ..) => mark,
            (None, Some(_), None) => Mark::Point,
            (None, None, Some(_)) => Mark::Comma,
            (None, None, None) => match (usual, &self.either_mark) {
                (None, Some(cell)) => {
                    let why = "could have a decimal mark or a thousands separator; save the numbers without thousands \
                               separators and not with three decimals, or set the tool's `decimal` to \".\" or \",\"";
                    return as_written(Kind::Unclear, cell, why);
                }
                _ => usual.unwrap_or(Mark::Point),
            },
        };
        let is_real = if mark == Mark::Point { self.real_with_point } else { self.real_with_comma };
        let kind = if is_real { Kind::Real } else { Kind::Whole };
        Decision { kind, mark, currency: self.currency, flaw: self.text.as_ref().map(|cell| flaw(cell, NO_NUMBER)) }
    }
}
