//! Admits a request, runs the script, and streams its reply while keeping the bill.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, header};
use axum::response::Response;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures_util::stream;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::answer::{Answer, tokens};
use crate::dialect::{Dialect, Frame, string};
use crate::reply::Form;
use crate::request::ensure;
use crate::{Bill, Gate, Options, Reply, Request, anthropic, embeddings, openai_chat, openai_responses, reasoning};

/// The pace of an endless stream, and the time that a cut one gives its frames to leave.
const TICK: Duration = Duration::from_millis(20);

type Script = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) requests: Vec<Arc<Request>>,
    pub(crate) embedded: Vec<String>,
    pub(crate) refusals: Vec<(u16, String)>,
    pub(crate) dropped_streams: usize,
    pub(crate) connections: usize,
    pub(crate) bill: Bill,
    /// When the quota's bucket will be full again.
    refilled_at: Option<Instant>,
}

pub(crate) struct Server {
    pub(crate) ledger: watch::Sender<Ledger>,
    options: Options,
    script: Script,
}

impl Server {
    pub(crate) fn new(options: Options, script: Script) -> Self {
        Self { ledger: watch::Sender::default(), options, script }
    }

    pub(crate) fn run(self: Arc<Self>, listener: std::net::TcpListener, stop: oneshot::Receiver<()>) -> io::Result<()> {
        let routes = Router::new()
            .route("/v1/chat/completions", post(handle::<openai_chat::Chat>))
            .route("/v1/responses", post(handle::<openai_responses::Responses>))
            .route("/v1/messages", post(handle::<anthropic::Messages>))
            .route("/v1/embeddings", post(embed))
            .layer(DefaultBodyLimit::disable())
            .with_state(self.clone());
        listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(move |connection| {
                let _ = connection.set_nodelay(true);
                self.ledger.send_modify(|ledger| ledger.connections += 1);
            });
            tokio::select! {
                outcome = axum::serve(listener, routes) => outcome,
                _ = stop => Ok(()),
            }
        })
    }

    fn check_key(&self, headers: &HeaderMap) -> Result<(), Box<Reply>> {
        let read = |name: &str| headers.get(name)?.to_str().ok();
        let bearer = read("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let key = bearer.or(read("x-api-key")).unwrap_or_default();
        if self.options.key.as_ref().is_some_and(|right| right != key) {
            return Err(Reply::error(401, format!("Incorrect API key provided: {key}")).into());
        }
        Ok(())
    }

    fn refuse<D: Dialect>(&self, refusal: &Reply) -> Response {
        self.ledger.send_modify(|ledger| ledger.refusals.push((refusal.status(), refusal.text.clone())));
        respond::<D>(refusal, None)
    }

    fn admit<D: Dialect>(&self, headers: HeaderMap, body: String) -> Result<Request, Box<Reply>> {
        self.check_key(&headers)?;
        let mut request = Request { api: D::NAME, body, headers, ..Request::default() };
        self.parse::<D>(&mut request).map_err(|why| Reply::error(400, why))?;
        if let Some(window) = self.options.context_tokens.filter(|window| request.input_tokens() > *window) {
            return Err(Reply::error(400, D::overflow(request.input_tokens(), window)).into());
        }
        match self.wait_for_quota(request.input_tokens()) {
            Duration::ZERO => Ok(request),
            wait => Err(Reply::error(429, "Rate limit reached for tokens.")
                .header("retry-after-ms", wait.as_millis() + 1)
                .header("retry-after", wait.as_secs() + 1)
                .into()),
        }
    }

    fn parse<D: Dialect>(&self, request: &mut Request) -> Result<(), String> {
        let body: Value = serde_json::from_str(&request.body).map_err(|error| error.to_string())?;
        ensure(body["stream"] == true, || "this mock only streams".into())?;
        request.model = string(&body, "model")?.into();
        D::parse(&body, request)?;
        request.check()?;
        reasoning::check::<D>(request, self.options.reasoning)
    }

    fn refill_time(&self, tokens: u64) -> Duration {
        self.options.quota.map_or(Duration::ZERO, |quota| quota.per.mul_f64(tokens as f64 / quota.tokens as f64))
    }

    fn wait_for_quota(&self, tokens: u64) -> Duration {
        let Some(quota) = self.options.quota else { return Duration::ZERO };
        let owed = self.ledger.borrow().refilled_at.map(|at| at.saturating_duration_since(Instant::now()));
        (owed.unwrap_or_default() + self.refill_time(tokens)).saturating_sub(quota.per)
    }

    fn charge(&self, input_tokens: u64, output_tokens: u64) {
        self.ledger.send_modify(|ledger| {
            ledger.bill.input_tokens += input_tokens;
            ledger.bill.output_tokens += output_tokens;
            let from = ledger.refilled_at.max(Some(Instant::now()));
            ledger.refilled_at = from.map(|from| from + self.refill_time(input_tokens + output_tokens));
        });
    }
}

