//! A server that is a child process.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared, maybe_done};
use muster_proto::Failure;
use muster_proto::limits::MAX_VALUE_BYTES;
use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::super::command::Command;
use super::super::process::{Printed, Process, read_end};
use super::super::with_words;

/// On stdout, between two answers. Each line costs a parse.
const MOST_LINES: usize = 100_000;
/// Time for a process that has closed its output to exit, and for its last words to arrive.
const LAST_WORDS_TIME: Duration = Duration::from_millis(500);

type Pipes = AsyncRwTransport<RoleClient, Metered<ChildStdout>, ChildStdin>;

/// Dropping it kills the process.
pub(super) struct Child {
    meter: Arc<Meter>,
    /// How it ended, with the end of its stderr.
    ending: Shared<BoxFuture<'static, String>>,
    _stop_on_drop: DropGuard,
}

/// What the server has printed since its last answer.
#[derive(Default)]
struct Meter {
    stdout_bytes: AtomicUsize,
    stderr_bytes: AtomicUsize,
    lines: AtomicUsize,
    excess: OnceLock<String>,
    stop: CancellationToken,
}

pub(super) struct Metered<R> {
    pipe: R,
    is_stdout: bool,
    meter: Arc<Meter>,
}

impl Child {
    pub(super) async fn start(command: &Arc<Command>) -> Result<(Self, Pipes), Failure> {
        // It has no folder of its own to be removed.
        let started = Process::start(&mut command.bare(), Path::new(""));
        let mut process = started.map_err(|error| command.cannot_start(&error))?;
        let (stdin, stdout, stderr) = process.pipes().await?;
        let meter = Arc::new(Meter::default());
        let stdout = Metered { pipe: stdout, is_stdout: true, meter: meter.clone() };
        let stderr = Metered { pipe: stderr, is_stdout: false, meter: meter.clone() };
        let ending = tokio::spawn(supervise(process, stderr, meter.clone(), command.clone()));
        let child = Self {
            ending: ending.map(Result::unwrap_or_default).boxed().shared(),
            _stop_on_drop: meter.stop.clone().drop_guard(),
            meter,
        };
        // The meter is the limit. rmcp's own would skip an endless line for ever.
        Ok((child, AsyncRwTransport::new(stdout, stdin).with_max_line_length(usize::MAX)))
    }

    pub(super) fn has_answered(&self) {
        for count in [&self.meter.stdout_bytes, &self.meter.stderr_bytes, &self.meter.lines] {
            count.store(0, Relaxed);
        }
    }

    /// Kills it if it still runs, and says how it ended.
    pub(super) async fn stop(&self) -> String {
        self.meter.stop.cancel();
        self.ending.clone().await
    }
}

async fn supervise(
    mut process: Process,
    stderr: impl AsyncRead + Unpin,
    meter: Arc<Meter>,
    command: Arc<Command>,
) -> String {
    let mut printed = Printed::default();
    let watch = async {
        meter.stop.cancelled().await;
        sleep(LAST_WORDS_TIME).await;
    };
    let status = {
        let mut read = std::pin::pin!(maybe_done(read_end(stderr, &mut printed.stderr)));
        let status = tokio::select! {
            status = process.wait() => status.ok(),
            () = watch => None,
            never = async { (&mut read).await; std::future::pending().await } => never,
        };
        drop(process);
        let _ = timeout(LAST_WORDS_TIME, read).await;
        status
    };
    let how = match (meter.excess.get(), status) {
        (Some(excess), _) => format!("it was stopped, as it printed over {excess} without an answer"),
        (None, Some(status)) => format!("it ended ({status})"),
        (None, None) => "it was stopped".to_owned(),
    };
    with_words(how, &command.last_words(&printed))
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.pipe).poll_read(context, buffer))?;
        let (read, meter) = (&buffer.filled()[before..], &self.meter);
        let add = |count: &AtomicUsize, more: usize| count.fetch_add(more, Relaxed) + more;
        let (bytes, stream) =
            if self.is_stdout { (&meter.stdout_bytes, "stdout") } else { (&meter.stderr_bytes, "stderr") };
        let lines = || if read.contains(&b'\n') { read.iter().filter(|&&byte| byte == b'\n').count() } else { 0 };
        let excess = if add(bytes, read.len()) > MAX_VALUE_BYTES {
            format!("{} MiB on {stream}", MAX_VALUE_BYTES >> 20)
        } else if self.is_stdout && add(&meter.lines, lines()) > MOST_LINES {
            format!("{MOST_LINES} lines on stdout")
        } else {
            return Poll::Ready(Ok(()));
        };
        meter.excess.get_or_init(|| excess);
        meter.stop.cancel();
        buffer.set_filled(before);
        Poll::Ready(Err(io::ErrorKind::FileTooLarge.into()))
    }
}
