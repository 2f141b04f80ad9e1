//! A history made fit to send: whatever a model once wrote, no server may refuse it for that.

use std::borrow::Cow;

use muster_proto::limits::{MAX_NAME_BYTES, is_name};
use muster_proto::{Image, Message, Prompt, Role};
use serde_json::value::RawValue;

use crate::Endpoint;
use crate::json::object_or_empty;

pub(crate) enum Entry<'a> {
    User(&'a str, &'a [Image]),
    Assistant(Assistant<'a>),
    Result { id: Cow<'a, str>, text: &'a str, images: &'a [Image], is_error: bool },
}

pub(crate) struct Assistant<'a> {
    /// Empty if it was blank.
    pub(crate) text: &'a str,
    pub(crate) calls: Vec<Call<'a>>,
    /// Set if this API and model wrote the turn.
    pub(crate) native: Option<&'a str>,
}

pub(crate) struct Call<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    /// Always an object.
    pub(crate) arguments: &'a RawValue,
}

/// Leaves out empty assistant messages. A model gets its own call ids back as they were; those of
/// another become nine letters and digits, unique in the history, which every provider takes.
pub(crate) fn entries<'a>(endpoint: &Endpoint, prompt: &'a Prompt) -> Vec<Entry<'a>> {
    let mut entries = Vec::with_capacity(prompt.messages.len());
    let mut renamed = 0_u32;
    // Stored and new ids of the calls not yet answered, last first.
    let mut awaited: Vec<(&str, String)> = Vec::new();
    for message in &prompt.messages {
        match message.role() {
            Role::User => entries.push(Entry::User(&message.text, &message.images)),
            Role::Tool => {
                let id = match awaited.iter().rposition(|(stored, _)| *stored == message.tool_call_id) {
                    Some(place) => awaited.remove(place).1.into(),
                    None => message.tool_call_id.as_str().into(),
                };
                let Message { text, images, is_error, .. } = &**message;
                entries.push(Entry::Result { id, text, images, is_error: *is_error });
            }
            Role::Assistant => {
                let mut turn = assistant(endpoint, message);
                awaited.clear();
                if turn.native.is_none() {
                    for (call, stored) in turn.calls.iter_mut().zip(&message.tool_calls) {
                        renamed += 1;
                        call.id = format!("c{renamed:08x}").into();
                        awaited.push((&stored.id, call.id.to_string()));
                    }
                    awaited.reverse();
                }
                if !turn.text.is_empty() || !turn.calls.is_empty() {
                    entries.push(Entry::Assistant(turn));
                }
            }
        }
    }
    entries
}

fn assistant<'a>(endpoint: &Endpoint, message: &'a Message) -> Assistant<'a> {
    let own = message.native.as_ref().filter(|own| own.api == endpoint.api.name() && own.model == endpoint.model);
    let calls = message.tool_calls.iter().map(|call| Call {
        id: call.id.as_str().into(),
        name: legal_name(&call.name),
        arguments: object_or_empty(&call.arguments),
    });
    Assistant {
        text: if message.text.trim().is_empty() { "" } else { &message.text },
        calls: calls.collect(),
        native: own.map(|own| own.json.as_str()),
    }
}

/// A model may invent a name that its own API refuses to take back.
fn legal_name(name: &str) -> Cow<'_, str> {
    if is_name(name) {
        return name.into();
    }
    let legal = name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    format!("{:_<1}", legal.take(MAX_NAME_BYTES).collect::<String>()).into()
}
