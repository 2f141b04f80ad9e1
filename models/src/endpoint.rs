//! Where a model is served, and what of that may be shown.

use std::time::Duration;

use muster_proto::Prompt;
use reqwest::Url;
use serde_json::{Map, Value};

use crate::Api;

/// An option for the Chat Completions adapter itself: which name the output cap goes under.
pub(crate) const CAP_SWITCH: &str = "use_max_completion_tokens";

/// A shorter header value is a setting, not a secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

/// One model on one server. It has no `Debug`, because it holds the key.
#[derive(Clone)]
pub struct Endpoint {
    pub api: Api,
    pub base_url: String,
    pub model: String,
    pub api_key: Option<String>,
    /// The variable that the key came from. It is used only to word errors.
    pub api_key_env: Option<String>,
    /// They replace Muster's own headers of the same name.
    pub headers: Vec<(String, String)>,
    /// The longest silence, before the reply or within it.
    pub timeout: Duration,
    /// Merged into the request body, such as `temperature`.
    pub options: Map<String, Value>,
}

impl Endpoint {
    /// The key, without the line break that often comes with one read from a file.
    pub(crate) fn key(&self) -> Option<&str> {
        self.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    /// The base URL without credentials or query.
    pub(crate) fn public_url(&self) -> String {
        let Ok(url) = Url::parse(&self.base_url) else { return String::new() };
        format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let url = Url::parse(&self.base_url).ok();
        let in_query = url.iter().filter_map(Url::query).flat_map(|query| query.split(['&', '=']).skip(1).step_by(2));
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.split_whitespace().last());
        let others = in_query.chain(in_headers).filter(|value| value.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<&str> = others.chain(self.key()).chain(url.iter().filter_map(Url::password)).collect();
        // One secret may hold another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }

    /// `defaults` with the user's options over them, to be flattened into a request.
    pub(crate) fn options_over(&self, defaults: impl IntoIterator<Item = (&'static str, Value)>) -> Options {
        let mut merged: Options = defaults.into_iter().map(|(name, value)| (name.into(), value)).collect();
        merged.extend(self.options.clone());
        // `false` takes back a default that is not itself a switch: TOML has no null.
        merged.retain(|name, value| {
            let withdrawn = *value == false && ["stream_options", "cache_control"].contains(&name.as_str());
            let mut reserved = Prompt::CAP_FIELDS.iter().chain(&Prompt::OWN_FIELDS).chain(&[CAP_SWITCH]);
            !withdrawn && !value.is_null() && !reserved.any(|field| field == name)
        });
        merged
    }
}

pub(crate) type Options = Map<String, Value>;

/// Whether the host of `url` is `domain` or lies under it.
pub(crate) fn is_hosted_at(url: &str, domain: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let prefix = url.host_str().and_then(|host| host.strip_suffix(domain));
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}
