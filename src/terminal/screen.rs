//! Writes to stdout and stderr. Everything is made harmless here, so that no caller can forget to.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use console::{Style, Term, measure_text_width, truncate_str};
use serde::Serialize;

use super::text::{exact, harmless};

/// The width of each row that the next write to stderr replaces.
static LIVE_ROWS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Plain,
    Faint,
    Busy,
    Good,
    Bad,
    Attention,
}

impl Tone {
    fn paint(self, text: &str) -> String {
        let style = Style::new().for_stderr();
        let style = match self {
            Self::Plain => style,
            Self::Faint => style.dim(),
            Self::Busy => style.cyan(),
            Self::Good => style.green(),
            Self::Bad => style.red(),
            Self::Attention => style.yellow().bold(),
        };
        style.apply_to(harmless(text)).to_string()
    }
}

/// The pieces of one line.
pub(crate) type Row = Vec<(Tone, String)>;

/// Whether stderr is a terminal that this process may draw on.
pub(crate) fn can_draw() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    !is_dumb && is_ours(io::stderr())
}

/// Whether `stream` is a terminal, and this process is not a background job on it.
pub(crate) fn is_ours(stream: impl IsTerminal + std::os::fd::AsFd) -> bool {
    stream.is_terminal()
        && rustix::termios::tcgetpgrp(stream).ok().is_none_or(|front| front == rustix::process::getpgrp())
}

/// Rows and columns.
pub(super) fn size() -> (usize, usize) {
    let (rows, columns) = Term::stderr().size();
    (rows.into(), columns.into())
}

fn write(text: &str, live_rows: Vec<usize>) {
    let mut shown = LIVE_ROWS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut erase = String::new();
    if !shown.is_empty() {
        // A window that was made narrower has wrapped them.
        let columns = size().1.max(1);
        erase = format!("\r\x1b[{}A\x1b[J", shown.iter().map(|width| width.div_ceil(columns).max(1)).sum::<usize>());
    }
    *shown = live_rows;
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all((erase + text).as_bytes());
}

/// A line on stderr.
pub(crate) fn say(tone: Tone, text: &str) {
    write(&(tone.paint(text) + "\n"), Vec::new());
}

/// Text on stderr that the cursor stays after.
pub(super) fn prompt(text: &str) {
    write(&Tone::Attention.paint(text), Vec::new());
}

/// Draws rows cut to the window. Unless they are to `stay`, the next write replaces them.
pub(super) fn draw(rows: &[Row], stay: bool) {
    let columns = size().1.saturating_sub(1).max(1);
    let (mut frame, mut widths) = (String::new(), Vec::new());
    for row in rows {
        let line: String = row.iter().map(|(tone, text)| tone.paint(text)).collect();
        let line = truncate_str(&line, columns, "…");
        widths.extend((!stay).then(|| measure_text_width(&line)));
        frame.extend([&line, "\n"]);
    }
    write(&frame, widths);
}

/// Text on stdout, ending in a line break.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    print_bytes((harmless(text) + ending).as_bytes())
}

/// One line of JSON on stdout.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&exact(&serde_json::to_string(value)?))
}

/// Byte for byte, unless stdout is a terminal.
pub(crate) fn print_data(data: &[u8]) -> io::Result<()> {
    if io::stdout().is_terminal() { print(&String::from_utf8_lossy(data)) } else { print_bytes(data) }
}

fn print_bytes(bytes: &[u8]) -> io::Result<()> {
    write("", Vec::new());
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
