//! Child processes, and their end.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::Value;

use super::{eventually, until};

/// Runs a shell script when it is dropped, or when the test process dies in any way. It leads a process group.
pub(crate) struct Janitor(Child);

impl Janitor {
    pub(crate) fn new(script: &str, arguments: &[&str]) -> Self {
        let script = format!("trap '' HUP INT TERM; read -r _; {script}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, "janitor"]).args(arguments).process_group(0);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub(super) fn group(&self) -> i32 {
        self.0.id() as i32
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}

/// A child whose output goes to files, which span its restarts. Dropping it kills it.
pub(crate) struct Process {
    command: Command,
    child: Child,
    logs: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Output {
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

pub(super) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Process {
    pub(super) fn start(mut command: Command, logs: PathBuf) -> Self {
        let log = |stream| File::options().create(true).append(true).open(logs.with_extension(stream)).unwrap();
        let child = command.stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap();
        Self { command, child, logs }
    }

    /// Writes to its input, if the command was given `Stdio::piped()`.
    pub(crate) fn type_in(&mut self, text: &str) {
        std::io::Write::write_all(self.child.stdin.as_mut().unwrap(), text.as_bytes()).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has exited", self.logs.display());
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// All its threads have stopped when this returns. The signal alone lets them run on for a moment.
    pub(crate) fn freeze(&mut self) {
        self.signal(Signal::STOP);
        let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), until).unwrap();
    }

    pub(crate) fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    /// `kill -9`. It has exited when this returns.
    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// SIGTERM, and the wait for its exit.
    pub(crate) async fn terminate(&mut self) -> Output {
        self.signal(Signal::TERM);
        self.finish().await
    }

    /// Kills it if it runs, and starts the same command again.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }

    /// Closes its input, and waits for its exit.
    pub(crate) async fn finish(&mut self) -> Output {
        drop(self.child.stdin.take());
        let what = format!("the exit of {}", self.logs.display());
        let status = eventually(&what, async || self.child.try_wait().unwrap()).await;
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    pub(crate) fn stdout(&self) -> String {
        read_log(&self.logs.with_extension("stdout"))
    }

    pub(crate) fn stderr(&self) -> String {
        read_log(&self.logs.with_extension("stderr"))
    }

    /// Waits until it has printed `text`, on either stream.
    pub(crate) async fn printed(&self, text: &str) {
        until(&format!("{text:?} to be printed"), async || (self.stdout() + &self.stderr()).contains(text)).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
