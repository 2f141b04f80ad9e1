//! A remote A2A agent. The first attempt starts its task; each later one polls, answers or cancels that task.

mod peer;

use std::time::Duration;

use a2a::{
    CancelTaskRequest, GetTaskRequest, Message, Part, PartContent, Role, SendMessageConfiguration, SendMessageRequest,
    SendMessageResponse, Task, TaskState, methods,
};
use async_trait::async_trait;
use muster_agent::text::excerpt;
use muster_config::A2aSettings;
use muster_proto::{Attachment, Failure, Pending, ToolOutput, ToolWork};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Tool, arguments, files, too_large, uncertain, with_words};
use crate::secrets::Secrets;
use peer::Peer;

const FIRST_PAUSE_MS: u64 = 100;
const LONGEST_QUESTION_BYTES: usize = 64 << 10;
const LONGEST_STATE_BYTES: usize = 16 << 10;
const MOST_FILES: usize = 10_000;

pub(super) struct RemoteAgent {
    peer: Peer,
    every_ms: u64,
}

#[derive(Deserialize)]
struct Arguments {
    task: String,
}

/// What is journaled of the remote task.
#[derive(Default, Serialize, Deserialize)]
struct State {
    task: String,
    context: String,
    /// Names the status that last asked for input. Once answered, it may take a while to change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    asked: Option<String>,
    pause_ms: u64,
}

#[async_trait]
impl Tool for RemoteAgent {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let Some(resume) = &work.resume else {
            let Arguments { task } = arguments(&work)?;
            return self.send(work.idempotency_key, Part::text(task), None).await;
        };
        let unreadable = |fault| Failure::permanent(format!("the call cannot go on from what was stored: {fault}"));
        let state: State = serde_json::from_str(&resume.state).map_err(unreadable)?;
        match resume.answer.as_deref().map(serde_json::from_str).transpose().map_err(unreadable)? {
            _ if resume.cancel => self.cancel(&state).await.map(|()| ToolOutput::default()),
            _ if resume.is_poll => {
                let get = |tenant| GetTaskRequest { id: state.task.clone(), history_length: Some(1), tenant };
                let task = self.peer.call(methods::GET_TASK, get).await?;
                self.follow(task, state.asked, state.pause_ms).await
            }
            Some(answer) => {
                let part = if let Value::String(text) = answer { Part::text(text) } else { Part::data(answer) };
                // The next poll shows whether an answer in doubt arrived. If not, the person is asked again.
                let sent = self.send(work.idempotency_key, part, Some(&state)).await;
                sent.or_else(|_| self.poll_later(State { asked: None, pause_ms: 0, ..state }))
            }
            None => self.abandon(&state, "The agent asked a question, and a person declined".to_owned()).await,
        }
    }
}

impl RemoteAgent {
    pub(super) fn new(settings: &A2aSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        Ok(Self { peer: Peer::new(settings, timeout, secrets)?, every_ms: settings.every.as_millis() as u64 })
    }

    async fn send(&self, message_id: String, part: Part, to: Option<&State>) -> Result<ToolOutput, Failure> {
        let message = Message {
            message_id,
            task_id: to.map(|state| state.task.clone()),
            context_id: to.map(|state| state.context.clone()),
            ..Message::new(Role::User, vec![part])
        };
        let configuration = Some(SendMessageConfiguration {
            accepted_output_modes: None,
            task_push_notification_config: None,
            history_length: Some(1),
            return_immediately: Some(true),
        });
        let request = |tenant| SendMessageRequest { message, configuration, metadata: None, tenant };
        match self.peer.call(methods::SEND_MESSAGE, request).await? {
            SendMessageResponse::Message(message) => self.output(message.parts),
            SendMessageResponse::Task(task) => self.follow(task, to.and_then(|state| state.asked.clone()), 0).await,
        }
    }

