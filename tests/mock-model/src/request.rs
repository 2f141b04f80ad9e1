//! A request in no provider's dialect, and the rules that all providers share.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::Image;

const TOKENS_AN_IMAGE: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// `openai-chat`, `openai-responses` or `anthropic`.
    pub api: &'static str,
    pub model: String,
    /// Empty if there is none.
    pub system: String,
    pub tools: Vec<Tool>,
    /// Each text of a user message is a message of its own here, with the images that follow it.
    pub messages: Vec<Message>,
    pub max_output_tokens: Option<u64>,
    pub body: String,
    pub headers: HeaderMap,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub images: Vec<Image>,
    pub calls: Vec<Call>,
    /// Tool messages only: the call that this answers.
    pub call_id: String,
    /// The reasoning item that an assistant message starts with.
    pub reasoning: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Message {
    pub(crate) fn new(role: Role, text: &str) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    pub(crate) fn result(call_id: &str, text: &str) -> Self {
        Self { call_id: call_id.into(), ..Self::new(Role::Tool, text) }
    }
}

impl Request {
    /// The goal, or a sub-agent's task.
    pub fn first_user(&self) -> &str {
        self.texts(Role::User).next().unwrap_or_default()
    }

    pub fn last_user(&self) -> &str {
        self.texts(Role::User).last().unwrap_or_default()
    }

    /// All tool results so far, oldest first.
    pub fn results(&self) -> Vec<&str> {
        self.texts(Role::Tool).collect()
    }

    /// Empty if there is none.
    pub fn last_result(&self) -> &str {
        self.texts(Role::Tool).last().unwrap_or_default()
    }

    /// How many turns the model has had in this history.
    pub fn turns(&self) -> usize {
        self.texts(Role::Assistant).count()
    }

    /// Those of users and of tools, oldest first.
    pub fn images(&self) -> Vec<&Image> {
        self.messages.iter().flat_map(|message| &message.images).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn input_tokens(&self) -> u64 {
        let images = self.images();
        let base64_bytes: usize = images.iter().map(|image| image.bytes.len().div_ceil(3) * 4).sum();
        crate::answer::tokens(self.body.len() - base64_bytes) + TOKENS_AN_IMAGE * images.len() as u64
    }

    fn texts(&self, role: Role) -> impl Iterator<Item = &str> {
        self.messages.iter().filter(move |message| message.role == role).map(|message| message.text.as_str())
    }

    /// The assistant message that further items of a turn belong to.
    pub(crate) fn open_turn(&mut self) -> &mut Message {
        self.open(Role::Assistant)
    }

    pub(crate) fn open(&mut self, role: Role) -> &mut Message {
        if self.messages.last().is_none_or(|last| last.role != role) {
            self.messages.push(Message::new(role, ""));
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        ensure(!self.messages.is_empty(), || "at least one message is required".into())?;
        for (place, tool) in self.tools.iter().enumerate() {
            check_name(&tool.name)?;
            let is_first = self.tools[..place].iter().all(|other| other.name != tool.name);
            ensure(is_first, || format!("tool names must be unique: {}", tool.name))?;
            ensure(tool.parameters["type"] == "object", || format!("the schema of {} is not an object's", tool.name))?;
        }
        // Last first.
        let mut awaited: Vec<&str> = Vec::new();
        let unanswered = |ids: &[&str]| ensure(ids.is_empty(), || format!("these calls have no result: {ids:?}"));
        for message in &self.messages {
            if message.role == Role::Tool {
                let place = awaited.iter().rposition(|id| *id == message.call_id);
                awaited.remove(place.ok_or_else(|| format!("the result for {:?} has no call", message.call_id))?);
                continue;
            }
            unanswered(&awaited)?;
            let is_empty = message.role == Role::Assistant && message.text.is_empty() && message.calls.is_empty();
            ensure(!is_empty, || "an assistant message must have content or calls".into())?;
            for call in message.calls.iter().rev() {
                check_name(&call.name)?;
                ensure(!call.id.is_empty(), || "a call has no id".into())?;
                ensure(call.arguments.is_object(), || format!("the arguments of {} are not a JSON object", call.id))?;
                awaited.push(&call.id);
            }
        }
        unanswered(&awaited)
    }
}

pub(crate) fn ensure(holds: bool, why_not: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why_not()) }
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    ensure(is_legal && (1..=64).contains(&name.len()), || format!("{name:?} does not match ^[a-zA-Z0-9_-]{{1,64}}$"))
}
