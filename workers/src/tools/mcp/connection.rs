//! The one connection to a server that all calls share, and how it is made again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use muster_config::{McpTransport, Url};
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Failure, FailureKind};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientRequest, CustomRequest, ErrorCode, ProtocolVersion, RequestId, RequestMetaObject};
use rmcp::service::{ClientInitializeError, PeerRequestOptions, RequestHandle, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::super::command::Command;
use super::super::{timed_out, uncertain, with_words};
use super::failures::{self, Fault};
use super::live::{Client, Listener};
use super::stdio::Child;
use super::{lock, offer};
use crate::outbound;
use crate::secrets::Secrets;

/// `npx` or `uvx` may have to fetch the server first.
const START_TIME: Duration = Duration::from_secs(120);
/// A worker's slots are what limits its calls.
const MOST_POSTS: usize = 65_536;

/// It runs on when its callers give up. It gives the time at which it ended.
type Attempt = Shared<BoxFuture<'static, (Instant, Result<Arc<Connection>, Failure>)>>;

pub(super) struct Server {
    address: Arc<Address>,
    timeout: Duration,
    latest: Mutex<Option<Attempt>>,
}

enum Address {
    Command(Arc<Command>),
    Http { url: Url, client: reqwest::Client, headers: HashMap<HeaderName, HeaderValue> },
}

pub(super) struct Connection {
    service: RunningService<RoleClient, Client>,
    address: Arc<Address>,
    child: Option<Child>,
    timeout: Duration,
}

/// A request under way. Dropping it before its reply tells the server to stop.
pub(super) struct Call<'a> {
    connection: &'a Connection,
    id: RequestId,
    handle: Option<RequestHandle<RoleClient>>,
    deadline: Instant,
}

impl Server {
    /// Also gives the secrets that the server gets.
    pub(super) fn new(
        transport: &McpTransport,
        root: &Path,
        timeout: Duration,
        secrets: &Secrets<'_>,
    ) -> Result<(Self, Vec<String>), Failure> {
        let (address, values) = match transport {
            McpTransport::Stdio(command) => {
                let values = command.env.iter().map(|variable| secrets.get(variable)).collect::<Result<_, _>>()?;
                (Address::Command(Arc::new(Command::new(command, root, timeout, secrets)?)), values)
            }
            McpTransport::Http { url, headers_env } => {
                let (mut headers, mut values) = (HashMap::new(), Vec::new());
                for (header, (name, value)) in headers_env.iter().zip(secrets.headers(headers_env)?) {
                    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(&value).ok());
                    let (name, mut sent) =
                        parsed.ok_or_else(|| secrets.fault(&header.variable, "cannot be sent in a header"))?;
                    sent.set_sensitive(true);
                    headers.insert(name, sent);
                    values.push(value);
                }
                (Address::Http { url: url.clone(), client: outbound::client(url, timeout, None)?, headers }, values)
            }
        };
        Ok((Self { address: Arc::new(address), timeout, latest: Mutex::default() }, values))
    }

    /// One that has just been heard from. Once a call is sent, a server that was dead before cannot be told from one
    /// that died of it, and after a `write` only a person can settle that.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let (asked, attempt) = (Instant::now(), self.attempt(None));
        match attempt.clone().await {
            (made, fresh) if made > asked => return fresh,
            (_, Ok(connection)) if connection.answers().await => return Ok(connection),
            // Two copies of a server might fight over a port or a file.
            (_, Ok(connection)) => drop(connection.stop().await),
            (_, Err(_)) => {}
        }
        self.attempt(Some(&attempt)).await.1
    }

    /// The next call connects anew. Those under way go on.
    pub(super) fn forget_if_remote(&self) {
        if matches!(*self.address, Address::Http { .. }) {
            *lock(&self.latest) = None;
        }
    }

    fn attempt(&self, stale: Option<&Attempt>) -> Attempt {
        let mut latest = lock(&self.latest);
        latest.take_if(|latest| stale.is_some_and(|stale| stale.ptr_eq(latest)));
        let start = || {
            let (address, timeout) = (self.address.clone(), self.timeout);
            // As a task it is also outside the caller's span, which rmcp would hold open as long as the connection.
            let task = tokio::spawn(async move {
                let made = connect(address, timeout).await.map(Arc::new);
                (Instant::now(), made)
            });
            let lost = |error: tokio::task::JoinError| (Instant::now(), Err(Failure::permanent(error.to_string())));
            task.map(move |joined| joined.unwrap_or_else(lost)).boxed().shared()
        };
        latest.get_or_insert_with(start).clone()
    }
}

