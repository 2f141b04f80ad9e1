//! A scripted HTTP server for tools and webhooks, with a ledger of its calls.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Duration, Instant, until};

#[derive(Debug)]
pub(crate) struct ToolCall {
    /// The path, without its first `/`.
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) body: Bytes,
    /// `Idempotency-Key`, or empty.
    pub(crate) key: String,
    pub(crate) headers: HeaderMap,
    /// How many calls of this tool came before.
    pub(crate) earlier: usize,
    pub(crate) at: Instant,
}

/// Holds replies back until a test opens it, for good. Clones are the same gate.
#[derive(Clone, Default)]
pub(crate) struct ToolGate(CancellationToken);

impl ToolGate {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn open(&self) {
        self.0.cancel();
    }
}

#[derive(Clone, Default)]
pub(crate) struct ToolReply {
    status: u16,
    body: Bytes,
    headers: Vec<(String, String)>,
    delay: Duration,
    gate: Option<ToolGate>,
}

impl ToolReply {
    /// Text, or a `json!` value.
    pub(crate) fn text(body: impl ToString) -> Self {
        Self::bytes(body.to_string())
    }

    pub(crate) fn bytes(body: impl Into<Bytes>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    pub(crate) fn error(status: u16, body: impl ToString) -> Self {
        Self { status, ..Self::text(body) }
    }

    pub(crate) fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing until `gate` is open. The call is in the ledger already.
    pub(crate) fn held(self, gate: &ToolGate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    pub(crate) fn never() -> Self {
        Self::text("").held(&ToolGate::new())
    }

    async fn send(self) -> Response {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        if let Some(gate) = self.gate {
            gate.0.cancelled().await;
        }
        let response = Response::builder().status(self.status);
        let response = self.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
        response.body(self.body.into()).unwrap()
    }
}

#[derive(Default)]
struct Ledger {
    calls: Mutex<Vec<Arc<ToolCall>>>,
    open: AtomicUsize,
}

struct OpenCall<'a>(&'a Ledger);

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

impl Ledger {
    async fn serve(&self, request: Request, script: &(impl Fn(&ToolCall) -> ToolReply + Sync)) -> Response {
        let (head, body) = request.into_parts();
        let Ok(body) = to_bytes(body, usize::MAX).await else { return ToolReply::error(400, "cut off").send().await };
        self.open.fetch_add(1, Relaxed);
        let _open = OpenCall(self);
        let (tool, arguments) = (head.uri.path()[1..].to_owned(), serde_json::from_slice(&body).unwrap_or_default());
        let key = head.headers.get("idempotency-key").map_or("", |key| key.to_str().unwrap()).to_owned();
        let call = {
            let mut calls = self.calls.lock().unwrap();
            let earlier = calls.iter().rfind(|call| call.tool == tool).map_or(0, |last| last.earlier + 1);
            let call = ToolCall { tool, arguments, body, key, headers: head.headers, earlier, at: Instant::now() };
            Arc::clone(calls.push_mut(Arc::new(call)))
        };
        script(&call).send().await
    }
}

/// It runs on a thread of its own, until it is dropped.
pub(crate) struct ToolServer {
    address: SocketAddr,
    ledger: Arc<Ledger>,
    _stop: oneshot::Sender<()>,
}

impl ToolServer {
    /// `script` must not block: use [`ToolReply::after`] or [`ToolReply::held`].
    pub(crate) fn start(script: impl Fn(&ToolCall) -> ToolReply + Send + Sync + 'static) -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST, script)
    }

    pub(crate) fn start_at(host: Ipv4Addr, script: impl Fn(&ToolCall) -> ToolReply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, ledger) = (listener.local_addr().unwrap(), Arc::<Ledger>::default());
        let (shared, (stop, stopped)) = (Arc::new((ledger.clone(), script)), oneshot::channel());
        let router =
            axum::Router::new().fallback(move |request| async move { shared.0.serve(request, &shared.1).await });
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).into_future());
                let _ = stopped.await;
            });
        });
        Self { address, ledger, _stop: stop }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Oldest first.
    pub(crate) fn calls(&self) -> Vec<Arc<ToolCall>> {
        self.ledger.calls.lock().unwrap().clone()
    }

    pub(crate) fn calls_to(&self, tool: &str) -> Vec<Arc<ToolCall>> {
        self.calls().into_iter().filter(|call| call.tool == tool).collect()
    }

    /// Waits until `tool` has had at least `count` calls.
    pub(crate) async fn wait_for(&self, tool: &str, count: usize) -> Vec<Arc<ToolCall>> {
        until(&format!("{count} calls of `{tool}`"), async || self.calls_to(tool).len() >= count).await;
        self.calls_to(tool)
    }

    /// Calls that are neither answered nor dropped by their caller.
    pub(crate) fn open_calls(&self) -> usize {
        self.ledger.open.load(Relaxed)
    }
}
