//! Chat Completions, as OpenAI and the many compatible servers speak it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use muster_proto::{Finish, Image, Prompt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Endpoint;
use crate::dialect::{Dialect, Reader};
use crate::endpoint::{CAP_SWITCH, Options, is_hosted_at};
use crate::failure::Fault;
use crate::history::{Assistant, Entry, entries};
use crate::images::{Content, DataUrl, text_and_images};
use crate::json::{Text, schema};
use crate::openai_usage::Usage;
use crate::turn::{Progress, Turn};

/// What Gemini takes on a call that another model made.
const NO_SIGNATURE: &str = r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub(crate) struct Chat {
    options: Options,
    uses_max_completion_tokens: bool,
    wants_signatures: bool,
    wants_reasoning_content: bool,
}

impl Dialect for Chat {
    const PATH: &str = "/chat/completions";
    type Reader = ChatReader;

    fn new(endpoint: &Endpoint) -> Self {
        let is_at = |domain| is_hosted_at(&endpoint.base_url, domain);
        Self {
            options: endpoint.options_over([("stream_options", json!({"include_usage": true}))]),
            // Many servers silently ignore the newer name, and some refuse both together. A server that
            // does not take `max_tokens` says so, which makes that the safe one to send to a stranger.
            uses_max_completion_tokens: match endpoint.options.get(CAP_SWITCH) {
                Some(choice) => *choice != false,
                None => is_at("openai.com") || is_at("openai.azure.com") || refuses_max_tokens(&endpoint.model),
            },
            wants_signatures: is_at("googleapis.com"),
            wants_reasoning_content: is_at("deepseek.com"),
        }
    }

    fn write_request(&self, endpoint: &Endpoint, prompt: &Prompt, body: &mut Vec<u8>) -> serde_json::Result<()> {
        let tools = prompt.tools.iter().map(|tool| {
            let function = Function { name: &tool.name, description: &tool.description, parameters: schema(tool)? };
            Ok(Tool { function })
        });
        let cap = Some(prompt.max_output_tokens);
        let request = Request {
            model: &endpoint.model,
            stream: true,
            max_tokens: cap.filter(|_| !self.uses_max_completion_tokens),
            max_completion_tokens: cap.filter(|_| self.uses_max_completion_tokens),
            options: &self.options,
            tools: tools.collect::<serde_json::Result<_>>()?,
            messages: self.messages(endpoint, prompt)?,
        };
        serde_json::to_writer(body, &request)
    }
}

/// OpenAI's reasoning models, which a gateway may serve under any host.
fn refuses_max_tokens(model: &str) -> bool {
    matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..])
}