async fn connect(address: Arc<Address>, timeout: Duration) -> Result<Connection, Failure> {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let either = ClientLifecycleMode::Auto {
        preferred_versions: preferred_versions.clone(),
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let connection = match greet(&address, either, timeout).await {
        Err((Some(Generation::Current), _)) => {
            greet(&address, ClientLifecycleMode::Discover { preferred_versions }, timeout).await
        }
        Err((Some(Generation::Older), _)) => greet(&address, ClientLifecycleMode::Initialize, timeout).await,
        greeted => greeted,
    };
    let connection = connection.map_err(|(_, failure)| failure)?;
    if connection.is_stateless() {
        // The schemas tell rmcp which arguments go into headers. If there are none to be had, the call says why.
        let _ = offer::pages(&connection, timeout).await;
    }
    Ok(connection)
}

/// What a failed handshake suggests of the server.
enum Generation {
    Current,
    Older,
}

async fn greet(
    address: &Arc<Address>,
    mode: ClientLifecycleMode,
    call_time: Duration,
) -> Result<Connection, (Option<Generation>, Failure)> {
    let (child, limit, greeting) = match &**address {
        Address::Command(command) => {
            let (child, pipes) = Child::start(command).await.map_err(|failure| (None, failure))?;
            (Some(child), START_TIME.max(call_time), Client::default().serve_with_lifecycle(pipes, mode).boxed())
        }
        Address::Http { url, client, headers } => {
            let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers.clone())
                .max_concurrent_requests(MOST_POSTS)
                .max_sse_event_size(MAX_VALUE_BYTES)
                .max_json_response_size(MAX_VALUE_BYTES)
                .reinit_on_expired_session(false);
            let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
            (None, call_time, Client::default().serve_with_lifecycle(transport, mode).boxed())
        }
    };
    let (generation, failure) = match timeout(limit, greeting).await {
        Ok(Ok(service)) => return Ok(Connection { service, address: address.clone(), child, timeout: call_time }),
        Ok(Err(error)) => {
            let generation = match &error {
                // It started so slowly that it was sent both greetings, and has settled on the first.
                ClientInitializeError::JsonRpcError(_) => Some(Generation::Current),
                ClientInitializeError::LegacyFallbackFailed { .. } => None,
                // Some die of a first request that is not `initialize`, or answer it with nonsense.
                _ => Some(Generation::Older),
            };
            (generation, failures::of_handshake(error, address.url()))
        }
        Err(_) => (None, Failure::new(FailureKind::Unreachable, format!("the server did not answer in {limit:?}"))),
    };
    let Some(child) = child else { return Err((generation, failure)) };
    Err((generation, Failure { message: with_words(failure.message, &child.stop().await), ..failure }))
}

impl Address {
    fn url(&self) -> Option<&Url> {
        if let Self::Http { url, .. } = self { Some(url) } else { None }
    }
}

impl Connection {
    fn has_session(&self) -> bool {
        self.service.peer_info().is_none_or(|server| server.protocol_version.has_initialize())
    }

    fn is_stateless(&self) -> bool {
        self.child.is_none() && !self.has_session()
    }

    async fn answers(&self) -> bool {
        if self.is_stateless() {
            return !self.service.is_transport_closed();
        }
        let method = if self.has_session() { "ping" } else { "server/discover" };
        match self.request(method, json!({}), Instant::now() + self.timeout).await {
            Ok(_) => true,
            // Over HTTP, this is how many servers say that they do not know the session.
            Err(Fault::Refused(error)) => self.child.is_some() || error.code == ErrorCode::METHOD_NOT_FOUND,
            Err(Fault::Failed(_)) => false,
        }
    }

    /// Ends the server's process, and says how it ended.
    async fn stop(&self) -> String {
        let Some(child) = &self.child else { return String::new() };
        child.stop().await
    }

    pub(super) fn listen(&self) -> Listener<'_> {
        self.service.service().listen()
    }

    pub(super) async fn request(&self, method: &str, params: Value, deadline: Instant) -> Result<Value, Fault> {
        self.send(method, params, deadline).await?.reply().await
    }

    pub(super) async fn send(&self, method: &str, params: Value, deadline: Instant) -> Result<Call<'_>, Fault> {
        let mut meta = RequestMetaObject::new();
        if let Some(traceparent) = muster_telemetry::current_traceparent() {
            meta.set_traceparent(traceparent);
        }
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let queued = self.service.send_cancellable_request(request, PeerRequestOptions::no_options().with_meta(meta));
        match timeout_at(deadline, queued).await {
            Ok(Ok(handle)) => {
                muster_telemetry::note("mcp.method.name", method);
                muster_telemetry::note("jsonrpc.request.id", &handle.id);
                Ok(Call { connection: self, id: handle.id.clone(), handle: Some(handle), deadline })
            }
            _ => {
                let message = with_words("the server went away before the call".to_owned(), &self.stop().await);
                Err(Fault::Failed(Failure::new(FailureKind::Unreachable, message)))
            }
        }
    }
}

impl Call<'_> {
    pub(super) fn id(&self) -> RequestId {
        self.id.clone()
    }

    pub(super) async fn reply(&mut self) -> Result<Value, Fault> {
        let connection = self.connection;
        let reply = match &mut self.handle {
            Some(handle) => timeout_at(self.deadline, &mut handle.rx).await,
            None => Ok(Ok(Err(ServiceError::TransportClosed))),
        };
        let reply = reply.map_err(|_| timed_out(connection.timeout))?.unwrap_or(Err(ServiceError::TransportClosed));
        self.handle = None;
        connection.child.iter().for_each(Child::has_answered);
        match reply.map_err(|error| failures::of_request(error, connection.address.url())) {
            Ok(result) => Ok(serde_json::to_value(result).map_err(|error| uncertain(error.to_string()))?),
            Err(Fault::Failed(failure)) => Err(Fault::Failed(Failure {
                message: with_words(failure.message, &connection.stop().await),
                ..failure
            })),
            Err(refused) => Err(refused),
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Some((handle, runtime)) = self.handle.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(handle.cancel(None));
        }
    }
}
