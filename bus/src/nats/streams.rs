//! The streams that hold Muster's state.
//!
//! NATS checks no permission on a reply subject, so a worker could have the server answer it on any subject that it can
//! name. A durable stream therefore listens under a random token, which it drops, and which only its settings reveal.

use std::time::Duration;

use muster_proto::FORMAT_VERSION;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::storage::{ApiError, STREAM_NOT_FOUND};
use super::{ConnectError, Nats};
use crate::{Backoff, envelope};

pub(super) const TASKS: &str = "tasks";
const FORMAT_KEY: &str = "muster.format";
const NANOS_A_DAY: u64 = 24 * 60 * 60 * 1_000_000_000;
pub(super) const DURABLE: [&str; 8] = ["log", "goals", "index", "tallies", "meta", "blobs", "uploads", "memories"];
/// A cluster that has just started needs some seconds to elect its leaders.
const PATIENCE_AT_START: Duration = Duration::from_secs(30);

impl Nats {
    /// The stream that holds `subject`.
    pub(super) fn stream_of(&self, subject: &str) -> String {
        format!("{}_{}", self.namespace, subject.split('.').next().unwrap_or_default())
    }

    /// Makes the streams that are missing. If any is of a newer format, nothing is touched.
    pub async fn open_store(&mut self) -> Result<(), ConnectError> {
        let (mut backoff, deadline) = (Backoff::default(), Instant::now() + PATIENCE_AT_START);
        loop {
            match self.try_open_store().await {
                Ok(opened) => return opened,
                Err(_) if let Some(refusal) = self.refusals().pop_first() => {
                    return Err(ConnectError(format!(
                        "NATS refuses what a coordinator needs ({refusal}): give it the rights that `muster permissions` prints."
                    )));
                }
                Err(fault) if fault.is_passing() && Instant::now() < deadline => backoff.wait().await,
                Err(fault) => {
                    return Err(ConnectError(format!(
                        "JetStream cannot hold Muster's streams: {}.",
                        fault.description
                    )));
                }
            }
        }
    }

    async fn try_open_store(&mut self) -> Result<Result<(), ConnectError>, ApiError> {
        let infos = futures_util::future::join_all(
            DURABLE.map(|kind| self.api(format!("STREAM.INFO.{}", self.stream_of(kind)), json!({}))),
        );
        let mut missing = Vec::new();
        for (kind, info) in DURABLE.into_iter().zip(infos.await) {
            let config = match info {
                Ok(info) => info["config"].clone(),
                Err(fault) if fault.err_code == STREAM_NOT_FOUND => {
                    missing.push(kind);
                    continue;
                }
                Err(fault) => return Err(fault),
            };
            let name = self.stream_of(kind);
            match config["metadata"][FORMAT_KEY].as_str() {
                Some(format) if format == FORMAT_VERSION.to_string() => {}
                Some(format) => {
                    return Ok(Err(ConnectError(format!("The stream `{name}` {}.", envelope::newer_format(format)))));
                }
                None => {
                    return Ok(Err(ConnectError(format!(
                        "The stream `{name}` is not Muster's: choose another --namespace."
                    ))));
                }
            }
            self.replicas = config["num_replicas"].as_u64().unwrap_or(1) as usize;
            self.note_entrance(kind, &config);
        }
        let made = futures_util::future::try_join_all(missing.iter().map(|kind| self.create_stream(kind))).await?;
        missing.into_iter().zip(made).for_each(|(kind, info)| self.note_entrance(kind, &info["config"]));
        Ok(Ok(()))
    }

    fn note_entrance(&mut self, kind: &'static str, config: &Value) {
        self.entrances
            .insert(kind, config["subjects"][0].as_str().unwrap_or_default().trim_end_matches('>').to_owned());
    }

    pub(super) async fn create_stream(&self, kind: &str) -> Result<Value, ApiError> {
        let name = self.stream_of(kind);
        let mut config = json!({
            "name": name,
            "subjects": [self.absolute(&format!("{kind}.>"))],
            "storage": "file",
            "num_replicas": self.replicas,
            "allow_direct": true,
            "metadata": {FORMAT_KEY: FORMAT_VERSION.to_string()},
        });
        if kind != TASKS {
            let entrance = self.absolute(&format!("{kind}.{:024x}.>", rand::random::<u128>() >> 32));
            config["subject_transform"] = json!({"src": entrance, "dest": config["subjects"][0]});
            config["subjects"] = json!([entrance]);
            (config["allow_rollup_hdrs"], config["allow_msg_ttl"]) = (true.into(), true.into());
        }
        match kind {
            "index" | "tallies" | "memories" => config["max_msgs_per_subject"] = 1.into(),
            "uploads" => config["max_age"] = NANOS_A_DAY.into(),
            // The journal knows every task, so the queue can be lost.
            TASKS => (config["storage"], config["retention"]) = ("memory".into(), "workqueue".into()),
            _ => {}
        }
        self.api(format!("STREAM.CREATE.{name}"), config).await
    }
}
