//! Finds the files to read.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::exit::usage;
use crate::terminal::screen::{Tone, say};

use super::table::some_of;

const EXTENSIONS: [&str; 5] = ["csv", "tsv", "sqlite", "sqlite3", "db"];

pub(super) struct Exports {
    pub(super) paths: Vec<PathBuf>,
    /// Each names a file that cannot be used, and why.
    pub(super) left_out: Vec<String>,
}

impl Exports {
    /// With no `source`, the samples are written to `scratch`.
    pub(super) fn find(source: Option<&Path>, scratch: &Path) -> Result<Self> {
        let paths = match source {
            Some(file) if file.is_file() => vec![file.to_owned()],
            Some(folder) => list(folder)?,
            None => {
                let write = |(name, content)| fs::write(scratch.join(name), content).map(|()| scratch.join(name));
                crate::examples::files("tickets/exports").map(write).collect::<Result<_, _>>()?
            }
        };
        let (in_use, paths): (Vec<_>, _) = paths.into_iter().partition(|path| has_unwritten_changes(path));
        let advice = "its newest rows are still in its -wal file. Close the program that uses it, or export a copy.";
        Ok(Self { paths, left_out: in_use.iter().map(|path| format!("{}: {advice}", name(path))).collect() })
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|cause| usage(format!("Cannot read {}: {cause}.", folder.display())))?;
    // Hidden files, and the lock files of spreadsheets, are nobody's exports.
    paths.retain(|path| !name(path).starts_with('.') && !name(path).starts_with("~$"));
    paths.sort();
    let is_export = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        !path.is_dir() && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let (exports, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_export);
    if !others.is_empty() {
        let names: Vec<String> = others.iter().map(|path| name(path)).collect();
        say(Tone::Attention, &format!("Skipping what is not a CSV or SQLite file: {}.", some_of(&names)));
    }
    match exports.is_empty() {
        true => Err(usage(format!("{} has no file that ends in .{}.", folder.display(), EXTENSIONS.join(", .")))),
        false => Ok(exports),
    }
}

fn has_unwritten_changes(database: &Path) -> bool {
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    fs::metadata(log).is_ok_and(|log| log.len() > 0)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
