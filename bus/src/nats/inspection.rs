//! What a client can find out about the server, and about its own rights there.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

use super::streams::DURABLE;
use super::{Nats, Permissions};
use crate::StoreError;

/// The server says what it refuses at once, but not in answer to anything.
const REFUSAL_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Inspection {
    /// Of the stream that has the fewest.
    pub replicas: usize,
    /// The servers that are down or behind.
    pub lagging: BTreeSet<String>,
    pub stored_bytes: u64,
    /// The account's limit, if it has one.
    pub most_bytes: Option<u64>,
}

impl Nats {
    pub fn server_version(&self) -> String {
        self.client.server_info().version
    }

    pub fn is_clustered(&self) -> bool {
        self.client.server_info().cluster.is_some()
    }

    pub fn requires_tls(&self) -> bool {
        self.client.server_info().tls_required
    }

    /// For a coordinator, once the store is open.
    pub async fn inspect(&self) -> Result<Inspection, StoreError> {
        let ask = async |call| self.api(call, json!({})).await.map_err(|fault| self.unavailable(fault.description));
        let account = ask("INFO".to_owned()).await?;
        let mut found = Inspection {
            replicas: usize::MAX,
            stored_bytes: account["storage"].as_u64().unwrap_or(0),
            most_bytes: account["limits"]["max_storage"].as_u64(),
            ..Inspection::default()
        };
        for kind in DURABLE {
            let info = ask(format!("STREAM.INFO.{}", self.stream_of(kind))).await?;
            found.replicas = found.replicas.min(info["config"]["num_replicas"].as_u64().unwrap_or(1) as usize);
            let peers = info["cluster"]["replicas"].as_array().into_iter().flatten();
            let is_lagging = |peer: &&Value| {
                peer["offline"] == true || (peer["current"] != true && peer["lag"].as_u64() > Some(1000))
            };
            found.lagging.extend(peers.filter(is_lagging).filter_map(|peer| peer["name"].as_str()).map(str::to_owned));
        }
        Ok(found)
    }

    /// Tries each right that a worker of `pools` needs, with empty messages. Gives the server's refusals.
    pub async fn missing_rights(&self, pools: &[String]) -> BTreeSet<String> {
        let Permissions { publish, subscribe, .. } = Permissions::of_worker(&self.namespace, pools);
        let sample = |pattern: &String| pattern.replace(['*', '>'], "doctor");
        for subject in subscribe.allow.iter().map(sample) {
            let _ = self.client.subscribe(subject).await;
        }
        publish.allow.iter().for_each(|pattern| self.outbox.send(sample(pattern).into(), None, Bytes::new()));
        tokio::time::sleep(REFUSAL_TIME).await;
        self.refusals()
    }

    pub async fn can_read_journals(&self) -> bool {
        let read = self.client.request(format!("$JS.API.DIRECT.GET.{}", self.stream_of("goals")), Bytes::new());
        tokio::time::timeout(REFUSAL_TIME, read).await.is_ok()
    }

    pub(super) fn refusals(&self) -> BTreeSet<String> {
        self.signs.refusals.lock().map(|refusals| refusals.clone()).unwrap_or_default()
    }
}
