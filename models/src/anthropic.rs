//! Anthropic Messages.

use std::borrow::Cow;

use muster_proto::{Finish, Image, Prompt, Tokens};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::Endpoint;
use crate::dialect::{Dialect, Reader};
use crate::endpoint::Options;
use crate::failure::Fault;
use crate::history::{Entry, entries};
use crate::images::{Content, text_and_images};
use crate::json::{Text, schema};
use crate::layout::{Labels, Part, Slot, parts};
use crate::turn::{Progress, Turn};

/// The API refuses blank text.
const BLANK: &str = "(empty)";

pub(crate) struct Messages {
    options: Options,
}

impl Dialect for Messages {
    const PATH: &str = "/v1/messages";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2026-10-21")];
    type Reader = MessagesReader;

    fn new(endpoint: &Endpoint) -> Self {
        Self { options: endpoint.options_over([("cache_control", json!({"type": "ephemeral"}))]) }
    }

    fn write_request(&self, endpoint: &Endpoint, prompt: &Prompt, body: &mut Vec<u8>) -> serde_json::Result<()> {
        let tools = prompt
            .tools
            .iter()
            .map(|tool| Ok(Tool { name: &tool.name, description: &tool.description, input_schema: schema(tool)? }));
        // The top-level mark caches this conversation. This one lets the agent's other conversations share their start.
        let system = Block::Text { text: &prompt.system, cache_control: self.options.get("cache_control") };
        let request = Request {
            model: &endpoint.model,
            stream: true,
            max_tokens: prompt.max_output_tokens,
            options: &self.options,
            tools: tools.collect::<serde_json::Result<_>>()?,
            system: (!prompt.system.trim().is_empty()).then_some([system]),
            messages: messages(endpoint, prompt)?,
        };
        serde_json::to_writer(body, &request)
    }
}

fn messages<'a>(endpoint: &Endpoint, prompt: &'a Prompt) -> serde_json::Result<Vec<Message<'a>>> {
    let mut messages: Vec<Message<'a>> = Vec::new();
    let mut push = |role: &'static str, block: Block<'a>| match messages.last_mut() {
        Some(last) if last.role == role => last.content.push(block),
        _ => messages.push(Message { role, content: vec![block] }),
    };
    for entry in entries(endpoint, prompt) {
        match entry {
            Entry::User(text, images) => text_and_images(text, images).for_each(|block| push("user", block)),
            Entry::Result { id, text, images, is_error } => {
                // The API takes only text in a result that is marked as an error.
                let is_error = is_error && images.is_empty();
                let content = Content::new(if is_error { not_blank(text) } else { text }, images);
                push("user", Block::ToolResult { tool_use_id: id, content, is_error });
            }
            Entry::Assistant(turn) => {
                for part in parts(turn)? {
                    let block = match part {
                        Part::Opaque(json) => Block::Opaque(json),
                        Part::Text(text, _) => Block::Text { text, cache_control: None },
                        Part::Call(call, _) => Block::ToolUse { id: call.id, name: call.name, input: call.arguments },
                    };
                    push("assistant", block);
                }
            }
        }
    }
    Ok(messages)
}

fn not_blank(text: &str) -> &str {
    if text.trim().is_empty() { BLANK } else { text }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    max_tokens: u64,
    #[serde(flatten)]
    options: &'a Options,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Block<'a>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<&'a Value>,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Content<'a, Self>,
        is_error: bool,
    },
    #[serde(untagged)]
    Opaque(Box<RawValue>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> From<&'a str> for Block<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text { text: not_blank(text), cache_control: None }
    }
}

impl<'a> From<&'a Image> for Block<'a> {
    fn from(image: &'a Image) -> Self {
        Self::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Event<'a> {
    r#type: Text<'a>,
    index: usize,
    message: Option<Opening>,
    content_block: Option<&'a RawValue>,
    delta: Fields<'a>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Opening {
    usage: Option<Usage>,
}

/// Those of a block or of any delta.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Fields<'a> {
    r#type: Text<'a>,
    id: Text<'a>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
    text: Text<'a>,
    partial_json: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    stop_reason: Text<'a>,
    stop_details: Option<StopDetails>,
}

