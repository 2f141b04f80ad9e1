//! The client of the HTTP API, which every command goes through.

mod server;
mod transport;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use muster_proto::api::{
    Answer, Goal, GoalPage, MemoryCount, MemoryPage, NewFork, NewGoal, NewMessage, Task, Text, Upload,
};
use muster_proto::limits::is_name;
use reqwest::Method;
use serde::Serialize;
use sse_stream::SseByteStream;

pub(crate) use server::{Need, Server};
pub(crate) use transport::Refusal;
use transport::{Call, Retries};

use crate::args::Options;
use crate::exit::usage;
use crate::host::new_id;

pub(crate) struct Client {
    server: Arc<Server>,
}

fn about<'a>(method: Method, id: &'a str, rest: &[&'a str]) -> Result<Call<'a>> {
    check_id(id)?;
    Ok(Call::new(method, [&["goals", id], rest].concat()))
}

fn check_id(id: &str) -> Result<()> {
    is_name(id).then_some(()).ok_or_else(|| usage("An id has 1 to 64 letters, digits, `_` and `-`."))
}

fn json(body: &impl Serialize) -> Result<Bytes> {
    Ok(serde_json::to_vec(body)?.into())
}

impl Client {
    pub(crate) fn new(server: Server) -> Self {
        Self { server: Arc::new(server) }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.server.options
    }

    /// Whether the server is in this process, so that goals move only while this command runs.
    pub(crate) async fn is_hosting(&self) -> Result<bool> {
        Ok(self.server.locate().await?.is_own)
    }

    /// Whether the server will still run when other commands have ended.
    pub(crate) async fn is_lasting(&self) -> Result<bool> {
        Ok(self.server.locate().await?.is_lasting)
    }

    /// Stops what this process hosts, once running work is stored.
    pub(crate) async fn close(&self) {
        self.server.close().await;
    }

    /// The id is chosen here, which makes it safe to send again.
    pub(crate) async fn submit(&self, mut goal: NewGoal) -> Result<Goal> {
        goal.id.get_or_insert_with(new_id);
        self.fetch_json(Call::new(Method::POST, vec!["goals"]).with_body(json(&goal)?)).await
    }

    pub(crate) async fn send(&self, id: &str, mut message: NewMessage) -> Result<Goal> {
        message.id.get_or_insert_with(new_id);
        self.fetch_json(about(Method::POST, id, &["messages"])?.with_body(json(&message)?)).await
    }

    pub(crate) async fn answer(&self, id: &str, request: &str, answer: &Answer) -> Result<Goal> {
        check_id(request)?;
        self.fetch_json(about(Method::POST, id, &["requests", request])?.with_body(json(answer)?)).await
    }

    pub(crate) async fn fork(&self, id: &str, mut fork: NewFork) -> Result<Goal> {
        fork.id.get_or_insert_with(new_id);
        self.fetch_json(about(Method::POST, id, &["forks"])?.with_body(json(&fork)?)).await
    }

    /// The address of the server's MCP front, a token for it, and a client. A calling agent gets no rights by chance.
    pub(crate) async fn mcp_front(&self) -> Result<(String, String, reqwest::Client)> {
        self.fetch(Call::new(Method::GET, vec!["project"])).await?;
        let endpoint = self.server.locate().await?;
        let token = crate::host::tokens::of_client()?.unwrap_or_else(|| crate::host::mcp_token(&endpoint.token));
        Ok((format!("{}/mcp", endpoint.url.as_str().trim_end_matches('/')), token, endpoint.http.clone()))
    }

    pub(crate) async fn cancel(&self, id: &str) -> Result<Goal> {
        self.fetch_json(about(Method::POST, id, &["cancel"])?).await
    }

    pub(crate) async fn delete(&self, id: &str) -> Result<()> {
        self.fetch(about(Method::DELETE, id, &[])?).await.map(drop)
    }

    pub(crate) async fn goal(&self, id: &str) -> Result<Goal> {
        self.fetch_json(about(Method::GET, id, &[])?).await
    }

    pub(crate) async fn tasks(&self, id: &str) -> Result<Vec<Task>> {
        self.fetch_json(about(Method::GET, id, &["tasks"])?).await
    }

    pub(crate) async fn result(&self, id: &str, task: u32) -> Result<Bytes> {
        self.fetch(about(Method::GET, id, &["tasks", &task.to_string(), "result"])?).await
    }

    pub(crate) async fn prompt(&self, id: &str, turn: u32) -> Result<Bytes> {
        self.fetch(about(Method::GET, id, &["tasks", &turn.to_string(), "prompt"])?).await
    }

    pub(crate) async fn file(&self, id: &str, name: &str) -> Result<Bytes> {
        self.fetch(about(Method::GET, id, &["files", name])?).await
    }

    pub(crate) async fn export(&self, id: &str) -> Result<Bytes> {
        self.fetch(about(Method::GET, id, &["export"])?).await
    }

    pub(crate) async fn import(&self, export: Bytes) -> Result<Goal> {
        self.fetch_json(Call::new(Method::POST, vec!["imports"]).with_body(export)).await
    }

    pub(crate) async fn memories(&self, cursor: Option<String>) -> Result<MemoryPage> {
        let mut call = Call::new(Method::GET, vec!["memories"]);
        call.query.extend(cursor.map(|cursor| ("cursor", cursor)));
        self.fetch_json(call).await
    }

    pub(crate) async fn restore_memories(&self, page: &MemoryPage) -> Result<MemoryCount> {
        self.fetch_json(Call::new(Method::POST, vec!["memories"]).with_body(json(page)?)).await
    }

    pub(crate) async fn tools(&self) -> Result<Vec<muster_proto::api::Tool>> {
        self.fetch_json(Call::new(Method::GET, vec!["tools"])).await
    }

    /// Up to `most` goals that pass `filter`, and whether there are more.
    pub(crate) async fn goals(&self, filter: &[(&'static str, String)], most: usize) -> Result<(Vec<Goal>, bool)> {
        let (mut goals, mut cursor) = (Vec::new(), None);
        loop {
            let mut call = Call::new(Method::GET, vec!["goals"]);
            call.query = [filter, &[("limit", (most - goals.len()).min(1000).to_string())]].concat();
            call.query.extend(cursor.map(|cursor| ("cursor", cursor)));
            let page: GoalPage = self.fetch_json(call).await?;
            goals.extend(page.goals);
            cursor = page.next;
            if cursor.is_none() || goals.len() >= most {
                return Ok((goals, cursor.is_some()));
            }
        }
    }

    /// Gives the id of each upload.
    pub(crate) async fn upload(&self, paths: &[impl AsRef<Path>]) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let content = std::fs::File::open(path).and_then(crate::files::read_value);
            let content = content.map_err(|cause| usage(format!("Cannot attach {}: {cause}.", path.display())))?;
            let mut call = Call::new(Method::POST, vec!["files"]).with_body(content.into());
            call.query.push(("name", path.file_name().unwrap_or_default().to_string_lossy().into_owned()));
            let upload = self.fetch_json::<Upload>(call).await;
            ids.push(upload.with_context(|| format!("Cannot attach {}", path.display()))?.id);
        }
        Ok(ids)
    }

    /// Gives `take` the id and JSON of each event after `after`, once each, until it breaks or the goal has ended.
    /// `hear` gets the pieces of models' answers, as they are written.
    pub(crate) async fn events(
        &self,
        id: &str,
        mut after: u64,
        hear: Option<&dyn Fn(Text)>,
        mut take: impl FnMut(u64, &str) -> ControlFlow<()>,
    ) -> Result<()> {
        loop {
            let query = vec![("text", hear.is_some().to_string())];
            let call = Call { last_event: Some(after), query, ..about(Method::GET, id, &["events"])? };
            let mut retries = Retries::default();
            let mut events = SseByteStream::new(self.open(&call, &mut retries).await?.bytes_stream().boxed());
            while let Some(Ok(event)) = events.next().await {
                if let (Some("text"), Some(json), Some(hear)) = (event.event.as_deref(), &event.data, hear) {
                    serde_json::from_str(json).into_iter().for_each(hear);
                    continue;
                }
                let Some(number) = event.id.and_then(|number| number.parse().ok()) else { continue };
                after = number;
                if take(number, event.data.as_deref().unwrap_or_default()).is_break() {
                    return Ok(());
                }
            }
            // A server that stops closes its streams too.
            let goal = self.goal(id).await?;
            if goal.status.has_ended() && goal.last_event <= after {
                return Ok(());
            }
            retries.pause(None).await;
        }
    }
}
