//! `[models.NAME]`

use std::time::Duration;

use muster_agent::definitions::{Model, Price};
use muster_proto::Prompt;
use serde_json::{Map, Value};
use url::Url;

use crate::document::{Node, Result};
use crate::prices::known_model;
use crate::secrets::{self, Header};
use crate::{rates, settings};

const KEYS: &[&str] = &[
    "api",
    "base_url",
    "model",
    "api_key_env",
    "context_tokens",
    "max_output_tokens",
    "price",
    "timeout",
    "headers_env",
    "options",
    "rate",
    "images",
];
const DEFAULT_CONTEXT_TOKENS: u64 = 128_000;
const DEFAULT_OUTPUT_TOKENS: u64 = 4096;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// An API's own address, and the variable that usually holds its key.
type Provider = (&'static str, &'static str);
const OPENAI: Provider = ("https://api.openai.com/v1", "OPENAI_API_KEY");
const ANTHROPIC: Provider = ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY");
const APIS: [(&str, Provider); 3] = [("openai-chat", OPENAI), ("openai-responses", OPENAI), ("anthropic", ANTHROPIC)];

#[derive(Clone, Debug)]
pub struct ModelSettings {
    /// `openai-chat`, `openai-responses` or `anthropic`.
    pub api: String,
    pub base_url: Url,
    /// The provider's name for it.
    pub model: String,
    pub api_key_env: Option<String>,
    pub headers_env: Vec<Header>,
    pub timeout: Duration,
    /// More fields for each request's body.
    pub options: Map<String, Value>,
}

impl ModelSettings {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.api_key_env.iter().chain(self.headers_env.iter().map(|header| &header.variable)).map(String::as_str)
    }
}

pub(crate) fn read(node: Node<'_>) -> Result<(Model, ModelSettings)> {
    let table = node.table(KEYS)?;
    let base_url = table.optional("base_url", settings::url)?;
    // OpenAI's newer models need Responses, and nearly all other servers speak only Chat Completions.
    let usual_api = if base_url.is_some() { APIS[0] } else { APIS[1] };
    let (api, (own_url, usual_key)) =
        table.optional("api", |api| Ok((api.text()?, api.choice(&APIS)?)))?.unwrap_or(usual_api);
    // A provider's key goes to no other address unless the file says so.
    let default_key = base_url.is_none().then(|| usual_key.to_owned());
    let options = table.optional("options", Node::entries)?.unwrap_or_default();
    let settings = ModelSettings {
        api: api.to_owned(),
        base_url: base_url.unwrap_or_else(|| Url::parse(own_url).expect("the providers' addresses are valid")),
        api_key_env: table.optional("api_key_env", secrets::variable)?.or(default_key),
        model: settings::expanded(table.required("model")?)?,
        headers_env: table.optional("headers_env", secrets::headers)?.unwrap_or_default(),
        timeout: table.optional("timeout", settings::duration)?.unwrap_or(DEFAULT_TIMEOUT),
        options: options.into_iter().map(option).collect::<Result<_>>()?,
    };
    let known = known_model(&settings.base_url, &settings.model);
    let context_tokens = table.optional("context_tokens", |node| node.count(2))?;
    let context_tokens =
        context_tokens.or(known.and_then(|known| known.context_tokens)).unwrap_or(DEFAULT_CONTEXT_TOKENS);
    let max_output_tokens = table.optional("max_output_tokens", |node| match node.count(1)? {
        tokens if tokens < context_tokens => Ok(tokens),
        _ => Err(node.expected(&format!("less than `context_tokens` ({context_tokens}), to leave room for input"))),
    })?;
    let max_output_tokens = max_output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS.min(context_tokens / 2));
    let model = Model {
        context_tokens,
        max_output_tokens,
        price: table.optional("price", |node| price(node, api))?.or(known.map(|known| known.price)),
        rate: table.optional("rate", rates::of_model)?.unwrap_or_default(),
        text_only: table.optional("images", Node::boolean)? == Some(false),
    };
    Ok((model, settings))
}

/// The adapters would pass over these without a word, since budgets and the loop depend on them.
fn option(entry: Node<'_>) -> Result<(String, Value)> {
    match entry.key {
        key if Prompt::CAP_FIELDS.contains(&key) => {
            Err(entry.key_error("the output cap is not an option. Set `max_output_tokens` on the model itself."))
        }
        key if Prompt::OWN_FIELDS.contains(&key) => {
            Err(entry.key_error(format!("Muster decides `{key}` in each request, so it cannot be an option.")))
        }
        key => Ok((key.to_owned(), entry.json()?)),
    }
}

/// Cache prices that are left out err on the high side, so that a cost limit still holds.
fn price(node: Node<'_>, api: &str) -> Result<Price> {
    let table = node.table(&["input", "output", "cache_read", "cache_write"])?;
    let input = table.required("input")?.dollars()?;
    let write_premium = if api == "anthropic" { 1.25 } else { 1.0 };
    Ok(Price {
        input,
        output: table.required("output")?.dollars()?,
        cache_read: table.optional("cache_read", Node::dollars)?.unwrap_or(input),
        cache_write: table.optional("cache_write", Node::dollars)?.unwrap_or(input * write_premium),
    })
}
