//! The tools of one MCP server.

mod connection;
mod failures;
mod live;
mod offer;
mod results;
mod state;
mod stdio;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use muster_agent::text::excerpt;
use muster_config::McpSettings;
use muster_proto::{EffectClass, Failure, FailureKind, Pending, ToolOutput, ToolWork};
use rmcp::model::ErrorCode;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::{QUOTED_BYTES, Tool, uncertain};
use crate::secrets::Secrets;
use connection::{Connection, Server};
use failures::Fault;
use live::{Heard, Turns};
use results::Censor;
use state::{Next, Question, State};

/// How often in a row a server may send a call back without a question for a person.
const MOST_ROUNDS: u32 = 20;
const PAUSE_EACH_ROUND: Duration = Duration::from_millis(50);
const MOST_STATE_BYTES: usize = 1 << 20;
const AGAIN_NOTE: &str = "The server cannot wait, so the call was stopped. Answering makes the call again from its \
                          start, and repeats whatever it did before it asked. Decline to leave it at that.";

pub(super) struct Mcp {
    server: Server,
    censor: Arc<Censor>,
    turns: Turns,
    settings: McpSettings,
    timeout: Duration,
}

#[async_trait]
impl Tool for Mcp {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let result = self.serve(&work).await;
        result.map_err(|failure| Failure { message: self.quote(&failure.message), ..failure })
    }
}

impl Mcp {
    pub(super) fn new(
        settings: &McpSettings,
        root: &Path,
        timeout: Duration,
        secrets: &Secrets<'_>,
    ) -> Result<Self, Failure> {
        let (server, values) = Server::new(&settings.transport, root, timeout, secrets)?;
        let censor = Arc::new(Censor::new(&values)?);
        Ok(Self { server, censor, turns: Turns::default(), settings: settings.clone(), timeout })
    }

    async fn serve(&self, work: &ToolWork) -> Result<ToolOutput, Failure> {
        if work.discover {
            let offer = offer::list(&self.server, &self.settings, &self.censor, self.timeout).await?;
            return Ok(ToolOutput { text: offer, ..ToolOutput::default() });
        }
        let Some(resume) = &work.resume else { return self.call_tool(work, State::default(), Map::new()).await };
        let unreadable = |fault| Failure::permanent(format!("the call cannot go on from what was stored: {fault}"));
        let mut state: State = serde_json::from_str(&resume.state).map_err(unreadable)?;
        let answer = resume.answer.as_deref().map(serde_json::from_str).transpose().map_err(unreadable)?;
        let responses = state.take_answer(answer.as_ref());
        match state.next.clone() {
            Next::Task { id, .. } if resume.cancel => {
                self.request("tasks/cancel", json!({"taskId": id})).await.map(|_| ToolOutput::default())
            }
            Next::Task { id, answered, poll_ms } if resume.is_poll => self.poll(id, answered, poll_ms).await,
            Next::Task { id, mut answered, poll_ms } => {
                let update = json!({"taskId": id, "inputResponses": responses});
                // If the answer does not arrive, the task still asks at the next poll.
                if self.request("tasks/update", update).await.is_ok() {
                    answered.extend(responses.keys().cloned());
                }
                self.wait_for_task(id, answered, poll_ms)
            }
            Next::Call if !state::all_accepted(&responses) => {
                Ok(refusal("The server asked a question. A person declined, so the call was not made again."))
            }
            _ => self.call_tool(work, state, responses).await,
        }
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        let connection = self.server.connection().await?;
        Ok(connection.request(method, params, Instant::now() + self.timeout).await?)
    }

    /// Makes the call, or its next round, and goes on until there is a result or something to wait for.
    async fn call_tool(
        &self,
        work: &ToolWork,
        mut state: State,
        responses: Map<String, Value>,
    ) -> Result<ToolOutput, Failure> {
        let name = work.tool.split_once('.').map_or("", |(_, member)| member);
        let arguments: Value = serde_json::from_str(&work.arguments)
            .map_err(|fault| Failure::permanent(format!("the arguments are not JSON: {fault}")))?;
        let _turn = self.turns.take(name, state.asks_unmarked).await;
        let connection = self.server.connection().await?;
        let deadline = Instant::now() + self.timeout;
        let was_accepted = state::all_accepted(&responses);
        let mut round = match std::mem::take(&mut state.next) {
            Next::Round { request_state } => Some((request_state, responses)),
            Next::Call | Next::Task { .. } => {
                state.rewind();
                None
            }
        };
        for number in 0..MOST_ROUNDS {
            let mut params = json!({"name": name, "arguments": arguments});
            let (request_state, responses) = round.take().unwrap_or_default();
            let has_stored_state = number == 0 && request_state.is_some();
            if let Some(request_state) = request_state {
                params["requestState"] = request_state.into();
            }
            if !responses.is_empty() {
                params["inputResponses"] = responses.into();
            }
            let result = match self.exchange(&connection, name, params, &mut state, deadline).await {
                Ok(Ok(result)) => result,
                Ok(Err(question)) => return self.ask(state, vec![question], AGAIN_NOTE),
                // Servers let their state expire in minutes, or lose its key when they restart.
                Err(Fault::Refused(error)) if has_stored_state && error.code == ErrorCode::INVALID_PARAMS => {
                    if !was_accepted {
                        return Ok(refusal("The server asked a question, and a person declined."));
                    } else if work.effect() == EffectClass::Write {
                        return self.ask(state, vec![Question::start_over(&self.quote(&error.message))], "");
                    }
                    state.rewind();
                    continue;
                }
                Err(fault) => return Err(fault.into()),
            };
            match result["resultType"].as_str() {
                Some("task") => {
                    let id = result["taskId"].as_str().ok_or_else(|| uncertain("the server's task has no id"))?;
                    return self.wait_for_task(id.to_owned(), Vec::new(), result["pollIntervalMs"].as_u64());
                }
                Some("input_required") => {
                    let request_state = result["requestState"].as_str().map(str::to_owned);
                    let questions = Question::all_in(&result["inputRequests"], &[]).map_err(Failure::permanent)?;
                    let Some(responses) = state.recall(&questions) else {
                        state.next = Next::Round { request_state };
                        return self.ask(state, questions, "");
                    };
                    round = Some((request_state, responses));
                    sleep(PAUSE_EACH_ROUND * number).await;
                }
                _ => return self.output(result).await,
            }
        }
        Err(uncertain(format!("the server sent the call back {MOST_ROUNDS} times, with no result or question")))
    }

