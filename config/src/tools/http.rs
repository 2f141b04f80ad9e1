//! `http`

mod operation;

use std::sync::Arc;

use indexmap::IndexMap;
use muster_agent::text::suggest;
use muster_agent::tools::Offered;
use muster_proto::EffectClass;
use serde_json::{Map, Value, json};
use url::Url;

pub use operation::{BodyFormat, Carrier, Operation, Parameter, Pattern, Payload, Piece, Style};

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::secrets::{self, Header};
use crate::{origin, settings};

pub(super) const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
const SECRET_WORDS: [&str; 8] = ["auth", "authorization", "key", "apikey", "token", "secret", "password", "cookie"];

#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// Every request goes to its origin.
    pub url: Url,
    pub headers_env: Vec<Header>,
    pub credentials: Vec<Credential>,
    /// By the tool's name in its family, which is empty for a plain tool.
    pub operations: Arc<IndexMap<String, Operation>>,
    /// How many operations of a document cannot be tools.
    pub left_out: usize,
}

/// A secret in an environment variable, and how it is sent.
#[derive(Clone, Debug)]
pub struct Credential {
    pub variable: String,
    pub scheme: Scheme,
}

#[derive(Clone, Debug)]
pub enum Scheme {
    Bearer,
    /// The variable holds `USER:PASSWORD`.
    Basic,
    Header(String),
    Query(String),
    Cookie(String),
}

impl HttpSettings {
    pub(super) fn of_one(url: Url, table: &Table<'_>, operation: Operation) -> Result<Self> {
        Ok(Self {
            url,
            headers_env: table.optional("headers_env", secrets::headers)?.unwrap_or_default(),
            credentials: Vec::new(),
            operations: Arc::new([(String::new(), operation)].into()),
            left_out: 0,
        })
    }

    pub(super) fn secrets(&self) -> Vec<&str> {
        let credentials = self.credentials.iter().map(|credential| credential.variable.as_str());
        self.headers_env.iter().map(|header| header.variable.as_str()).chain(credentials).collect()
    }

    pub(super) fn describe(&self) -> String {
        let origin = origin(&self.url);
        match (self.operations.get(""), self.left_out) {
            (Some(operation), _) => format!("{} to {origin}", operation.method),
            (None, 0) => format!("OpenAPI at {origin}"),
            (None, left_out) => format!("OpenAPI at {origin} (operations left out: {left_out})"),
        }
    }
}

pub(super) fn read(node: Node<'_>, tool: &Table<'_>) -> Result<Kit> {
    if node.value().is_str() {
        return Err(node.expected("a table such as { url = \"http://localhost:9000/search\" }"));
    }
    let table = node.table(&["url", "method", "headers", "headers_env", "arguments"])?;
    let method = table.optional("method", method)?.unwrap_or("POST");
    let (written, has_body) = (table.required("url")?, matches!(method, "POST" | "PUT" | "PATCH"));
    let (url, text) = (settings::url(written)?, settings::expanded(written)?);
    let after_scheme = text.trim().split_once("//").ok_or_else(|| written.expected("a URL with `//`"))?.1;
    let (host, target) = after_scheme.split_at(after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len()));
    if host.contains(['{', '}']) {
        return Err(written.error("an argument cannot be part of the host. For a variable, write `${NAME}`."));
    }
    let mut operation = Operation::new(method, target, argument);
    if operation.path.iter().chain(&operation.query_items).any(Pattern::has_stray_brace) {
        return Err(written.error("write an argument as `{name}`, and a brace that is text as `%7B` or `%7D`."));
    }
    let carriers = [("json", Carrier::Json), ("form", Carrier::Form), ("query", Carrier::Query)];
    let carrier = table.optional("arguments", |node| match node.choice(&carriers)? {
        Carrier::Json | Carrier::Form if matches!(method, "GET" | "HEAD") => {
            Err(node.expected(&format!("\"query\", as a {method} request has no body")))
        }
        carrier => Ok(carrier),
    })?;
    operation.payload = Payload::Rest(carrier.unwrap_or(if has_body { Carrier::Json } else { Carrier::Query }));
    operation.headers = table.optional("headers", |node| headers(node, argument))?.unwrap_or_default();
    let offered = Offered {
        parameters: parameters(&operation, node, tool)?,
        effect: matches!(method, "GET" | "HEAD").then_some(EffectClass::Read),
        ..Offered::default()
    };
    let settings = HttpSettings::of_one(url, &table, operation)?;
    Ok(Kit::of_one(ToolKind::Http(settings), Member { offered, ..Member::default() }))
}

fn method(node: Node<'_>) -> Result<&'static str> {
    let text = node.text()?;
    let known = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(text));
    known.ok_or_else(|| node.expected(&format!("one of {}", METHODS.join(", "))))
}

fn argument(name: &str) -> Option<Parameter> {
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '-'));
    is_name.then(|| Parameter::plain(name, Style::Simple))
}

/// Headers that hold no secret.
pub(super) fn headers(node: Node<'_>, parameter: fn(&str) -> Option<Parameter>) -> Result<Vec<(String, Pattern)>> {
    let header = |entry: Node<'_>| {
        let name = secrets::header_name(entry)?.to_lowercase();
        let text = settings::expanded(entry).map_err(crate::ConfigError::concealed)?;
        let value = Pattern::new(&text, parameter);
        let is_fixed = value.arguments().next().is_none();
        if is_fixed && name.split(['-', '_']).any(|word| SECRET_WORDS.contains(&word)) {
            let message = "secrets do not belong in this file. Use `headers_env`, which names an environment variable.";
            Err(entry.error(message).concealed())
        } else if text.contains(char::is_control) {
            Err(entry.expected("one line of text"))
        } else if name == "host" && !is_fixed {
            Err(entry.error("an argument cannot be part of the host."))
        } else {
            Ok((name, value))
        }
    };
    node.entries()?.into_iter().map(header).collect()
}

/// The schema that the places imply. If the tool has its own, the places are checked against that.
fn parameters(operation: &Operation, node: Node<'_>, tool: &Table<'_>) -> Result<Value> {
    if let Some(properties) = tool.get("parameters").and_then(|schema| schema.child("properties"))
        && let Some(unknown) = operation.placed().find(|name| properties.child(name).is_none())
    {
        let advice = suggest(unknown, properties.children().iter().map(|property| property.key));
        return Err(node.error(format!("`{{{unknown}}}` is not among the tool's `parameters`. {advice}")));
    }
    let properties: Map<_, _> =
        operation.placed().map(|name| (name.to_owned(), json!({"type": ["string", "number"]}))).collect();
    let in_path = |name: &&String| operation.path.iter().flat_map(Pattern::arguments).any(|other| other == *name);
    let required: Vec<_> = properties.keys().filter(in_path).collect();
    Ok(match properties.is_empty() {
        true => Value::Null,
        false => json!({"type": "object", "properties": properties, "required": required}),
    })
}
