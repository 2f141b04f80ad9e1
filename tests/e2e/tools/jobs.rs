use crate::harness::*;

const PROJECT: &str = r#"
[models.default]
base_url = "${MODEL_URL}"
model = "mock"

[agents.coordinator]
tools = ["export", "render", "nap", "status"]

[tools.export]
http = { url = "${TOOLS_URL}/export" }
approval = false
job = { poll = "status", every = "100ms", done = "result.state == 'done'" }

[tools.status]
http = { url = "${TOOLS_URL}/status" }
effect = "read"

[tools.render]
http = { url = "${TOOLS_URL}/render" }
approval = false
job = { callback = true }

[tools.nap]
sleep = {}
"#;

/// A goal's input is the one call that its agent makes.
fn model() -> MockModel {
    MockModel::start(|request| match serde_json::from_str::<(String, Value)>(request.first_user()).unwrap() {
        (tool, arguments) if request.turns() == 0 => Reply::call(&tool, arguments),
        _ => Reply::text(request.last_result()),
    })
}

#[tokio::test]
async fn a_polled_job_holds_no_slot_spends_no_turn_and_outlives_every_process() {
    let done = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let (model, is_done) = (model(), done.clone());
    let tools = ToolServer::start(move |call| match (call.tool.as_str(), &call.arguments["id"]) {
        ("export", _) => ToolReply::text(json!({"id": "j7"})),
        (_, id) if id == "j7" && !is_done.load(std::sync::atomic::Ordering::Relaxed) => {
            ToolReply::text(json!({"state": "busy"}))
        }
        (_, id) => ToolReply::text(json!({"state": "done", "id": id})),
    });
    let mut cluster = Cluster::sized(Project::new(PROJECT).with_model(&model).with_tools(&tools), 1, 1, 0).await;
    cluster.add_worker(&["--slots", "1"]);
    let id = cluster.api.submit(json!({"input": ["export", {}]})).await;
    tools.wait_for("status", 3).await;

    assert_eq!(cluster.api.run(json!({"input": ["status", {"id": "other"}]})).await.status, Status::Completed);
    cluster.api.task_when(&id, |task| task.note.as_deref() == Some(r#"It waits for its job: {"id":"j7"}"#)).await;
    cluster.restart_everything().await;
    done.store(true, std::sync::atomic::Ordering::Relaxed);

    assert_eq!(cluster.api.output(&id).await, r#"{"state":"done","id":"j7"}"#);
    assert_eq!((tools.calls_to("export").len(), cluster.api.goal(&id).await.usage.turns), (1, 2));
}

#[tokio::test]
async fn a_callback_needs_its_own_address_which_outlives_restarts_and_is_stored_nowhere() {
    let model = model();
    let address = |call: &ToolCall| call.headers["muster-callback-url"].to_str().unwrap().to_owned();
    let tools = ToolServer::start(move |call| ToolReply::text(format!("I will call {}", address(call))));
    let mut cluster = Cluster::start(Project::new(PROJECT).with_model(&model).with_tools(&tools)).await;
    let mut jobs = Vec::new();
    for number in 0..2 {
        let id = cluster.api.submit(json!({"input": ["render", {}]})).await;
        cluster.api.task_when(&id, |task| task.note.as_ref().is_some_and(|note| note.contains("its job"))).await;
        jobs.push((id, address(&tools.calls()[number])));
    }
    cluster.restart_everything().await;
    let post = async |url: &str, body: &'static str| cluster.api.send(cluster.api.client.post(url).body(body)).await;
    let [(first, first_url), (second, second_url)] = &jobs[..] else { unreachable!() };

    post(&first_url.replace(first, second), "forged").await.problem(404);
    assert_eq!(post(first_url, "rendered").await.status, 204);
    assert_eq!(post(first_url, "again").await.status, 204);
    assert_eq!(post(&format!("{second_url}?error=true"), "out of ink").await.status, 204);

    assert_eq!(cluster.api.output(first).await, "rendered");
    assert_eq!(cluster.api.output(second).await, "Error: out of ink");
    let export = cluster.api.get(&format!("/v1/goals/{first}/export")).await.text();
    assert!(export.contains("I will call") && !export.contains(first_url.rsplit('/').next().unwrap()));
}

#[tokio::test]
async fn a_sleep_needs_no_worker_and_ends_after_a_crash() {
    let (model, tools) = (model(), ToolServer::start(|_| ToolReply::never()));
    let mut cluster = Cluster::sized(Project::new(PROJECT).with_model(&model).with_tools(&tools), 1, 1, 0).await;
    let started = Instant::now();
    let id = cluster.api.submit(json!({"input": ["nap", {"seconds": 3}]})).await;
    cluster.api.task_when(&id, |task| task.name == "nap").await;
    cluster.coordinators[0].restart().await;

    assert!(cluster.api.output(&id).await.starts_with("It is now "));
    assert!(started.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
async fn cancelling_a_goal_calls_its_jobs_cancel_tool() {
    let (model, tools) = (model(), ToolServer::start(|_| ToolReply::text(json!({"id": "j7", "state": "busy"}))));
    let stop = "[tools.stop]\nhttp = { url = \"${TOOLS_URL}/stop\" }\neffect = \"idempotent\"";
    let project = PROJECT.replace("job = { poll", "job = { cancel = \"stop\", poll") + stop;
    let cluster = Cluster::start(Project::new(&project).with_model(&model).with_tools(&tools)).await;
    let id = cluster.api.submit(json!({"input": ["export", {}]})).await;
    tools.wait_for("status", 1).await;

    cluster.api.cancel(&id).await;

    assert_eq!(cluster.api.ended(&id).await.status, Status::Cancelled);
    assert_eq!(tools.calls_to("stop").iter().map(|call| &call.arguments["id"]).collect::<Vec<_>>(), ["j7"]);
}
