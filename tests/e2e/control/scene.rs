//! A cluster whose model and tools do as each goal says, so that a test shows its whole story in one place.

use muster_mock_model::Request;
use muster_proto::api::{Action, Task};
use muster_proto::{DeciderKind, name_of};

use crate::harness::*;

/// Each tool's name and the keys that it has beside `http`.
const TOOLS: [(&str, &str); 12] = [
    ("look", "effect = 'read'"),
    ("browse", "effect = 'read'\ntrust = 'untrusted'"),
    ("quote", "effect = 'read'"),
    ("stock", "effect = 'read'"),
    ("policy", "effect = 'read'"),
    ("run_tests", "effect = 'read'"),
    ("send", "approval = false"),
    ("book", "approval = false"),
    ("file_report", "approval = false"),
    ("refund", "approval = false"),
    ("pay", "parameters = { type = 'object', properties = { usd = { type = 'number' } }, required = ['usd'] }"),
    ("hurry", "approval_timeout = '2s'"),
];

const PROJECT: &str = r#"
[models.default]
base_url = "${MODEL_URL}"
model = "mock"
max_output_tokens = 1000
price = { input = 1, output = 10 }

[agents.coordinator]
tools = ["look", "browse", "quote", "stock", "send", "book", "refund", "pay", "hurry"]
agents = ["helper"]

[agents.helper]
tools = ["look", "browse", "send", "pay", "linger"]
agents = ["helper"]

[tools.linger]
command = ["sh", "-c", "sleep 600 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"]
effect = "read"
timeout = "10m"
"#;

pub(super) struct Scene {
    pub(super) cluster: Cluster,
    pub(super) api: Api,
    pub(super) model: MockModel,
    pub(super) tools: ToolServer,
    /// Holds the turns that say `hold`.
    pub(super) turn_gate: Gate,
    /// Holds the calls that say `hold`.
    pub(super) call_gate: ToolGate,
}

/// An agent's task is a JSON list of its turns. A turn is an answer, a list of `[tool, arguments]`, or an object that
/// names a misbehaviour. After the last, the agent answers with all its results.
fn play(request: &Request, gate: &Gate) -> Reply {
    let turns = serde_json::Deserializer::from_str(request.first_user()).into_iter::<Value>().next().unwrap().unwrap();
    let reply = |turn: &Value| match turn {
        Value::String(text) => Reply::text(text),
        Value::Array(calls) => Reply::calls(calls.iter().map(|call| (call[0].as_str().unwrap(), call[1].clone()))),
        _ => Reply::text(request.results().join(" | ")),
    };
    let turn = &turns[request.turns()];
    match turn.as_object().and_then(|turn| turn.iter().next()).map(|(name, value)| (name.as_str(), value)) {
        Some(("hold", turn)) => reply(turn).held(gate),
        Some(("endless", _)) => Reply::endless(),
        Some(("refuse", _)) => Reply::refusal("I will not."),
        Some(("error", _)) => Reply::error(400, "The request is not valid."),
        Some(("words", count)) => Reply::text("word ".repeat(count.as_u64().unwrap() as usize)),
        _ => reply(turn),
    }
}

/// A tool answers with its argument `reply`, under its argument `status`.
fn serve(call: &ToolCall, gate: &ToolGate) -> ToolReply {
    let arguments = &call.arguments;
    let body = match (call.tool.as_str(), &arguments["reply"]) {
        // The checked call says what its guard or hook is to answer.
        ("policy", _) => arguments["args"]["ruling"].to_string(),
        ("run_tests", _) => json!({"done": arguments["output"] == "fixed", "reason": "2 tests fail."}).to_string(),
        ("hook", _) if call.earlier == 0 => return ToolReply::error(503, "not now"),
        (tool, Value::Null) => format!("{tool} done"),
        (_, reply) => reply.as_str().map_or_else(|| reply.to_string(), str::to_owned),
    };
    let reply = ToolReply::error(arguments["status"].as_u64().unwrap_or(200) as u16, body);
    if arguments["hold"] == true { reply.held(gate) } else { reply }
}

