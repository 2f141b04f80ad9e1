//! Forks and replays.

use crate::harness::*;

const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [models.other]
    base_url = "${MODEL_URL}"
    model = "other"

    [agents.coordinator]
    instructions = "Buy it."
    tools = ["pay"]
    agents = ["scout"]

    [agents.scout]
    tools = ["price"]

    [tools.price]
    http = { url = "${TOOLS_URL}/price" }
    effect = "read"

    [tools.pay]
    http = { url = "${TOOLS_URL}/pay" }
    approval = "args.usd > 100"
"#;

/// The first agent has the price looked up, pays it, and reports.
fn world(price: u32) -> (MockModel, ToolServer) {
    let model = MockModel::start(|request| match (request.first_user(), request.turns()) {
        ("Look", 0) => Reply::call("price", json!({})),
        ("Look", _) => Reply::text(request.last_result()),
        (_, 0) => Reply::call("delegate", json!({"tasks": [{"id": "a", "agent": "scout", "task": "Look"}]})),
        (_, 1) if request.system.contains("Never pay") => Reply::text("I did not pay."),
        (_, 1) => {
            let report: Value = serde_json::from_str(request.last_result()).unwrap();
            let usd: u32 = report["tasks"][0]["result"].as_str().unwrap().parse().unwrap();
            Reply::call("pay", json!({"usd": usd}))
        }
        _ => Reply::text(format!("{} by {}: {}", request.last_result(), request.model, request.last_user())),
    });
    let tools = ToolServer::start(move |call| match &*call.tool {
        "price" => ToolReply::text(price),
        _ => ToolReply::text(format!("Receipt {}", call.earlier)),
    });
    (model, tools)
}

async fn purchase(model: &MockModel, tools: &ToolServer) -> Cluster {
    let cluster = Cluster::start(Project::new(PROJECT).with_model(model).with_tools(tools)).await;
    for request in cluster.api.run(json!({"id": "lamp", "input": "A lamp"})).await.requests {
        cluster.api.answer("lamp", &request.id, json!({"approve": true})).await;
    }
    assert_eq!(cluster.api.output("lamp").await, "Receipt 0 by mock: A lamp");
    cluster
}

async fn step(api: &Api, name: &str) -> u32 {
    api.task_when("lamp", |task| task.name == name).await.id
}

#[tokio::test]
async fn a_fork_after_a_payment_leaves_one_payment_and_the_original_as_it_was() {
    let (model, tools) = world(150);
    let mut cluster = purchase(&model, &tools).await;
    let before = cluster.api.get("/v1/goals/lamp/export").await.bytes();
    let last = cluster.api.tasks("lamp").await.last().unwrap().id.to_string();

    let arguments = ["fork", "lamp", "--at", &last, "--id", "again", "--model", "other", "--message", "In short"];
    assert_eq!(cluster.run(&arguments).await.success().stdout, "Receipt 0 by other: In short\n");

    assert_eq!(cluster.api.get("/v1/goals/lamp/export").await.bytes(), before);
    cluster.restart_everything().await;
    assert_eq!(cluster.run(&arguments).await.success().stdout, "Receipt 0 by other: In short\n");
    assert_eq!(cluster.run(&["fork", "lamp", "--at", "0", "--id", "again"]).await.code, Some(1));
    cluster.run(&["delete", "lamp"]).await.success();
    assert_eq!(cluster.api.goal("again").await.forked_from.as_deref(), Some("lamp"));
    assert_eq!(tools.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["price", "pay"]);
}

#[tokio::test]
async fn a_fork_before_a_payment_asks_again_whatever_was_approved_or_needs_no_approval() {
    let (model, tools) = world(150);
    let cluster = purchase(&model, &tools).await;
    let api = &cluster.api;
    let fork = async |changes| api.wait(&api.post("/v1/goals/lamp/forks", changes).await.json::<Goal>().id).await;
    let (price, pay) = (step(api, "price").await, step(api, "pay").await);

    let same = fork(json!({"at": pay})).await;
    let cheap = fork(json!({"at": price, "result": "20"})).await;
    let pretended = fork(json!({"at": pay, "result": "Declined"})).await;
    let thrifty = fork(json!({"at": 0, "instructions": "Never pay."})).await;

    let asked =
        |goal: &Goal| goal.requests.iter().map(|request| request.arguments.clone().unwrap()).collect::<Vec<_>>();
    assert_eq!([asked(&same), asked(&cheap)], [[json!({"usd": 150})], [json!({"usd": 20})]]);
    assert_eq!(pretended.output.as_deref(), Some("Declined by mock: A lamp"));
    assert_eq!((thrifty.output.as_deref(), tools.calls_to("pay").len()), (Some("I did not pay."), 1));
    api.answer(&same.id, &same.requests[0].id, json!({"approve": true})).await;
    assert_eq!(api.output(&same.id).await, "Receipt 1 by mock: A lamp");
    assert_ne!(tools.calls_to("pay")[0].key, tools.calls_to("pay")[1].key);
    assert!(api.post("/v1/goals/lamp/forks", json!({"at": 99})).await.problem(422).contains("99"));
}

