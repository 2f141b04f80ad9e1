//! The tools that use the network, against servers that each test starts on loopback.

mod clock;
mod fetch;
mod mail;
mod openapi;
mod requests;
mod search;

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Response, Uri};
use bytes::Bytes;
use muster_proto::FailureKind::{Permanent, Unavailable, Uncertain, Unreachable};
use muster_proto::{Attachment, EffectClass, Failure, FailureKind, ToolOutput, ToolWork};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::http::reply;
use super::{Project, SECRET, file};
use crate::Executor;

struct Seen {
    /// Such as `GET /a?b=c`.
    line: String,
    headers: HeaderMap,
    body: Bytes,
}

struct Server {
    port: u16,
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    async fn start(answer: impl Fn(&Uri) -> Response<Body> + Clone + Send + Sync + 'static) -> Self {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<Seen>>>::default());
        let (port, record) = (listener.local_addr().unwrap().port(), seen.clone());
        let app = axum::Router::new().fallback(move |method: Method, uri: Uri, headers, body| async move {
            record.lock().unwrap().push(Seen { line: format!("{method} {uri}"), headers, body });
            answer(&uri)
        });
        tokio::spawn(async move { axum::serve(listener, app).await });
        Self { port, url: format!("http://127.0.0.1:{port}"), seen }
    }

    async fn agreeable() -> Self {
        Self::start(|_| reply(200, &[], "ok")).await
    }

    fn last(&self) -> Seen {
        self.seen.lock().unwrap().pop().expect("no request came")
    }

    fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}

/// A call as the core makes it: only with arguments that fit the tool's schema.
async fn call_with(
    project: &Project,
    tool: &str,
    arguments: Value,
    files: Vec<Attachment>,
) -> Result<ToolOutput, Failure> {
    let definition = &project.executor.config.definitions.tools[tool];
    definition.parameters.check(&arguments).unwrap();
    let (tool, arguments, effect) = (tool.to_owned(), arguments.to_string(), definition.effect.into());
    let work = ToolWork { tool, arguments, effect, files, idempotency_key: "goal-7".to_owned(), ..Default::default() };
    project.executor.call_tool(work).await
}

async fn call(project: &Project, tool: &str, arguments: Value) -> Result<String, Failure> {
    call_with(project, tool, arguments, Vec::new()).await.map(|output| output.text)
}

#[track_caller]
fn assert_fails(result: Result<String, Failure>, kind: FailureKind, words: &str) {
    let failure = result.unwrap_err();
    assert!(failure.kind() == kind && failure.message.contains(words), "{failure:?}");
}

/// The effect of a tool, and whether its results are untrusted.
fn defaults(project: &Project, tool: &str) -> (EffectClass, bool) {
    let tool = &project.executor.config.definitions.tools[tool];
    (tool.effect, tool.untrusted)
}
