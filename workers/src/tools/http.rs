//! `http` tools: the arguments are POSTed as JSON, and the body of the reply is the result.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_agent::text::excerpt;
use muster_config::{HttpSettings, Url};
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Attachment, EffectClass, Failure, FailureKind, ToolOutput, ToolWork};
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{QUOTED_BYTES, Tool, UNREDACTED_BYTES, files, timed_out, too_large, with_words};
use crate::outbound;
use crate::secrets::{Redactor, Secrets};

pub(super) struct Http {
    url: Url,
    client: reqwest::Client,
    headers: HeaderMap,
    redactor: Redactor,
    timeout: Duration,
}

impl Http {
    pub(super) fn new(settings: &HttpSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let values = secrets.headers(&settings.headers_env)?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (header, (name, value)) in settings.headers_env.iter().zip(&values) {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) =
                parsed.ok_or_else(|| secrets.fault(&header.variable, "cannot be sent in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self {
            url: settings.url.clone(),
            client: outbound::client(&settings.url, timeout, None)?,
            headers,
            redactor: Redactor::new(values.iter().map(|(_, value)| value.as_str()))?,
            timeout,
        })
    }

    async fn send(&self, work: ToolWork) -> Result<Response, Failure> {
        let body = files::replace_handles(work.arguments, &work.files, write_file)?;
        let mut request = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body);
        request = request.header("idempotency-key", work.idempotency_key);
        if let Some(traceparent) = muster_telemetry::current_traceparent() {
            request = request.header("traceparent", traceparent);
        }
        request.send().await.map_err(|error| outbound::failure(&self.url, error))
    }

    async fn read_result(&self, mut response: Response) -> Result<ToolOutput, Failure> {
        let mut body = Vec::new();
        if response.content_length().is_none_or(|length| length <= MAX_VALUE_BYTES as u64) {
            let read = read_until_over(&mut response, MAX_VALUE_BYTES, &mut body).await;
            if read.map_err(|error| outbound::failure(&self.url, error))? {
                return self.output(&response, self.redactor.bytes(body));
            }
        }
        Err(too_large("its result", MAX_VALUE_BYTES))
    }

    fn output(&self, response: &Response, body: Vec<u8>) -> Result<ToolOutput, Failure> {
        let disposition = response.headers().get(CONTENT_DISPOSITION).map(|value| self.redactor.text(value.as_bytes()));
        match disposition.as_deref().and_then(attachment_name) {
            Some(name) => {
                let text = format!("Returned the file {name} ({} bytes).", body.len());
                files::output(text.into(), vec![Attachment { name, content: body.into() }])
            }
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
        let response = timeout_at(deadline, self.send(work)).await.map_err(|_| timed_out(self.timeout))??;
        if !response.status().is_success() {
            return Err(self.refusal(response, effect, deadline).await);
        }
        timeout_at(deadline, self.read_result(response)).await.map_err(|_| timed_out(self.timeout))?
    }
}

fn failure_kind(status: StatusCode, effect: EffectClass) -> FailureKind {
    match status.as_u16() {
        408 | 429 => FailureKind::Unavailable,
        // This is how a server says "done, see the receipt", and also "log in first".
        302 | 303 if effect != EffectClass::Read => FailureKind::Uncertain,
        300..500 => FailureKind::Permanent,
        _ => FailureKind::Uncertain,
    }
}

/// Appends the body to `body`, and says whether it ended within `limit`.
async fn read_until_over(response: &mut Response, limit: usize, body: &mut Vec<u8>) -> reqwest::Result<bool> {
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok(false);
        }
    }
    Ok(true)
}

fn write_file(file: &Attachment, json: &mut String) {
    let (name, size) = (Value::from(file.name.as_str()), file.content.len());
    json.push_str(&format!(r#"{{"name":{name},"size":{size},"base64":""#));
    BASE64_STANDARD.encode_string(&file.content, json);
    json.push_str("\"}");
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