#[tokio::test]
async fn a_fork_of_a_workflow_keeps_what_ran_beside_its_step_and_redoes_what_came_after() {
    let (model, tools) = world(50);
    let steps = r#"
        [agents.fixed]
        steps = [
            { id = "price", tool = "price" },
            { id = "beside", tool = "pay", args = { usd = 1 } },
            { id = "after", tool = "pay", args = { usd = "{{ int(steps.price) }}" } },
        ]"#;
    let project = Project::new(&[PROJECT, steps].concat()).with_model(&model).with_tools(&tools);
    let Cluster { api, .. } = &Cluster::start(project).await;
    assert_eq!(api.run(json!({"id": "lamp", "agent": "fixed", "input": "."})).await.status, Status::Completed);

    let changes = json!({"id": "cheap", "at": step(api, "price").await, "result": "20"});
    api.post("/v1/goals/lamp/forks", changes).await.bytes();

    let asked: Vec<_> = api.wait("cheap").await.requests.into_iter().map(|request| request.arguments).collect();
    assert_eq!(asked, [Some(json!({"usd": 20}))]);
    let beside = api.task_when("cheap", |task| task.label == "beside").await;
    assert_eq!((beside.state, &*beside.input, tools.calls_to("pay").len()), (TaskState::Done, r#"{"usd":1}"#, 2));
}

/// A project that has only the export of a purchase.
async fn recorded(model: &MockModel, tools: &ToolServer) -> Project {
    let project = Project::new(PROJECT).with_model(model).with_tools(tools);
    project.write("lamp.json", purchase(model, tools).await.run(&["export", "lamp"]).await.success().stdout);
    project
}

#[tokio::test]
async fn a_replay_passes_an_unchanged_project_and_shows_where_a_changed_one_differs() {
    let (model, tools) = world(150);
    let project = recorded(&model, &tools).await;
    let before = (model.requests().len(), tools.calls().len());
    assert_eq!(project.run(&["replay", "lamp.json"]).await.success().stdout, "ok    lamp.json\n");

    let guard = "[guards.cap]\ntools = ['pay']\nwhen = 'args.usd > 50'\ndeny = 'Too <dear>'\n[tools.pay]";
    for (old, new, shown) in [
        ("[tools.pay]", guard, ["a call of `pay`", "Too <dear>"]),
        ("Buy it.", "Buy two.", ["the instructions of `coordinator`", "Buy two."]),
        ("usd > 100", "usd > 900", ["It needed approval", "It is made."]),
    ] {
        project.write("muster.toml", PROJECT.replace(old, new));
        let replay = project.run(&["replay", "lamp.json", "--junit", "report.xml"]).await;
        assert!(replay.code == Some(1) && shown.iter().all(|words| replay.stdout.contains(words)), "{replay:#?}");
        let read = "import xml.etree.ElementTree as x; print(x.parse('report.xml').find('*/testcase/failure').text)";
        let report = project.spawn(project.command(&Host::LOCAL, "python3", &["-c", read])).finish().await;
        assert!(report.success().stdout.contains(shown[1]));
    }
    assert_eq!((model.requests().len(), tools.calls().len()), before);
    assert!(!project.path(".muster").exists());
}

#[tokio::test]
async fn a_replay_does_not_blame_the_project_for_what_it_leaves_out() {
    let (failures, tools) = (std::sync::atomic::AtomicUsize::new(0), ToolServer::start(|_| ToolReply::text("")));
    // The broken reply is charged in full, which leaves too little for another.
    let model = MockModel::start(move |_| match failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        0 => Reply::text("Half").cut(),
        _ => Reply::text("Whole"),
    });
    let cluster = Cluster::start(Project::new(PROJECT).with_model(&model).with_tools(&tools)).await;
    let goal = cluster.api.run(json!({"input": "Go", "limits": {"tokens": 4000}})).await;
    assert_eq!(goal.stop_reason, Some(StopReason::TokenLimit));
    cluster.project.write("goal.json", cluster.run(&["export", &goal.id]).await.success().stdout);

    let replay = cluster.run(&["replay", "goal.json"]).await;

    assert!(replay.code == Some(1) && replay.stdout.contains("even under its own project"), "{replay:#?}");
}

#[tokio::test]
async fn with_a_live_model_tools_stay_recorded_and_expectations_decide() {
    let (model, tools) = world(80);
    let project = recorded(&model, &tools).await;
    let (turns, arguments) = (model.requests().len(), ["replay", "lamp.json", "--live-model"]);
    project.write(
        "lamp.expect",
        "\u{feff}# It pays.\r\n\r\ncalls.exists(call, call.tool == 'pay' && call.args.usd == 80)\r\n",
    );

    project.write("muster.toml", PROJECT.replace("Buy it.", "Buy it, please."));
    project.run(&arguments).await.success();
    assert_eq!(model.requests().len(), 2 * turns);

    project.write("muster.toml", PROJECT.replace("Buy it.", "Never pay."));
    let replay = project.run(&arguments).await;
    assert!(replay.code == Some(1) && replay.stdout.contains("Does not hold: calls.exists"), "{replay:#?}");
    assert_eq!(tools.calls().len(), 2);
    assert_eq!(project.run(&["replay", "lamp.json", "--expect", "outptu == ''"]).await.code, Some(2));
}
