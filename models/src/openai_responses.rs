//! OpenAI Responses, used without state on the server: each request carries every item.

use std::borrow::Cow;

use muster_proto::{Finish, Image, Prompt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Endpoint;
use crate::dialect::{Dialect, Reader};
use crate::endpoint::Options;
use crate::failure::Fault;
use crate::history::{Entry, entries};
use crate::images::{Content, DataUrl};
use crate::json::{Text, schema};
use crate::layout::{Labels, Part, Slot, parts};
use crate::openai_usage::Usage;
use crate::turn::{Progress, Turn};

pub(crate) struct Responses {
    options: Options,
}

impl Dialect for Responses {
    const PATH: &str = "/responses";
    const LOWEST_CAP: u64 = 16;
    type Reader = ResponsesReader;

    fn new(endpoint: &Endpoint) -> Self {
        Self { options: endpoint.options_over([("store", false.into())]) }
    }

    fn write_request(&self, endpoint: &Endpoint, prompt: &Prompt, body: &mut Vec<u8>) -> serde_json::Result<()> {
        // Strict mode is on unless it is turned off, and it makes every optional argument required.
        let tools = prompt.tools.iter().map(|tool| {
            Ok(Tool { name: &tool.name, description: &tool.description, parameters: schema(tool)?, strict: false })
        });
        let mut input = Vec::with_capacity(prompt.messages.len());
        for entry in entries(endpoint, prompt) {
            match entry {
                Entry::User(text, images) => {
                    input.push(Item::Message { role: "user", content: Content::new(text, images), phase: None });
                }
                Entry::Result { id, text, images, .. } => {
                    input.push(Item::FunctionCallOutput { call_id: id, output: Content::new(text, images) });
                }
                Entry::Assistant(turn) => input.extend(parts(turn)?.into_iter().map(item)),
            }
        }
        let request = Request {
            model: &endpoint.model,
            stream: true,
            max_output_tokens: prompt.max_output_tokens,
            options: &self.options,
            tools: tools.collect::<serde_json::Result<_>>()?,
            instructions: &prompt.system,
            input,
        };
        serde_json::to_writer(body, &request)
    }
}

fn item(part: Part<'_>) -> Item<'_> {
    let role = "assistant";
    match part {
        Part::Opaque(json) => Item::Opaque(json),
        Part::Text(text, Labels { id: None, phase }) => Item::Message { role, content: Content::Text(text), phase },
        Part::Text(text, labels) => {
            Item::Output { labels, role, status: "completed", content: [OutputText { text, annotations: [] }] }
        }
        Part::Call(call, labels) => {
            Item::FunctionCall { labels, call_id: call.id, name: call.name, arguments: call.arguments.get() }
        }
    }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    max_output_tokens: u64,
    #[serde(flatten)]
    options: &'a Options,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a, Input<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    #[serde(rename = "message")]
    Output {
        #[serde(flatten)]
        labels: Labels,
        role: &'static str,
        status: &'static str,
        content: [OutputText<'a>; 1],
    },
    FunctionCall {
        #[serde(flatten)]
        labels: Labels,
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a, Input<'a>>,
    },
    #[serde(untagged)]
    Opaque(Box<RawValue>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Input<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: DataUrl<'a>, detail: &'static str },
}

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text { text }
    }
}

impl<'a> From<&'a Image> for Input<'a> {
    fn from(image: &'a Image) -> Self {
        Self::Image { image_url: DataUrl(image), detail: "auto" }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "output_text")]
struct OutputText<'a> {
    text: &'a str,
    annotations: [(); 0],
}

/// Its fields stay raw until its type is known, because an unknown event may give them any shape.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Event<'a> {
    r#type: Text<'a>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Ending<'a> {
    output: Option<Vec<&'a RawValue>>,
    usage: Option<Usage>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct DoneItem<'a> {
    r#type: Text<'a>,
    id: Option<String>,
    phase: Option<String>,
    call_id: Text<'a>,
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
    content: Option<Vec<WrittenPart<'a>>>,
    encrypted_content: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct WrittenPart<'a> {
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Default)]
pub(crate) struct ResponsesReader {
    slots: Vec<Slot>,
    /// Bytes of text that were streamed and that no finished item has claimed yet.
    streamed: usize,
    /// A reasoning item came as a mere id, which the server has not stored.
    lost_reasoning: bool,
}

impl Reader for ResponsesReader {
    fn read(&mut self, data: &str, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let event: Event<'_> = serde_json::from_str(data)?;
        match &*event.r#type {
            kind @ ("response.output_text.delta" | "response.refusal.delta") => {
                let piece: Text<'_> = parse(event.delta)?;
                self.streamed += piece.len();
                if kind == "response.refusal.delta" { turn.refuse(&piece) } else { turn.say(&piece) }
            }
            // The copy in `.added` may hold only part of the encrypted content.
            "response.output_item.done" => self.keep(event.item.unwrap_or(RawValue::NULL), turn)?,
            kind @ ("response.completed" | "response.incomplete") => {
                let ending: Ending<'_> = parse(event.response)?;
                if self.slots.is_empty() {
                    ending.output.into_iter().flatten().try_for_each(|item| self.keep(item, turn))?;
                }
                turn.tokens = ending.usage.and_then(Usage::tokens);
                // llama.cpp calls a reply completed even when the cap ended it.
                let is_at_cap = turn.tokens.is_some_and(|tokens| tokens.output >= turn.cap);
                match ending.incomplete_details.and_then(|details| details.reason).as_deref() {
                    Some("content_filter") => turn.finish = Finish::Refused,
                    None if kind == "response.completed" && !is_at_cap => {}
                    _ => turn.finish = Finish::CutOff,
                }
                turn.progress = Progress::Closed;
            }
            "response.failed" => return Err(turn.failed(event.response.map_or(data, RawValue::get))),
            kind if kind == "error" || (kind.is_empty() && event.error.is_some()) => return Err(turn.failed(data)),
            _ => turn.count(event.delta.map_or("", |delta| delta.get().trim_matches('"'))),
        }
        Ok(())
    }

    fn into_native(mut self) -> serde_json::Result<String> {
        // An item that is named by id is refused without the reasoning that led to it.
        for slot in self.slots.iter_mut().filter(|_| self.lost_reasoning) {
            if let Slot::Text(_, labels) | Slot::Call(labels) = slot {
                labels.id = None;
            }
        }
        serde_json::to_string(&self.slots)
    }
}

impl ResponsesReader {
    fn keep(&mut self, json: &RawValue, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let item: DoneItem<'_> = parse(Some(json))?;
        let (labels, content) = (Labels { id: item.id, phase: item.phase }, item.content.unwrap_or_default());
        let slot = match &*item.r#type {
            "message" => {
                let length = content.iter().map(|part| part.text.len() + part.refusal.len()).sum();
                for part in content.iter().filter(|_| self.streamed == 0) {
                    turn.say(&part.text);
                    turn.refuse(&part.refusal);
                }
                self.streamed = self.streamed.saturating_sub(length);
                turn.weigh(labels.id.as_deref().unwrap_or("message"));
                Slot::Text(length, labels)
            }
            "function_call" => {
                turn.open_call(&item.call_id, &item.name, &Text::of_arguments(item.arguments)?);
                Slot::Call(labels)
            }
            "reasoning" if item.encrypted_content.is_empty() && content.is_empty() => {
                self.lost_reasoning = true;
                return Ok(());
            }
            _ => {
                turn.weigh(json.get());
                Slot::Opaque(json.to_owned())
            }
        };
        self.slots.push(slot);
        Ok(())
    }
}

fn parse<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(json.map_or("null", RawValue::get))
}