impl Chat {
    fn messages<'a>(&self, endpoint: &Endpoint, prompt: &'a Prompt) -> serde_json::Result<Vec<Message<'a>>> {
        let mut messages = Vec::with_capacity(prompt.messages.len() + 1);
        if !prompt.system.is_empty() {
            messages.push(Message::System { content: &prompt.system });
        }
        // A tool message takes no images, so they follow the round's last result.
        let mut images_of_round: Vec<Part<'a>> = Vec::new();
        let mut entries = entries(endpoint, prompt).into_iter().peekable();
        while let Some(entry) = entries.next() {
            match (entry, messages.last_mut()) {
                // Many chat templates insist that roles alternate.
                (Entry::User(text, images), Some(Message::User { content })) => {
                    content.extend(text_and_images(text, images));
                }
                (Entry::User(text, images), _) => messages.push(Message::User { content: Content::new(text, images) }),
                (Entry::Result { id, text, images, .. }, _) => {
                    if !images.is_empty() {
                        images_of_round.push(Part::Text { text: format!("From the result of the call {id}:").into() });
                        images_of_round.extend(images.iter().map(Part::from));
                    }
                    messages.push(Message::Tool { tool_call_id: id, content: text });
                }
                (Entry::Assistant(turn), _) => messages.push(self.assistant(turn)?),
            }
            if !images_of_round.is_empty() && !matches!(entries.peek(), Some(Entry::Result { .. })) {
                messages.push(Message::User { content: Content::Parts(std::mem::take(&mut images_of_round)) });
            }
        }
        // A server that uses this field refuses any turn with calls that lacks it.
        let wants_reasoning_content = self.wants_reasoning_content || messages.iter().any(|message| {
            matches!(message, Message::Assistant { thoughts: Some(own), .. } if own.reasoning_content.is_some())
        });
        for message in messages.iter_mut().filter(|_| wants_reasoning_content) {
            if let Message::Assistant { tool_calls, thoughts, .. } = message
                && !tool_calls.is_empty()
            {
                thoughts.get_or_insert_default().reasoning_content.get_or_insert_default();
            }
        }
        Ok(messages)
    }

    fn assistant<'a>(&self, turn: Assistant<'a>) -> serde_json::Result<Message<'a>> {
        let stored = turn.native.filter(|json| !json.is_empty()).map(serde_json::from_str::<Stored>).transpose()?;
        let (thoughts, mut extras) = stored.map(|own| (Some(Box::new(own.message)), own.calls)).unwrap_or_default();
        if turn.native.is_none() && self.wants_signatures {
            extras.insert(0, RawValue::from_string(NO_SIGNATURE.into())?);
        }
        let calls = turn.calls.into_iter().enumerate().map(|(place, call)| Call {
            id: call.id,
            function: Called { name: call.name, arguments: call.arguments.get() },
            extra_content: extras.remove(&place),
        });
        Ok(Message::Assistant { content: turn.text, tool_calls: calls.collect(), thoughts })
    }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(flatten)]
    options: &'a Options,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a, Part<'a>>,
    },
    Assistant {
        #[serde(skip_serializing_if = "str::is_empty")]
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(flatten)]
        thoughts: Option<Box<Thoughts>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

impl<'a> From<&'a str> for Part<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text { text: text.into() }
    }
}

impl<'a> From<&'a Image> for Part<'a> {
    fn from(image: &'a Image) -> Self {
        Self::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Called<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Called<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

/// The form of `Native.json`.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    message: Thoughts,
    /// Each call's `extra_content`, by its place.
    calls: BTreeMap<usize, Box<RawValue>>,
}

