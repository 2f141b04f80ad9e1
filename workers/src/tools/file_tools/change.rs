//! `write` and `edit`

use muster_agent::text::excerpt;
use muster_proto::ToolOutput;
use muster_proto::limits::MAX_VALUE_BYTES;
use serde::Deserialize;

use super::text::{Text, plain};
use super::{Answer, Place, missing, tidy};

const PLACES_NAMED: usize = 10;

#[derive(Deserialize)]
pub(super) struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize)]
pub(super) struct Edit {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

pub(super) fn write(place: &dyn Place, Write { path, content }: Write) -> Answer {
    let (path, mut done) = (tidy(&path)?, "Created");
    let output = place.change(&path, &mut |before| {
        done = if before.is_some() { "Replaced" } else { done };
        let before = before.as_deref().and_then(Text::decode);
        let unmarked = content.strip_prefix('\u{feff}').unwrap_or(&content);
        let as_before = before.and_then(|text| text.encode(&text.with_line_ends(unmarked)));
        within_limit(as_before.unwrap_or_else(|| content.clone().into_bytes()))
    })?;
    Ok(ToolOutput { text: format!("{done} `{path}`."), ..output })
}

pub(super) fn edit(place: &dyn Place, asked: Edit) -> Answer {
    let (path, mut places) = (tidy(&asked.path)?, String::new());
    let output = place.change(&path, &mut |before| {
        let before = before.ok_or_else(|| missing(place, &path))?;
        let text = Text::decode(&before).ok_or_else(|| format!("`{path}` is not text, so it cannot be edited."))?;
        let (seen, old, new) = (text.plain(), plain(&asked.old), text.with_line_ends(&asked.new));
        let starts = occurrences(&seen, &old, asked.all).map_err(|why| format!("`{path}` was not changed: {why}"))?;
        if starts.len().saturating_mul(new.len()) > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        places = lines_at(&seen, &starts);
        let edited = text.encode(&replace(&text.raw, &starts, old.len(), &new));
        within_limit(edited.ok_or_else(|| format!("`{path}` is not in Unicode, and cannot hold all of `new`."))?)
    })?;
    Ok(ToolOutput { text: format!("Edited `{path}` at {places}."), ..output })
}

fn occurrences(text: &str, old: &str, all: bool) -> Answer<Vec<usize>> {
    let first_letter = old.chars().next().ok_or("`old` is empty.")?;
    let mut starts: Vec<usize> = text.match_indices(old).map(|(start, _)| start).collect();
    if let ([start], false) = (&starts[..], all) {
        // One that overlaps the first leaves as much doubt.
        let after = start + first_letter.len_utf8();
        starts.extend(text[after..].find(old).map(|start| after + start));
    }
    match starts.len() {
        0 => Err(format!("`old` does not occur in it. {}", nearest(text, old))),
        count if count > 1 && !all => Err(format!(
            "`old` occurs {count} times, at {}. Add some of the text around the one that you mean, or set `all`.",
            lines_at(text, &starts)
        )),
        _ => Ok(starts),
    }
}

/// Quotes the place that `old` was most likely meant for: where the most of its lines stand, spacing aside.
fn nearest(text: &str, old: &str) -> String {
    const LINES_COMPARED: usize = 20;
    let squeezed = |line: &str| line.split_whitespace().collect::<String>();
    let wanted: Vec<String> = old.trim().lines().take(LINES_COMPARED).map(squeezed).collect();
    let mut votes = std::collections::BTreeMap::<usize, usize>::new();
    for (number, line) in text.lines().map(squeezed).enumerate() {
        let alike = wanted.iter().enumerate().filter(|(_, wanted)| !wanted.is_empty() && line.contains(*wanted));
        alike.for_each(|(offset, wanted)| *votes.entry(number.saturating_sub(offset)).or_default() += wanted.len());
    }
    let Some((start, _)) = votes.into_iter().rev().max_by_key(|(_, votes)| *votes) else {
        return "Read the file again, and copy the text exactly.".to_owned();
    };
    let there = text.lines().skip(start).take(old.trim().lines().count()).collect::<Vec<_>>().join("\n");
    format!("The nearest is at line {}, so mind the spacing:\n{}", start + 1, excerpt(&there, 2000))
}

fn lines_at(text: &str, starts: &[usize]) -> String {
    let line = |&start: &usize| (text[..start].matches('\n').count() + 1).to_string();
    let named = starts.iter().take(PLACES_NAMED).map(line).collect::<Vec<_>>().join(", ");
    match starts.len() {
        1 => format!("line {named}"),
        ..=PLACES_NAMED => format!("lines {named}"),
        count => format!("lines {named} and {} more places", count - PLACES_NAMED),
    }
}

/// `starts` and `length` count each line end as one byte. What is not replaced keeps its line ends, even mixed ones.
fn replace(raw: &str, starts: &[usize], length: usize, new: &str) -> String {
    let mut returns = raw.match_indices("\r\n").map(|(position, _)| position).peekable();
    let mut passed = 0;
    let mut in_raw = |position: usize| {
        while returns.next_if(|at| *at < position + passed).is_some() {
            passed += 1;
        }
        position + passed
    };
    let (mut edited, mut copied) = (String::with_capacity(raw.len()), 0);
    for &start in starts {
        edited.extend([&raw[copied..in_raw(start)], new]);
        copied = in_raw(start + length);
    }
    edited + &raw[copied..]
}

fn within_limit(content: Vec<u8>) -> Answer<Vec<u8>> {
    if content.len() > MAX_VALUE_BYTES { Err(too_large()) } else { Ok(content) }
}

fn too_large() -> String {
    format!("The file would be over the limit of {} MiB.", MAX_VALUE_BYTES >> 20)
}
