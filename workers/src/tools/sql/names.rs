//! Names for tables and columns that a query can use without quotes.

use std::collections::HashSet;

/// `Cost (USD)` and `costUSD` both become `cost_usd`. The result is empty if there is no letter or digit.
pub(super) fn snake_case(text: &str) -> String {
    let mut name = String::new();
    let mut previous = ' ';
    for letter in text.chars() {
        if letter.is_alphanumeric() {
            let starts_word = !previous.is_alphanumeric() || (previous.is_lowercase() && letter.is_uppercase());
            // A bare `2024` would be a number in a query.
            if if name.is_empty() { letter.is_ascii_digit() } else { starts_word } {
                name.push('_');
            }
            name.extend(letter.to_lowercase());
        }
        previous = letter;
    }
    name
}

/// Hands out each name once, whatever its case: then come `name_2`, `name_3` and so on.
#[derive(Default)]
pub(super) struct UniqueNames(HashSet<String>);

impl UniqueNames {
    /// Whether `name` was still free.
    pub(super) fn claim(&mut self, name: &str) -> bool {
        self.0.insert(name.to_ascii_lowercase())
    }

    pub(super) fn take(&mut self, wanted: &str) -> String {
        let (mut name, mut count) = (wanted.to_owned(), 1);
        while !self.claim(&name) {
            count += 1;
            name = format!("{wanted}_{count}");
        }
        name
    }
}

/// `name` as an SQL identifier.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A value as an error message shows it: short, in quotes, with control characters escaped.
pub(super) fn shown(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}