/// A call of `delegate`. Each task has an id, its turns, and the ids that it comes after.
pub(super) fn delegate(tasks: &[(&str, Value, &[&str])]) -> Value {
    let task = |(id, turns, after): &(&str, Value, &[&str])| json!({"id": id, "agent": "helper", "task": turns.to_string(), "after": after});
    json!(["delegate", {"tasks": tasks.iter().map(task).collect::<Value>()}])
}

/// The manual's example that starts with `heading`.
pub(super) fn example(heading: &str) -> &'static str {
    let pages = [include_str!("../../../docs/control.md"), include_str!("../../../docs/guards.md")];
    let mut blocks = pages.iter().flat_map(|page| page.split("```")).filter_map(|block| block.strip_prefix("toml\n"));
    blocks.find(|block| block.starts_with(heading)).unwrap()
}

#[track_caller]
pub(super) fn assert_says(goal: &Goal, part: &str) {
    let said = format!("{} {}", goal.detail.as_deref().unwrap_or(""), goal.output.as_deref().unwrap_or(""));
    assert!(said.contains(part), "{part:?} is not in {goal:#?}");
}

/// Such as `model default chosen`.
pub(super) fn decisions(task: &Task) -> Vec<String> {
    let word = |by: DeciderKind, name: &str, action: Action| format!("{} {name} {}", name_of(by), name_of(action));
    task.decisions.iter().map(|decision| word(decision.by, &decision.name, decision.action)).collect()
}

impl Scene {
    pub(super) const WEBHOOK_SECRET: &str = "the secret of the webhook";

    /// `more` is added to `muster.toml`.
    pub(super) async fn start(more: &str) -> Self {
        Self::with_workers(more, 1).await
    }

    pub(super) async fn with_workers(more: &str, workers: usize) -> Self {
        let (turn_gate, call_gate) = (Gate::new(), ToolGate::new());
        let gates = (turn_gate.clone(), call_gate.clone());
        let model = MockModel::start(move |request| play(request, &gates.0));
        let tools = ToolServer::start(move |call| serve(call, &gates.1));
        let tables =
            TOOLS.map(|(name, keys)| format!("[tools.{name}]\nhttp = {{ url = '${{TOOLS_URL}}/{name}' }}\n{keys}\n"));
        let project = Project::new(&format!(
            "access.finance = {{ members = ['finance'], roles = ['submit', 'approve'] }}\n{PROJECT}{}{more}\n",
            tables.concat()
        ))
        .with_model(&model)
        .with_tools(&tools)
        .with_env("MUSTER_TOKEN_FINANCE", "token-of-the-finance-team")
        .with_env("WEBHOOK_SECRET", Self::WEBHOOK_SECRET);
        let cluster = Cluster::sized(project, 1, 1, workers).await;
        Self { api: cluster.api.clone(), cluster, model, tools, turn_gate, call_gate }
    }

    /// The API as the caller `finance`.
    pub(super) fn finance(&self) -> Api {
        Api { token: "token-of-the-finance-team".to_owned(), ..self.api.clone() }
    }

    /// The tools that were called, in order.
    pub(super) fn called(&self) -> Vec<String> {
        self.tools.calls().iter().map(|call| call.tool.clone()).collect()
    }

    /// What the model was last told, other than results.
    pub(super) fn last_told(&self) -> String {
        self.model.requests().last().unwrap().last_user().to_owned()
    }

    /// Gives the reason why the answer is refused with `status`.
    pub(super) async fn refused_answer(&self, id: &str, request: &str, answer: Value, status: u16) -> String {
        self.api.post(&format!("/v1/goals/{id}/requests/{request}"), answer).await.problem(status)
    }

    /// Answers, and waits until the goal is at rest again.
    pub(super) async fn settle(&self, goal: &Goal, answer: Value) -> Goal {
        assert!(!goal.requests.is_empty(), "{goal:#?}");
        self.api.answer(&goal.id, &goal.requests[0].id, answer).await;
        self.api.wait(&goal.id).await
    }

    /// Sends a message, and waits until the goal is at rest again.
    pub(super) async fn go_on(&self, id: &str, message: Value) -> Goal {
        self.api.message(id, message).await;
        self.api.wait(id).await
    }
}
