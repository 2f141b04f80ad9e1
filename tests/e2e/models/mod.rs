//! Models through restarts, outages, quotas and long histories; and what goes into their prompts.

mod caps;
mod images;
mod memory;
mod outages;
mod prompts;
mod rates;
mod streams;
mod windows;

use muster_mock_model::{Options, Request, Role};
use muster_proto::NodeKind;

use crate::harness::*;

const APIS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];
const TOOLS: &str = r#"
[tools.look]
http = { url = "${TOOLS_URL}/look" }
effect = "read"

[tools.send]
http = { url = "${TOOLS_URL}/send" }
approval = false
"#;

/// More keys of the model may follow.
fn model_table(name: &str, api: &str, url: &str) -> String {
    format!("\n[models.{name}]\napi = '{api}'\nbase_url = '{url}'\nmodel = 'mock'\n")
}

/// `rest` goes on in `[models.default]`.
fn project(model: &MockModel, api: &str, rest: &str) -> Project {
    Project::new(&(model_table("default", api, &model.url()) + rest))
}

fn delegate(agent: &str, task: &str) -> Reply {
    Reply::call("delegate", json!({"tasks": [{"id": "part", "agent": agent, "task": task}]}))
}

/// Those that the model answered, as the API shows them, are those that it got.
async fn assert_prompts_are_shown(api: &Api, goal: &str, model: &MockModel) {
    let mut shown = Vec::new();
    for turn in api.tasks(goal).await.iter().filter(|task| task.kind == NodeKind::Turn && task.state == TaskState::Done)
    {
        shown.push(api.get(&format!("/v1/goals/{goal}/tasks/{}/prompt", turn.id)).await.bytes());
    }
    let sent: Vec<_> = model.requests().iter().map(|request| request.body.clone()).collect();
    assert!(shown == sent, "{} prompts were shown, and {} others were sent", shown.len(), sent.len());
}
