//! The bodies of the HTTP API. Times are RFC 3339 text in UTC.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{DeciderKind, EffectClass, Entry, FailureKind, NodeKind, Purpose, RequestKind, StopReason, Verdict, event};

pub const NANO_USD: f64 = 1e9;

pub fn timestamp(ms: u64) -> String {
    const END_OF_YEAR_9999: u64 = 253_402_300_799_999;
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms.min(END_OF_YEAR_9999))).to_string()
}

/// Tells `"value": null`, which is an answer, from no `value` at all.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

/// `POST /v1/goals`
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewGoal {
    /// Text. Any other JSON value is passed on as JSON text.
    pub input: Value,
    /// The default is `coordinator`, or the only agent.
    pub agent: Option<String>,
    /// Up to 64 letters, digits, `_` and `-`. The same id again is the same goal.
    pub id: Option<String>,
    pub limits: Option<Limits>,
    /// Ids from `POST /v1/files`.
    #[serde(default)]
    pub files: Vec<String>,
    /// Rules in plain words, which every agent of the goal is given.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// The end user, whose memories the agents use. The default is the caller.
    pub user: Option<String>,
    /// Values for `variables` in instructions and expressions, over those of the project.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub variables: serde_json::Map<String, Value>,
    /// Fail, rather than wait, if no model can be reached or paid before the goal's first answer from one.
    #[serde(default)]
    pub fail_fast: bool,
    /// Only call this tool, with `input` as its arguments, under all rules: those of `agent` too, if one is named.
    pub tool: Option<String>,
}

/// `POST /v1/goals/{id}/messages`
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    pub input: Option<Value>,
    /// The same id again is the same message.
    pub id: Option<String>,
    /// New totals for the goal. What is left out stays as it is.
    pub limits: Option<Limits>,
    #[serde(default)]
    pub files: Vec<String>,
}

/// `POST /v1/goals/{id}/forks`
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFork {
    /// The task before which the fork leaves the original.
    pub at: u32,
    /// The fork's id. The same id again is the same fork.
    pub id: Option<String>,
    /// Something more that the first agent is told.
    pub message: Option<String>,
    /// Another model of today's project, for the task's agent.
    pub model: Option<String>,
    /// Other instructions for the task's agent.
    pub instructions: Option<String>,
    /// For a call: its result, in place of making it.
    pub result: Option<String>,
    /// New totals, in which all before the task counts.
    pub limits: Option<Limits>,
}

/// The reply to `POST /v1/triggers/{name}`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Triggered {
    /// The goal that has the event. Null if the trigger's `when` passed it over.
    pub goal: Option<String>,
}

/// `POST /v1/goals/{id}/requests/{request_id}`: exactly one of `approve`, `value` and `retry`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With `approve: true`: the arguments to use instead. They are checked again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub turns: Option<u64>,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// Such as `90s` or `1h 30m`.
    pub time: Option<String>,
}

impl TryFrom<&Limits> for crate::Limits {
    type Error = String;

    fn try_from(limits: &Limits) -> Result<Self, String> {
        if limits.cost_usd.is_some_and(|usd| !usd.is_finite() || usd < 0.0) {
            return Err("`cost_usd` must be a number of dollars, zero or more".to_owned());
        }
        let time = |text: &String| {
            humantime::parse_duration(text)
                .map_err(|error| format!("`time` must be a duration such as \"90s\" or \"1h\": {error}"))
        };
        Ok(Self {
            turns: limits.turns,
            tokens: limits.tokens,
            cost_nano_usd: limits.cost_usd.map(|usd| (usd * NANO_USD).round() as u64),
            time_ms: limits.time.as_ref().map(time).transpose()?.map(|t| t.as_millis().try_into().unwrap_or(u64::MAX)),
        })
    }
}

