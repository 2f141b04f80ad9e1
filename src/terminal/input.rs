//! Reads lines from the terminal. A wait can be dropped, and then leaves no reader behind.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use rustix::termios::{QueueSelector, tcflush};
use tokio::net::unix::pipe::Receiver;

use super::screen::{self, Tone};

/// A terminal drops what is typed past this, with the line break counted.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4096 } else { 1024 };

pub(crate) fn can_ask() -> bool {
    screen::is_ours(io::stdin()) && io::stderr().is_terminal()
}

/// So that keys pressed before a request was shown cannot answer it.
pub(crate) fn forget_typeahead() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

/// One line, or several that were pasted together. Gives nothing after Ctrl-D.
pub(crate) async fn ask_text(prompt: &str) -> Option<String> {
    let mut text = ask(prompt).await?;
    while rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0) {
        text.extend(["\n", &ask("").await?]);
    }
    Some(text)
}

/// One line. Gives nothing after Ctrl-D, or if the terminal is gone.
pub(super) async fn ask(prompt: &str) -> Option<String> {
    loop {
        screen::prompt(prompt);
        let Some(line) = read_line().await else {
            screen::say(Tone::Plain, "");
            return None;
        };
        if line.len() < LONGEST_LINE {
            return Some(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned());
        }
        forget_typeahead();
        screen::say(Tone::Bad, &format!("A terminal cuts lines at {LONGEST_LINE} bytes, so that was not sent."));
    }
}

async fn read_line() -> Option<Vec<u8>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        // Stdin is shared with the shell, so it stays blocking. A new registration tells the truth about it.
        let stdin = Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned().ok()?).ok()?;
        stdin.readable().await.ok()?;
        let mut piece = [0; LONGEST_LINE];
        let length = rustix::io::read(io::stdin(), &mut piece).ok().filter(|length| *length > 0)?;
        line.extend(&piece[..length]);
    }
    Some(line)
}
