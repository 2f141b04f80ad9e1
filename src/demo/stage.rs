//! The demo's folder and processes, none of which outlives it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_local::LocalNats;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::args::{DEFAULT_NAMESPACE, DEFAULT_OPEN_GOALS, Options};
use crate::client::{Client, Need, Server};
use crate::host::{ApiPlan, Host, Plan, Purpose};
use crate::project;
use crate::terminal::screen::{Tone, say};

const WORKERS: usize = 2;
/// Few, so that even a handful of files are shared between the workers.
const SLOTS: &str = "2";
const PARTING_TIME: Duration = Duration::from_secs(2);
/// Its input closes however Muster ends. A server that is still dying may write once more.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }; kill -9 0"#;

/// A temporary folder, and a process group. A shell clears both away, even after `kill -9`.
pub(super) struct Folder {
    path: PathBuf,
    janitor: std::process::Child,
}

impl Folder {
    pub(super) fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("muster-demo-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir().context("Cannot make a temporary folder")?;
        let mut janitor = std::process::Command::new("/bin/sh");
        janitor.args(["-c", JANITOR, "janitor"]).arg(folder.path()).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { path: folder.keep(), janitor })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.janitor.wait();
    }
}

/// NATS and the workers as processes of their own, and a coordinator in this one.
pub(super) struct Stage {
    pub(super) client: Client,
    workers: Vec<Child>,
    coordinator: Host,
    nats: LocalNats,
}

impl Stage {
    pub(super) async fn start(folder: &Folder, options: &Options) -> Result<Self> {
        let data = folder.path.join("data");
        let nats = LocalNats::start_or_join(&data).await?;
        // Whatever deployment the user's settings point to, the demo keeps out of it.
        let options = Options {
            config: Some(folder.path.join(muster_config::FILE_NAME)),
            data_dir: Some(data),
            nats: Some(nats.url().to_owned()),
            namespace: DEFAULT_NAMESPACE.to_owned(),
            url: None,
            base_url: None,
            model: None,
            ..options.clone()
        };
        let api = ApiPlan { listen: None, most_open_goals: DEFAULT_OPEN_GOALS, purpose: Purpose::Service };
        let plan = Plan { config: project::load(&options)?, api: Some(api), work: None };
        let coordinator = Host::start(&options, plan).await?;
        let workers =
            futures_util::future::try_join_all((0..WORKERS).map(|_| start_worker(folder, nats.url()))).await?;
        Ok(Self { client: Client::new(Server::new(&options, Need::Records)), workers, coordinator, nats })
    }

    pub(super) fn dashboard_link(&self) -> Option<String> {
        self.coordinator.dashboard_link()
    }

    /// In good order, so that each process sends its last spans.
    pub(super) async fn stop(mut self) {
        for pid in self.workers.iter().filter_map(|worker| Pid::from_raw(worker.id()?.cast_signed())) {
            let _ = kill_process(pid, Signal::TERM);
        }
        for worker in &mut self.workers {
            let _ = timeout(PARTING_TIME, worker.wait()).await;
        }
        self.coordinator.stop(Duration::ZERO).await;
        self.nats.stop().await;
    }
}

/// Returns once the worker is ready.
async fn start_worker(folder: &Folder, nats: &str) -> Result<Child> {
    let is_musters = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"MUSTER_");
    let mut worker = Command::new(std::env::current_exe()?)
        .args(["worker", "--slots", SLOTS, "--drain-timeout", "1s"])
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !is_musters(name)))
        .envs([("MUSTER_NATS", nats), ("MUSTER_LOG", "error")])
        .env("TMPDIR", &folder.path)
        .current_dir(&folder.path)
        .process_group(folder.janitor.id().cast_signed())
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("Cannot start a worker")?;
    let mut log = BufReader::new(worker.stderr.take().context("A worker has no log")?).lines();
    while let Some(line) = log.next_line().await? {
        if line.starts_with("ready:") {
            tokio::spawn(async move {
                while let Ok(Some(line)) = log.next_line().await {
                    say(Tone::Faint, &line);
                }
            });
            return Ok(worker);
        }
        say(Tone::Faint, &line);
    }
    bail!("A worker stopped before it was ready.")
}
