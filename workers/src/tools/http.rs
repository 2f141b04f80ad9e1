//! `http` and `openapi` tools: the arguments make a request, and the body of the reply is the result.

mod request;
mod styles;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use muster_agent::text::excerpt;
use muster_config::{Carrier, HttpSettings, Operation, Payload, Scheme};
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Attachment, EffectClass, Failure, FailureKind, ToolOutput, ToolWork};
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::header::{CONTENT_DISPOSITION, HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use reqwest::{Method, Request, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{QUOTED_BYTES, Tool, UNREDACTED_BYTES, files, timed_out, too_large, with_words};
use crate::outbound;
use crate::secrets::{Redactor, Secrets};
use request::Base;

pub(super) struct Http {
    base: Base,
    operations: Arc<IndexMap<String, Operation>>,
    /// Set if calls differ only in a body that is their arguments, which then need not be parsed.
    fixed: Option<Request>,
    client: reqwest::Client,
    redactor: Redactor,
    timeout: Duration,
}

impl Http {
    pub(super) fn new(settings: &HttpSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let (mut headers, mut credentials, mut hidden) = (HeaderMap::new(), Vec::new(), Vec::new());
        for (header, (name, value)) in settings.headers_env.iter().zip(secrets.headers(&settings.headers_env)?) {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(&value).ok());
            hidden.push(value);
            let (name, mut value) =
                parsed.ok_or_else(|| secrets.fault(&header.variable, "cannot be sent in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        for credential in &settings.credentials {
            let value = secrets.get(&credential.variable)?.trim().to_owned();
            let sent = match credential.scheme {
                Scheme::Bearer => format!("Bearer {}", value.strip_prefix("Bearer ").unwrap_or(&value)),
                Scheme::Basic => {
                    let parts = value.split_once(':');
                    let (user, password) =
                        parts.ok_or_else(|| secrets.fault(&credential.variable, "must be USER:PASSWORD"))?;
                    // Some APIs take their key as the user.
                    hidden.push(if password.is_empty() { user } else { password }.to_owned());
                    format!("Basic {}", BASE64_STANDARD.encode(&value))
                }
                _ => value,
            };
            hidden.push(sent.clone());
            credentials.push((credential.scheme.clone(), sent));
        }
        let base = Base { url: settings.url.clone(), headers, credentials };
        let is_fixed =
            |one: &&Operation| matches!(one.payload, Payload::Rest(Carrier::Json)) && one.placed().count() == 0;
        let fixed = settings.operations.get("").filter(is_fixed).map(|one| request::build(&base, one, "{}", &[]));
        Ok(Self {
            fixed: fixed.transpose()?,
            base,
            operations: settings.operations.clone(),
            client: outbound::client(&settings.url, timeout, None)?,
            redactor: Redactor::new(hidden.iter().map(String::as_str))?,
            timeout,
        })
    }

    fn request(&self, work: ToolWork) -> Result<Request, Failure> {
        let request = match self.fixed.as_ref().and_then(Request::try_clone) {
            Some(mut request) => {
                *request.body_mut() = Some(request::with_files(work.arguments, &work.files)?.into());
                request
            }
            None => {
                let operation = self.operations.get(work.tool.split_once('.').map_or("", |(_, member)| member));
                let unknown = || Failure::permanent(format!("this worker's project has no tool `{}`", work.tool));
                request::build(&self.base, operation.ok_or_else(unknown)?, &work.arguments, &work.files)?
            }
        };
        let mut request = RequestBuilder::from_parts(self.client.clone(), request);
        request = request.header("idempotency-key", work.idempotency_key);
        if let Some(traceparent) = muster_telemetry::current_traceparent() {
            request = request.header("traceparent", traceparent);
        }
        if !work.callback_url.is_empty() {
            request = request.header("muster-callback-url", work.callback_url);
        }
        let unsent = |error| Failure::permanent(format!("the request was not sent: {}", muster_models::cause(error)));
        request.build().map_err(unsent)
    }

    /// The result of a HEAD request.
    fn headers(&self, response: &Response) -> ToolOutput {
        let shown = response.headers().iter().filter(|(name, _)| *name != SET_COOKIE);
        let headers: Value = shown.map(|(name, value)| (name.as_str(), self.redactor.text(value.as_bytes()))).collect();
        ToolOutput { text: headers.to_string(), ..ToolOutput::default() }
    }

    async fn read_result(&self, mut response: Response) -> Result<ToolOutput, Failure> {
        let mut body = Vec::new();
        if response.content_length().is_none_or(|length| length <= MAX_VALUE_BYTES as u64) {
            let read = read_until_over(&mut response, MAX_VALUE_BYTES, &mut body).await;
            if read.map_err(|error| outbound::failure(&self.base.url, error))? {
                return self.output(&response, self.redactor.bytes(body));
            }
        }
        Err(too_large("its result", MAX_VALUE_BYTES))
    }

    fn output(&self, response: &Response, body: Vec<u8>) -> Result<ToolOutput, Failure> {
        let disposition = response.headers().get(CONTENT_DISPOSITION).map(|value| self.redactor.text(value.as_bytes()));
        match disposition.as_deref().and_then(attachment_name) {
            Some(name) => as_file(name, body),
            None => files::output(body, Vec::new()),
        }
    }

    async fn refusal(&self, mut response: Response, effect: EffectClass, deadline: Instant) -> Failure {
        let (status, mut body) = (response.status(), Vec::new());
        // The status has settled the kind of failure, whether or not the body arrives.
        let _ = timeout_at(deadline, read_until_over(&mut response, UNREDACTED_BYTES, &mut body)).await;
        let note = if status.is_redirection() { ", and Muster follows no redirects" } else { "" };
        let words = excerpt(self.redactor.text(&body).trim(), QUOTED_BYTES);
        let message = with_words(format!("the tool answered HTTP {status}{note}"), &words);
        Failure {
            retry_after_ms: muster_models::retry_after_ms(response.headers()),
            ..Failure::new(failure_kind(status, effect), message)
        }
    }
}

#[async_trait]
impl Tool for Http {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let (deadline, effect) = (Instant::now() + self.timeout, work.effect());
        let request = self.request(work)?;
        let is_head = request.method() == Method::HEAD;
        let response = timeout_at(deadline, self.client.execute(request)).await.map_err(|_| timed_out(self.timeout))?;
        let response = response.map_err(|error| outbound::failure(&self.base.url, error))?;
        if !response.status().is_success() {
            return Err(self.refusal(response, effect, deadline).await);
        } else if is_head {
            return Ok(self.headers(&response));
        }
        timeout_at(deadline, self.read_result(response)).await.map_err(|_| timed_out(self.timeout))?
    }
}

pub(super) fn failure_kind(status: StatusCode, effect: EffectClass) -> FailureKind {
    match status.as_u16() {
        408 | 429 => FailureKind::Unavailable,
        // This is how a server says "done, see the receipt", and also "log in first".
        302 | 303 if effect != EffectClass::Read => FailureKind::Uncertain,
        300..500 => FailureKind::Permanent,
        _ => FailureKind::Uncertain,
    }
}

/// Appends the body to `body`, and says whether it ended within `limit`.
pub(super) async fn read_until_over(
    response: &mut Response,
    limit: usize,
    body: &mut Vec<u8>,
) -> reqwest::Result<bool> {
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn as_file(name: String, body: Vec<u8>) -> Result<ToolOutput, Failure> {
    let text = format!("Returned the file {name} ({} bytes).", body.len());
    files::output(text.into(), vec![Attachment { name, content: body.into() }])
}

/// The file's name, if `Content-Disposition` says that the body is one (RFC 6266).
fn attachment_name(disposition: &str) -> Option<String> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))"#).expect("the pattern is valid")
    });
    let (kind, parameters) = disposition.split_once(';').unwrap_or((disposition, ""));
    let parameter = |name: &str| {
        let found = PARAMETER.captures_iter(parameters).find(|found| found[1].eq_ignore_ascii_case(name))?;
        Some(found.get(2).or(found.get(3))?.as_str().trim().replace("\\\"", "\""))
    };
    let decode = |value: String| Some(percent_decode_str(value.splitn(3, '\'').nth(2)?).decode_utf8().ok()?.into());
    let name = parameter("filename*").and_then(decode).or_else(|| parameter("filename"));
    kind.trim().eq_ignore_ascii_case("attachment").then(|| files::safe_name(&name.unwrap_or_default()))
}
