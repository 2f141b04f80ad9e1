//! A strict, scripted model server for tests. One script serves Chat Completions, Responses and Anthropic Messages.
//!
//! ```ignore
//! let model = MockModel::start(|request| match request.turns() {
//!     0 => Reply::call("search", json!({"to": "Oslo"})).and_call("search", json!({"to": "Rome"})),
//!     _ => Reply::text(format!("Found {}", request.results().join(" and "))),
//! });
//! // Give `model.url()` to Muster as `base_url`, with any `api` and `model`, and run a goal.
//! assert_eq!(model.requests().len(), 2);
//! ```
//!
//! - [`Request`] is what the script sees, and [`Reply`] is what it can do.
//! - [`Options`] add a key, reasoning, a context window and a quota.
//! - What a real API refuses gets that API's error and never reaches the script; see [`MockModel::refusals`].
//! - A token is four bytes: of the request's body, and of the reply's text, call names and arguments.
//!   An image is 1000 tokens. A reply is cut off at the request's output cap.
//! - `/embeddings` needs no script: texts are as near as the words that they share. See [`Options::synonyms`].

mod answer;
mod anthropic;
mod dialect;
mod embeddings;
mod images;
mod openai_chat;
mod openai_responses;
mod reasoning;
mod reply;
mod request;
mod server;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;

pub use images::Image;
pub use reply::{Gate, Reply};
pub use request::{Call, Message, Request, Role, Tool};
use server::{Ledger, Server};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A free one, if 0.
    pub port: u16,
    /// Any other key gets a 401 that echoes it.
    pub key: Option<String>,
    /// Each turn starts with an opaque reasoning item, which must come back unchanged and in its place.
    pub reasoning: bool,
    /// A request with more input tokens gets the API's overflow error.
    pub context_tokens: Option<u64>,
    pub quota: Option<Quota>,
    /// Groups of lower-case words that have the same embedding.
    pub synonyms: &'static [&'static [&'static str]],
}

/// A bucket of input and output tokens that starts full and refills evenly. A request that it cannot
/// cover gets a 429 with a wait hint.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub tokens: u64,
    pub per: Duration,
}

/// All tokens served, those of cut and dropped streams too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Bill {
    pub fn total(self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

/// It runs on a thread of its own, so a test may block. Dropping it closes its port and connections.
pub struct MockModel {
    server: Arc<Server>,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl MockModel {
    /// Listens on a free loopback port. `script` must not block: use [`Reply::after`] or [`Reply::held`].
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with(Options::default(), script)
    }

    pub fn start_with(options: Options, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).expect("a loopback port is free");
        let address = listener.local_addr().expect("a listener has an address");
        let server = Arc::new(Server::new(options, Box::new(script)));
        let (stop, stopped) = oneshot::channel();
        let serving = server.clone();
        let thread = std::thread::spawn(move || serving.run(listener, stopped).expect("the mock model serves"));
        Self { server, address, running: Some((stop, thread)) }
    }

    /// The `base_url`, for every API.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Those that reached the script, oldest first.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.server.ledger.borrow().requests.clone()
    }

    /// Every text that was embedded, oldest first.
    pub fn embedded(&self) -> Vec<String> {
        self.server.ledger.borrow().embedded.clone()
    }

    /// The status and reason of each request that the mock itself refused.
    pub fn refusals(&self) -> Vec<(u16, String)> {
        self.server.ledger.borrow().refusals.clone()
    }

    /// How many replies the client left before their end, delayed and held ones included.
    pub fn dropped_streams(&self) -> usize {
        self.server.ledger.borrow().dropped_streams
    }

    pub fn connections(&self) -> usize {
        self.server.ledger.borrow().connections
    }

    pub fn bill(&self) -> Bill {
        self.server.ledger.borrow().bill
    }

    /// Waits until at least `count` have reached the script. Panics after a minute.
    pub async fn wait_for_requests(&self, count: usize) {
        self.wait_for(count, "requests", |ledger| ledger.requests.len()).await;
    }

    /// Waits until at least `count` were dropped. Panics after a minute.
    pub async fn wait_for_dropped_streams(&self, count: usize) {
        self.wait_for(count, "dropped streams", |ledger| ledger.dropped_streams).await;
    }

    async fn wait_for(&self, count: usize, what: &str, measure: fn(&Ledger) -> usize) {
        let mut ledger = self.server.ledger.subscribe();
        if tokio::time::timeout(PATIENCE, ledger.wait_for(|ledger| measure(ledger) >= count)).await.is_err() {
            let seen = measure(&self.server.ledger.borrow());
            panic!("the mock model saw {seen} of {count} {what}, and refused {:?}", self.refusals());
        }
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic on that thread has already been printed.
            let _ = thread.join();
        }
    }
}
