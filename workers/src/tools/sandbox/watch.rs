//! The limits on all of a call's processes together. Without a cgroup the kernel has none: its limit on processes
//! counts all those of the user, and spares root. So a thread measures them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io};

use muster_config::SandboxSettings;
use muster_proto::{Failure, WorkspaceFile};
use rustix::process::{Pid, Signal, kill_process_group};

use super::confine::refusal;
use crate::tools::scratch::{Scratch, most_entries};

const EVERY: Duration = Duration::from_millis(10);
const DISK_EVERY: Duration = Duration::from_millis(100);
/// A killed process dies once it is next scheduled, and the code has the lowest priority.
const DYING: Duration = Duration::from_secs(10);

/// Dropping it ends the watch.
pub(super) struct Watch {
    group: Pid,
    breaches: tokio::sync::mpsc::UnboundedReceiver<String>,
    guards: Vec<(mpsc::Sender<()>, JoinHandle<()>)>,
}

#[derive(Default)]
struct Use {
    threads: u64,
    living: u64,
    memory_bytes: u64,
}

impl Watch {
    pub(super) fn start(
        group: Option<Pid>,
        limits: &SandboxSettings,
        scratch: Arc<Scratch>,
        workspace: &[WorkspaceFile],
    ) -> Result<Self, Failure> {
        let group = group.filter(|group| measure(*group, 1).is_ok_and(|used| used.threads > 0));
        let group = group.ok_or_else(|| refusal("/proc does not show its processes"))?;
        let (report, breaches) = tokio::sync::mpsc::unbounded_channel();
        let guard = |every, mut check: Box<dyn FnMut() -> Result<(), String> + Send>| {
            let ((stop, stopped), report) = (mpsc::channel(), report.clone());
            let guard = move || {
                while stopped.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                    if let Err(breach) = check() {
                        let _ = (report.send(breach), kill_process_group(group, Signal::KILL));
                        return;
                    }
                }
            };
            std::thread::Builder::new().spawn(guard).map(|thread| (stop, thread)).map_err(refusal)
        };
        // Two threads, so that a slow walk gives a fork bomb no time.
        let guards = vec![
            guard(EVERY, Box::new(processes(group, limits)))?,
            guard(DISK_EVERY, Box::new(disk(group, scratch, workspace, limits.disk_bytes)))?,
        ];
        Ok(Self { group, breaches, guards })
    }

    pub(super) async fn breach(&mut self) -> String {
        self.breaches.recv().await.unwrap_or_else(|| "the watch on the code failed".to_owned())
    }

    /// For when the group has been killed. Blocks until it is gone, and gives a breach that was not yet told.
    pub(super) fn end(mut self) -> Result<(), String> {
        for (stop, thread) in self.guards {
            drop(stop);
            let _ = thread.join();
        }
        let began = Instant::now();
        while measure(self.group, u64::MAX).is_ok_and(|used| used.living > 0) && began.elapsed() < DYING {
            std::thread::sleep(EVERY);
        }
        self.breaches.try_recv().map_or(Ok(()), Err)
    }
}

fn processes(group: Pid, limits: &SandboxSettings) -> impl FnMut() -> Result<(), String> + use<> {
    let (most, memory_bytes, mut was_over) = (limits.processes, limits.memory_bytes, false);
    move || {
        let used = measure(group, most).map_err(|error| format!("the code could not be watched: {error}"))?;
        // A child that is about to start a program shows all its parent's memory for a moment.
        let is_over = used.memory_bytes > memory_bytes;
        let stays_over = std::mem::replace(&mut was_over, is_over) && is_over;
        if used.threads > most {
            Err(format!("the code went over its limit of {most} processes and threads"))
        } else if stays_over {
            Err(format!("the code went over its limit of {} MiB of memory", memory_bytes >> 20))
        } else {
            Ok(())
        }
    }
}

fn disk(
    group: Pid,
    scratch: Arc<Scratch>,
    before: &[WorkspaceFile],
    more: u64,
) -> impl FnMut() -> Result<(), String> + use<> {
    let most_bytes = more + before.iter().map(|file| file.content.len() as u64).sum::<u64>();
    let most = most_entries(before);
    move || match scratch.walk("", most) {
        tree if tree.is_cut => Err("the code made too many files, or folders too deep".to_owned()),
        tree if tree.entries.iter().map(|entry| entry.size).sum::<u64>() + nameless_bytes(group) > most_bytes => {
            Err(format!("the code went over its limit of {} MiB of disk", more >> 20))
        }
        _ => Ok(()),
    }
}

/// Temporary files are often removed as soon as they are open.
fn nameless_bytes(group: Pid) -> u64 {
    let descriptors = members(group).into_iter().flatten().filter_map(|process| fs::read_dir(process.join("fd")).ok());
    let files = descriptors.flatten().flatten().filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
    let nameless = files.filter(|file| file.nlink() == 0).map(|file| (file.ino(), file.len()));
    nameless.collect::<BTreeMap<_, _>>().into_values().sum()
}

/// Their folders in `/proc`.
fn members(group: Pid) -> io::Result<impl Iterator<Item = PathBuf>> {
    let is_member = move |process: &fs::DirEntry| {
        process.file_name().to_str().and_then(|name| name.parse().ok()).is_some_and(|id| is_in(group, id))
    };
    Ok(fs::read_dir("/proc")?.flatten().filter(is_member).map(|process| process.path()))
}

/// Stops once it has counted more than `most` threads.
fn measure(group: Pid, most: u64) -> io::Result<Use> {
    let mut used = Use::default();
    for process in members(group)? {
        // The first thread may have ended, and then tells nothing of the memory.
        let mut memory_kib = None;
        for thread in fs::read_dir(process.join("task")).into_iter().flatten().flatten() {
            used.threads += 1;
            memory_kib = memory_kib.or_else(|| own_memory_kib(&fs::read(thread.path().join("status")).ok()?));
            if used.threads > most {
                return Ok(used);
            }
        }
        used.living += u64::from(memory_kib.is_some());
        used.memory_bytes += memory_kib.unwrap_or_default() << 10;
    }
    Ok(used)
}

#[allow(unsafe_code, reason = "rustix's `getpgid` must not meet a kernel thread, whose group is 0")]
fn is_in(group: Pid, process: i32) -> bool {
    // SAFETY: it takes and gives a number.
    unsafe { libc::getpgid(process) == group.as_raw_pid() }
}

/// Without the pages of files, which the kernel can take back. Nothing if the thread has ended.
fn own_memory_kib(status: &[u8]) -> Option<u64> {
    let status = String::from_utf8_lossy(status);
    let kib = |rest: &str| rest.strip_suffix("kB")?.trim().parse::<u64>().ok();
    let field = |name: &str| status.lines().find_map(|line| kib(line.strip_prefix(name)?));
    ["RssAnon:", "RssShmem:", "VmPTE:", "VmSwap:"].into_iter().map(field).sum::<Option<u64>>()
}
