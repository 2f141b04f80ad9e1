//! The simulated project: its definitions, a model that follows a script, and tools that keep a ledger.
//!
//! An agent's script follows from its task's text alone, so the right answer is known beforehand.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use muster_agent::Definitions;
use muster_agent::definitions::Rate;
use muster_proto::{Decision, Failure, FailureKind, Message, Prompt, Role, Tokens, ToolCall, ToolOutput, ToolWork};
use muster_workers::{Executor, OnText};
use serde_json::{Value, json};

use crate::network::Link;

pub const MODEL_IS_DOWN: &str = "The model is down.";
const TOOLS: [&str; 4] = ["look", "save", "pay", "refund"];

pub static DEFINITIONS: LazyLock<Arc<Definitions>> = LazyLock::new(|| {
    let project = r#"
        [models.default]
        base_url = "http://model.invalid"
        model = "scripted"
        max_output_tokens = 200
        # The script cannot go on from a summary.
        context_tokens = 10_000_000
        [agents.coordinator]
        tools = ["look", "save", "pay", "refund"]
        agents = ["helper"]
        builtins = []
        [agents.helper]
        description = "Helps"
        tools = ["look", "save", "pay", "refund"]
        agents = ["helper"]
        builtins = []
        [tools]
        look = { description = "Reads", command = ["true"], effect = "read", parameters = { type = "object" } }
        save = { description = "Saves", command = ["true"], effect = "idempotent", approval = false, parameters = { type = "object" } }
        pay = { description = "Pays", command = ["true"], approval = false, parameters = { type = "object" } }
        refund = { description = "Refunds", command = ["true"], parameters = { type = "object" } }
    "#;
    Arc::new(muster_config::Config::parse(project, std::path::Path::new("muster.toml")).unwrap().definitions)
});

/// With limits low enough that attempts often wait.
pub static RATED: LazyLock<Arc<Definitions>> = LazyLock::new(|| {
    let mut definitions = Definitions::clone(&DEFINITIONS);
    definitions.models["default"].rate = Rate { requests_per_second: Some(10), concurrent: Some(4), ..Rate::default() };
    definitions.tools["look"].rate.concurrent = Some(2);
    definitions.tools["pay"].rate.requests_per_second = Some(3);
    Arc::new(definitions)
});

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

