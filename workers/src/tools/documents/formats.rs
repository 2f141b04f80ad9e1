//! Turns the bytes of a file into passages.

use std::panic::catch_unwind;
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

use super::passages::{self, Passage};
use super::pdf;
use crate::tools::html::to_markdown;

/// Of a file, and of the text in it.
pub(super) const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Text,
    Markdown,
    Html,
    Pdf,
}

#[derive(Default)]
pub(super) struct Reading {
    pub(super) passages: Vec<Passage>,
    pub(super) pages: Option<usize>,
    /// Why all of the file, or a part of it, is missing.
    pub(super) problem: Option<String>,
}

impl Reading {
    pub(super) fn failed(problem: impl ToString) -> Self {
        Self { problem: Some(problem.to_string()), ..Self::default() }
    }
}

impl Format {
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "txt" | "text" | "rst" | "adoc" => Self::Text,
            "md" | "markdown" | "mdx" => Self::Markdown,
            "html" | "htm" | "xhtml" => Self::Html,
            "pdf" => Self::Pdf,
            _ => return None,
        })
    }

    pub(super) fn read(self, content: &[u8]) -> Reading {
        match catch_unwind(|| self.try_to_read(content)) {
            Ok(Ok(Reading { passages, problem: None, .. })) if passages.is_empty() => Reading::failed("it has no text"),
            Ok(reading) => reading.unwrap_or_else(Reading::failed),
            Err(_) => Reading::failed("it is damaged"),
        }
    }

    fn try_to_read(self, content: &[u8]) -> Result<Reading, String> {
        let passages = match self {
            Self::Text => passages::of_text(&decode(content, UTF_8)?),
            Self::Markdown => passages::of_markdown(&decode(content, UTF_8)?),
            Self::Html => {
                let markdown = to_markdown(&decode(content, declared_encoding(content).unwrap_or(UTF_8))?)?;
                // They would be the lines of the Markdown, which nobody has.
                passages::of_markdown(&markdown).into_iter().map(|passage| Passage { lines: None, ..passage }).collect()
            }
            Self::Pdf => return pdf::read(content),
        };
        Ok(Reading { passages, ..Reading::default() })
    }
}

/// A byte order mark beats `encoding`. The colour codes of a saved terminal session would stick to its words.
fn decode(content: &[u8], encoding: &'static Encoding) -> Result<String, String> {
    static COLOUR: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r"\x1b\[[0-9;]*m").expect("the pattern is valid"));
    let (text, _, is_malformed) = encoding.decode(content);
    let text = COLOUR.replace_all(&text, "");
    let text = text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0').or_else(|| is_malformed.then(|| text.find('\u{fffd}')).flatten()) {
        Some(at) => {
            Err(format!("line {} is not UTF-8 text; save the file as UTF-8", 1 + text[..at].matches('\n').count()))
        }
        None => Ok(text),
    }
}

fn declared_encoding(html: &[u8]) -> Option<&'static Encoding> {
    static META: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i-u)<meta[^>]*charset\s*=\s*["']?([\w-]+)"#).expect("the pattern is valid"));
    let label = META.captures(&html[..html.len().min(4096)])?.get(1)?;
    // A page that claims UTF-16 in bytes that this pattern can read is not in UTF-16.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}
