//! Runs one process, and leaves none of its group behind.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::future::{FusedFuture, FutureExt};
use muster_proto::Failure;
use muster_proto::limits::MAX_VALUE_BYTES;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::{UNREDACTED_BYTES, timed_out, too_large, uncertain};

/// How long output may go on after the process has exited: time for a `tee` to finish, but not for a server.
const LINGER: Duration = Duration::from_millis(500);
/// Leads the command's group. Its input closes only when the worker dies, since the worker kills it first on every
/// other path. It is told the command's id because some programs, such as `timeout`, move to a group of their own.
const WATCHDOG: &str = r#"read -r id && { read -r never; kill -s KILL -- "-$id"; }; rm -rf -- "$1"; kill -s KILL 0"#;

pub(super) struct Process {
    child: Child,
    watchdog: Option<Child>,
    /// The watchdog's, and the one that the child may lead.
    groups: [Option<Pid>; 2],
    /// For each of stdout and stderr.
    most_printed: Option<usize>,
}

#[derive(Default)]
pub(super) struct Printed {
    pub(super) stdout: Vec<u8>,
    /// Only its end.
    pub(super) stderr: Vec<u8>,
}

impl Process {
    /// If the worker is killed, the process's group is killed too, and `scratch` is removed.
    pub(super) fn start(command: &mut Command, scratch: &Path) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // It starts first, so that there is no moment when the command is unwatched.
        let watchdog = watch(scratch);
        let group = watchdog.as_ref().and_then(id);
        let child = command.process_group(Pid::as_raw(group)).kill_on_drop(true).spawn()?;
        Ok(Self { groups: [group, id(&child)], child, watchdog, most_printed: None })
    }

    #[cfg(target_os = "linux")]
    pub(super) fn id(&self) -> Option<Pid> {
        id(&self.child)
    }

    #[cfg(target_os = "linux")]
    pub(super) fn printing_at_most(mut self, bytes: usize) -> Self {
        self.most_printed = Some(bytes);
        self
    }

    /// It also names the process to the watchdog, so it comes right after the start.
    pub(super) async fn pipes(&mut self) -> Result<(ChildStdin, ChildStdout, ChildStderr), Failure> {
        if let Some(watchdog) = self.watchdog.as_mut().and_then(|watchdog| watchdog.stdin.as_mut()) {
            // It fails if the command has signalled its whole group.
            let _ = watchdog.write_all(format!("{}\n", Pid::as_raw(id(&self.child))).as_bytes()).await;
        }
        match (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((stdin, stdout, stderr)),
            _ => Err(uncertain("the command started without its pipes")),
        }
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Feeds it `input` while reading its output, so that neither side can block the other.
    pub(super) async fn finish(
        mut self,
        input: String,
        timeout: Duration,
        printed: &mut Printed,
    ) -> Result<ExitStatus, Failure> {
        let (mut stdin, stdout, stderr) = self.pipes().await?;
        let feed = async move {
            // A command need not read its arguments.
            let _ = stdin.write_all(input.as_bytes()).await;
            drop((stdin, input));
            std::future::pending().await
        };
        let (most, Printed { stdout: out, stderr: err }) = (self.most_printed, printed);
        let read = async {
            match most {
                Some(most) => tokio::try_join!(read_all(stdout, out, most), read_all(stderr, err, most)),
                None => tokio::try_join!(read_all(stdout, out, MAX_VALUE_BYTES), read_end(stderr, err)),
            }
        };
        let mut read = pin!(read.fuse());
        let status = tokio::select! {
            biased;
            Err(failure) = &mut read => return Err(failure),
            status = self.child.wait() => status.map_err(lost)?,
            () = tokio::time::sleep(timeout) => return Err(timed_out(timeout)),
            never = feed => never,
        };
        if !read.is_terminated() {
            tokio::time::timeout(LINGER, read).await.ok().transpose()?;
        }
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for group in self.groups.into_iter().flatten() {
            // It fails if there is no such group.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn id(process: &Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.try_into().ok()?)
}

/// Where there is no shell, commands still run, without this safeguard.
fn watch(scratch: &Path) -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, "muster-watchdog"]).arg(scratch);
    shell.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(0).kill_on_drop(true).spawn().ok()
}

async fn read_all(pipe: impl AsyncRead + Unpin, all: &mut Vec<u8>, most: usize) -> Result<(), Failure> {
    let mut pipe = pipe.take(most as u64 + 1);
    while pipe.read_buf(all).await.map_err(lost)? > 0 {}
    if all.len() > most { Err(too_large("its output", most)) } else { Ok(()) }
}

pub(super) async fn read_end(mut pipe: impl AsyncRead + Unpin, end: &mut Vec<u8>) -> Result<(), Failure> {
    while pipe.read_buf(end).await.map_err(lost)? > 0 {
        if end.len() > 2 * UNREDACTED_BYTES {
            end.drain(..end.len() - UNREDACTED_BYTES);
        }
    }
    Ok(())
}

fn lost(error: io::Error) -> Failure {
    uncertain(format!("lost track of the command: {error}"))
}
