//! `list` and `search`

use std::collections::BTreeMap;
use std::time::Instant;

use muster_agent::text::excerpt;
use regex::Regex;
use serde::Deserialize;

use super::text::Text;
use super::{Answer, Listing, PAGE_BYTES, Place, tidy};

const PAGE_LINES: usize = 500;
/// How much of a long line is shown before its match, and in all.
const SHOWN_BYTES: (usize, usize) = (100, 300);

#[derive(Deserialize)]
pub(super) struct Find {
    #[serde(default)]
    path: String,
    glob: Option<String>,
    #[serde(default)]
    skip: usize,
    #[serde(default)]
    pattern: String,
}

impl Find {
    /// As in `.gitignore`, a glob without a slash goes by the file's name. One with a slash goes by its path, with or
    /// without the folder that is looked in.
    fn listing(&self, place: &dyn Place, path: &str) -> Answer<Listing> {
        let mut listing = place.list(path)?;
        if let Some(glob) = self.glob.as_deref().map(|glob| glob.trim_start_matches("./")).filter(|g| !g.is_empty()) {
            let anywhere = if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") };
            let invalid = |error: globset::Error| format!("The glob is not valid: {}.", error.kind());
            let glob = globset::GlobBuilder::new(&anywhere).literal_separator(true).build().map_err(invalid)?;
            let glob = globset::GlobSet::new([glob]).map_err(invalid)?;
            listing.entries.retain(|(found, _)| {
                !found.ends_with('/') && (glob.is_match(found) || glob.is_match(within(path, found)))
            });
        }
        Ok(listing)
    }
}

fn within<'a>(folder: &str, path: &'a str) -> &'a str {
    path.strip_prefix(folder).unwrap_or(path).trim_start_matches('/')
}

pub(super) fn list(place: &dyn Place, asked: Find) -> Answer<String> {
    let path = tidy(&asked.path)?;
    let Listing { mut entries, gaps } = asked.listing(place, &path)?;
    // A long listing shows one level, with what each folder holds.
    let mut folders = BTreeMap::<String, usize>::new();
    if entries.len() > PAGE_LINES && asked.glob.is_none() {
        entries.retain(|(found, size)| {
            let Some((_, deeper)) = within(&path, found).split_once('/') else { return true };
            *folders.entry(found[..found.len() - deeper.len()].to_owned()).or_default() += usize::from(size.is_some());
            false
        });
    }
    let folders = folders.into_iter().map(|(folder, files)| format!("{folder} ({files} files)"));
    let files = entries.into_iter().map(|(found, size)| match size {
        Some(size) => format!("{found} ({size} bytes)"),
        None if found.ends_with('/') => found,
        None => format!("{found} (a link or a special file)"),
    });
    let mut page = Page::new(asked.skip);
    let _ = folders.chain(files).all(|line| page.add(|| line));
    Ok(page.end("There are no such files.", &gaps))
}

pub(super) fn search(place: &dyn Place, asked: Find, deadline: Instant) -> Answer<String> {
    let pattern = Regex::new(&asked.pattern).map_err(|error| {
        let error = error.to_string();
        format!("The pattern is not a valid regular expression: {}", error.lines().last().unwrap_or_default())
    })?;
    let Listing { entries, mut gaps } = asked.listing(place, &tidy(&asked.path)?)?;
    let mut page = Page::new(asked.skip);
    'files: for (path, _) in entries.iter().filter(|(_, size)| size.is_some()) {
        let Ok(Some(content)) = place.read(path) else {
            gaps.push(path.clone());
            continue;
        };
        for (line, number) in Text::decode(&content).iter().flat_map(|text| text.raw.lines()).zip(1_usize..) {
            if number % 1024 == 1 && Instant::now() > deadline {
                gaps.insert(0, format!("all from {path}:{number} on, as time ran out"));
                break 'files;
            }
            let Some(found) = pattern.find(line) else { continue };
            if !page.add(|| format!("{path}:{number}: {}", around(line, found.start()))) {
                break 'files;
            }
        }
    }
    Ok(page.end("No line matches.", &gaps))
}

fn around(line: &str, position: usize) -> String {
    match line.floor_char_boundary(position.saturating_sub(SHOWN_BYTES.0)) {
        start if start > 0 && line.len() > SHOWN_BYTES.1 => format!("…{}", excerpt(&line[start..], SHOWN_BYTES.1)),
        _ => excerpt(line, SHOWN_BYTES.1),
    }
}

#[derive(Default)]
struct Page {
    skip: usize,
    seen: usize,
    text: String,
    is_full: bool,
}

impl Page {
    fn new(skip: usize) -> Self {
        Self { skip, ..Self::default() }
    }

    /// False if the line belongs on the next page.
    fn add(&mut self, line: impl FnOnce() -> String) -> bool {
        self.is_full = self.seen.saturating_sub(self.skip) == PAGE_LINES || self.text.len() > PAGE_BYTES;
        if !self.is_full {
            if self.seen >= self.skip {
                self.text.extend([&line(), "\n"]);
            }
            self.seen += 1;
        }
        !self.is_full
    }

    fn end(mut self, if_none: &str, gaps: &[String]) -> String {
        if self.seen == 0 {
            self.text = format!("{if_none}\n");
        } else if self.text.is_empty() {
            self.text = format!("There are only {} results.\n", self.seen);
        } else if self.is_full {
            self.text += &format!("[There are more. Go on with skip {}.]\n", self.seen);
        }
        if !gaps.is_empty() {
            self.text += &format!("[Could not look at: {}]\n", excerpt(&gaps.join(", "), 1000));
        }
        self.text.pop();
        self.text
    }
}
