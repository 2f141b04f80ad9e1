//! What a tool in code is given, and what becomes of its results and its errors.

use muster_proto::EffectClass;
use muster_proto::api::Tool;

use super::*;

conformance!(
    a_tool_is_discovered_from_zero_and_config_decides_its_effect,
    errors_are_sorted_by_what_may_have_been_done,
    a_cancel_stops_a_read_and_lets_a_write_end,
    a_blocked_function_keeps_its_claim,
    a_worker_says_how_busy_it_is,
    ten_megabytes_go_each_way_as_text_and_as_files,
    a_job_gets_its_callback_address_and_does_not_leak_it,
    no_more_calls_run_than_there_are_slots,
    wrong_settings_are_named,
);

async fn a_tool_is_discovered_from_zero_and_config_decides_its_effect(language: Language) {
    let server = echoing();
    let mut cluster = Cluster::sized(project(&server), 1, 1, 0).await;
    let api = cluster.api.clone();
    let id = api.submit(call("add", json!({"a": 2, "b": 3}))).await;
    api.task_when(&id, |task| task.state == TaskState::Queued && task.pool.as_deref() == Some("tool-add")).await;

    language.join(&mut cluster);

    assert_eq!(api.output(&id).await, r#"{"sum":5}"#);
    let is_served = |tool: &Tool| tool.effect.is_some() && tool.workers.len() == 1;
    let tools = eventually("every tool to be announced and to answer the roll call", async || {
        Some(api.get("/v1/tools").await.json::<Vec<Tool>>()).filter(|tools| tools.iter().all(is_served))
    })
    .await;
    let named = |name: &str| tools.iter().find(|tool| tool.name == name);
    let (add, doubted) = (named("add").unwrap(), named("doubted").unwrap());
    assert_eq!((add.description.as_str(), add.effect), ("Adds", Some(EffectClass::Read)));
    let first = &add.parameters["properties"]["a"];
    assert_eq!([&first["type"], &first["description"]], ["integer", "The first"]);
    assert_eq!(add.parameters["required"], json!(["a"]));
    assert_eq!(add.returns.as_ref().unwrap()["required"], json!(["sum"]));
    assert_eq!(named("look").unwrap().returns, None);
    assert_eq!((doubted.effect, &doubted.approval), (Some(EffectClass::Write), &json!(true)));
    assert!(named("unlisted").is_none());
    assert!(api.post("/v1/goals", call("unlisted", json!({"a": 1}))).await.problem(422).contains("no tool"));
    assert_failed(&api.run(call("add", json!({"a": "two"}))).await, "at /a");

    cluster.workers[0].terminate().await.success();
    cluster.coordinators[0].restart().await;
    let kept = api.get("/v1/tools").await.json::<Vec<Tool>>().into_iter().find(|tool| tool.name == "add");
    assert_eq!(kept, Some(Tool { workers: Vec::new(), ..add.clone() }));
}

async fn errors_are_sorted_by_what_may_have_been_done(language: Language) {
    let server = ToolServer::start(|call| match (call.tool.as_str(), call.earlier) {
        ("refuse", _) => ToolReply::error(402, "no funds"),
        ("busy" | "busy-write", 0) => ToolReply::error(429, "too busy"),
        ("break" | "break-write", 0) => ToolReply::error(500, "the key is hunter2"),
        ("hang", _) => ToolReply::never(),
        _ => ToolReply::text("fine"),
    });
    let cluster = language.serve(&server).await;
    let api = &cluster.api;

    let (refused, refused_read, busy, busy_read, broken, broken_read, late) = tokio::join!(
        api.run(relay("pay", "refuse")),
        api.run(relay("look", "refuse")),
        api.run(relay("pay", "busy-write")),
        api.run(relay("look", "busy")),
        api.run(relay("pay", "break-write")),
        api.run(relay("look", "break")),
        api.run(relay("hasty", "hang")),
    );

    assert_failed(&refused, "no funds");
    assert_failed(&refused_read, "no funds");
    assert_failed(&busy, "too busy");
    assert!(unknown_outcome(&broken).contains("`pay` failed unexpectedly"));
    assert!(unknown_outcome(&late).contains("`hasty` timed out"));
    assert_eq!([busy_read.output.unwrap(), broken_read.output.unwrap()], ["fine", "fine"]);
    let counts = ["refuse", "busy-write", "busy", "break-write", "break"].map(|path| server.calls_to(path).len());
    assert_eq!(counts, [2, 1, 2, 1, 2]);
    let tries = server.calls_to("busy");
    assert!(tries[1].at - tries[0].at >= Duration::from_millis(1200));
    until("the call that timed out to be stopped", async || server.open_calls() == 0).await;
    cluster.workers[0].printed("hunter2").await;
    assert!(!api.get(&format!("/v1/goals/{}/export", broken.id)).await.text().contains("hunter2"));
}

async fn a_cancel_stops_a_read_and_lets_a_write_end(language: Language) {
    let gate = ToolGate::new();
    let server = holding(&gate);
    let cluster = language.serve(&server).await;
    let api = &cluster.api;
    let (write, read) = (api.submit(relay("pay", "paid")).await, api.submit(relay("look", "seen")).await);
    let blocking = api.submit(call("block", json!({"seconds": 600}))).await;
    until("both calls", async || server.open_calls() == 2).await;
    cluster.workers[0].printed("blocking").await;

    for id in [&write, &read, &blocking] {
        api.cancel(id).await;
    }

    cluster.workers[0].printed("gave up").await;
    until("the read to be stopped", async || server.open_calls() == 1).await;
    assert_eq!(api.ended(&read).await.status, Status::Cancelled);
    assert_eq!(api.goal(&write).await.status, Status::Running);
    gate.open();
    assert_eq!(api.ended(&write).await.status, Status::Cancelled);
    api.task_when(&write, |task| task.result.as_deref() == Some("paid")).await;
}

async fn a_worker_says_how_busy_it_is(language: Language) {
    let cluster = language.serve(&echoing()).await;
    cluster.api.submit(call("block", json!({"seconds": 600}))).await;

    let busy_worker = async || {
        let fleet: muster_proto::api::Fleet = cluster.api.get("/v1/fleet").await.json();
        fleet.workers.into_iter().find(|worker| worker.busy == Some(1) && worker.tools.contains(&"block".to_owned()))
    };

    assert!(eventually("a busy worker", busy_worker).await.slots > Some(1));
}

async fn a_blocked_function_keeps_its_claim(language: Language) {
    let cluster = language.serve(&echoing()).await;
    // A holder that is silent for 8 seconds is given up.
    let long = |tool| cluster.api.run(call(tool, json!({"seconds": 10})));

    let goals: [Goal; 2] = tokio::join!(long("block"), long("hog")).into();

    for goal in goals {
        assert_eq!(goal.output.as_deref(), Some("woke"), "{goal:#?}");
        assert!(cluster.api.tasks(&goal.id).await.iter().all(|task| task.attempts <= 1));
    }
}

async fn ten_megabytes_go_each_way_as_text_and_as_files(language: Language) {
    let cluster = language.serve(&echoing()).await;
    let api = &cluster.api;
    // Its length is prime, so a chunk that is out of place shows.
    let mut content = (0..=250).collect::<Vec<u8>>().repeat(40_000);
    let text = "abcdefghijklm".repeat(770_000);
    let shout = async |text: &str, content: Vec<u8>, file: &str, name: &str| {
        let input = json!({"text": text, "file": file, "name": name});
        api.run(json!({"tool": "shout", "input": input, "files": [api.upload("in.bin", content).await]})).await
    };

    let goal = shout(&text, content.clone(), "file:in.bin", "out.bin").await;

    assert!(goal.output == Some(text.to_ascii_uppercase()), "{:?}", goal.detail);
    content.reverse();
    assert!(api.file(&goal.id, "out.bin").await == content);
    assert_failed(&shout("", vec![1], "in.bin", "out.bin").await, "There is no file `in.bin`");
    assert_failed(&shout("", vec![1], "file:in.bin", "a/b").await, "cannot be the name of a file");
}

async fn a_job_gets_its_callback_address_and_does_not_leak_it(language: Language) {
    let server = ToolServer::start(|call| ToolReply::bytes(call.body.clone()));
    let cluster = language.serve(&server).await;
    let id = cluster.api.submit(relay("start", "job")).await;
    let url = String::from_utf8(server.wait_for("job", 1).await[0].body.to_vec()).unwrap();
    let export = async || cluster.api.get(&format!("/v1/goals/{id}/export")).await.text();
    until("the job's id to be stored", async || export().await.contains("[redacted]")).await;
    assert!(url.starts_with(&cluster.api.url), "{url}");

    cluster.api.send(cluster.api.client.post(&url).body("rendered")).await.bytes();

    assert_eq!(cluster.api.output(&id).await, "rendered");
    assert!(!export().await.contains(url.rsplit('/').next().unwrap()));
}

async fn no_more_calls_run_than_there_are_slots(language: Language) {
    let gate = ToolGate::new();
    let held = gate.clone();
    let server = ToolServer::start(move |call| match call.tool.as_str() {
        "held" => ToolReply::text("held").held(&held),
        _ => ToolReply::text("free"),
    });
    let cluster = language.serve(&server).await;
    let api = &cluster.api;
    let first = api.submit(relay("pair", "held")).await;
    server.wait_for("held", 1).await;
    let mut ids = vec![first];
    for _ in 0..4 {
        ids.push(api.submit(relay("pair", "held")).await);
    }
    server.wait_for("held", 2).await;

    // Another tool has slots of its own, and its call takes long enough for a third of these to have begun.
    assert_eq!(api.run(call("block", json!({"seconds": 0.5}))).await.output.unwrap(), "woke");
    assert_eq!(server.calls().len(), 2);
    gate.open();
    for id in ids {
        assert_eq!(api.output(&id).await, "held");
    }
    assert_eq!(server.calls().len(), 5);
}

async fn wrong_settings_are_named(language: Language) {
    let project = project(&echoing());
    let nats = Nats::start_on(&project, &[Host::LOCAL], "").await;
    let nowhere = format!("nats://user:hunter2@{}", Host::LOCAL.free_address());
    for (url, variable, value, words) in [
        ("", "MUSTER_DATA_DIR", "elsewhere", "start `muster up` here"),
        (&nowhere, "MUSTER_SLOTS", "", "the address in MUSTER_NATS"),
        (&nats.url(), "MUSTER_SLOTS", "0", "MUSTER_SLOTS must be"),
        (&nats.url(), "MUSTER_DRAIN_TIMEOUT", "soon", "MUSTER_DRAIN_TIMEOUT must be"),
        (&nats.url(), "MUSTER_NAMESPACE", "a.b", "letters, digits"),
    ] {
        let mut command = language.worker(&project);
        command.env("MUSTER_NATS", url).env(variable, value);
        let ended = project.spawn(command).finish().await;
        assert!(
            ended.code != Some(0) && ended.stderr.contains(words) && !ended.stderr.contains("hunter2"),
            "{ended:#?}"
        );
    }
}
