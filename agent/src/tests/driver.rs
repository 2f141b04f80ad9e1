//! Stands in for the coordinator and its workers. After each step it checks that a replay gives the same goal.

use std::sync::Arc;

pub(super) use muster_proto::api::{Status, TaskState};
pub(super) use muster_proto::{FailureKind, RequestKind, Standing, StopReason};
pub(super) use serde_json::{Value, json};

use muster_proto::{
    Accepted, Decision, Entry, Failure, File, Holder, Limits, Message, Messaged, NodeKind, Prompt, Role, Tokens,
    ToolCall, ToolWork, api,
};

use crate::{AttemptKey, Context, Definitions, Effect, Finding, Goal, Input, Refusal, Step, Work};

/// Every project has these. A scenario adds its agents and rules.
const COMMON: &str = r#"
[models.default]
model = "mock"
max_output_tokens = 1000
price = { input = 1, output = 10 }

[tools.look]
command = ["look"]
effect = "read"

[tools.browse]
command = ["browse"]
effect = "read"
trust = "untrusted"

[tools.save]
command = ["save"]
effect = "idempotent"
approval = false

[tools.send]
command = ["send"]
approval = false

[tools.pay]
command = ["pay"]
parameters = { type = "object", properties = { usd = { type = "number" } }, required = ["usd"] }
approval_timeout = "1h"
"#;

pub(super) const TEAM: &str = r#"
[agents.coordinator]
tools = ["look", "browse", "save", "send", "pay"]
agents = ["helper"]

[agents.helper]
tools = ["look", "browse", "save", "send", "pay"]
agents = ["helper"]
"#;

/// The input of a scenario's goal, and so the name of its first agent's task.
pub(super) const GOAL: &str = "goal";
pub(super) const HOUR_MS: u64 = 3_600_000;

pub(super) fn definitions(toml: &str) -> Arc<Definitions> {
    let config = muster_config::Config::parse(&format!("{COMMON}{toml}"), "muster.toml").unwrap();
    // The parser is linked to a copy of this crate that is built without its tests.
    serde_json::from_value(serde_json::to_value(config.definitions).unwrap()).unwrap()
}

pub(super) fn holder(worker: &str) -> Holder {
    Holder { worker: worker.to_owned(), ticket: 0 }
}

pub(super) fn limits(limits: Value) -> Limits {
    (&serde_json::from_value::<api::Limits>(limits).unwrap()).try_into().unwrap()
}

pub(super) fn output(text: &str) -> Finding {
    Finding::Output(crate::Output { text: text.to_owned(), ..Default::default() })
}

pub(super) fn file_output(name: &str, hash: &str) -> Finding {
    let file = File { name: name.to_owned(), hash: hash.to_owned(), size: 1, ..File::default() };
    Finding::Output(crate::Output { files: vec![file], ..Default::default() })
}

pub(super) fn fault(kind: FailureKind) -> Finding {
    Finding::Failure(Failure::new(kind, "It broke."))
}

/// A turn that used 100 tokens of input and 10 of output.
pub(super) fn decision(text: &str, calls: &[(&str, Value)]) -> Decision {
    let call = |(position, (name, arguments)): (usize, &(&str, Value))| ToolCall {
        id: format!("call{position}"),
        name: (*name).to_owned(),
        arguments: crate::text::from_value(arguments.clone()),
    };
    let tool_calls = calls.iter().enumerate().map(call).collect();
    Decision {
        message: Some(Message { text: text.to_owned(), tool_calls, ..Message::default() }),
        tokens: Some(Tokens { input: 100, output: 10, ..Tokens::default() }),
        ..Decision::default()
    }
}

/// A plan for `helper`, in which each task's text is its id.
pub(super) fn plan(tasks: &[(&str, &[&str])]) -> Value {
    let task = |(id, after): &(&str, &[&str])| json!({"id": id, "agent": "helper", "task": id, "after": after});
    json!({"tasks": tasks.iter().map(task).collect::<Value>()})
}

#[track_caller]
pub(super) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {:?}", text.as_ref());
}

pub(super) struct Sim {
    pub(super) goal: Goal,
    pub(super) current: Arc<Definitions>,
    pub(super) now_ms: u64,
    pub(super) outages: crate::Outages,
    pub(super) entries: Vec<Entry>,
    pub(super) effects: Vec<Effect>,
    /// Whether the last step could be acted on before it was stored.
    pub(super) deferrable: bool,
    pub(super) checks_replay: bool,
}

impl Sim {
    pub(super) fn start(toml: &str) -> Self {
        Self::with(definitions(toml), GOAL, json!({}))
    }

    pub(super) fn with(current: Arc<Definitions>, input: &str, goal_limits: Value) -> Self {
        let accepted = Accepted { caller: "ann".into(), limits: Some(limits(goal_limits)), ..Accepted::default() };
        let (now_ms, local) = (1_800_000_000_000, holder("local"));
        let context = Context { now_ms, current: current.clone(), local: Some(&local), outages: Default::default() };
        let (goal, step) = Goal::accept("g".into(), current.clone(), accepted, input.into(), context).unwrap();
        let (entries, effects) = (vec![step.entry], step.effects);
        Self {
            goal,
            current,
            now_ms,
            outages: Default::default(),
            entries,
            effects,
            deferrable: false,
            checks_replay: true,
        }
    }

