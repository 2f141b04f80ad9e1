//! A command on a pseudo-terminal of its own, and what a person would see there.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Host, Project, eventually, until};

/// Dropping it kills the command, and so does the death of the test, which hangs up.
pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    written: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    pub(crate) const CTRL_C: &str = "\x03";
    pub(crate) const CTRL_D: &str = "\x04";

    /// Runs `muster ARGUMENTS`.
    pub(crate) fn open(project: &Project, arguments: &[&str]) -> Self {
        Self::shell(project, r#"exec "$0" "$@""#, arguments)
    }

    /// Runs a shell script, in which `$0` is `muster`.
    pub(crate) fn shell(project: &Project, script: &str, arguments: &[&str]) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let stream = || device.try_clone().unwrap();
        let start = ["--ctty", "sh", "-c", script, env!("CARGO_BIN_EXE_muster")];
        let mut command = project.command(&Host::LOCAL, "setsid", &start);
        command.args(arguments).env("TERM", "xterm").stdin(stream()).stdout(stream()).stderr(stream());
        let (keyboard, written) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, kept) = (keyboard.try_clone().unwrap(), written.clone());
        let reader = std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                kept.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { child: command.spawn().unwrap(), keyboard, written, reader }
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the cursor is after `prompt`, types a line, and waits for its echo.
    pub(crate) async fn answer(&mut self, prompt: &str, line: &str) {
        until(&format!("the prompt {prompt:?}"), async || self.screen().ends_with(prompt)).await;
        let before = self.written.lock().unwrap().len();
        self.press(&format!("{line}\n"));
        until("the echo", async || self.written.lock().unwrap()[before..].contains(&b'\n')).await;
    }

    /// Waits until `text` is on the screen, and gives the screen.
    pub(crate) async fn shows(&self, text: &str) -> String {
        let what = format!("{text:?} on the screen");
        eventually(&what, async || Some(self.screen()).filter(|screen| screen.contains(text))).await
    }

    /// Waits for the exit status, and gives the last screen with it.
    pub(crate) async fn finish(&mut self) -> (Option<i32>, String) {
        let status = eventually("the exit", async || self.child.try_wait().unwrap()).await;
        until("the last output", async || self.reader.is_finished()).await;
        (status.code(), self.screen())
    }

    /// With what has scrolled away. It panics at any control but colours and the wiping of whole rows.
    pub(crate) fn screen(&self) -> String {
        let written = String::from_utf8_lossy(&self.written.lock().unwrap()).into_owned();
        let (mut rows, mut letters) = (vec![String::new()], written.chars());
        while let Some(letter) = letters.next() {
            match letter {
                '\n' => rows.push(String::new()),
                '\r' => {}
                '\x1b' => {
                    let rest = letters.as_str();
                    let Some(end) = rest.find(|letter: char| letter.is_ascii_alphabetic()) else { break };
                    match (rest[..end].strip_prefix('['), &rest[end..=end]) {
                        (Some(_), "m") | (Some(""), "J") => {}
                        (Some(up), "A") => {
                            rows.truncate(rows.len() - up.parse::<usize>().unwrap());
                            rows.last_mut().unwrap().clear();
                        }
                        _ => panic!("the terminal was sent {:?}", &rest[..=end]),
                    }
                    letters = rest[end + 1..].chars();
                }
                _ if letter.is_control() && letter != '\t' => panic!("the terminal was sent {letter:?}"),
                _ => rows.last_mut().unwrap().push(letter),
            }
        }
        rows.join("\n")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let written = self.written.lock().unwrap();
            let end = String::from_utf8_lossy(&written[written.len().saturating_sub(3000)..]);
            eprintln!("---- terminal\n{}", end.replace('\x1b', "^["));
        }
    }
}
