//! What a script can answer.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(crate) text: String,
    /// Names and arguments.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) form: Form,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) gate: Option<Gate>,
    pub(crate) cut_gate: Option<Gate>,
    pub(crate) ignores_cap: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Form {
    #[default]
    Whole,
    Refusal,
    Cut,
    Endless,
    Error(u16),
    Raw(u16),
}

impl Reply {
    /// It is streamed word by word.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// `arguments` is a `json!` value, or text that is sent as it is, broken or not.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        calls.into_iter().fold(Self::default(), |reply, (name, arguments)| reply.and_call(name, arguments))
    }

    /// The model or its content filter declines.
    pub fn refusal(text: impl Into<String>) -> Self {
        Self { form: Form::Refusal, ..Self::text(text) }
    }

    /// An HTTP error, with `message` in the API's own form of error body.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { form: Form::Error(status), ..Self::text(message) }
    }

    /// Exactly this body, unbilled: an event stream if it starts like one, and JSON otherwise.
    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self { form: Form::Raw(status), ..Self::text(body.to_string()) }
    }

    /// A word every 20 ms up to the output cap, then keep-alives, until the client leaves.
    pub fn endless() -> Self {
        Self { form: Form::Endless, ..Self::text("and ") }
    }

    /// One more call in the same turn.
    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Sends nothing for this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing until `gate` is open.
    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Sends the text and calls, then breaks the connection before the turn's ending and usage.
    pub fn cut(self) -> Self {
        Self { form: Form::Cut, ..self }
    }

    /// As [`Self::cut`], but the connection breaks only once `gate` is open.
    pub fn cut_at(self, gate: &Gate) -> Self {
        Self { cut_gate: Some(gate.clone()), ..self.cut() }
    }

    /// Acts as a faulty server that runs past the output cap.
    pub fn ignoring_cap(self) -> Self {
        Self { ignores_cap: true, ..self }
    }

    pub(crate) fn status(&self) -> u16 {
        if let Form::Error(status) | Form::Raw(status) = self.form { status } else { 200 }
    }
}

/// Holds replies back until a test opens it, for good. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        // It cannot fail while `self` holds the sender.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
