use super::*;

#[tokio::test]
async fn a_worker_takes_no_more_tasks_than_it_has_slots() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::calls((0..7).map(|number| ("lookup", json!({"number": number})))),
        _ => Reply::text(request.results().concat()),
    });
    let gate = ToolGate::new();
    let held = gate.clone();
    let tools = ToolServer::start(move |call| ToolReply::text(&call.arguments["number"]).held(&held));
    let mut cluster = Cluster::sized(team(&model, &tools), 1, 1, 0).await;
    cluster.add_worker(&["--slots", "2"]);

    let id = cluster.api.submit("Go").await;
    tools.wait_for("lookup", 2).await;
    // The second worker can fill its slots only with tasks that the first has left in the queue.
    cluster.add_worker(&["--slots", "3"]);
    let mut calls = eventually("five calls to run", async || {
        let mut calls = cluster.api.tasks(&id).await;
        calls.retain(|task| task.name == "lookup");
        (calls.iter().filter(|call| call.state == TaskState::Running).count() >= 5).then_some(calls)
    })
    .await;

    assert_eq!(tools.wait_for("lookup", 5).await.len(), 5);
    calls.sort_by(|a, b| a.worker.cmp(&b.worker));
    let shares =
        calls.chunk_by(|a, b| a.worker == b.worker).map(|share| (share[0].state == TaskState::Running, share.len()));
    let mut shares: Vec<_> = shares.collect();
    shares.sort();
    assert_eq!(shares, [(false, 2), (true, 2), (true, 3)]);
    gate.open();
    assert_eq!(cluster.api.output(&id).await, "0123456");
}

#[tokio::test]
async fn a_task_that_no_worker_serves_is_explained_and_runs_when_one_comes() {
    let tools = ToolServer::start(|call| ToolReply::text(&call.tool));
    let project = Project::new(
        r#"
        [agents.shop]
        steps = [{ id = "find", tool = "search" }, { id = "pay", tool = "charge" }]
        output = "{{ steps.find }}, {{ steps.pay }}"

        [tools.search]
        http = { url = "${TOOLS_URL}/search" }
        effect = "read"

        [tools.charge]
        http = { url = "${TOOLS_URL}/charge", headers_env = { Authorization = "PAYMENT_KEY" } }
        approval = false

        [pools.payments]
        tools = ["charge"]
        "#,
    );
    let mut cluster = Cluster::sized(project.with_tools(&tools), 1, 1, 0).await;
    cluster.add_worker(&["--pool", "default"]);

    let id = cluster.api.submit("Go").await;
    let found = cluster.api.task_when(&id, |task| task.name == "search" && task.state == TaskState::Done).await;
    let waiting = cluster.api.task_when(&id, |task| task.name == "charge" && task.note.is_some()).await;
    assert_eq!(waiting.state, TaskState::Queued);
    let shown = cluster.run(&["show", &id]).await.stdout;
    assert!(shown.contains("No worker serves the pool `payments`"), "{shown}");
    assert!(tools.calls_to("charge").is_empty());

    // Only this worker has the pool's secret.
    cluster.project.set_env("PAYMENT_KEY", "Bearer of-the-pool");
    cluster.add_worker(&["--pool", "payments"]);

    assert_eq!(cluster.api.output(&id).await, "search, charge");
    assert_ne!(labelled(&cluster.api.tasks(&id).await, "pay").worker, found.worker);
    assert_eq!(tools.calls_to("charge")[0].headers["authorization"], "Bearer of-the-pool");
}

#[tokio::test]
async fn files_pass_by_handle_between_workers_that_share_no_folder() {
    const PROJECT: &str = r#"
        [models.default]
        base_url = "${MODEL_URL}"
        model = "mock"

        [agents.coordinator]
        tools = ["stamp_north", "stamp_south"]

        [tools.stamp_north]
        command = ["sh", "stamp.sh"]
        effect = "read"

        [tools.stamp_south]
        command = ["sh", "stamp.sh"]
        effect = "read"

        [pools.north]
        tools = ["stamp_north"]

        [pools.south]
        tools = ["stamp_south"]
    "#;
    let model = MockModel::start(|request| {
        let handle_in = |text: &str| text.split_whitespace().rfind(|word| word.starts_with("file:")).map(str::to_owned);
        match request.turns() {
            0 => Reply::call("stamp_north", json!({"file": handle_in(request.first_user())})),
            1 => Reply::call("stamp_south", json!({"file": handle_in(request.last_result())})),
            _ => Reply::text("Stamped."),
        }
    });
    let cluster = Cluster::sized(Project::new(PROJECT).with_model(&model), 1, 1, 0).await;
    let _sites = ["north", "south"].map(|pool| {
        let site = Project::new(PROJECT).with_model(&model).with_env("MUSTER_NATS", cluster.nats.url());
        let script = format!(r#"{{ cat "$(cut -d '"' -f 4)"; printf {pool}; }} > "$MUSTER_OUTPUT_DIR/{pool}.bin""#);
        site.write("stamp.sh", script);
        (site.spawn(site.muster(&["worker", "--pool", pool])), site)
    });
    // It is no text, and larger than one NATS message.
    let scan: Vec<u8> = (0..3_000_000_u32).map(|place| (place % 251) as u8).collect();

    let upload = cluster.api.upload("scan.bin", scan.clone()).await;
    let goal = cluster.api.run(json!({"input": "Stamp it", "files": [upload]})).await;

    let mut files: Vec<_> = goal.files.iter().map(|file| (file.name.as_str(), file.produced)).collect();
    files.sort();
    assert_eq!(files, [("north.bin", true), ("scan.bin", false), ("south.bin", true)]);
    assert!(cluster.api.file(&goal.id, "south.bin").await == [&scan[..], b"northsouth"].concat());
    assert!(model.requests().iter().all(|request| request.body.len() < 10_000));
}
