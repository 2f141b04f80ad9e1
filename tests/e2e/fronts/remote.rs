//! A remote A2A agent as a sub-agent.

use super::peer;
use crate::harness::*;

const PROJECT: &str = r#"
    [agents.coordinator]
    steps = [{ id = "ask", agent = "forecaster", task = "{{ input }}" }]

    [agents.forecaster]
    a2a = { url = "http://127.0.0.1:${PEER_PORT}", every = "100ms" }
    approval = false
"#;

async fn start() -> (Process, Cluster) {
    let port = free_port().to_string();
    let cluster = Cluster::start(Project::new(PROJECT).with_env("PEER_PORT", &port)).await;
    let remote = cluster.project.spawn(peer(&cluster.project, "a2a_server.py", &[&port]));
    remote.printed("Uvicorn running").await;
    (remote, cluster)
}

/// Waits until the remote agent's reply to the newest message is stored.
async fn polled(api: &Api, id: &str) {
    let before = api.tasks(id).await.len() as u32;
    api.task_when(id, |task| task.id > before + 1 && task.label == "check").await;
}

#[tokio::test]
async fn a_remote_task_asks_a_person_and_outlives_our_restarts_without_a_second_start() {
    let (remote, mut cluster) = start().await;
    let id = cluster.api.submit("Forecast").await;
    let request = cluster.api.requests(&id, 1).await.remove(0);
    assert!(request.question.as_ref().unwrap().contains("Which city?"), "{request:?}");
    cluster.restart_everything().await;
    cluster.api.answer(&id, &request.id, json!({"value": "Oslo"})).await;
    polled(&cluster.api, &id).await;
    cluster.restart_everything().await;
    cluster.project.write("go", "");

    assert_eq!(cluster.api.output(&id).await, "Sun in Oslo");
    assert_eq!(remote.stdout(), "started Forecast\nworking\n");
}

#[tokio::test]
async fn cancelling_a_goal_cancels_its_remote_task() {
    let (remote, cluster) = start().await;
    let id = cluster.api.submit("Rome").await;
    polled(&cluster.api, &id).await;

    cluster.api.cancel(&id).await;

    assert_eq!(cluster.api.ended(&id).await.status, Status::Cancelled);
    remote.printed("cancelled").await;
}
