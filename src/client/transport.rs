//! Sends one call, and sends it again while the server is busy, restarting or out of reach.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use muster_proto::api::Problem;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::Client;
use crate::terminal::screen::{Tone, say};

/// Long enough for a server to be restarted.
const PATIENCE: Duration = Duration::from_secs(120);
/// An address that has never answered is more likely wrong than down.
const PATIENCE_WITH_A_STRANGER: Duration = Duration::from_secs(2);
const QUIET_TIME: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The server said no.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    detail: String,
}

impl Refusal {
    pub(crate) fn status_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status.as_u16())
    }
}

pub(super) struct Call<'a> {
    pub(super) method: Method,
    /// What follows `/v1/`.
    pub(super) path: Vec<&'a str>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) body: Option<Bytes>,
    pub(super) last_event: Option<u64>,
}

impl<'a> Call<'a> {
    pub(super) fn new(method: Method, path: Vec<&'a str>) -> Self {
        Self { method, path, query: Vec::new(), body: None, last_event: None }
    }

    pub(super) fn with_body(self, body: Bytes) -> Self {
        Self { body: Some(body), ..self }
    }
}

#[derive(Default)]
pub(super) struct Retries {
    first_failure: Option<Instant>,
    pauses: u32,
    has_told: bool,
    /// An earlier try may have been carried out.
    in_doubt: bool,
}

impl Retries {
    pub(super) async fn pause(&mut self, asked: Option<Duration>) {
        let backoff = Duration::from_millis(20 << self.pauses.min(5));
        self.pauses += 1;
        sleep(asked.unwrap_or(backoff).min(LONGEST_PAUSE).mul_f32(rand::random_range(1.0..1.25))).await;
    }

    /// Waits for the next try, or gives `fault` back if it has gone on for too long.
    async fn bear(&mut self, fault: anyhow::Error, patience: Duration, asked: Option<Duration>) -> Result<()> {
        let waited = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if waited >= patience {
            return Err(fault);
        }
        if waited >= QUIET_TIME && !std::mem::replace(&mut self.has_told, true) {
            say(Tone::Attention, &format!("{fault} Still trying."));
        }
        self.pause(asked).await;
        Ok(())
    }
}

impl Client {
    pub(super) async fn fetch_json<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        serde_json::from_slice(&self.fetch(call).await?).context("The server's reply is not one of Muster's")
    }

    pub(super) async fn fetch(&self, call: Call<'_>) -> Result<Bytes> {
        let mut retries = Retries::default();
        loop {
            match self.open(&call, &mut retries).await?.bytes().await {
                Ok(body) => return Ok(body),
                Err(fault) => {
                    retries.in_doubt = true;
                    retries.bear(anyhow!("The server's reply broke off ({}).", cause(fault)), PATIENCE, None).await?;
                }
            }
        }
    }

    /// Gives a reply of status 2xx, with its body still to be read.
    pub(super) async fn open(&self, call: &Call<'_>, retries: &mut Retries) -> Result<Response> {
        loop {
            let endpoint = self.server.locate().await?;
            let (origin, mut url) = (muster_config::origin(&endpoint.url), endpoint.url.clone());
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().push("v1").extend(&call.path);
            }
            let mut request =
                endpoint.http.request(call.method.clone(), url).bearer_auth(&endpoint.token).query(&call.query);
            if let Some(body) = &call.body {
                let kind = if call.path == ["files"] { "application/octet-stream" } else { "application/json" };
                request = request.header(CONTENT_TYPE, kind).body(body.clone());
            }
            if let Some(last_event) = call.last_event {
                request = request.header("last-event-id", last_event);
            }
            let (fault, asked) = match request.send().await {
                Ok(response) if response.status().is_success() => {
                    endpoint.mark_as_known();
                    return Ok(response);
                }
                Ok(response) => {
                    endpoint.mark_as_known();
                    let asked = response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                    let refusal = refusal(response, &origin, retries.in_doubt).await;
                    if !matches!(refusal.status.as_u16(), 429 | 502..=504) {
                        return Err(refusal.into());
                    }
                    retries.in_doubt |= refusal.status != StatusCode::TOO_MANY_REQUESTS;
                    (refusal.into(), asked.map(Duration::from_secs))
                }
                Err(fault) => {
                    retries.in_doubt |= !fault.is_connect();
                    (anyhow!("Cannot reach Muster at {origin} ({}): check that it runs there.", cause(fault)), None)
                }
            };
            retries.bear(fault, if endpoint.is_known() { PATIENCE } else { PATIENCE_WITH_A_STRANGER }, asked).await?;
            self.server.doubt().await;
        }
    }
}

async fn refusal(response: Response, origin: &str, in_doubt: bool) -> Refusal {
    let status = response.status();
    let detail = match (status, response.json::<Problem>().await) {
        (StatusCode::UNAUTHORIZED, Ok(problem)) if problem.detail.contains("OIDC") => problem.detail,
        (StatusCode::UNAUTHORIZED, _) => {
            format!("Muster at {origin} refused the token: set MUSTER_TOKEN to one of its own.")
        }
        (StatusCode::CONFLICT, Ok(problem)) if in_doubt => {
            format!("{} That may be this command's own doing, as its first try got no reply.", problem.detail)
        }
        (_, Ok(problem)) => problem.detail,
        (_, Err(_)) => format!("{origin} answered {status}, and not as Muster does."),
    };
    Refusal { status, detail }
}

fn cause(fault: reqwest::Error) -> String {
    anyhow::Error::from(fault.without_url()).root_cause().to_string()
}
