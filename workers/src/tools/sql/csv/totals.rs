//! Rows of totals, which would make every sum twice what it is.

use super::Problem;
use super::number::{self, Mark, Reading};
use super::records::Row;
use crate::tools::sql::names::shown;

const WORDS: [&str; 8] = ["total", "totals", "subtotal", "sum", "summe", "gesamt", "totale", "totaal"];

/// Whether the row is a label such as `Total` or `Billing total`, and otherwise only numbers and blanks.
pub(super) fn is_labelled_total(row: &Row<'_>) -> bool {
    let mut words = label_words(row);
    // `Total outage` may well be data, unless the row has the gaps of a footer.
    let is_label = words.clone().next_back().is_some_and(is_total)
        || (words.next().is_some_and(is_total) && row.cells.iter().any(|cell| cell.is_empty()));
    is_label && row.filled().skip(1).all(|cell| number::read(cell) != Reading::Text)
}

fn label_words<'r>(row: &'r Row<'_>) -> impl DoubleEndedIterator<Item = &'r str> + Clone {
    row.filled().next().unwrap_or_default().split([' ', ':']).filter(|word| !word.is_empty())
}

fn is_total(word: &str) -> bool {
    WORDS.iter().any(|total| total.eq_ignore_ascii_case(word))
}

/// Each column's sum, over all rows and over those since the last total.
pub(super) struct Totals {
    /// The decimal mark of each column that holds numbers.
    marks: Vec<Option<Mark>>,
    all: Vec<f64>,
    section: Vec<f64>,
    rows: usize,
    /// The line of the latest row, if it might be a total.
    suspect: Option<usize>,
}

impl Totals {
    pub(super) fn new(marks: Vec<Option<Mark>>) -> Self {
        Self { all: vec![0.0; marks.len()], section: vec![0.0; marks.len()], marks, rows: 0, suspect: None }
    }

    /// Call this for a row of data, before [`Totals::add`] for its numbers.
    pub(super) fn start_row(&mut self, row: &Row<'_>) {
        let first = &row.cells[0];
        let stands_out = first.is_empty()
            || label_words(row).any(is_total)
            || (self.marks[0].is_some() && first.starts_with(char::is_alphabetic));
        self.suspect = (self.rows > 1 && stands_out && self.matches(row).any(|is_sum| is_sum)).then_some(row.line);
        self.rows += 1;
    }

    pub(super) fn add(&mut self, column: usize, value: f64) {
        self.all[column] += value;
        self.section[column] += value;
    }

    /// A labelled total is left out of the table, if its numbers bear the label out.
    pub(super) fn leave_out(&mut self, row: &Row<'_>) -> Result<(), Problem> {
        let matches: Vec<bool> = self.matches(row).collect();
        let is_plain_label = label_words(row).all(|word| is_total(word) || word.eq_ignore_ascii_case("grand"));
        // Beside its sums, a plain total may have counts and averages.
        let is_borne_out = match (matches.contains(&true), matches.contains(&false)) {
            (true, false) => true,
            (false, true) => false,
            _ => is_plain_label,
        };
        if !is_borne_out {
            let label = shown(row.filled().next().unwrap_or_default());
            let fix = "delete the row if it is a total, or reword it if it is data";
            let what = format!("{label} looks like a total, but is not the sum of the rows above; {fix}");
            return Err(Problem::new(row.line, what));
        }
        self.section.fill(0.0);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Problem> {
        let why = "the last row looks like the sum of the others; delete it if it is, or move it up if it is data";
        self.suspect.map_or(Ok(()), |line| Err(Problem::new(line, why)))
    }

    /// For each of the row's numbers, whether it is the sum of those above it. A zero says nothing either way.
    fn matches(&self, row: &Row<'_>) -> impl Iterator<Item = bool> {
        row.cells.iter().zip(&self.marks).enumerate().filter_map(|(column, (cell, &mark))| {
            let Reading::Amount(amount) = number::read(cell) else { return None };
            let stated = amount.with(mark?)?.as_f64();
            // A spreadsheet adds the cells before it rounds them.
            let is_near = |sum: f64| sum != 0.0 && (sum - stated).abs() <= 0.011 + sum.abs() * 1e-4;
            (stated != 0.0).then(|| is_near(self.all[column]) || is_near(self.section[column]))
        })
    }
}