    fn step<T>(&mut self, decide: impl FnOnce(&mut Goal, Context<'_>) -> (T, Step)) -> T {
        let outages = self.outages.clone();
        let context =
            Context { now_ms: self.now_ms, current: self.current.clone(), local: Some(&holder("local")), outages };
        let (answer, step) = decide(&mut self.goal, context);
        self.deferrable = step.deferrable;
        self.effects.extend(step.effects);
        self.entries.extend((!step.entry.events.is_empty()).then_some(step.entry));
        if self.checks_replay {
            let mut replayed = self.replayed();
            replayed.waits.clone_from(&self.goal.waits);
            assert_eq!((replayed.view(self.now_ms), replayed.tasks()), (self.view(), self.goal.tasks()));
        }
        answer
    }

    pub(super) fn replayed(&self) -> Goal {
        Goal::replay("g".into(), self.goal.definitions().clone(), &self.entries).unwrap()
    }

    pub(super) fn input(&mut self, input: Input) -> Result<(), Refusal> {
        self.step(|goal, context| match goal.handle(input, context) {
            Ok(step) => (Ok(()), step),
            Err(refusal) => (Err(refusal), Step::default()),
        })
    }

    pub(super) fn claim(&mut self, key: AttemptKey, worker: &str) -> Standing {
        self.step(|goal, context| goal.claim(key, holder(worker), context))
    }

    pub(super) fn report(&mut self, key: AttemptKey, worker: &str, finding: Finding) -> Standing {
        self.step(|goal, context| goal.report(key, &holder(worker), finding, context))
    }

    /// Claims the attempt unless it has a holder, and reports on it.
    pub(super) fn complete(&mut self, key: AttemptKey, finding: Finding) {
        let worker = self.goal.attempt(key).unwrap().worker.unwrap_or("worker").to_owned();
        assert_eq!(self.claim(key, &worker), Standing::Granted);
        self.report(key, &worker, finding);
    }

    pub(super) fn restart(&mut self) {
        self.goal = self.replayed();
        self.input(Input::Adopt).unwrap();
    }

    pub(super) fn redeploy(&mut self, change: impl FnOnce(&mut Definitions)) {
        change(Arc::make_mut(&mut self.current));
        self.restart();
    }

    pub(super) fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        self.input(Input::Tick).unwrap();
    }

    pub(super) fn answer(&mut self, request: &str, answer: Value) -> Result<(), Refusal> {
        let (request, answer) = (request.to_owned(), serde_json::from_value(answer).unwrap());
        self.input(Input::Answer { request, answer, caller: "bob".into(), operation: String::new() })
    }

    pub(super) fn message(&mut self, input: &str, new_limits: Value) -> Result<(), Refusal> {
        let message = Messaged { input: input.into(), caller: "bob".into(), ..Messaged::default() };
        self.input(Input::Message(Messaged { limits: Some(limits(new_limits)), ..message }))
    }

    pub(super) fn cancel(&mut self) {
        self.input(Input::Cancel { caller: "bob".into() }).unwrap();
    }

    pub(super) fn view(&self) -> api::Goal {
        self.goal.view(self.now_ms)
    }

    pub(super) fn ending(&self) -> (Option<StopReason>, String) {
        let view = self.view();
        (view.stop_reason, view.detail.or(view.output).unwrap_or_default())
    }

    fn named_attempts(&self) -> impl Iterator<Item = (&str, AttemptKey)> {
        self.goal.attempts().map(|attempt| match attempt.kind {
            NodeKind::Turn => (self.goal.node(attempt.agent).input.as_str(), attempt.key),
            _ => (attempt.name, attempt.key),
        })
    }

    /// What is queued or running: for a turn its agent's task, and for a call its tool.
    pub(super) fn under_way(&self) -> Vec<&str> {
        self.named_attempts().map(|(name, _)| name).collect()
    }

    #[track_caller]
    pub(super) fn key(&self, name: &str) -> AttemptKey {
        let found = self.named_attempts().find(|(other, _)| *other == name);
        assert!(found.is_some(), "no {name:?} in {:?}, and the goal has {:?}", self.under_way(), self.ending());
        found.unwrap().1
    }

    #[track_caller]
    pub(super) fn prompt(&self, task: &str) -> Prompt {
        let Some(Work::Turn(prompt)) = self.goal.work(self.key(task)) else { panic!("{task} is no turn") };
        prompt
    }

    #[track_caller]
    pub(super) fn tool_work(&self, tool: &str) -> ToolWork {
        let Some(Work::Tool(work, _)) = self.goal.work(self.key(tool)) else { panic!("{tool} is no call") };
        *work
    }

    #[track_caller]
    pub(super) fn texts(&self, task: &str, role: Role) -> Vec<String> {
        self.prompt(task).messages.iter().filter(|m| m.role() == role).map(|m| m.text.clone()).collect()
    }

    #[track_caller]
    pub(super) fn last_result(&self, task: &str) -> String {
        self.texts(task, Role::Tool).pop().unwrap()
    }

    #[track_caller]
    pub(super) fn last_told(&self, task: &str) -> String {
        self.texts(task, Role::User).pop().unwrap()
    }

    #[track_caller]
    pub(super) fn say(&mut self, task: &str, text: &str) {
        self.complete(self.key(task), Finding::Decision(decision(text, &[])));
    }

    #[track_caller]
    pub(super) fn calls(&mut self, task: &str, calls: &[(&str, Value)]) {
        self.complete(self.key(task), Finding::Decision(decision("", calls)));
    }

    #[track_caller]
    pub(super) fn call(&mut self, task: &str, tool: &str, arguments: Value) {
        self.calls(task, &[(tool, arguments)]);
    }

    #[track_caller]
    pub(super) fn reply(&mut self, tool: &str, text: impl ToString) {
        self.complete(self.key(tool), output(&text.to_string()));
    }

    #[track_caller]
    pub(super) fn fail(&mut self, name: &str, kind: FailureKind) {
        self.complete(self.key(name), fault(kind));
    }
}
