//! What each API supplies, and strict readers of JSON for them.

use serde_json::{Value, json};

use crate::answer::Answer;
use crate::request::ensure;
use crate::{Request, Tool};

pub(crate) trait Dialect: 'static {
    const NAME: &str;
    const BINDS_REASONING_TO_PREFIX: bool = false;

    /// Fills in `request`, or says why the API refuses it.
    fn parse(body: &Value, request: &mut Request) -> Result<(), String>;

    fn frames(answer: &Answer, request: &Request) -> Vec<Frame>;

    fn reasoning_item(seal: &str, serial: usize) -> Value;

    fn error(status: u16, message: &str) -> Value {
        let (kind, code) = match status {
            401 => ("invalid_request_error", Some("invalid_api_key")),
            429 => ("tokens", Some("rate_limit_exceeded")),
            500.. => ("server_error", None),
            _ => ("invalid_request_error", message.contains("context length").then_some("context_length_exceeded")),
        };
        json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
    }

    fn overflow(tokens: u64, window: u64) -> String {
        format!("This model's maximum context length is {window} tokens, but the request has {tokens}.")
    }
}

/// One event of a stream.
#[derive(Clone)]
pub(crate) struct Frame {
    pub(crate) text: String,
    /// Bytes of billed output in it.
    pub(crate) output: usize,
}

impl Frame {
    /// It is named after its `type`, if it has one.
    pub(crate) fn new(data: &Value, output: usize) -> Self {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        Self { text: format!("{name}data: {data}\n\n"), output }
    }
}

/// Refuses any field but those in `known`, a list with spaces between.
pub(crate) fn only(object: &Value, known: &str) -> Result<(), String> {
    let mut names = object.as_object().ok_or_else(|| format!("expected an object, but got {object}"))?.keys();
    names
        .try_for_each(|name| ensure(known.split(' ').any(|one| one == name), || format!("Unknown parameter: '{name}'")))
}

pub(crate) fn string<'a>(object: &'a Value, name: &str) -> Result<&'a str, String> {
    object[name].as_str().ok_or_else(|| format!("'{name}' is required and must be a string"))
}

/// An absent list is empty, but one that is given must not be.
pub(crate) fn list<'a>(object: &'a Value, name: &str) -> Result<&'a [Value], String> {
    match object.get(name) {
        None => Ok(&[]),
        Some(Value::Array(items)) if !items.is_empty() => Ok(items),
        Some(_) => Err(format!("'{name}' must be a list that is not empty")),
    }
}

/// Content that is a string, or a list of parts of type `kind`.
pub(crate) fn texts<'a>(object: &'a Value, name: &str, kind: &str) -> Result<Vec<&'a str>, String> {
    if let Some(text) = object[name].as_str() {
        return Ok(vec![text]);
    }
    list(object, name)?.iter().map(|part| part_text(part, name, kind)).collect()
}

pub(crate) fn part_text<'a>(part: &'a Value, name: &str, kind: &str) -> Result<&'a str, String> {
    only(part, "type text annotations cache_control")?;
    ensure(part["type"] == kind, || format!("a part of '{name}' must have the type '{kind}'"))?;
    string(part, "text")
}

pub(crate) fn cap(body: &Value, name: &str, lowest: u64) -> Result<Option<u64>, String> {
    let read =
        |cap: &Value| cap.as_u64().filter(|cap| *cap >= lowest).ok_or(format!("'{name}' must be {lowest} or more"));
    body.get(name).map(read).transpose()
}

pub(crate) fn tool(definition: &Value, schema: &str) -> Result<Tool, String> {
    Ok(Tool {
        name: string(definition, "name")?.into(),
        description: definition["description"].as_str().unwrap_or_default().into(),
        parameters: definition[schema].clone(),
    })
}

pub(crate) fn arguments(call: &Value) -> Result<Value, String> {
    serde_json::from_str(string(call, "arguments")?).map_err(|error| format!("'arguments' is not JSON: {error}"))
}
