use std::io;
use std::path::{Path, PathBuf};

/// Why local mode could not start. Each is one sentence, cause included.
#[derive(Debug, thiserror::Error)]
pub enum LocalError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} should hold one word of letters, digits, `-` or `_`; delete it, and Muster makes a new one", .0.display())]
    BadSecret(PathBuf),
    #[error("{} is not a working nats-server: {reason}", path.display())]
    NotAServer { path: PathBuf, reason: String },
    #[error(
        "{} is nats-server {version}, but Muster needs 2.15 or later, as older servers can skip an fsync and lose \
         stored work",
        path.display()
    )]
    TooOld { path: PathBuf, version: semver::Version },
    #[error("{0} (MUSTER_NATS_SERVER names it; unset that, and Muster finds or fetches a server)")]
    Named(Box<LocalError>),
    #[error(
        "cannot fetch nats-server ({0}); install version 2.15 or later, and put it on PATH or in MUSTER_NATS_SERVER"
    )]
    Fetch(String),
    #[error("the local NATS server needs port {0} of 127.0.0.1, which another program has taken")]
    PortTaken(u16),
    #[error("the local NATS server stopped ({status}), saying: {last_words} (its log is {})", log.display())]
    Stopped { status: String, last_words: String, log: PathBuf },
    #[error("the local NATS server did not answer within {seconds} s; its log ({}) ends: {last_words}", log.display())]
    Silent { seconds: u64, last_words: String, log: PathBuf },
    #[error("a nats-server that no Muster process owns (pid {pid}) still uses {}; end it and try again", store.display())]
    Orphan { pid: String, store: PathBuf },
}

/// For `map_err`: says what could not be done to which file.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> LocalError {
    move |cause| LocalError::Io { action, path: path.to_owned(), cause }
}

/// The line of a program's output that best says why it failed, fit for a terminal.
pub(crate) fn last_words(output: &str) -> String {
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let fatal = lines().find(|line| ["panic:", "fatal error:", "E: "].iter().any(|mark| line.starts_with(mark)));
    let logged = lines().find_map(|line| line.split_once("[FTL] ").map(|(_, words)| words));
    let line = fatal.or(logged).or_else(|| lines().next_back()).unwrap_or("nothing");
    line.chars().filter(|letter| !letter.is_control()).take(400).collect()
}