    async fn follow(&self, task: Task, answered: Option<String>, pause_ms: u64) -> Result<ToolOutput, Failure> {
        let Task { id, context_id, status, artifacts, history, .. } = task;
        if id.is_empty() {
            return Err(uncertain("the agent's task has no id"));
        }
        let asked = Some(format!(
            "{} {}",
            status.message.as_ref().map_or("", |message| &message.message_id),
            status.timestamp.map_or(0, |at| at.timestamp_micros())
        ));
        let state = State { task: id, context: context_id, asked: answered, pause_ms };
        let last_said = || history?.pop().filter(|message| message.role == Role::Agent);
        let said = status.message.or_else(last_said).map(|message| message.parts).unwrap_or_default();
        let words = |said| self.output(said).map(|output| excerpt(&output.text, LONGEST_QUESTION_BYTES));
        let ended = |how: &str, said| Ok(refusal(with_words(format!("The agent's task {how}"), &words(said)?)));
        match status.state {
            TaskState::Completed => {
                let made: Vec<Part> = artifacts.into_iter().flatten().flat_map(|one| joined(one.parts)).collect();
                self.output(if made.is_empty() { said } else { made })
            }
            TaskState::Failed => ended("failed", said),
            TaskState::Rejected => ended("was rejected", said),
            TaskState::Canceled => ended("was cancelled", said),
            TaskState::AuthRequired => {
                self.abandon(&state, with_words("The agent wants credentials".to_owned(), &words(said)?)).await
            }
            TaskState::InputRequired if asked != state.asked => {
                let question = Some(words(said)?).filter(|text| !text.trim().is_empty());
                let question = question.unwrap_or_else(|| "(The question has no text.)".to_owned());
                self.suspend(&State { asked, ..state }, Pending { question, ..Pending::default() })
            }
            _ => self.poll_later(state),
        }
    }

    /// A short task is seen to end soon, and a long one costs few polls.
    fn poll_later(&self, state: State) -> Result<ToolOutput, Failure> {
        let pause_ms = (state.pause_ms.saturating_mul(3) / 2).max(FIRST_PAUSE_MS).min(self.every_ms);
        self.suspend(&State { pause_ms, ..state }, Pending { poll_after_ms: Some(pause_ms), ..Pending::default() })
    }

    fn suspend(&self, state: &State, pending: Pending) -> Result<ToolOutput, Failure> {
        let state = self.peer.redactor.text(serde_json::json!(state).to_string().as_bytes());
        if state.len() > LONGEST_STATE_BYTES {
            return Err(too_large("its task's id", LONGEST_STATE_BYTES));
        }
        Ok(ToolOutput { pending: Some(Pending { state, cancellable: true, ..pending }), ..ToolOutput::default() })
    }

    async fn cancel(&self, state: &State) -> Result<(), Failure> {
        let cancel = |tenant| CancelTaskRequest { id: state.task.clone(), metadata: None, tenant };
        self.peer.call::<_, Task>(methods::CANCEL_TASK, cancel).await.map(drop)
    }

    async fn abandon(&self, state: &State, why: String) -> Result<ToolOutput, Failure> {
        let fate = if self.cancel(state).await.is_ok() { "was cancelled" } else { "could not be cancelled" };
        Ok(refusal(format!("{}. Its task {} {fate}.", why.trim_end_matches('.'), self.peer.quote(&state.task))))
    }

    fn output(&self, parts: Vec<Part>) -> Result<ToolOutput, Failure> {
        let (mut lines, mut produced) = (Vec::new(), Vec::new());
        for part in parts {
            lines.push(match part.content {
                PartContent::Text(text) => text,
                PartContent::Data(data) => data.to_string(),
                PartContent::Url(url) => format!("[Link: {url}]"),
                PartContent::Raw(_) if produced.len() == MOST_FILES => {
                    return Err(uncertain(format!("the agent gave more than {MOST_FILES} files")));
                }
                PartContent::Raw(content) => {
                    let name = files::safe_name(&self.peer.quote(part.filename.unwrap_or_default()));
                    let line = format!("[Returned the file {name} ({} bytes).]", content.len());
                    produced.push(Attachment { name, content: self.peer.redactor.bytes(content).into() });
                    line
                }
            });
        }
        files::output(self.peer.redactor.bytes(lines.join("\n").into()), produced)
    }
}

/// An artifact that was streamed has a part for each piece of its text.
fn joined(mut parts: Vec<Part>) -> Vec<Part> {
    parts.dedup_by(|next, kept| match (&mut kept.content, &next.content) {
        (PartContent::Text(text), PartContent::Text(more)) => {
            text.push_str(more);
            true
        }
        _ => false,
    });
    parts
}

fn refusal(text: String) -> ToolOutput {
    ToolOutput { text, is_error: true, ..ToolOutput::default() }
}
