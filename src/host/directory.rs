//! How commands on one data folder find the servers that run on it.
//!
//! Each server keeps a card in `servers/` and holds a lock on it, so a card is live exactly as long as its process.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::terminal::screen::{Tone, say};

const TURN_POLL: Duration = Duration::from_millis(10);
const QUIET_POLLS: u32 = 300;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Card {
    pub(crate) url: String,
    /// Made for this process, so that `MUSTER_TOKEN` is never written down.
    pub(crate) token: String,
    pub(crate) pid: u32,
    pub(crate) namespace: String,
    /// The hash of `--nats`.
    pub(crate) nats: Option<String>,
    /// The hash of the project that it serves.
    pub(crate) project: String,
    /// Whether it stays until it is told to stop.
    pub(crate) lasting: bool,
}

/// The token with lesser rights that goes with the one on a card.
pub(crate) fn mcp_token(card_token: &str) -> String {
    muster_bus::sha256(card_token.as_bytes())
}

pub(crate) struct Directory(PathBuf);

impl Directory {
    pub(crate) fn of(data_folder: &Path) -> Self {
        Self(data_folder.join("servers"))
    }

    pub(crate) fn live(&self) -> Vec<Card> {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|ending| ending == "json")).filter_map(read_if_live).collect()
    }

    /// Waits for the right to start a server here.
    pub(crate) async fn turn(&self) -> Result<File> {
        let mut polls = 0;
        loop {
            if let Some(turn) = self.try_turn()? {
                return Ok(turn);
            }
            polls += 1;
            if polls == QUIET_POLLS {
                say(Tone::Faint, "Waiting for another command that is using the data folder.");
            }
            tokio::time::sleep(TURN_POLL).await;
        }
    }

    fn try_turn(&self) -> Result<Option<File>> {
        self.prepare()?;
        let path = self.0.join("start.lock");
        let taken = File::create(&path).and_then(|file| match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        });
        taken.with_context(|| format!("Cannot lock {}", path.display()))
    }

    /// The card is withdrawn when the file is dropped.
    pub(super) fn post(&self, card: &Card) -> Result<NamedTempFile> {
        self.prepare()?;
        let write = || -> io::Result<NamedTempFile> {
            let staged = NamedTempFile::new_in(&self.0)?;
            staged.as_file().lock()?;
            fs::write(staged.path(), serde_json::to_vec(card)?)?;
            let path = std::path::absolute(self.0.join(format!("{}.json", super::new_id())))?;
            Ok(NamedTempFile::from_parts(staged.persist(&path)?, tempfile::TempPath::try_from_path(path)?))
        };
        write().with_context(|| format!("Cannot write in {}", self.0.display()))
    }

    fn prepare(&self) -> Result<()> {
        if !self.0.is_dir() {
            self.0.parent().map(muster_local::prepare_data_dir).transpose()?;
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
            made.and_then(|()| fs::write(self.0.join(".gitignore"), "*\n"))
                .with_context(|| format!("Cannot make {}", self.0.display()))?;
        }
        Ok(())
    }
}

fn read_if_live(path: PathBuf) -> Option<Card> {
    if File::open(&path).ok()?.try_lock_shared().is_ok() {
        // Its process was killed.
        let _ = fs::remove_file(path);
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
