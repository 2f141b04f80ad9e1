//! What models are writing at this moment. It is only ever drawn live: the stored turn is the truth.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use console::measure_text_width;
use muster_proto::api::Text;
use muster_proto::event::Kind;
use muster_proto::{AttemptFailed, Decided};

use super::text::harmless;

/// More than a window holds.
const KEPT_BYTES: usize = 32 << 10;

/// Clones are the same drafts.
#[derive(Clone, Default)]
pub(crate) struct Drafts(Rc<RefCell<HashMap<u32, Draft>>>);

#[derive(Default)]
struct Draft {
    attempt: u32,
    /// The offset of the next piece.
    end: u64,
    tail: String,
}

impl Drafts {
    pub(crate) fn add(&self, piece: Text) {
        let mut drafts = self.0.borrow_mut();
        let draft = drafts.entry(piece.node).or_default();
        if (piece.attempt, piece.offset) < (draft.attempt, draft.end) {
            return;
        }
        // One who begins to watch in the middle of a turn sees the rest, and pieces are never joined across a gap.
        if (piece.attempt, piece.offset) != (draft.attempt, draft.end) {
            draft.tail = if piece.offset == 0 { "" } else { "…" }.to_owned();
        }
        (draft.attempt, draft.end) = (piece.attempt, piece.offset.saturating_add(piece.text.len() as u64));
        draft.tail += &piece.text;
        draft.tail.drain(..draft.tail.floor_char_boundary(draft.tail.len().saturating_sub(KEPT_BYTES)));
    }

    pub(crate) fn note(&self, event: &Kind) {
        if let Kind::AttemptFailed(AttemptFailed { node, .. }) | Kind::Decided(Decided { node, .. }) = event {
            self.0.borrow_mut().remove(node);
        }
    }

    /// The end of a turn's text, on one line of at most `columns`.
    pub(super) fn last_words(&self, turn: u32, columns: usize) -> Option<String> {
        let drafts = self.0.borrow();
        let words = drafts.get(&turn)?.tail.split_whitespace().rev().take(columns).collect::<Vec<_>>();
        let line = harmless(&words.into_iter().rev().collect::<Vec<_>>().join(" "));
        let mut taken = 0;
        let fitting = line.char_indices().rev().take_while(|(_, letter)| {
            taken += width(*letter);
            taken <= columns
        });
        Some(line[fitting.last()?.0..].to_owned())
    }

    /// The end of a turn's text, wrapped.
    pub(super) fn last_lines(&self, turn: u32, rows: usize, columns: usize) -> Vec<String> {
        let drafts = self.0.borrow();
        let text = drafts.get(&turn).map(|draft| harmless(&draft.tail).replace('\t', "    ")).unwrap_or_default();
        let mut lines: Vec<String> = text.lines().flat_map(|line| wrap(line, columns)).collect();
        lines.split_off(lines.len().saturating_sub(rows))
    }
}

fn width(letter: char) -> usize {
    if letter.is_ascii() { 1 } else { measure_text_width(letter.encode_utf8(&mut [0; 4])) }
}

fn wrap(line: &str, columns: usize) -> Vec<String> {
    let (mut rows, mut row, mut taken) = (Vec::new(), String::new(), 0);
    for letter in line.chars() {
        if taken + width(letter) > columns {
            rows.push(std::mem::take(&mut row));
            taken = 0;
        }
        taken += width(letter);
        row.push(letter);
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn whatever_is_lost_or_repeated_only_an_unbroken_part_of_one_attempt_is_shown() {
        let attempts = ["abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
        let mut random = StdRng::seed_from_u64(3);
        for _ in 0..200 {
            let (drafts, mut newest) = (Drafts::default(), 0);
            for _ in 0..30 {
                let (attempt, offset) = (random.random_range(0..2), 2 * random.random_range(0..13));
                let text = attempts[attempt][offset..offset + 2].to_owned();
                drafts.add(Text { node: 1, attempt: attempt as u32 + 1, offset: offset as u64, text });
                newest = newest.max(attempt);
                let shown = drafts.last_words(1, 80).unwrap();
                let rest = shown.strip_prefix('…').filter(|rest| attempts[newest].contains(rest));
                assert!(attempts[newest].starts_with(&shown) || rest.is_some(), "{shown}");
            }
            drafts.note(&Kind::AttemptFailed(AttemptFailed { node: 1, ..AttemptFailed::default() }));
            assert_eq!(drafts.last_words(1, 80), None);
        }
    }

    #[test]
    fn the_end_of_a_long_text_fits_its_window() {
        let drafts = Drafts::default();
        drafts.add(Text { node: 1, attempt: 1, offset: 0, text: "漢".repeat(50_000) + "\r\n\n漢字漢字a\x1b" });
        assert_eq!(drafts.last_lines(1, 4, 7), ["", "漢字漢", "字a\\u00", "1b"]);
        assert_eq!(drafts.last_words(1, 10).unwrap(), "字a\\u001b");
    }
}
