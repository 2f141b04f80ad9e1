//! What a goal looks like from outside: to the API, to the driver, and to expressions.

mod progress;
mod requests;
mod scopes;
mod tasks;
mod work;

use muster_proto::api::{self, Status, timestamp};
use muster_proto::{Asked, Charge, RequestKind, StopReason};

pub use work::{Attempt, Supplies, Work};

pub(crate) use crate::decide::parse_arguments;
use crate::state::{Goal, ROOT};
use crate::text::excerpt;

const TITLE_BYTES: usize = 200;
const MOST_REQUESTS_IN_A_SUMMARY: usize = 20;
const RESTORED: &str = "The goal was restored from a backup, so this call may already have been made.";

pub(crate) fn request_number(id: &str) -> Option<u32> {
    id.strip_prefix('r')?.parse().ok()
}

fn usage(spent: &Charge, turns: u64) -> api::Usage {
    api::Usage {
        input_tokens: spent.input_tokens,
        output_tokens: spent.output_tokens,
        cost_usd: (!spent.unpriced).then_some(spent.cost_nano_usd as f64 / api::NANO_USD),
        turns,
    }
}

fn unless_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

impl Goal {
    pub fn status(&self) -> Status {
        match self.ended.as_ref().map(|ended| ended.reason()) {
            None if self.agent(ROOT).meter.busy == 0 && self.waits.is_empty() && !self.open_requests.is_empty() => {
                Status::Waiting
            }
            None => Status::Running,
            Some(StopReason::Completed) => Status::Completed,
            Some(StopReason::Cancelled) => Status::Cancelled,
            Some(StopReason::Error) => Status::Failed,
            Some(_) => Status::Stopped,
        }
    }

    /// The name of its first agent.
    pub fn agent_name(&self) -> &str {
        &self.accepted.agent
    }

    pub fn created_ms(&self) -> u64 {
        self.created_ms
    }

    /// The time of its newest event.
    pub fn updated_ms(&self) -> u64 {
        self.updated_ms
    }

    /// The goal in a list: its size does not grow with the goal's.
    pub fn summary(&self, now_ms: u64) -> api::Goal {
        let meter = &self.agent(ROOT).meter;
        let short = |text: &str| unless_empty(text).map(|text| excerpt(text, TITLE_BYTES));
        let brief = |asked| {
            let request = self.request_outline(asked);
            let (question, reason) =
                (request.question.as_deref().and_then(short), request.reason.as_deref().and_then(short));
            api::Request { question, reason, ..request }
        };
        api::Goal {
            id: self.id.clone(),
            agent: self.accepted.agent.clone(),
            title: self.title(),
            status: self.status(),
            stop_reason: self.ended.as_ref().map(|ended| ended.reason()),
            detail: self.ended.as_ref().and_then(|ended| short(&ended.detail)),
            output: self.ended.as_ref().and_then(|ended| short(&ended.output)),
            usage: self.usage(),
            limits: meter.limits.into(),
            budget_left: meter.left(now_ms).into(),
            deadline: meter.deadline().map(timestamp),
            requests: self.open_requests.values().take(MOST_REQUESTS_IN_A_SUMMARY).map(brief).collect(),
            files: Vec::new(),
            trace_id: self.accepted.trace.as_ref().map(|trace| trace.id.clone()).unwrap_or_default(),
            trigger: self.accepted.trigger.clone().map(|by| api::TriggerEvent { name: by.name, event: by.event }),
            forked_from: self.forked.as_ref().map(|forked| forked.goal.clone()),
            run: self.run,
            last_event: self.events,
            created_at: timestamp(self.created_ms),
            updated_at: timestamp(self.updated_ms),
        }
    }

    pub fn view(&self, now_ms: u64) -> api::Goal {
        let files = self.files.values().map(|(file, maker)| api::File {
            name: file.name.clone(),
            size: file.size,
            sha256: file.hash.clone(),
            produced: maker.is_some(),
        });
        let ended = self.ended.as_ref();
        api::Goal {
            detail: ended.and_then(|ended| unless_empty(&ended.detail)).map(str::to_owned),
            output: ended
                .filter(|e| e.reason() == StopReason::Completed || !e.output.is_empty())
                .map(|e| e.output.clone()),
            requests: self.open_requests.values().map(|asked| self.request_view(asked)).collect(),
            files: files.collect(),
            ..self.summary(now_ms)
        }
    }

    pub(crate) fn request_view(&self, asked: &Asked) -> api::Request {
        let request = self.request_outline(asked);
        let arguments = request.tool.as_ref().and_then(|_| parse_arguments(&self.node(asked.node).input).ok());
        api::Request { arguments, schema: serde_json::from_str(&asked.schema).ok(), ..request }
    }

    fn request_outline(&self, asked: &Asked) -> api::Request {
        let call = self.node(asked.node);
        let is_question = asked.kind() == RequestKind::Question;
        let warning = if self.restored && asked.kind() == RequestKind::Approval { RESTORED } else { "" };
        api::Request {
            id: format!("r{}", asked.request),
            kind: asked.kind(),
            agent: self.node(call.owner).name.clone(),
            task: asked.node,
            tool: (!is_question).then(|| call.name.clone()),
            arguments: None,
            question: is_question.then(|| asked.text.clone()),
            schema: None,
            reason: (!is_question).then(|| format!("{warning} {}", asked.text).trim().to_owned()),
            expires_at: asked.expires_at_ms.map(timestamp),
        }
    }

    pub(crate) fn has_spent(&self) -> bool {
        self.agent(ROOT).meter.spent.input_tokens > 0
    }
}
