//! What the tests share. A test starts with `use crate::harness::*`; `smoke.rs` is a whole example.
//!
//! - [`Project`] is a temporary folder with a `muster.toml`, and runs `muster` commands in it.
//! - [`Cluster`] is NATS, coordinators and workers for a project, and [`Api`] is a coordinator's client.
//! - [`Terminal`] runs a command on a pseudo-terminal, and keeps its screen.
//! - [`MockModel`] and [`ToolServer`] answer from scripts, and record what they were asked.
//!
//! A failed test prints the end of each process's output. No process or file outlives its test, even a killed one.

mod api;
mod cluster;
mod host;
mod nats;
pub(crate) mod packages;
mod process;
mod project;
mod roster;
pub(crate) mod shop;
mod terminal;
mod tools;

pub(crate) use std::time::{Duration, Instant};

pub(crate) use muster_mock_model::{Gate, MockModel, Reply};
pub(crate) use muster_proto::api::{Goal, Status, TaskState};
pub(crate) use muster_proto::{RequestKind, StopReason};
pub(crate) use reqwest::Method;
pub(crate) use rustix::process::Signal;
pub(crate) use serde_json::{Value, json};

pub(crate) use api::{Api, Response};
pub(crate) use cluster::Cluster;
pub(crate) use host::{Host, free_port};
pub(crate) use nats::Nats;
pub(crate) use process::{Janitor, Output, Process};
pub(crate) use project::{Project, TOKEN, nats_server};
pub(crate) use terminal::Terminal;
pub(crate) use tools::{ToolCall, ToolGate, ToolReply, ToolServer};

/// How long anything may take, on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Asks until `probe` gives a value: `eventually("a task", async || tasks().await.pop()).await`.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
}

/// Asks until `holds` is true.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// Prints even if the test passes.
#[allow(clippy::explicit_write, reason = "the test runner captures `eprintln!`")]
pub(crate) fn notice(text: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "{text}").unwrap();
}
