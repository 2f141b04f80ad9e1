//! A project with a tool of each effect class, whose model does what its task spells out.
//!
//! The task `g look pay` calls `look`, then `pay`, and answers with their results. Each call's `step` argument is
//! unique (`g.0`, `g.1`), so the tool server's ledger shows any repeat. The step `clerks:look,pay` gives those steps
//! to two sub-agents at once.

use std::collections::BTreeSet;

use muster_mock_model::Request;

use super::*;

pub(crate) const CONFIG: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    instructions = "Follow the first edition."
    tools = ["look", "reserve", "pay", "refund"]
    agents = ["clerk"]
    limits = { turns = 1000, tokens = 1_000_000_000 }

    [agents.clerk]
    instructions = "Follow the first edition."
    tools = ["look", "reserve", "pay", "refund"]
    limits = { turns = 1000 }

    [tools.look]
    http = { url = "${TOOLS_URL}/look" }
    effect = "read"
    timeout = "5m"

    [tools.reserve]
    http = { url = "${TOOLS_URL}/reserve" }
    effect = "idempotent"
    approval = false
    timeout = "5m"

    [tools.pay]
    http = { url = "${TOOLS_URL}/pay" }
    approval = false
    timeout = "5m"

    # Last, so that a test can add keys to it.
    [tools.refund]
    http = { url = "${TOOLS_URL}/refund" }
"#;

/// The name of each step of a task, and what it says to do.
fn steps(task: &str) -> impl Iterator<Item = (String, &str)> {
    let mut words = task.lines().next().unwrap().split(' ');
    let name = words.next().unwrap();
    words.enumerate().map(move |(number, word)| (format!("{name}.{number}"), word))
}

fn clerks_tasks(step: &str, word: &str) -> Option<[String; 2]> {
    let words = word.strip_prefix("clerks:")?.replace(',', " ");
    Some(["a", "b"].map(|clerk| format!("{step}{clerk} {words}")))
}

/// The model's script.
pub(crate) fn obey(request: &Request) -> Reply {
    let Some((step, word)) = steps(request.first_user()).nth(request.turns()) else {
        let plain = |result: &str| match serde_json::from_str::<Value>(result) {
            Ok(report) if report["tasks"].is_array() => {
                let text = |task: &Value| task["result"].as_str().map_or_else(|| task.to_string(), str::to_owned);
                report["tasks"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(",")
            }
            // All of a long result would not fit in the answer.
            _ => format!("{result:.4000}"),
        };
        return Reply::text(request.results().into_iter().map(plain).collect::<Vec<_>>().join(","));
    };
    match clerks_tasks(&step, word) {
        Some([a, b]) => {
            let task = |id, task| json!({"id": id, "agent": "clerk", "task": task});
            Reply::call("delegate", json!({"tasks": [task("a", a), task("b", b)]}))
        }
        None => Reply::call(word, json!({"step": step})),
    }
}

pub(crate) fn step_of(call: &ToolCall) -> &str {
    call.arguments["step"].as_str().unwrap()
}

/// A tool's usual reply, such as `pay(g.1)`.
pub(crate) fn receipt(call: &ToolCall) -> ToolReply {
    ToolReply::text(format!("{}({})", call.tool, step_of(call)))
}

/// A tool script that holds the calls of one tool.
pub(crate) fn holding(tool: &'static str, gate: &ToolGate) -> impl Fn(&ToolCall) -> ToolReply + use<> {
    let gate = gate.clone();
    move |call| if call.tool == tool { receipt(call).held(&gate) } else { receipt(call) }
}

/// The answer to a task, if each call gets its [`receipt`].
pub(crate) fn right_answer(task: &str) -> String {
    let answer = |(step, word): (String, &str)| match clerks_tasks(&step, word) {
        Some(tasks) => tasks.map(|task| right_answer(&task)).join(","),
        None => format!("{word}({step})"),
    };
    steps(task).map(answer).collect::<Vec<_>>().join(",")
}

pub(crate) fn id_of(task: &str) -> &str {
    task.split(' ').next().unwrap()
}

/// The body that submits a task, under the id that is its first word.
pub(crate) fn order(task: &str) -> Value {
    json!({"id": id_of(task), "input": task})
}

pub(crate) async fn assert_answered(api: &Api, task: &str) {
    assert_eq!(api.output(id_of(task)).await, right_answer(task));
}

/// The world outside Muster.
pub(crate) struct Shop {
    pub(crate) model: MockModel,
    pub(crate) tools: ToolServer,
}

impl Shop {
    pub(crate) fn open(script: impl Fn(&ToolCall) -> ToolReply + Send + Sync + 'static) -> Self {
        Self { model: MockModel::start(obey), tools: ToolServer::start(script) }
    }

    /// `more` is added to the end of [`CONFIG`].
    pub(crate) fn project(&self, more: &str) -> Project {
        Project::new(&format!("{CONFIG}\n{more}")).with_model(&self.model).with_tools(&self.tools)
    }

    #[track_caller]
    pub(crate) fn assert_no_call_repeated(&self) {
        let mut seen = BTreeSet::new();
        for call in self.tools.calls() {
            assert!(seen.insert(step_of(&call).to_owned()), "{} was called again for {}", call.tool, step_of(&call));
        }
    }

    /// No tool call, and no turn of the model.
    #[track_caller]
    pub(crate) fn assert_nothing_repeated(&self) {
        self.assert_no_call_repeated();
        let mut seen = BTreeSet::new();
        for request in self.model.requests() {
            let turn = (request.first_user().to_owned(), request.turns());
            assert!(seen.insert(turn.clone()), "the turn {turn:?} was taken again");
        }
    }
}
