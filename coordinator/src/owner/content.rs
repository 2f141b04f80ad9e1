//! Prompts and answers in the JSON of the GenAI conventions. They come from the journal, which holds no secret.

use muster_agent::text::excerpt;
use muster_proto::{Message, Prompt, Role, name_of};
use serde_json::{Value, json};

const LONGEST_TEXT: usize = 8 << 10;
/// Older messages of a prompt are left out beyond this. The spans of earlier turns have them.
const MOST_MESSAGE_BYTES: usize = 32 << 10;
const MOST_CALLS: usize = 16;

pub(super) fn cut(text: &str) -> String {
    excerpt(text, LONGEST_TEXT)
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": cut(text)})
}

fn message(message: &Message) -> Value {
    let words = match message.role() {
        Role::Tool => {
            Some(json!({"type": "tool_call_response", "id": message.tool_call_id, "response": cut(&message.text)}))
        }
        _ => (!message.text.is_empty()).then(|| text_part(&message.text)),
    };
    let calls = message.tool_calls.iter().take(MOST_CALLS).map(|call| {
        let arguments = cut(&call.arguments);
        let arguments = serde_json::from_str(&arguments).unwrap_or(Value::String(arguments));
        json!({"type": "tool_call", "id": cut(&call.id), "name": cut(&call.name), "arguments": arguments})
    });
    json!({"role": name_of(message.role()), "parts": words.into_iter().chain(calls).collect::<Value>()})
}

pub(super) fn instructions(prompt: &Prompt) -> String {
    json!([text_part(&prompt.system)]).to_string()
}

pub(super) fn history(prompt: &Prompt) -> String {
    let mut bytes = 0;
    let fits = |text: &String| {
        let had_room = bytes < MOST_MESSAGE_BYTES;
        bytes += text.len();
        had_room
    };
    let mut newest: Vec<_> =
        prompt.messages.iter().rev().map(|said| message(said).to_string()).take_while(fits).collect();
    newest.reverse();
    format!("[{}]", newest.join(","))
}

pub(super) fn answer(said: &Message, finish_reason: &str) -> String {
    let mut said = message(said);
    said["finish_reason"] = finish_reason.into();
    json!([said]).to_string()
}

pub(super) fn words(role: Role, text: &str) -> String {
    json!([{"role": name_of(role), "parts": [text_part(text)]}]).to_string()
}