impl From<crate::Limits> for Limits {
    fn from(limits: crate::Limits) -> Self {
        Self {
            turns: limits.turns,
            tokens: limits.tokens,
            cost_usd: limits.cost_nano_usd.map(|nano| nano as f64 / NANO_USD),
            time: limits.time_ms.map(|ms| humantime::format_duration(Duration::from_millis(ms)).to_string()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    /// Only a person can move it.
    Waiting,
    Completed,
    Stopped,
    Failed,
    Cancelled,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

/// A goal. In a list, texts are cut short, `files` is empty and `requests` hold no arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Goal {
    pub id: String,
    pub agent: String,
    /// The start of the input.
    pub title: String,
    pub status: Status,
    pub stop_reason: Option<StopReason>,
    /// Why it ended, if it did not complete.
    pub detail: Option<String>,
    /// The answer. At a limit: what was found so far, and what is left to do.
    pub output: Option<String>,
    pub usage: Usage,
    pub limits: Limits,
    pub budget_left: Limits,
    /// When `time` runs out, while the clock is running.
    pub deadline: Option<String>,
    pub requests: Vec<Request>,
    pub files: Vec<File>,
    pub trace_id: String,
    /// The event that started it: that of a trigger, or an A2A message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<TriggerEvent>,
    /// The goal that this one is a fork of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// Counts from 1. Continuing an ended goal starts the next.
    pub run: u32,
    /// The id of the newest event, for `Last-Event-ID`.
    pub last_event: u64,
    pub created_at: String,
    pub updated_at: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TriggerEvent {
    /// The trigger's name in the project.
    pub name: String,
    /// The event's id: the sender's, or the time of a tick.
    pub event: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Null if a model that was used has no known price.
    pub cost_usd: Option<f64>,
    pub turns: u64,
}

/// Something that only a person can settle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub id: String,
    pub kind: RequestKind,
    pub agent: String,
    /// The id of the task that waits for it.
    pub task: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Why an approval is needed, or how an outcome was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct File {
    pub name: String,
    pub size: u64,
    pub sha256: String,
    /// Whether a tool made it, rather than a person attaching it.
    pub produced: bool,
}

/// The reply to `POST /v1/files?name=NAME`, whose body is the file. An upload is kept for a day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    pub id: String,
    pub name: String,
    pub size: u64,
}

/// `GET /v1/goals?q=&status=&agent=&since=&until=&limit=&cursor=`, the most recently active first.
/// `since` and `until` bound `created_at`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GoalPage {
    pub goals: Vec<Goal>,
    /// The `cursor` of the next page.
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for the tasks that it comes after.
    Planned,
    /// It waits for a worker.
    Queued,
    Running,
    /// It waits for its next attempt.
    Retrying,
    /// It waits for a person.
    Waiting,
    /// It waits for budget, for a rate limit, or for a model that is down.
    Blocked,
    Done,
    Failed,
    Skipped,
    Cancelled,
}

/// One node of a goal's tree. `GET /v1/goals/{id}/tasks` lists them all, parents before children.
/// With `?after_event=N` it leaves out tasks that have not changed since the event N.
/// `GET /v1/goals/{id}/tasks/{task}/input` and `.../result` give one's whole input and result, as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub id: u32,
    pub parent: Option<u32>,
    pub kind: NodeKind,
    pub purpose: Purpose,
    /// The agent or tool; for a turn, the model.
    pub name: String,
    /// Its id in a plan or workflow, or the rule that calls it. Otherwise empty.
    pub label: String,
    pub after: Vec<u32>,
    pub state: TaskState,
    /// What it waits for, such as "no worker serves the pool `payments`", or its last error.
    pub note: Option<String>,
    /// The start of its input.
    pub input: String,
    /// The start of its result.
    pub result: Option<String>,
    pub stop_reason: Option<StopReason>,
    pub untrusted: bool,
    pub attempts: u32,
    pub pool: Option<String>,
    pub worker: Option<String>,
    /// For an agent, itself and all beneath it.
    pub usage: Option<Usage>,
    pub decisions: Vec<TaskDecision>,
    pub started_at: Option<String>,
    pub ended_at: Option<String>,
    /// Its attempts, oldest first: the newest 100 at most.
    pub history: Vec<TaskAttempt>,
    /// Its waits for people, oldest first.
    pub waits: Vec<TaskWait>,
}

/// One attempt at a turn, call or notice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskAttempt {
    /// Counts from 1.
    pub number: u32,
    pub worker: Option<String>,
    pub queued_at: String,
    /// When a worker claimed it. Null while it is queued, and for a quick call that ended before it needed a claim.
    pub started_at: Option<String>,
    pub ended_at: Option<String>,
    /// Null unless the attempt failed without a result.
    pub failure: Option<FailureKind>,
    /// The start of the failure's message.
    pub error: Option<String>,
}

/// A time that a task waited for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskWait {
    /// The request's id.
    pub request: String,
    pub kind: RequestKind,
    pub started_at: String,
    pub ended_at: Option<String>,
}

/// Who or what decided something about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskDecision {
    pub action: Action,
    pub by: DeciderKind,
    /// The model, rule or person.
    pub name: String,
    pub reason: Option<String>,
    pub at: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Chosen,
    Asked,
    Approved,
    Edited,
    Denied,
    Answered,
    Retried,
    Expired,
    Stopped,
    /// Its result came from this decider, and not from the tool alone.
    Resolved,
}

impl From<Verdict> for Action {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Denied => Self::Denied,
            Verdict::Approved => Self::Approved,
            Verdict::Value => Self::Answered,
            Verdict::Retry => Self::Retried,
            Verdict::Expired => Self::Expired,
        }
    }
}

/// The data of one server-sent event of `GET /v1/goals/{id}/events`. Its `id` is the SSE id, and counts from 1.
/// The stream closes when the goal has ended and all its events are sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: u64,
    pub at: String,
    #[serde(flatten)]
    pub kind: event::Kind,
}