async fn handle<D: Dialect>(State(server): State<Arc<Server>>, headers: HeaderMap, body: String) -> Response {
    let request = match server.admit::<D>(headers, body) {
        Ok(request) => Arc::new(request),
        Err(refusal) => return server.refuse::<D>(&refusal),
    };
    let reply = (server.script)(&request);
    let is_turn = !matches!(reply.form, Form::Error(_) | Form::Raw(_));
    if is_turn {
        server.charge(request.input_tokens(), 0);
    }
    let serial = server.ledger.borrow().requests.len();
    server.ledger.send_modify(|ledger| ledger.requests.push(request.clone()));

    let mut playback = Playback::new(server.clone(), &reply);
    if !reply.delay.is_zero() {
        sleep(reply.delay).await;
    }
    if let Some(gate) = &reply.gate {
        gate.opened().await;
    }
    if !is_turn {
        playback.is_over = true;
        return respond::<D>(&reply, None);
    }
    let seal = server.options.reasoning.then(|| reasoning::seal::<D>(&request, request.messages.len(), serial));
    let answer = Answer::new(&request, &reply, serial, seal);
    playback.load(D::frames(&answer, &request), answer.allowed);
    let frames = stream::unfold(playback, |mut playback| async { Some((playback.next().await?, playback)) });
    respond::<D>(&reply, Some(Body::from_stream(frames)))
}

async fn embed(State(server): State<Arc<Server>>, headers: HeaderMap, body: String) -> Response {
    let answer = || embeddings::answer(&body, server.options.synonyms).map_err(|why| Reply::error(400, why).into());
    match server.check_key(&headers).and_then(|()| answer()) {
        Ok((reply, texts)) => {
            server.ledger.send_modify(|ledger| ledger.embedded.extend(texts));
            respond::<openai_chat::Chat>(&Reply::raw(200, reply), None)
        }
        Err(refusal) => server.refuse::<openai_chat::Chat>(&refusal),
    }
}

fn respond<D: Dialect>(reply: &Reply, stream: Option<Body>) -> Response {
    let is_stream = stream.is_some() || ["data:", "event:", ":"].iter().any(|start| reply.text.starts_with(start));
    let media_type = if is_stream { "text/event-stream" } else { "application/json" };
    let body = stream.unwrap_or_else(|| match reply.form {
        Form::Error(status) => D::error(status, &reply.text).to_string().into(),
        _ => reply.text.clone().into(),
    });
    let start = Response::builder().status(reply.status()).header(header::CONTENT_TYPE, media_type);
    let with_headers = reply.headers.iter().fold(start, |response, (name, value)| response.header(name, value));
    with_headers.body(body).expect("the script's status and headers are valid")
}

/// A reply on its way out. If it is dropped before its end, the client has left.
struct Playback {
    server: Arc<Server>,
    form: Form,
    cut_gate: Option<Gate>,
    frames: std::vec::IntoIter<Frame>,
    /// What an endless stream repeats.
    refrain: Option<Frame>,
    allowed: usize,
    served: usize,
    is_over: bool,
}

impl Playback {
    fn new(server: Arc<Server>, reply: &Reply) -> Self {
        let (form, cut_gate, frames) = (reply.form.clone(), reply.cut_gate.clone(), Vec::new().into_iter());
        Self { server, form, cut_gate, frames, refrain: None, allowed: 0, served: 0, is_over: false }
    }

    fn load(&mut self, mut frames: Vec<Frame>, allowed: usize) {
        if matches!(self.form, Form::Cut | Form::Endless) {
            frames.truncate(frames.iter().rposition(|frame| frame.output > 0).unwrap_or(0) + 1);
            self.refrain = frames.last().cloned();
        }
        (self.frames, self.allowed) = (frames.into_iter(), allowed);
    }

    async fn next(&mut self) -> Option<io::Result<String>> {
        let frame = match self.frames.next() {
            Some(frame) => frame,
            None if self.is_over => return None,
            None => {
                sleep(TICK).await;
                if let Some(gate) = &self.cut_gate {
                    gate.opened().await;
                }
                if self.form == Form::Cut {
                    self.is_over = true;
                    return Some(Err(io::ErrorKind::ConnectionReset.into()));
                }
                let refrain = self.refrain.clone().filter(|frame| self.served + frame.output <= self.allowed);
                refrain.unwrap_or(Frame { text: ": keep-alive\n\n".into(), output: 0 })
            }
        };
        self.server.charge(0, tokens(self.served + frame.output) - tokens(self.served));
        self.served += frame.output;
        self.is_over = self.frames.len() == 0 && self.refrain.is_none();
        Some(Ok(frame.text))
    }
}

impl Drop for Playback {
    fn drop(&mut self) {
        self.server.ledger.send_modify(|ledger| ledger.dropped_streams += usize::from(!self.is_over));
    }
}
