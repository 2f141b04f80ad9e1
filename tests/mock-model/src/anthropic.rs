//! Anthropic Messages.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::answer::{Answer, Ending, REASONING_BYTES};
use crate::dialect::{Dialect, Frame, cap, list, only, string, texts, tool};
use crate::images::PartKinds;
use crate::request::{check_name, ensure};
use crate::{Call, Image, Message, Request, Role};

const FIELDS: &str = "model messages system tools tool_choice stream max_tokens cache_control thinking \
    output_config stop_sequences metadata service_tier";
/// The version that still takes sampling settings.
const OLD_VERSION: &str = "2023-06-01";
const THOUGHT: &str = "Let me \"think\"…\n";
const PARTS: PartKinds = PartKinds { text: "text", image: "image", read_image };

pub(crate) struct Messages;

impl Dialect for Messages {
    const NAME: &str = "anthropic";
    const BINDS_REASONING_TO_PREFIX: bool = true;

    fn parse(body: &Value, request: &mut Request) -> Result<(), String> {
        let version = request.headers.get("anthropic-version").ok_or("the header anthropic-version is required")?;
        only(body, &format!("{FIELDS}{}", if version == OLD_VERSION { " temperature top_p top_k" } else { "" }))?;
        request.max_output_tokens = Some(cap(body, "max_tokens", 1)?.ok_or("'max_tokens' is required")?);
        request.system = texts(body, "system", "text")?.concat();
        for definition in list(body, "tools")? {
            only(definition, "name description input_schema strict cache_control")?;
            request.tools.push(tool(definition, "input_schema")?);
        }
        for message in list(body, "messages")? {
            only(message, "role content")?;
            let role = string(message, "role")?;
            match message["content"].as_str() {
                Some(text) => parse_block(role, &json!({"type": "text", "text": text}), request)?,
                None => list(message, "content")?.iter().try_for_each(|block| parse_block(role, block, request))?,
            }
        }
        let mut ids = HashSet::new();
        for call in request.messages.iter().flat_map(|message| &message.calls) {
            check_name(&call.id)?;
            ensure(ids.insert(&call.id), || format!("tool_use ids must be unique: {}", call.id))?;
        }
        let is_prefill = request.messages.last().is_some_and(|last| last.role == Role::Assistant);
        ensure(!is_prefill, || "the conversation must end with a user message".into())
    }

    fn frames(answer: &Answer, _: &Request) -> Vec<Frame> {
        // Each block's start with its billed bytes, then its deltas with theirs.
        let mut blocks: Vec<Vec<(Value, usize)>> = Vec::new();
        if let Some(seal) = &answer.seal {
            blocks.push(vec![
                (json!({"type": "thinking", "thinking": "", "signature": ""}), 0),
                (json!({"type": "thinking_delta", "thinking": THOUGHT}), REASONING_BYTES),
                (json!({"type": "signature_delta", "signature": seal}), 0),
            ]);
        }
        if !answer.text.is_empty() {
            let words = answer.words().map(|word| (json!({"type": "text_delta", "text": word}), word.len()));
            blocks.push([(json!({"type": "text", "text": ""}), 0)].into_iter().chain(words).collect());
        }
        for call in &answer.calls {
            let start = (json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}), call.name.len());
            let halves =
                call.halves().map(|half| (json!({"type": "input_json_delta", "partial_json": half}), half.len()));
            blocks.push([start].into_iter().chain(halves).collect());
        }

        let message = json!({"id": format!("msg_{}", answer.serial), "type": "message", "role": "assistant",
                             "model": answer.model, "content": [], "stop_reason": null, "stop_sequence": null,
                             "usage": {"input_tokens": answer.input_tokens, "output_tokens": 1}});
        let mut frames = vec![Frame::new(&json!({"type": "message_start", "message": message}), 0)];
        frames.push(Frame::new(&json!({"type": "ping"}), 0));
        for (index, block) in blocks.into_iter().enumerate() {
            for (place, (part, output)) in block.into_iter().enumerate() {
                let (kind, field) = if place == 0 {
                    ("content_block_start", "content_block")
                } else {
                    ("content_block_delta", "delta")
                };
                frames.push(Frame::new(&json!({"type": kind, "index": index, field: part}), output));
            }
            frames.push(Frame::new(&json!({"type": "content_block_stop", "index": index}), 0));
        }
        let reason = match answer.ending {
            Ending::CutOff => "max_tokens",
            Ending::Refused => "refusal",
            Ending::Complete if answer.calls.is_empty() => "end_turn",
            Ending::Complete => "tool_use",
        };
        let ending = json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null},
                            "usage": {"output_tokens": answer.output_tokens,
                                      "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens}}});
        frames.extend([ending, json!({"type": "message_stop"})].map(|event| Frame::new(&event, 0)));
        frames
    }

    fn reasoning_item(seal: &str, _: usize) -> Value {
        json!({"type": "thinking", "thinking": THOUGHT, "signature": seal})
    }

    fn error(status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            402 => "billing_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }

    fn overflow(tokens: u64, window: u64) -> String {
        format!("prompt is too long: {tokens} tokens > {window} maximum")
    }
}

fn parse_block(role: &str, block: &Value, request: &mut Request) -> Result<(), String> {
    match (role, string(block, "type")?) {
        ("user" | "assistant", "text") => {
            only(block, "type text cache_control")?;
            let text = string(block, "text")?;
            ensure(!text.trim().is_empty(), || "text content blocks must contain non-whitespace text".into())?;
            match role {
                "user" => request.messages.push(Message::new(Role::User, text)),
                _ => request.open_turn().text += text,
            }
        }
        ("user", "image") => request.open(Role::User).images.push(read_image(block)?),
        ("user", "tool_result") => {
            only(block, "type tool_use_id content is_error cache_control")?;
            let result = PARTS.result(string(block, "tool_use_id")?, block, "content")?;
            let is_text = !result.text.is_empty() && result.images.is_empty();
            ensure(block["is_error"] != true || is_text, || "an error result must be text, and not empty".into())?;
            request.messages.push(result);
        }
        ("assistant", "tool_use") => {
            only(block, "type id name input cache_control")?;
            let (id, name) = (string(block, "id")?.into(), string(block, "name")?.into());
            request.open_turn().calls.push(Call { id, name, arguments: block["input"].clone() });
        }
        ("assistant", "thinking" | "redacted_thinking") => {
            request.messages.push(Message { reasoning: Some(block.clone()), ..Message::new(Role::Assistant, "") });
        }
        (_, kind) => return Err(format!("a message of the role '{role}' cannot hold a '{kind}' block")),
    }
    Ok(())
}

fn read_image(block: &Value) -> Result<Image, String> {
    only(block, "type source cache_control")?;
    let source = &block["source"];
    only(source, "type media_type data")?;
    ensure(source["type"] == "base64", || "this mock only takes an image as base64".into())?;
    Image::decode(string(source, "media_type")?, string(source, "data")?)
}
