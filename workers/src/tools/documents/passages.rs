//! Cuts a text into passages of a few paragraphs, each of which knows its place.

use std::sync::LazyLock;

use muster_agent::text::excerpt;
use regex::Regex;
use serde_json::{Value, json};

/// A passage ends with the first paragraph that takes it past this.
const USUAL_BYTES: usize = 800;
pub(super) const MAX_BYTES: usize = 1600;
const MAX_HEADING_BYTES: usize = 120;

#[derive(Debug, Default)]
pub(super) struct Passage {
    pub(super) text: String,
    /// The first and the last.
    pub(super) lines: Option<(usize, usize)>,
    pub(super) page: Option<usize>,
    /// The headings that it stands under, as `Returns > Refunds`.
    pub(super) heading: String,
}

impl Passage {
    pub(super) fn to_json(&self, path: &str) -> Value {
        let mut shown = json!({"citation": "", "path": path});
        let mut citation = path.to_owned();
        if let Some(page) = self.page {
            shown["page"] = page.into();
            citation += &format!(", page {page}");
        }
        if let Some((first, last)) = self.lines {
            shown["lines"] = json!([first, last]);
            citation += &if first == last { format!(", line {first}") } else { format!(", lines {first}-{last}") };
        }
        if !self.heading.is_empty() {
            shown["heading"] = self.heading.as_str().into();
            citation += &format!(" ({})", self.heading);
        }
        shown["citation"] = citation.into();
        shown["text"] = self.text.as_str().into();
        shown
    }
}

#[derive(Default)]
struct Cutter {
    done: Vec<Passage>,
    open: Passage,
    /// Each with its level.
    headings: Vec<(usize, String)>,
}

impl Cutter {
    fn add(&mut self, number: usize, line: &str) {
        let mut rest = line.trim_end();
        if rest.is_empty() && self.open.text.len() >= USUAL_BYTES {
            self.cut();
        } else if rest.is_empty() && !self.open.text.is_empty() && !self.open.text.ends_with("\n\n") {
            self.open.text.push('\n');
        }
        while !rest.is_empty() {
            let most = &rest[..rest.floor_char_boundary(MAX_BYTES)];
            let end = most.rfind(' ').filter(|&space| most != rest && space > USUAL_BYTES).unwrap_or(most.len());
            if self.open.text.len() + end > MAX_BYTES {
                self.cut();
            }
            self.open.text.extend([&rest[..end], "\n"]);
            self.open.lines = Some((self.open.lines.map_or(number, |(first, _)| first), number));
            rest = rest[end..].trim_start();
        }
    }

    fn cut(&mut self) {
        let mut passage = std::mem::take(&mut self.open);
        passage.text.truncate(passage.text.trim_end().len());
        if !passage.text.is_empty() {
            passage.heading = self.headings.iter().map(|(_, title)| title.as_str()).collect::<Vec<_>>().join(" > ");
            self.done.push(passage);
        }
    }

    fn finish(mut self) -> Vec<Passage> {
        self.cut();
        self.done
    }
}

pub(super) fn of_text(text: &str) -> Vec<Passage> {
    let mut cutter = Cutter::default();
    text.lines().zip(1..).for_each(|(line, number)| cutter.add(number, line));
    cutter.finish()
}

pub(super) fn of_markdown(text: &str) -> Vec<Passage> {
    let mut cutter = Cutter::default();
    // What ends the code or the front matter that the line is in.
    let mut fence: Option<&str> = None;
    let (mut previous, mut has_body) = ("", false);
    let mut lines = text.lines().zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let bare = line.trim();
        let next = lines.peek().map_or("", |(next, _)| next.trim()).to_owned();
        let mut heading = None;
        if let Some(end) = fence {
            fence = fence.filter(|_| !bare.starts_with(end));
        } else if bare.starts_with("```")
            || bare.starts_with("~~~")
            || (number == 1 && bare == "---" && !next.is_empty())
        {
            let marks = bare.len() - bare.trim_start_matches(&bare[..1]).len();
            fence = (!bare[marks..].contains('`')).then(|| &bare[..marks]);
        } else if !line.starts_with("    ") && !line.starts_with('\t') {
            heading = marked_heading(bare).or_else(|| underlined_heading(bare, &next).filter(|_| previous.is_empty()));
        }
        if let Some((level, title)) = heading {
            // A title and the subheading right under it make one passage.
            if has_body || cutter.headings.last().is_some_and(|(above, _)| *above >= level) {
                cutter.cut();
            }
            cutter.headings.retain(|(above, _)| *above < level);
            cutter.headings.push((level, excerpt(&without_links(title), MAX_HEADING_BYTES)));
        }
        has_body = heading.is_none() && (has_body || bare.contains(char::is_alphanumeric));
        cutter.add(number, line);
        previous = bare;
    }
    cutter.finish()
}

/// Many sites make each heading a link to itself.
fn without_links(title: &str) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"!?\[([^\[\]]*)\]\([^)]*\)").expect("the pattern is valid"));
    LINK.replace_all(title, "$1").trim_matches([' ', '¶', '§']).to_owned()
}

fn marked_heading(line: &str) -> Option<(usize, &str)> {
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    let unclosed = title.trim_end_matches('#');
    let title = if unclosed.ends_with(' ') { unclosed } else { title };
    ((1..=6).contains(&level) && title.starts_with(char::is_whitespace)).then(|| (level, title.trim()))
}

fn underlined_heading<'a>(line: &'a str, next: &str) -> Option<(usize, &'a str)> {
    let level = ['=', '-'].iter().position(|&mark| next.len() > 1 && next.chars().all(|letter| letter == mark))?;
    line.starts_with(char::is_alphanumeric).then_some((level + 1, line))
}
