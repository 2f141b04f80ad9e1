//! Real NATS servers.

use std::path::PathBuf;

use async_nats::ConnectOptions;
use serde_json::Value;

use super::project::nats_server;
use super::{Duration, Host, Process, Project, eventually, until};

pub(crate) struct Nats {
    pub(crate) nodes: Vec<Process>,
    /// Where each node takes clients.
    pub(crate) urls: Vec<String>,
    /// Where each node keeps its data.
    pub(crate) stores: Vec<PathBuf>,
    /// How the test itself connects.
    sign_in: Box<dyn Fn() -> ConnectOptions + Send + Sync>,
}

impl Nats {
    /// One node, or a cluster of three.
    pub(crate) async fn start(project: &Project, nodes: usize) -> Self {
        Self::start_on(project, &vec![Host::LOCAL; nodes], "").await
    }

    /// `settings` are more lines for each node's configuration. Node N stores in the project's scratch `nats-N`.
    pub(crate) async fn start_on(project: &Project, hosts: &[Host], settings: &str) -> Self {
        Self::start_secured(project, hosts, settings, ConnectOptions::new).await
    }

    pub(crate) async fn start_secured(
        project: &Project,
        hosts: &[Host],
        settings: &str,
        sign_in: impl Fn() -> ConnectOptions + Send + Sync + 'static,
    ) -> Self {
        let peers: Vec<String> = hosts.iter().map(Host::free_address).collect();
        let routes: Vec<String> = peers.iter().map(|peer| format!("nats://{peer}")).collect();
        let mut nats = Self { nodes: Vec::new(), urls: Vec::new(), stores: Vec::new(), sign_in: Box::new(sign_in) };
        for (number, (host, peer)) in hosts.iter().zip(&peers).enumerate() {
            let (name, listen) = (format!("nats-{number}"), host.free_address());
            let (store, file) = (project.scratch(&name), project.scratch(&format!("{name}.conf")));
            let mut config = format!("server_name: {name}\nlisten: {listen:?}\n{settings}\n");
            config += &format!("jetstream {{ store_dir: {store:?}, sync_interval: always }}\n");
            if hosts.len() > 1 {
                config += &format!("cluster {{ name: test, listen: {peer:?}, routes: {routes:?} }}\n");
            }
            std::fs::write(&file, config).unwrap();
            let command = project.command(host, nats_server(), &["-c", file.to_str().unwrap()]);
            nats.nodes.push(project.spawn_as(&name, command));
            nats.urls.push(format!("nats://{listen}"));
            nats.stores.push(store);
        }
        nats.ready().await;
        nats
    }

    /// For `--nats`.
    pub(crate) fn url(&self) -> String {
        self.urls.join(",")
    }

    pub(crate) async fn client(&self) -> async_nats::Client {
        let options = || (self.sign_in)().request_timeout(Some(Duration::from_secs(2)));
        eventually("NATS to listen", async || options().connect(&self.urls).await.ok()).await
    }

    /// Calls `$JS.API.CALL` until something answers. An error is an answer too.
    pub(crate) async fn jetstream(&self, call: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        eventually(call, async || {
            let answer = self.client().await.request(format!("$JS.API.{call}"), body.clone().into()).await.ok()?;
            serde_json::from_slice(&answer.payload).ok()
        })
        .await
    }

    /// Where to publish, for a message to be stored under `subject`.
    pub(crate) async fn entrance(&self, subject: &str) -> String {
        let [namespace, kind, rest] = subject.splitn(3, '.').collect::<Vec<_>>()[..] else { panic!("{subject}") };
        let info = self.jetstream(&format!("STREAM.INFO.{namespace}_{kind}"), Value::Null).await;
        info["config"]["subjects"][0].as_str().map_or_else(|| subject.to_owned(), |all| all.replace('>', rest))
    }

    pub(crate) async fn ready(&self) {
        until("JetStream", async || self.jetstream("INFO", Value::Null).await["error"].is_null()).await;
    }

    /// Kills every node, and starts it again on its data.
    pub(crate) async fn restart(&mut self) {
        self.nodes.iter_mut().for_each(Process::kill);
        self.nodes.iter_mut().for_each(Process::restart);
        self.ready().await;
    }

    /// [`Self::stored`], once every goal is in its own subject and the coordinators' logs hold only empty batches.
    pub(crate) async fn copied(&self) -> Vec<(String, Vec<u8>)> {
        const EMPTY_BATCH_BYTES: usize = 12;
        let is_in_a_log = |(subject, payload): &(String, Vec<u8>)| {
            subject.starts_with("muster.log.") && payload.len() > EMPTY_BATCH_BYTES
        };
        until("the logs to be trimmed", async || !self.stored().await.iter().any(is_in_a_log)).await;
        self.stored().await
    }

    /// The subject and payload of every message in every stream.
    pub(crate) async fn stored(&self) -> Vec<(String, Vec<u8>)> {
        let jetstream = async_nats::jetstream::new(self.client().await);
        let mut stored = Vec::new();
        for name in self.jetstream("STREAM.NAMES", Value::Null).await["streams"].as_array().unwrap() {
            let stream = jetstream.get_stream(name.as_str().unwrap()).await.unwrap();
            let mut next = 1;
            loop {
                match stream.get_first_raw_message_by_subject(">", next).await {
                    Ok(message) => {
                        next = message.sequence + 1;
                        stored.push((message.subject.to_string(), expanded(&message.payload)));
                    }
                    Err(error)
                        if error.kind() == async_nats::jetstream::stream::RawMessageErrorKind::NoMessageFound =>
                    {
                        break;
                    }
                    Err(error) => panic!("reading {name}: {error}"),
                }
            }
        }
        stored
    }
}

fn expanded(payload: &[u8]) -> Vec<u8> {
    match payload.strip_prefix(b"MSTZ\x01") {
        Some(compressed) => [b"MSTR\x01", &zstd::decode_all(compressed).unwrap()[..]].concat(),
        None => payload.to_vec(),
    }
}
