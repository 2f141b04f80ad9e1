//! Lays the report out for a person.

use std::collections::BTreeMap;

use console::{Alignment, measure_text_width, pad_str};

use super::findings::{Report, Row};
use crate::terminal::text::{brief, count, quoted};

const WIDEST_NAME: usize = 40;
const LONGEST_BAR: f64 = 20.0;
const NAMES_SHOWN: usize = 5;

pub(super) fn draw(report: &Report) -> String {
    let Report { categories, total, currency, read, left_out, .. } = report;
    // A share of a total that refunds have lowered would mislead.
    let has_shares = total.cost > 0.0 && categories.iter().all(|row| row.cost >= 0.0);
    let largest = categories.iter().map(|row| row.cost).fold(0.0, f64::max);
    let cells = |name: &str, row: &Row| {
        let share = if has_shares { format!("{:.1}%", 100.0 * row.cost / total.cost) } else { String::new() };
        [name.to_owned(), grouped(&row.tickets.to_string()), grouped(&format!("{:.2}", row.cost)), share]
    };
    let cost = currency.as_ref().map_or("Cost".to_owned(), |code| format!("Cost ({code})"));
    let head = ["Category", "Tickets", &cost, if has_shares { "Share" } else { "" }].map(str::to_owned);
    let body: Vec<_> = categories.iter().map(|row| cells(&name(row), row)).collect();
    let foot = match left_out.len() {
        0 => cells("Total", total),
        missing => cells(&format!("Total of {} of {} files", read.len(), read.len() + missing), total),
    };

    let rows = || body.iter().chain([&head, &foot]);
    let widths = [0, 1, 2, 3].map(|column| rows().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let line = |row: &[String; 4]| {
        let side = |column| if column == 0 { Alignment::Left } else { Alignment::Right };
        [0, 1, 2, 3].map(|column| pad_str(&row[column], widths[column], side(column), None)).join("   ")
    };
    let rule = "─".repeat(measure_text_width(line(&head).trim_end()));
    let bar = |row: &Row| {
        if has_shares { "█".repeat((LONGEST_BAR * row.cost / largest).round() as usize) } else { String::new() }
    };
    let mut lines = vec![line(&head), rule.clone()];
    lines.extend(body.iter().zip(categories).map(|(cells, row)| format!("{}  {}", line(cells), bar(row))));
    lines.extend([rule, line(&foot), String::new()]);
    lines.extend(notes(report));
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}

fn name(row: &Row) -> String {
    match brief(row.category.as_deref().unwrap_or_default(), WIDEST_NAME) {
        name if name.is_empty() => "(no category)".to_owned(),
        name => name,
    }
}

fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if report.total.without_cost > 0 {
        let rows = report.categories.iter().filter(|row| row.without_cost > 0);
        let places: Vec<String> = rows.map(|row| format!("{} in {}", row.without_cost, name(row))).collect();
        let tickets = count(report.total.without_cost, "ticket");
        notes.push(format!("The count includes {tickets} with no cost: {}.", some_of(&places)));
    }
    let copies =
        report.read.iter().filter_map(|source| Some(format!("{} and {}", source.copy_of.as_ref()?, source.file)));
    let copies: Vec<String> = copies.collect();
    if !copies.is_empty() {
        notes.push(format!("These files are identical, and each is counted: {}.", some_of(&copies)));
    }
    let mut files: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for source in &report.read {
        files.entry((&source.category, &source.cost)).or_default().push(source.file.clone());
    }
    for ((category, cost), files) in files {
        notes.push(format!(
            "Read `{}` and `{}` from {}.",
            brief(category, WIDEST_NAME),
            brief(cost, WIDEST_NAME),
            some_of(&files)
        ));
    }
    notes.extend(report.comment.iter().map(|comment| format!("\nThe model says:\n{}", quoted(comment))));
    notes
}

/// The first few, and how many more there are.
pub(super) fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((first, rest)) if rest.len() > 1 => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Puts commas between the thousands of a number.
fn grouped(number: &str) -> String {
    let (mut text, first) = (number.to_owned(), usize::from(number.starts_with('-')));
    let end = number.find('.').unwrap_or(number.len());
    for place in (first + 1..end).rev().filter(|place| (end - place).is_multiple_of(3)) {
        text.insert(place, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_grouped() {
        let numbers = ["0", "999", "1000", "-100.00", "-1000.00", "123456.78", "1234567.00"];
        let expected = ["0", "999", "1,000", "-100.00", "-1,000.00", "123,456.78", "1,234,567.00"];
        assert_eq!(numbers.map(super::grouped), expected);
    }
}