#[derive(Deserialize)]
struct StopDetails {
    explanation: Option<String>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

enum Growing {
    Text {
        length: usize,
    },
    Call {
        place: usize,
    },
    /// Thinking, or a kind of block that only the provider knows, with its streamed input.
    Opaque {
        fields: Map<String, Value>,
        input: String,
    },
}

#[derive(Default)]
pub(crate) struct MessagesReader {
    blocks: Vec<(usize, Growing)>,
    /// Its `input` leaves out the cache counts, as the API does.
    counted: Tokens,
}

impl Reader for MessagesReader {
    fn read(&mut self, data: &str, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let event: Event<'_> = serde_json::from_str(data)?;
        match &*event.r#type {
            "message_start" => self.count(event.message.and_then(|message| message.usage)),
            "content_block_start" => self.open(event.index, event.content_block.map_or("{}", RawValue::get), turn)?,
            "content_block_delta" => self.extend(event.index, &event.delta, turn)?,
            "message_delta" => {
                let has_usage = event.usage.is_some();
                self.count(event.usage);
                let Tokens { input, cache_read, cache_write, .. } = self.counted;
                let input = input.saturating_add(cache_read).saturating_add(cache_write);
                turn.tokens = (has_usage && input > 0).then_some(Tokens { input, ..self.counted });
                match &*event.delta.stop_reason {
                    "" => return Ok(()),
                    "max_tokens" | "model_context_window_exceeded" | "pause_turn" => turn.finish = Finish::CutOff,
                    "refusal" => {
                        turn.finish = Finish::Refused;
                        turn.say(&event.delta.stop_details.and_then(|details| details.explanation).unwrap_or_default());
                    }
                    reason @ "schema_enforcement_failed" => return Err(turn.failed(reason)),
                    _ => {}
                }
                turn.progress = Progress::Stopped;
            }
            "message_stop" => turn.progress = Progress::Closed,
            "error" => return Err(turn.failed(data)),
            _ => {}
        }
        Ok(())
    }

    fn into_native(self) -> serde_json::Result<String> {
        if !self.blocks.iter().any(|(_, block)| matches!(block, Growing::Opaque { .. })) {
            return Ok(String::new());
        }
        let slots = self.blocks.into_iter().map(|(_, block)| match block {
            Growing::Text { length } => Ok(Slot::Text(length, Labels::default())),
            Growing::Call { .. } => Ok(Slot::Call(Labels::default())),
            Growing::Opaque { mut fields, input } => {
                fields.extend(serde_json::from_str(&input).ok().map(|input| ("input".into(), input)));
                to_raw_value(&fields).map(Slot::Opaque)
            }
        });
        serde_json::to_string(&slots.collect::<serde_json::Result<Vec<_>>>()?)
    }
}

impl MessagesReader {
    /// Counts are totals so far, and an event may leave some out.
    fn count(&mut self, usage: Option<Usage>) {
        let (Some(usage), before) = (usage, self.counted) else { return };
        self.counted = Tokens {
            input: usage.input_tokens.unwrap_or(before.input),
            output: usage.output_tokens.unwrap_or(before.output),
            cache_read: usage.cache_read_input_tokens.unwrap_or(before.cache_read),
            cache_write: usage.cache_creation_input_tokens.unwrap_or(before.cache_write),
            reasoning: usage
                .output_tokens_details
                .and_then(|details| details.thinking_tokens)
                .unwrap_or(before.reasoning),
        };
    }

    fn open(&mut self, index: usize, json: &str, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let block: Fields<'_> = serde_json::from_str(json)?;
        turn.weigh(json);
        let growing = match &*block.r#type {
            "text" => {
                turn.say(&block.text);
                Growing::Text { length: block.text.len() }
            }
            "tool_use" => {
                // It is `{}` when the input follows in pieces.
                let input = block.input.map(RawValue::get).filter(|input| input.contains(':'));
                turn.open_call(&block.id, &block.name, input.unwrap_or_default());
                Growing::Call { place: turn.calls.len() - 1 }
            }
            _ => Growing::Opaque { fields: serde_json::from_str(json)?, input: String::new() },
        };
        self.blocks.push((index, growing));
        Ok(())
    }

    fn extend(&mut self, index: usize, delta: &Fields<'_>, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let block = self.blocks.iter_mut().rfind(|(opened, _)| *opened == index);
        match &mut block.ok_or_else(|| Fault::Unreadable(format!("block {index} was never started")))?.1 {
            Growing::Text { length } => {
                turn.say(&delta.text);
                *length += delta.text.len();
            }
            Growing::Call { place } => turn.calls[*place].arguments.push_str(&delta.partial_json),
            Growing::Opaque { fields, input } => {
                input.push_str(&delta.partial_json);
                for (name, piece) in [("thinking", &delta.thinking), ("signature", &delta.signature)] {
                    if piece.is_present()
                        && let Value::String(text) = fields.entry(name).or_insert_with(|| "".into())
                    {
                        text.push_str(piece);
                    }
                }
            }
        }
        turn.count(&delta.partial_json);
        turn.count(&delta.thinking);
        turn.weigh(&delta.signature);
        Ok(())
    }
}
