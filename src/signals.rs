//! The first signal asks for an orderly stop, and a second one exits at once.

use std::io;
use std::sync::OnceLock;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

/// The token is cancelled by Ctrl-C or SIGTERM.
pub(crate) fn watch() -> io::Result<CancellationToken> {
    static STOP: OnceLock<CancellationToken> = OnceLock::new();
    if let Some(stop) = STOP.get() {
        return Ok(stop.clone());
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = STOP.get_or_init(CancellationToken::new).clone();
    let asked = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            asked.cancel();
        }
    });
    Ok(stop)
}
