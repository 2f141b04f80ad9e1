//! A function as an agent. It is called once for each turn, perhaps in another process each time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use muster_proto::{Decision, Message, Prompt, Role, ToolCall, ToolSpec};
use serde::Serialize;
use serde_json::Value;

use super::tool::text_of;
use super::{Result, Service};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

type Function = dyn Fn(Turn) -> BoxFuture<'static, Result<Decision>> + Send + Sync;

#[must_use]
pub struct Agent {
    pub(super) service: Service,
    pub(super) function: Box<Function>,
}

impl Agent {
    pub fn new<F>(name: &str, function: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Reply>> + Send,
    {
        let function = Arc::new(function);
        let function = move |turn: Turn| -> BoxFuture<'static, _> {
            let (function, position) = (function.clone(), turn.messages().len());
            Box::pin(async move { Ok(function(turn).await?.into_decision(position)) })
        };
        Self { service: Service::new("agent", name, DEFAULT_TIMEOUT), function: Box::new(function) }
    }

    /// For one turn. The default is 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.service.timeout = timeout;
        self
    }

    /// How many turns of it run at once in this process.
    pub fn slots(mut self, slots: usize) -> Self {
        self.service.slots = Some(slots);
        self
    }
}

/// All that the agent has been told and has said.
pub struct Turn {
    prompt: Prompt,
    traceparent: Option<String>,
}

impl Turn {
    pub(super) fn new(prompt: Prompt) -> Self {
        Self { prompt, traceparent: muster_telemetry::current_traceparent() }
    }

    /// Those of `muster.toml`, with the goal's constraints.
    pub fn instructions(&self) -> &str {
        &self.prompt.system
    }

    /// What it may call.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.prompt.tools
    }

    pub fn messages(&self) -> &[Arc<Message>] {
        &self.prompt.messages
    }

    /// The first message.
    pub fn task(&self) -> &str {
        self.messages().first().map_or("", |message| &message.text)
    }

    /// The results of the calls of its last turn, in their order.
    pub fn results(&self) -> Vec<&Message> {
        let news = self.messages().rsplit(|message| message.role() == Role::Assistant).next().unwrap_or_default();
        news.iter().map(Arc::as_ref).filter(|message| message.role() == Role::Tool).collect()
    }

    /// The header that puts a request under this turn's span, if this process exports traces.
    pub fn traceparent(&self) -> Option<&str> {
        self.traceparent.as_deref()
    }
}

/// How a turn ends.
pub struct Reply(Message);

impl Reply {
    /// The final result: a string as it is, and any other value as JSON.
    pub fn answer(result: impl Serialize) -> Result<Self> {
        Ok(Self(Message { text: text_of(result)?, ..Message::default() }))
    }

    /// Muster makes these calls together, under all its rules. The next turn has their results.
    pub fn calls<N: Into<String>>(calls: impl IntoIterator<Item = (N, Value)>) -> Result<Self> {
        let call = |(name, arguments): (N, Value)| {
            Ok(ToolCall { id: String::new(), name: name.into(), arguments: text_of(arguments)? })
        };
        Ok(Self(Message { tool_calls: calls.into_iter().map(call).collect::<Result<_>>()?, ..Message::default() }))
    }

    fn into_decision(mut self, position: usize) -> Decision {
        for (number, call) in self.0.tool_calls.iter_mut().enumerate() {
            call.id = format!("call_{position}_{number}");
        }
        self.0.set_role(Role::Assistant);
        Decision { message: Some(self.0), ..Decision::default() }
    }
}
