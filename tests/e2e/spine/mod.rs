//! The main job: a goal is planned, run by workers over NATS, and traced.

mod api;
mod plans;
mod trace;
mod workers;
mod workflows;

use muster_proto::api::Task;

use crate::harness::*;

/// Each agent's instructions are its name, so that a script can tell whose turn it is.
const TEAM: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    instructions = "coordinator"
    agents = ["helper"]
    tools = ["lookup", "slow"]

    [agents.helper]
    instructions = "helper"
    tools = ["lookup"]

    [tools.lookup]
    http = { url = "${TOOLS_URL}/lookup" }
    effect = "read"

    [tools.slow]
    http = { url = "${TOOLS_URL}/slow" }
    effect = "read"
    timeout = "300ms"
    retries = 0
"#;

fn team(model: &MockModel, tools: &ToolServer) -> Project {
    Project::new(TEAM).with_model(model).with_tools(tools)
}

/// Delegates to `helper`. Each task's text is its id, and comes with the ids that it is after.
fn plan(tasks: &[(&str, &[&str])]) -> Reply {
    let task = |(id, after): &(&str, &[&str])| json!({"id": id, "agent": "helper", "task": id, "after": after});
    Reply::call("delegate", json!({"tasks": tasks.iter().map(task).collect::<Value>()}))
}

fn labelled<'a>(tasks: &'a [Task], label: &str) -> &'a Task {
    tasks.iter().find(|task| task.label == label).unwrap()
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}
