//! The text of a PDF, page by page.
//!
//! `lopdf` parses, decrypts and decodes. Its own extraction runs lines together and skips forms, so [`page`] places
//! the text.

mod font;
mod page;

use lopdf::{Document, LoadOptions};

use super::formats::{MAX_BYTES, Reading};
use super::passages::{self, Passage};
use page::Reader;

const MOST_PAGES_NAMED: usize = 20;

pub(super) fn read(content: &[u8]) -> Result<Reading, String> {
    let options = LoadOptions::with_max_decompressed_size(MAX_BYTES);
    let document = Document::load_mem_with_options(content, options).map_err(|error| {
        format!("it is damaged, or not a PDF: {}", muster_agent::text::excerpt(&error.to_string(), 200))
    })?;
    if document.is_encrypted() {
        return Err("it is encrypted with a password".to_owned());
    }
    let pages = document.get_pages();
    if pages.is_empty() {
        return Err("it is damaged: it has no pages".to_owned());
    }
    let (mut reader, mut reading) =
        (Reader::new(&document), Reading { pages: Some(pages.len()), ..Reading::default() });
    let (mut scanned, mut damaged) = (Vec::new(), Vec::new());
    for (number, id) in (1..).zip(pages.into_values()) {
        let page = reader.page(id)?;
        if page.is_damaged {
            damaged.push(number);
        } else if page.has_images && page.text.trim().is_empty() {
            scanned.push(number);
        }
        let on_page = |passage| Passage { page: Some(number), lines: None, ..passage };
        reading.passages.extend(passages::of_text(&page.text).into_iter().map(on_page));
    }
    let problems = [("only images, as in a scan, on", scanned), ("text that cannot be decoded on", damaged)];
    let problems: Vec<String> = problems
        .iter()
        .filter(|(_, pages)| !pages.is_empty())
        .map(|(what, pages)| format!("{what} {}", named(pages)))
        .collect();
    reading.problem = (!problems.is_empty()).then(|| format!("it has {}", problems.join(", and ")));
    Ok(reading)
}

fn named(pages: &[usize]) -> String {
    let first: Vec<String> = pages.iter().take(MOST_PAGES_NAMED).map(usize::to_string).collect();
    match pages.len() {
        1 => format!("page {}", first[0]),
        count if count > MOST_PAGES_NAMED => format!("pages {} and {} more", first.join(", "), count - first.len()),
        _ => format!("pages {}", first.join(", ")),
    }
}