    /// One `tools/call`. It is cancelled if the server asks, while it runs, what no stored answer fits.
    async fn exchange(
        &self,
        connection: &Connection,
        name: &str,
        params: Value,
        state: &mut State,
        deadline: Instant,
    ) -> Result<Result<Value, Question>, Fault> {
        let mut listener = connection.listen();
        let mut call = connection.send("tools/call", params, deadline).await?;
        listener.follow(call.id());
        let mut was_crowded = false;
        let reply = loop {
            let heard = tokio::select! {
                biased;
                reply = call.reply() => break reply,
                heard = listener.next() => heard,
            };
            if !matches!(heard, Heard::Question { is_marked: true, .. }) {
                self.turns.keep_apart(name);
                state.asks_unmarked = true;
            }
            match heard {
                Heard::Question { params, reply, .. } => {
                    let question = Question::new("", &params).map_err(uncertain)?;
                    match state.recall(std::slice::from_ref(&question)).and_then(|mut known| known.remove("")) {
                        Some(response) => drop(reply.send(response)),
                        None => return Ok(Err(question)),
                    }
                }
                Heard::SomeonesQuestion => was_crowded = true,
            }
        };
        match reply {
            Ok(result) if was_crowded && result["isError"] == true => {
                let words = results::text_of(&result);
                let message = format!(
                    "the server asked a question while several calls were under way, and did not say for which. \
                     Made again, this call runs alone. It ended with: {words}"
                );
                Err(Fault::Failed(Failure::new(FailureKind::Unavailable, message)))
            }
            reply => reply.map(Ok),
        }
    }

    /// A poll that fails is no result: the task may well go on.
    async fn poll(&self, id: String, answered: Vec<String>, poll_ms: Option<u64>) -> Result<ToolOutput, Failure> {
        let mut task = self.request("tasks/get", json!({"taskId": id})).await?;
        let poll_ms = task["pollIntervalMs"].as_u64().or(poll_ms);
        let ended = |how: &str, words: &Value| {
            let message = super::with_words(format!("The server's task {how}"), words.as_str().unwrap_or_default());
            Ok(refusal(&self.quote(&message)))
        };
        match task["status"].as_str() {
            Some("completed") => self.output(task["result"].take()).await,
            Some("failed") => ended("failed", &task["error"]["message"]),
            Some("cancelled") => ended("was cancelled", &task["statusMessage"]),
            Some("working") => self.wait_for_task(id, answered, poll_ms),
            Some("input_required") => match Question::all_in(&task["inputRequests"], &answered) {
                // An answer may take a while to show.
                Ok(questions) if questions.is_empty() => self.wait_for_task(id, answered, poll_ms),
                Ok(questions) => self.ask(State::at(Next::Task { id, answered, poll_ms }), questions, ""),
                Err(fault) => {
                    self.request("tasks/cancel", json!({"taskId": id})).await?;
                    ended("was cancelled", &fault.into())
                }
            },
            _ => Err(uncertain("the server's answer to `tasks/get` has no known status")),
        }
    }

    fn wait_for_task(&self, id: String, answered: Vec<String>, poll_ms: Option<u64>) -> Result<ToolOutput, Failure> {
        let state = State::at(Next::Task { id, answered, poll_ms });
        self.suspend(&state, Pending { poll_after_ms: poll_ms, ..Pending::default() })
    }

    fn ask(&self, mut state: State, questions: Vec<Question>, note: &str) -> Result<ToolOutput, Failure> {
        let (text, mut schema) = state.open(questions);
        self.censor.schema(&mut schema);
        let question = [self.quote(&text).as_str(), note].join("\n\n").trim_end().to_owned();
        self.suspend(&state, Pending { question, schema: schema.to_string(), ..Pending::default() })
    }

    fn suspend(&self, state: &State, pending: Pending) -> Result<ToolOutput, Failure> {
        let (cancellable, mut state) = (matches!(state.next, Next::Task { .. }), json!(state));
        self.censor.data(&mut state);
        let state = state.to_string();
        if state.len() + pending.schema.len() > MOST_STATE_BYTES {
            return Err(super::too_large("what it asks to have stored", MOST_STATE_BYTES));
        }
        Ok(ToolOutput { pending: Some(Pending { state, cancellable, ..pending }), ..ToolOutput::default() })
    }

    async fn output(&self, result: Value) -> Result<ToolOutput, Failure> {
        let censor = self.censor.clone();
        let output = tokio::task::spawn_blocking(move || results::output(&result, &censor)).await;
        output.map_err(|error| uncertain(error.to_string()))?
    }

    fn quote(&self, words: &str) -> String {
        excerpt(&self.censor.text(words), 5 * QUOTED_BYTES)
    }
}

fn refusal(text: &str) -> ToolOutput {
    ToolOutput { text: text.to_owned(), is_error: true, ..ToolOutput::default() }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
