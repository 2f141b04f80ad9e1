//! Traces, metrics and logs.

pub(crate) mod collector;
mod metrics;
mod traces;

use crate::harness::*;
use collector::*;

const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"
    price = { input = 1, output = 10 }

    [agents.coordinator]
    tools = ["lookup", "pay", "nap"]

    [tools.lookup]
    http = { url = "${TOOLS_URL}/lookup", headers_env = { Authorization = "LOOKUP_KEY" } }
    effect = "read"

    [tools.pay]
    http = { url = "${TOOLS_URL}/pay" }

    [tools.nap]
    sleep = {}
"#;

const SECRET: &str = "planted-secret-of-the-lookup";

/// The model calls the tools that the goal names, one a turn.
fn obedient() -> MockModel {
    MockModel::start(|request| match request.first_user().split(' ').nth(request.turns()) {
        Some("nap") => Reply::call("nap", json!({"seconds": 0.05})),
        Some(tool) => Reply::call(tool, json!({"about": "private arguments"})),
        None => Reply::text("private answer"),
    })
}

fn project(model: &MockModel, tools: &ToolServer) -> Project {
    Project::new(PROJECT).with_model(model).with_tools(tools).with_env("LOOKUP_KEY", SECRET)
}

fn telling_the_secret() -> ToolServer {
    ToolServer::start(|_| ToolReply::text(format!("private result for {SECRET}")))
}

/// A process sends its last spans and metrics as it stops.
async fn stop(cluster: &mut Cluster) {
    cluster.workers.last_mut().unwrap().terminate().await.success();
    cluster.coordinators.last_mut().unwrap().terminate().await.success();
}

async fn approve(api: &Api, goal: &str) {
    api.answer(goal, &api.requests(goal, 1).await[0].id, json!({"approve": true})).await;
}
