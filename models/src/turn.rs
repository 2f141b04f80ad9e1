//! A turn, as it is put together from a stream.

use muster_proto::{Decision, Finish, Message, Native, Role, Tokens, ToolCall};

use crate::failure::Fault;
use crate::{Endpoint, OnText};

const USUAL_BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Progress {
    Open,
    /// The model has stopped. Usage may still follow.
    Stopped,
    /// The closing event has come.
    Closed,
}

pub(crate) struct Turn<'a> {
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) finish: Finish,
    pub(crate) progress: Progress,
    /// The most output tokens that were asked for.
    pub(crate) cap: u64,
    text: String,
    on_text: &'a OnText<'a>,
    pieces: u64,
    bytes: usize,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(cap: u64, on_text: &'a OnText<'a>) -> Self {
        let (calls, text) = (Vec::new(), String::new());
        Self {
            calls,
            tokens: None,
            finish: Finish::Complete,
            progress: Progress::Open,
            cap,
            text,
            on_text,
            pieces: 0,
            bytes: 0,
        }
    }

    pub(crate) fn say(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.count(piece);
            self.text.push_str(piece);
            (self.on_text)(piece);
        }
    }

    pub(crate) fn refuse(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.finish = Finish::Refused;
            self.say(piece);
        }
    }

    pub(crate) fn open_call(&mut self, id: &str, name: &str, arguments: &str) {
        self.count(arguments);
        self.bytes += size_of::<ToolCall>() + id.len() + name.len();
        self.calls.push(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() });
    }

    /// Counts output that the caller keeps, towards the limits on a reply.
    pub(crate) fn count(&mut self, piece: &str) {
        self.pieces += u64::from(!piece.is_empty());
        self.weigh(piece);
    }

    /// Counts what the caller keeps that is not made of tokens, such as a signature.
    pub(crate) fn weigh(&mut self, kept: &str) {
        self.bytes += kept.len();
    }

    /// `error` is what the server sent in place of the rest of the turn.
    pub(crate) fn failed(&self, error: &str) -> Fault {
        Fault::Reported { error: error.into(), after_output: self.bytes > 0 }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the server is plainly ignoring the cap. A piece is at least a token, unless a gateway
    /// splits tokens up, so the bytes must say the same.
    pub(crate) fn overruns(&self) -> bool {
        self.pieces > self.cap.saturating_add(16) && self.bytes as u64 / USUAL_BYTES_PER_TOKEN > self.cap
    }

    /// `position` is the turn's place in its history.
    pub(crate) fn decide(mut self, endpoint: &Endpoint, position: usize, native: String) -> Decision {
        for (index, call) in self.calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = format!("m{position:04x}{index:04x}");
            }
            if call.arguments.trim().is_empty() && self.finish == Finish::Complete {
                call.arguments = "{}".into();
            }
        }
        // Even with nothing to replay, it records whose ids the calls have.
        let native = (!native.is_empty() || !self.calls.is_empty()).then(|| Native {
            api: endpoint.api.name().into(),
            model: endpoint.model.clone(),
            json: native,
        });
        let message = Message {
            role: Role::Assistant.into(),
            text: self.text,
            tool_calls: self.calls,
            native,
            ..Message::default()
        };
        Decision { message: Some(message), tokens: self.tokens, finish: self.finish.into() }
    }
}