/// Reasoning, under the names that it came in.
#[derive(Default, Serialize, Deserialize)]
struct Thoughts {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Choice<'a> {
    delta: Option<Delta<'a>>,
    /// In place of `delta`, from a server that does not stream.
    message: Option<Delta<'a>>,
    finish_reason: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Delta<'a> {
    content: Text<'a>,
    refusal: Text<'a>,
    tool_calls: Option<Vec<CallPiece<'a>>>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct CallPiece<'a> {
    index: Option<i64>,
    id: Text<'a>,
    function: Option<FunctionPiece<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct FunctionPiece<'a> {
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
pub(crate) struct ChatReader {
    stored: Option<Stored>,
    /// The place of the latest call with each `index`.
    places: HashMap<i64, usize>,
    has_choice: bool,
}

impl Reader for ChatReader {
    fn read(&mut self, data: &str, turn: &mut Turn<'_>) -> Result<(), Fault> {
        if data.trim_end() == "[DONE]" {
            turn.progress = Progress::Closed;
            return if self.has_choice { Ok(()) } else { Err(Fault::Cut) };
        }
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        if let Some(error) = chunk.error {
            return Err(turn.failed(error.get()));
        }
        // Totals may come with every chunk, so the last one counts.
        turn.tokens = chunk.usage.and_then(Usage::tokens).or(turn.tokens);
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        self.has_choice = true;
        if let Some(delta) = choice.delta.or(choice.message) {
            self.read_delta(delta, turn)?;
        }
        match &*choice.finish_reason {
            "" => return Ok(()),
            "length" | "model_length" => turn.finish = Finish::CutOff,
            "content_filter" => turn.finish = Finish::Refused,
            reason @ ("error" | "abort" | "insufficient_system_resource") => return Err(turn.failed(reason)),
            _ => {}
        }
        turn.progress = Progress::Stopped;
        Ok(())
    }

    fn into_native(self) -> serde_json::Result<String> {
        self.stored.map_or(Ok(String::new()), |stored| serde_json::to_string(&stored))
    }
}

impl ChatReader {
    fn thoughts(&mut self) -> &mut Thoughts {
        &mut self.stored.get_or_insert_default().message
    }

    fn read_delta(&mut self, delta: Delta<'_>, turn: &mut Turn<'_>) -> Result<(), Fault> {
        turn.say(&delta.content);
        turn.refuse(&delta.refusal);
        if delta.reasoning_content.is_present() {
            self.thoughts().reasoning_content.get_or_insert_default().push_str(&delta.reasoning_content);
        }
        if !delta.reasoning.is_empty() {
            self.thoughts().reasoning.get_or_insert_default().push_str(&delta.reasoning);
            turn.weigh(&delta.reasoning_content);
        }
        // The same token may come under several names.
        turn.count(if delta.reasoning.is_empty() { &delta.reasoning_content } else { &delta.reasoning });
        for detail in delta.reasoning_details.into_iter().flatten() {
            turn.weigh(detail.get());
            join_detail(&mut self.thoughts().reasoning_details, serde_json::from_str(detail.get())?);
        }
        if let Some(extra) = delta.extra_content {
            self.thoughts().extra_content = Some(extra.to_owned());
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|piece| self.read_call(piece, turn))
    }

    fn read_call(&mut self, piece: CallPiece<'_>, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let FunctionPiece { name, arguments } = piece.function.unwrap_or_default();
        let arguments = &*Text::of_arguments(arguments)?;

        let latest = piece.index.map_or(turn.calls.len().checked_sub(1), |index| self.places.get(&index).copied());
        // Neither index nor id can be trusted alone: only a piece with a name can be another call.
        let extended = latest.filter(|&place| {
            let call = &turn.calls[place];
            let is_same = (piece.id.is_empty() || *piece.id == call.id) && *name == call.name;
            let begins_anew =
                || arguments.starts_with('{') && serde_json::from_str::<&RawValue>(&call.arguments).is_ok();
            name.is_empty() || call.name.is_empty() || (is_same && !begins_anew())
        });
        let place = extended.unwrap_or(turn.calls.len());
        if extended.is_some() {
            turn.count(arguments);
            let call = &mut turn.calls[place];
            call.arguments.push_str(arguments);
            for (field, late) in [(&mut call.id, &*piece.id), (&mut call.name, &*name)] {
                if field.is_empty() {
                    field.push_str(late);
                }
            }
        } else {
            turn.open_call(&piece.id, &name, arguments);
            self.places.extend(piece.index.map(|index| (index, place)));
        }
        if let Some(extra) = piece.extra_content {
            turn.weigh(extra.get());
            self.stored.get_or_insert_default().calls.insert(place, extra.to_owned());
        }
        Ok(())
    }
}

/// OpenRouter streams one block of reasoning as many details, and signs the whole.
fn join_detail(details: &mut Vec<Value>, piece: Value) {
    if let (Some(Value::Object(last)), Value::Object(fields)) = (details.last_mut(), &piece)
        && matches!(piece["type"].as_str(), Some("reasoning.text" | "reasoning.summary"))
        && ["type", "index"].iter().all(|&name| last.get(name) == fields.get(name))
    {
        for (name, value) in fields {
            match (last.entry(name).or_insert(Value::Null), value) {
                (Value::String(text), Value::String(more)) if name == "text" || name == "summary" => {
                    text.push_str(more)
                }
                (field, _) if field.is_null() || *field == "" => *field = value.clone(),
                _ => {}
            }
        }
    } else {
        details.push(piece);
    }
}
