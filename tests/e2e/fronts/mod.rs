//! MCP and A2A, against the official Python SDKs.

mod remote;

use std::process::Command;

use crate::harness::packages::{PEERS, python_of};
use crate::harness::*;

const AGENTS_TOKEN: &str = "token-of-a-calling-agent";
const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    tools = ["look", "hang", "pay"]

    [agents.hidden]
    instructions = "Only for those who know."

    [tools.look]
    http = { url = "${TOOLS_URL}/look" }
    effect = "read"

    [tools.hang]
    http = { url = "${TOOLS_URL}/hang" }
    effect = "read"

    [tools.pay]
    http = { url = "${TOOLS_URL}/pay" }
"#;

struct Scene {
    cluster: Cluster,
    tools: ToolServer,
    _model: MockModel,
}

/// A goal's first word is the tool that its agent calls.
async fn scene() -> Scene {
    let model = MockModel::start(|request| match (request.turns(), request.first_user().split(' ').next().unwrap()) {
        (0, "ask") => Reply::call("ask_user", json!({"question": "Which city?"})),
        (0, tool) => Reply::call(tool, json!({})),
        (1, _) => Reply::text(format!("Heard: {}", request.last_result())).after(Duration::from_millis(100)),
        _ => Reply::text(format!("Then: {}", request.last_user())),
    });
    let tools =
        ToolServer::start(|call| if call.tool == "hang" { ToolReply::never() } else { ToolReply::text("seen") });
    let project = Project::new(PROJECT).with_model(&model).with_tools(&tools);
    Scene { cluster: Cluster::start(project.with_env("MUSTER_TOKEN_MCP", AGENTS_TOKEN)).await, tools, _model: model }
}

fn peer(project: &Project, script: &str, arguments: &[&str]) -> Command {
    let script = format!("{PEERS}/fronts/{script}");
    project.command(&Host::LOCAL, python_of("fronts"), &[&[&*script], arguments].concat())
}

async fn client(project: &Project, token: &str, script: &str, arguments: &[&str]) -> String {
    let mut command = peer(project, script, arguments);
    command.env("MUSTER_TOKEN", token);
    project.spawn(command).finish().await.success().stdout
}

const WAYS: [&str; 2] = ["http", env!("CARGO_BIN_EXE_muster")];

#[tokio::test]
async fn an_mcp_client_calls_answers_follows_up_and_cancels_on_each_transport_and_version() {
    let scene = scene().await;
    for way in WAYS {
        for mode in ["legacy", "auto"] {
            client(&scene.cluster.project, AGENTS_TOKEN, "mcp_client.py", &["calls", mode, way]).await;
        }
        client(&scene.cluster.project, AGENTS_TOKEN, "mcp_client.py", &["tasks", "auto", way]).await;
    }
    assert_eq!(scene.tools.calls_to("look").len(), 4);
}

#[tokio::test]
async fn an_mcp_client_is_asked_for_an_approval_only_if_its_role_may_give_one() {
    let Scene { cluster, tools, _model } = scene().await;
    let pay = async |token, mode| client(&cluster.project, token, "mcp_client.py", &["pays", mode, "http"]).await;
    for (paid, mode) in ["legacy", "auto"].into_iter().enumerate() {
        assert_eq!((pay(AGENTS_TOKEN, mode).await, tools.calls().len()), ("waiting 0\n".to_owned(), paid));
        assert_eq!((pay(TOKEN, mode).await, tools.calls().len()), ("completed 1\n".to_owned(), paid + 1));
    }
}

#[tokio::test]
async fn in_local_mode_muster_mcp_serves_alone_and_cannot_approve() {
    let model = MockModel::start(|_| Reply::call("pay", json!({})));
    let tools = ToolServer::start(|_| ToolReply::text("paid"));
    let project = Project::new(PROJECT).with_model(&model).with_tools(&tools);

    let mut process = project.spawn(peer(&project, "mcp_client.py", &["pays", "auto", WAYS[1]]));

    assert_eq!((&*process.finish().await.success().stdout, tools.calls().len()), ("waiting 0\n", 0));
}

#[tokio::test]
async fn an_a2a_client_sends_streams_answers_lists_and_cancels_but_cannot_approve() {
    let Scene { cluster, tools, _model } = scene().await;

    client(&cluster.project, AGENTS_TOKEN, "a2a_client.py", &[]).await;

    assert_eq!(tools.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["look"]);
    cluster.api.get("/a2a/hidden/.well-known/agent-card.json").await.problem(404);
    for path in ["/mcp", "/a2a/coordinator"] {
        cluster.api.send(cluster.api.client.post(format!("{}{path}", cluster.api.url))).await.problem(401);
    }
}