/// With `?text=true`, the stream also has server-sent events named `text`: pieces of a turn's answer as it is written.
///
/// They are not stored. A client keeps a piece only if it has all before it, drops the attempt's text at
/// `attempt_failed`, and takes the text of `decided` as the truth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub node: u32,
    pub attempt: u32,
    /// How many bytes of the attempt's text, in UTF-8, come before this piece.
    pub offset: u64,
    pub text: String,
}

/// A whole goal: `GET /v1/goals/{id}/export` gives it and `POST /v1/imports` takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Export {
    pub format: u8,
    pub id: String,
    pub definitions: Value,
    pub entries: Vec<Entry>,
    /// Base64 contents, by SHA-256.
    pub files: BTreeMap<String, String>,
}

/// One item of `GET /v1/tools`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub returns: Option<Value>,
    /// Null for a server or an external tool that no worker has described yet.
    pub effect: Option<EffectClass>,
    /// True, false, or a CEL expression.
    pub approval: Value,
    pub untrusted: bool,
    /// Those that may call it.
    pub agents: Vec<String>,
    /// Null if it needs no worker.
    pub pool: Option<String>,
    pub workers: Vec<String>,
}

/// `GET /v1/requests?limit=&cursor=`: the open requests of all goals, those of the oldest goal first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    pub requests: Vec<OpenRequest>,
    /// On all pages together.
    pub total: u64,
    /// The `cursor` of the next page.
    pub next: Option<String>,
}

/// A whole request, with the goal that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OpenRequest {
    pub goal: GoalLabel,
    pub asked_at: String,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GoalLabel {
    pub id: String,
    pub title: String,
    pub agent: String,
}

/// `GET /v1/fleet`: the processes that answer within a moment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fleet {
    pub coordinators: Vec<FleetCoordinator>,
    pub workers: Vec<FleetWorker>,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FleetCoordinator {
    pub id: String,
    /// False for a member that did not answer. Its counts are then 0.
    pub answering: bool,
    /// How many of the 64 it serves.
    pub partitions: u32,
    pub loaded_goals: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FleetWorker {
    pub id: String,
    pub pools: Vec<String>,
    /// The tools of its pools.
    pub tools: Vec<String>,
    /// The agents of its pools.
    pub agents: Vec<String>,
    /// How many tasks it runs at once, at most. Null if it does not say.
    pub slots: Option<u32>,
    /// How many it runs now.
    pub busy: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pool {
    pub name: String,
    pub tools: Vec<String>,
    pub agents: Vec<String>,
    /// The ids of the workers that serve it.
    pub workers: Vec<String>,
    /// Tasks in its queue that no worker has claimed. One goal puts 32 there at most.
    pub backlog: u64,
    /// The backlog, and the tasks that its workers run now: the figure to scale on.
    pub demand: u64,
    /// It has a backlog and no worker.
    pub unserved: bool,
}

/// `GET /v1/stats?since=&until=&buckets=`: by default the last 24 hours, in 24 buckets.
/// A goal counts once, with all that it has used, at the time of its last event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// Of equal length, oldest first.
    pub buckets: Vec<Bucket>,
    pub total: Bucket,
    /// Goals that are running now.
    pub running: u64,
    /// Goals that wait for a person now.
    pub waiting: u64,
}

/// The goals that ended from `since` up to `until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bucket {
    pub since: String,
    pub until: String,
    pub completed: u64,
    pub stopped: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Of the goals whose cost is known.
    pub cost_usd: f64,
    /// How many goals used a model that has no known price.
    pub unpriced: u64,
}

/// What a caller may do. Each role includes `view`, and `admin` includes all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    View,
    Submit,
    Approve,
    Admin,
}

/// `GET /v1/project`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub agents: Vec<Agent>,
    /// Null if a goal must name its agent.
    pub default_agent: Option<String>,
    /// Who asked.
    pub caller: String,
    /// Those that the caller has for at least one agent.
    pub roles: Vec<Role>,
    /// A link to a trace in an outside backend, once `{trace_id}` in it is replaced.
    pub trace_url: Option<String>,
    /// Muster's.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub name: String,
    pub description: String,
    /// Whether it is offered over MCP and A2A.
    pub exposed: bool,
}

/// An error, as in RFC 9457.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// One sentence that names the cause.
    pub detail: String,
}

/// Something that an agent remembers about an end user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    pub id: String,
    pub agent: String,
    pub user: String,
    pub text: String,
    pub created_at: String,
}

/// `GET /v1/memories` gives it and `POST /v1/memories` takes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryPage {
    pub memories: Vec<Memory>,
    /// The `cursor` of the next page, if there may be one.
    pub next: Option<String>,
}

/// How many memories a request put back, or erased.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MemoryCount {
    pub count: usize,
}
