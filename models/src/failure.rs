//! The one place where what went wrong gets its `FailureKind` and its sentence.

use std::error::Error;
use std::time::{Duration, SystemTime};

use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Failure, FailureKind};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Endpoint;
use crate::endpoint::CAP_SWITCH;

const MAX_QUOTED_CHARS: usize = 400;
/// A longer hint is taken as a mistake, and shortened to this.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

const UNPAID_CODES: [&str; 8] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
    "billing_error",
    "spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
];
const UNPAID_WORDS: [&str; 2] = ["credit balance is too low", "api usage limits"];
const RATE_WORDS: [&str; 4] = ["rate limit", "rate_limit", "per min", "too many requests"];
const OVERFLOW_WORDS: [&str; 8] = [
    "context_length_exceeded",
    "request_too_large",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "exceeds the available context size",
    "exceeds the context window",
    "exceed context limit",
];

#[derive(Debug)]
pub(crate) enum Fault {
    /// No request can be made as things are set up.
    Unsendable(String),
    Transport(reqwest::Error),
    Silent,
    Status {
        status: u16,
        headers: Box<HeaderMap>,
        body: String,
    },
    /// An error object inside a stream.
    Reported {
        error: String,
        after_output: bool,
    },
    /// A success that is not a reply of this API.
    Foreign {
        body: String,
    },
    Unreadable(String),
    Cut,
    TooLarge,
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl Fault {
    pub(crate) fn into_failure(self, endpoint: &Endpoint) -> Failure {
        use FailureKind::{Permanent, Uncertain, Unreachable};
        let quoting = |what: &str, words: &str| quote(endpoint, what, words);
        let mut retry_after = None;
        let (kind, what) = match self {
            Self::Unsendable(why) => (Permanent, quoting("cannot be called", &why)),
            Self::Transport(error) if error.is_connect() => (Unreachable, quoting("cannot be reached", &cause(error))),
            Self::Transport(error) if error.is_builder() || error.is_redirect() => {
                (Permanent, quoting("cannot be called", &cause(error)))
            }
            Self::Transport(error) => (Uncertain, quoting("broke off", &cause(error))),
            Self::Silent => (Uncertain, format!("sent nothing for {:?}", endpoint.timeout)),
            Self::Cut => (Uncertain, "broke off before the end of its reply".into()),
            Self::TooLarge => (Uncertain, format!("sent a reply of more than {} MiB", MAX_VALUE_BYTES >> 20)),
            Self::Unreadable(why) => (Uncertain, quoting("sent a reply that cannot be read", &why)),
            Self::Foreign { body } => {
                let what = format!("did not answer as an `{}` server, so check `base_url` and `api`", endpoint.api);
                (Permanent, quoting(&what, &Complaint::parse(&body).words))
            }
            Self::Status { status, headers, body } => {
                let complaint = Complaint::parse(&body);
                let should_retry = header(&headers, "x-should-retry").and_then(|value| value.parse().ok());
                let kind = complaint.kind(status, should_retry);
                retry_after = wait_in_headers(&headers).or(complaint.wait);
                (kind, quoting(&complaint.summary(endpoint, kind, status), &complaint.words))
            }
            Self::Reported { error, after_output } => {
                let complaint = Complaint::parse(&error);
                let status = complaint.implied_status();
                retry_after = complaint.wait;
                match complaint.kind(status, None) {
                    // Only a server that turns a request away is sure not to have worked on it.
                    kind if after_output
                        || (kind == FailureKind::Unavailable && !matches!(status, 429 | 503 | 529)) =>
                    {
                        (Uncertain, quoting("failed during its reply", &complaint.words))
                    }
                    kind => (kind, quoting(&complaint.summary(endpoint, kind, status), &complaint.words)),
                }
            }
        };
        let url = endpoint.public_url();
        let place = if url.starts_with("http") { format!(" at {url}") } else { String::new() };
        let stop = if what.ends_with(['.', '!', '?', '…']) { "" } else { "." };
        Failure {
            retry_after_ms: retry_after.map(hint_ms),
            ..Failure::new(kind, format!("The model `{}`{place} {what}{stop}", endpoint.model))
        }
    }
}

/// An error body, in any provider's shape.
struct Complaint {
    words: String,
    /// Its codes and types, in lower case.
    codes: String,
    status: Option<u16>,
    wait: Option<Duration>,
}

impl Complaint {
    fn parse(body: &str) -> Self {
        let Ok(json) = serde_json::from_str::<Value>(body) else {
            return Self { words: body.into(), codes: String::new(), status: None, wait: None };
        };
        // Gemini wraps its error in a list.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let words = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut words = words.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            words = format!("{words}: {upstream}");
        }
        let codes = [&error["code"], &error["type"], &error["status"], &error["details"]["error_code"]];
        let code = &error["code"];
        let status = code.as_u64().or_else(|| code.as_str()?.parse().ok()).filter(|code| (400..600).contains(code));
        let mut details = error["details"].as_array().into_iter().flatten();
        Self {
            words,
            codes: codes.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ").to_lowercase(),
            status: status.map(|status| status as u16),
            wait: details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)),
        }
    }

    /// The status that an error inside a stream would have had before it.
    fn implied_status(&self) -> u16 {
        let known = [
            ("authentication", 401),
            ("permission", 403),
            ("not_found", 404),
            ("invalid", 400),
            ("rate_limit", 429),
            ("overloaded", 529),
        ];
        self.status.or_else(|| Some(known.iter().find(|(code, _)| self.codes.contains(code))?.1)).unwrap_or(500)
    }

    fn kind(&self, status: u16, should_retry: Option<bool>) -> FailureKind {
        let all = format!("{} {}", self.codes, self.words.to_lowercase());
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| all.contains(phrase));
        let is_rate_limit = status == 429 || mentions(&RATE_WORDS);
        if status == 402 || UNPAID_CODES.iter().any(|code| self.codes.contains(code)) || mentions(&UNPAID_WORDS) {
            FailureKind::Unpaid
        } else if status == 413 || (!is_rate_limit && mentions(&OVERFLOW_WORDS)) {
            FailureKind::Overflow
        } else if should_retry.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)) {
            FailureKind::Unavailable
        } else {
            FailureKind::Permanent
        }
    }

    fn summary(&self, endpoint: &Endpoint, kind: FailureKind, status: u16) -> String {
        // Gemini answers a wrong key with 400.
        let is_about_key = matches!(status, 401 | 403) || self.words.contains("API key");
        let (what, advice): (&str, String) = match kind {
            FailureKind::Unpaid => ("is out of credit or over a spending limit", String::new()),
            FailureKind::Overflow => ("cannot take a history this long", String::new()),
            FailureKind::Unavailable => ("is not available now", String::new()),
            _ if is_about_key => match (endpoint.key(), &endpoint.api_key_env) {
                (Some(_), Some(variable)) => ("refused the key", format!(", so check {variable}")),
                (Some(_), None) => ("refused the key", String::new()),
                (None, Some(variable)) => ("wants a key", format!(", so set {variable}")),
                (None, None) => ("wants a key", ", so name its variable in `api_key_env`".into()),
            },
            _ if status < 400 => ("has moved", ", so check `base_url`".into()),
            _ if status == 404 => ("was not found", ", so check `model` and `base_url`".into()),
            _ if self.words.contains("'max_completion_tokens' instead") => {
                ("refused the request", format!(", so put `{CAP_SWITCH} = true` in its `options`"))
            }
            _ => ("refused the request", String::new()),
        };
        format!("{what} (HTTP {status}){advice}")
    }
}

/// Adds someone else's words: on one line, without secrets, and cut short.
fn quote(endpoint: &Endpoint, what: &str, words: &str) -> String {
    let words = endpoint.redact(words);
    let parts = words.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let line = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{what}: {}…", &line[..end]),
        None if line.is_empty() => what.into(),
        None => format!("{what}: {line}"),
    }
}

/// The innermost error, as the outer ones say only that a request failed.
pub fn cause(error: reqwest::Error) -> String {
    let error: &dyn Error = &error.without_url();
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// How long a reply's headers ask the caller to wait.
pub fn retry_after_ms(headers: &HeaderMap) -> Option<u64> {
    wait_in_headers(headers).map(hint_ms)
}

fn hint_ms(wait: Duration) -> u64 {
    wait.min(LONGEST_WAIT).as_micros().div_ceil(1000) as u64
}

fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    header(headers, "retry-after-ms").and_then(seconds).map(|wait| wait / 1000).or_else(|| {
        let value = header(headers, "retry-after")?;
        let date = || httpdate::parse_http_date(value).ok();
        seconds(value).or_else(|| Some(date()?.duration_since(SystemTime::now()).unwrap_or_default()))
    })
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
