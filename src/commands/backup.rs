//! `backup` and `restore`: each line is one exported goal, or a page of long-term memories.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use muster_proto::api::MemoryPage;
use muster_proto::limits::MAX_GOAL_BYTES;
use tempfile::NamedTempFile;

use super::records::with_records;
use crate::args::Options;
use crate::client::{Client, Need, Refusal, Server};
use crate::exit::{Exit, usage};
use crate::session::Session;
use crate::terminal::screen::{Tone, say};
use crate::terminal::text::count;

const EXPORTS_AT_ONCE: usize = 4;
/// After this many, the file is unlikely to be a backup at all.
const MOST_BAD_LINES: u64 = 20;

pub(super) async fn backup(options: &Options, path: &Path) -> Result<Exit> {
    let cannot_write = || format!("Cannot write {}", path.display());
    let path_in_full = std::path::absolute(path).with_context(cannot_write)?;
    let folder = path_in_full.parent().unwrap_or(&path_in_full);
    if path.metadata().is_ok_and(|there| !there.is_file()) {
        return Err(usage(format!("{} is not an ordinary file.", path.display())));
    }
    if !folder.is_dir() {
        return Err(usage(format!("There is no folder {}.", folder.display())));
    }
    let mut file = BufWriter::new(NamedTempFile::new_in(folder).with_context(cannot_write)?);
    let mut write = |line: &[u8]| file.write_all(line).and_then(|()| file.write_all(b"\n")).with_context(cannot_write);
    let save_all =
        async |client: &Client| Ok((export_all(client, &mut write).await?, save_memories(client, &mut write).await?));
    let ((saved, unreadable), memories) = with_records(options, save_all).await?;
    if unreadable > 0 && path.exists() {
        bail!(
            "{} was kept, as a new backup would lack {}: name another file.",
            path.display(),
            count(unreadable, "goal")
        );
    }
    let finish = || -> std::io::Result<()> {
        let staged = file.into_inner()?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        File::open(folder)?.sync_all()
    };
    finish().with_context(cannot_write)?;
    say(Tone::Plain, &format!("Saved {} in {}.", contents(saved, memories), path.display()));
    Ok(if unreadable == 0 { Exit::Success } else { Exit::Failure })
}

fn contents(goals: u64, memories: usize) -> String {
    match memories {
        0 => count(goals, "goal"),
        1 => format!("{} and 1 memory", count(goals, "goal")),
        _ => format!("{} and {memories} memories", count(goals, "goal")),
    }
}

/// Gives how many were written.
async fn save_memories(client: &Client, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<usize> {
    let (mut cursor, mut saved) = (None, 0);
    loop {
        let mut page = client.memories(cursor).await.context("Cannot list the memories")?;
        cursor = page.next.take();
        if !page.memories.is_empty() {
            write(&serde_json::to_vec(&page)?)?;
            saved += page.memories.len();
        }
        if cursor.is_none() {
            return Ok(saved);
        }
    }
}

/// Gives how many goals were written, and how many could not be read.
async fn export_all(client: &Client, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<(u64, u64)> {
    let (mut seen, mut saved, mut unreadable) = (HashSet::new(), 0, 0);
    let mut began: Option<String> = None;
    loop {
        // The list is ordered by activity, so a goal can move past a reader's place in it.
        let (goals, _) = client.goals(&[], usize::MAX).await?;
        let newest = goals.iter().map(|goal| goal.updated_at.clone()).max();
        let began = began.get_or_insert(newest.unwrap_or_default());
        let new: Vec<_> = goals.into_iter().filter(|goal| seen.insert(goal.id.clone())).collect();
        let mut exports =
            stream::iter(&new).map(async |goal| (goal, client.export(&goal.id).await)).buffered(EXPORTS_AT_ONCE);
        while let Some((goal, export)) = exports.next().await {
            match export.map_err(|fault| (Refusal::status_of(&fault), fault)) {
                Ok(export) => write(export.trim_ascii_end()).map(|()| saved += 1)?,
                // It was deleted meanwhile.
                Err((Some(410), _)) => {}
                Err((Some(500), fault)) => {
                    say(Tone::Bad, &format!("Goal {} is left out: {fault}", goal.id));
                    unreadable += 1;
                }
                Err((_, fault)) => return Err(fault.context(format!("Cannot export goal {}", goal.id))),
            }
        }
        // Goals that were submitted since the backup began must not keep it from ending.
        if new.iter().all(|goal| goal.created_at > *began) {
            return Ok((saved, unreadable));
        }
    }
}

fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

pub(super) async fn restore(options: &Options, path: &Path) -> Result<Exit> {
    let cannot_read = |cause| usage(format!("Cannot read {}: {cause}.", path.display()));
    let mut file = BufReader::new(File::open(path).map_err(cannot_read)?);
    file.fill_buf().map_err(cannot_read)?;
    let (mut restored, mut memories, mut bad) = (0, 0, 0);
    let import_all = async |Session { client, .. }: &Session| {
        for number in 1_u64.. {
            let (mut line, place) = (Vec::new(), format!("{}:{number}", path.display()));
            match file.by_ref().take(MAX_GOAL_BYTES as u64 + 1).read_until(b'\n', &mut line).map_err(cannot_read)? {
                0 => break,
                length if length > MAX_GOAL_BYTES => bail!("{place}: The line is larger than any goal."),
                _ => {}
            }
            // One export, which a tool such as `jq` has spread over many lines.
            if number == 1 && trimmed(&line) == b"{" {
                file.by_ref().take(MAX_GOAL_BYTES as u64).read_to_end(&mut line).map_err(cannot_read)?;
            }
            let line = bytes::Bytes::from(line);
            let export = trimmed(&line);
            if export.is_empty() {
                continue;
            }
            let stored = match serde_json::from_slice::<MemoryPage>(export) {
                Ok(page) => client.restore_memories(&page).await.map(|_| memories += page.memories.len()),
                Err(_) => client.import(line.slice_ref(export)).await.map(|_| restored += 1),
            };
            match stored {
                Ok(()) => {}
                Err(fault) if matches!(Refusal::status_of(&fault), Some(400 | 409 | 410 | 413 | 422)) => {
                    say(Tone::Bad, &format!("{place}: {fault}"));
                    bad += 1;
                }
                Err(fault) => return Err(fault.context(place)),
            }
            if bad >= MOST_BAD_LINES && restored == 0 {
                bail!(
                    "No goal was restored: {} should hold one export a line, as `muster backup` writes.",
                    path.display()
                );
            }
        }
        Ok(())
    };
    Session::hold(Server::new(options, Need::Changes), import_all).await?;
    let refused = if bad > 0 { format!("; {} could not be", count(bad, "line")) } else { String::new() };
    say(Tone::Plain, &format!("Restored {}{refused}.", contents(restored, memories)));
    Ok(if bad == 0 { Exit::Success } else { Exit::Failure })
}
