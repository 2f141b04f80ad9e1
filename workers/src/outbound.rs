//! HTTP requests that leave Muster: to tools, models and the webhook.

use std::time::Duration;

use muster_config::access::is_loopback;
use muster_config::{Url, origin};
use muster_models::cause;
use muster_proto::{Failure, FailureKind};
use reqwest::{Client, ClientBuilder, redirect, retry};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Below the shortest keep-alive of common servers (2 s). A request sent just as the server closes the connection
/// cannot be told from one that it died on, and after a `write` only a person can settle that.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// A model's turn is safe to repeat, and a new connection to one is slow.
pub(crate) const LONG_IDLE_TIME: Duration = Duration::from_secs(60);

/// Its client follows no redirect and sends nothing twice.
pub(crate) fn builder(timeout: Duration, idle_time: Option<Duration>) -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        // It must fire before the call's own timeout does, as only it proves that nothing was sent.
        .connect_timeout(CONNECT_TIME.min(timeout.mul_f32(0.8)))
        .pool_idle_timeout(idle_time.unwrap_or(IDLE_TIME))
}

/// A client for `url` alone.
pub fn client(url: &Url, timeout: Duration, idle_time: Option<Duration>) -> Result<Client, Failure> {
    let mut builder = builder(timeout, idle_time);
    if url.scheme() == "http" {
        // The system's certificates are slow to read, and may be absent.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| Failure::permanent(format!("cannot call {}: {}", origin(url), cause(error))))
}

/// The failure of a request that got no whole reply.
pub(crate) fn failure(url: &Url, error: reqwest::Error) -> Failure {
    let (kind, what) = if error.is_connect() {
        (FailureKind::Unreachable, "could not connect to")
    } else {
        (FailureKind::Uncertain, "got no complete reply from")
    };
    Failure::new(kind, format!("{what} {}: {}", origin(url), cause(error)))
}