enum Move {
    Call(&'static str, String),
    /// The second task comes after the first; the third is independent.
    Delegate([String; 3]),
}

fn script(task: &str) -> Vec<Vec<Move>> {
    let depth = task.matches('/').count() as u64;
    let one = |turn, index| {
        let name = format!("{task}:{turn}:{index}");
        match hash(&name) % (8 + 16 * depth) {
            0 if depth < 2 => Move::Delegate(["a", "b", "c"].map(|part| format!("{name}/{part}"))),
            pick => Move::Call(TOOLS[[0, 0, 1, 1, 2, 2, 3, 0][pick as usize % 8]], name),
        }
    };
    (0..1 + hash(task) % (3 - depth))
        .map(|turn| (0..1 + hash((task, turn)) % 2).map(|index| one(turn, index)).collect())
        .collect()
}

/// One result in a few hundred is too large for a log's message.
pub fn result_of(call: &str) -> String {
    format!("={:016x}{}", hash(call), " ".repeat(if hash((call, "size")).is_multiple_of(400) { 300_000 } else { 0 }))
}

const RESULT_LENGTH: usize = 17;

pub fn answer_to(task: &str) -> String {
    let result = |one: Move| match one {
        Move::Call(_, call) => result_of(&call)[..RESULT_LENGTH].to_owned(),
        Move::Delegate(tasks) => tasks.map(|task| answer_to(&task)).concat(),
    };
    format!("{:016x}", hash(script(task).into_iter().flatten().map(result).collect::<Vec<_>>()))
}

pub fn call_in(arguments: &str) -> String {
    serde_json::from_str::<Value>(arguments).unwrap()["call"].as_str().unwrap().to_owned()
}

fn next_message(prompt: &Prompt) -> Message {
    let task = prompt.messages[0].text.lines().next().unwrap();
    let turn = prompt.messages.iter().filter(|message| !message.tool_calls.is_empty()).count();
    let Some(moves) = script(task).into_iter().nth(turn) else {
        let result = |message: &Arc<Message>| match serde_json::from_str::<Value>(&message.text) {
            Ok(report) => {
                report["tasks"].as_array().unwrap().iter().map(|task| task["result"].as_str().unwrap_or("?")).collect()
            }
            Err(_) => message.text.chars().take(RESULT_LENGTH).collect::<String>(),
        };
        let results: Vec<String> =
            prompt.messages.iter().filter(|message| message.role() == Role::Tool).map(result).collect();
        return Message { text: format!("{:016x}", hash(results)), ..Message::default() };
    };
    let call = |(index, one)| {
        let (name, arguments) = match one {
            Move::Call(tool, call) => (tool, json!({"call": call})),
            Move::Delegate([a, b, c]) => {
                let task =
                    |id, task, after: &[&str]| json!({"id": id, "agent": "helper", "task": task, "after": after});
                ("delegate", json!({"tasks": [task("a", a, &[]), task("b", b, &["a"]), task("c", c, &[])]}))
            }
        };
        ToolCall { id: format!("call{index}"), name: name.to_owned(), arguments: arguments.to_string() }
    };
    Message { tool_calls: moves.into_iter().enumerate().map(call).collect(), ..Message::default() }
}

fn each_call_has_its_result(prompt: &Prompt) -> bool {
    let mut messages = prompt.messages.iter();
    while let Some(message) = messages.next() {
        let answered = |call: &ToolCall| messages.next().is_some_and(|next| next.tool_call_id == call.id);
        if message.role() == Role::Tool || !message.tool_calls.iter().all(answered) {
            return false;
        }
    }
    true
}

pub struct Scripted(pub Link);

impl Scripted {
    /// Mostly quick, sometimes longer than every timeout of the protocol; and sometimes the reply breaks.
    async fn take_time(&self) -> Result<(), Failure> {
        let network = &self.0.network;
        let longest_ms = [5, 5, 5, 40, 40, 300, 300, 1500][network.pick(0..8) as usize]
            * if network.pick(0..40) == 0 { 10 } else { 1 };
        tokio::time::sleep(Duration::from_millis(network.pick(0..longest_ms))).await;
        self.0.halt_if_dead().await;
        let breaks = network.state().mishaps > 0.0 && network.pick(0..25) == 0;
        if breaks { Err(Failure::new(FailureKind::Uncertain, "The reply broke.")) } else { Ok(()) }
    }
}

#[async_trait]
impl Executor for Scripted {
    async fn call_tool(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        self.0.halt_if_dead().await;
        if self.0.network.pick(0..40) == 0 {
            return Err(Failure::new(FailureKind::Uncertain, "The request never arrived."));
        }
        let call = call_in(&work.arguments);
        self.0.network.state().oracle.on_call(&call, &work);
        self.take_time().await?;
        Ok(ToolOutput { text: result_of(&call), ..ToolOutput::default() })
    }

    async fn take_turn(&self, prompt: Prompt, _: &OnText<'_>) -> Result<Decision, Failure> {
        self.0.halt_if_dead().await;
        self.0.network.state().oracle.model_requests.push(tokio::time::Instant::now());
        if let Some(kind) = self.0.network.state().outage {
            return Err(Failure::new(kind, MODEL_IS_DOWN));
        }
        // The dearest that a provider could be: a token for each byte, and all the output that it may.
        let input = 100 + prompt.messages.iter().map(|message| message.text.len() as u64).sum::<u64>();
        let tokens = Tokens { input, output: prompt.max_output_tokens, ..Tokens::default() };
        {
            let oracle = &mut self.0.network.state().oracle;
            let id = prompt.messages[0].text.split(['@']).next().unwrap();
            oracle.check(each_call_has_its_result(&prompt), || {
                format!("{id} showed a model a call without its one result")
            });
            oracle.check(oracle.goals.contains_key(id), || format!("{id} took a turn before it was stored"));
            oracle.goals.entry(id.to_owned()).or_default().billed_tokens += tokens.input + tokens.output;
        }
        self.take_time().await?;
        Ok(Decision { message: Some(next_message(&prompt)), tokens: Some(tokens), ..Decision::default() })
    }

    async fn announce(&self, _: &str, _: &str) -> Result<(), Failure> {
        Err(Failure::permanent("The project has no webhook."))
    }
}
