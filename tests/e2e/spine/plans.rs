use muster_mock_model::Request;

use super::*;

fn task_id(request: &Request) -> &str {
    request.first_user().lines().next().unwrap()
}

/// The tasks that helpers were asked about, in order of name.
fn tasks_asked(model: &MockModel) -> Vec<String> {
    let requests = model.requests();
    let mut ids: Vec<_> = requests.iter().filter(|r| r.system == "helper").map(|r| task_id(r).to_owned()).collect();
    ids.sort();
    ids
}

fn diamond() -> Reply {
    plan(&[("top", &[]), ("left", &["top"]), ("right", &["top"]), ("bottom", &["left", "right"])])
}

#[tokio::test]
async fn the_sides_of_a_diamond_run_at_once_on_two_workers() {
    let gate = Gate::new();
    let sides = gate.clone();
    let model = MockModel::start(move |request| match (request.system.as_str(), request.turns(), task_id(request)) {
        ("coordinator", 0, _) => diamond(),
        ("coordinator", ..) => Reply::text(request.last_result()),
        (_, _, id @ ("left" | "right")) => Reply::text(format!("<{id}>")).held(&sides),
        (_, _, id) => Reply::text(format!("<{id}>")),
    });
    let tools = ToolServer::start(|_| ToolReply::never());
    let mut cluster = Cluster::sized(team(&model, &tools), 1, 1, 0).await;
    (0..2).for_each(|_| cluster.add_worker(&["--slots", "1"]));

    let id = cluster.api.submit("Go").await;
    model.wait_for_requests(4).await;

    let tasks = cluster.api.tasks(&id).await;
    let worker_of = |label| {
        let turn = tasks.iter().find(|task| task.parent == Some(labelled(&tasks, label).id)).unwrap();
        assert_eq!(turn.state, TaskState::Running);
        turn.worker.clone().unwrap()
    };
    assert_ne!(worker_of("left"), worker_of("right"));
    assert_eq!(labelled(&tasks, "bottom").state, TaskState::Planned);

    gate.open();
    let done = |id| json!({"id": id, "status": "completed", "result": format!("<{id}>")});
    let report = parse(&cluster.api.output(&id).await);
    assert_eq!(report["tasks"], json!(["top", "left", "right", "bottom"].map(done)));
    let given = |id| {
        let request = model.requests().into_iter().find(|request| task_id(request) == id).unwrap();
        ["<top>", "<left>", "<right>"].map(|result| request.first_user().contains(result))
    };
    assert_eq!([given("top"), given("left")], [[false; 3], [true, false, false]]);
    assert_eq!(given("bottom"), [false, true, true]);
}

#[tokio::test]
async fn a_failure_skips_only_its_dependants_and_the_planner_plans_again() {
    let gate = Gate::new();
    let sibling = gate.clone();
    let model = MockModel::start(move |request| match (request.system.as_str(), request.turns(), task_id(request)) {
        ("coordinator", 0, _) => plan(&[("bad", &[]), ("good", &[]), ("after_bad", &["bad"]), ("last", &["good"])]),
        ("coordinator", 1, _) => plan(&[("instead", &[])]),
        ("coordinator", ..) => Reply::text(request.results()[0]),
        (_, _, "bad") => Reply::call("give_up", json!({"reason": "The shop is shut."})),
        (_, _, id) => Reply::text(id).held(&sibling),
    });
    let tools = ToolServer::start(|_| ToolReply::never());
    let cluster = Cluster::start(team(&model, &tools)).await;

    let id = cluster.api.submit("Go").await;
    cluster.api.task_when(&id, |task| task.label == "after_bad" && task.state == TaskState::Skipped).await;
    gate.open();

    let report = parse(&cluster.api.output(&id).await);
    let statuses: Vec<_> = report["tasks"].as_array().unwrap().iter().map(|task| &task["status"]).collect();
    assert_eq!(statuses, ["failed", "completed", "skipped", "completed"]);
    assert_eq!(report["tasks"][0]["error"], "The shop is shut.");
    assert_eq!(tasks_asked(&model), ["bad", "good", "instead", "last"]);
}

#[tokio::test]
async fn a_bad_plan_goes_back_to_the_model_and_starts_nothing() {
    let model = MockModel::start(|request| match request.turns() {
        0 => plan(&[("free", &[]), ("egg", &["hen"]), ("hen", &["egg"])]),
        1 => plan(&[("twin", &[]), ("twin", &[])]),
        2 => Reply::call("delegate", json!({"tasks": [{"id": "a", "agent": "helpr", "task": "a"}]})),
        _ => Reply::text(json!(request.results()).to_string()),
    });
    let tools = ToolServer::start(|_| ToolReply::never());
    let cluster = Cluster::start(team(&model, &tools)).await;

    let errors = parse(&cluster.api.output(&cluster.api.submit("Go").await).await);

    for (position, cause) in ["egg", "twin", "Did you mean `helper`?"].into_iter().enumerate() {
        let error = errors[position].as_str().unwrap();
        assert!(error.starts_with("Error: The plan was not started") && error.contains(cause), "{error}");
    }
    assert_eq!(tasks_asked(&model), [""; 0]);
}

#[tokio::test]
async fn the_model_reads_the_failure_or_timeout_of_its_only_call_and_goes_on() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("lookup", json!({"city": "Olso"})),
        1 => Reply::call("slow", json!({})),
        2 => Reply::call("lookup", json!({"city": "Oslo"})),
        _ => Reply::text(request.last_result()),
    });
    let tools = ToolServer::start(|call| match call.arguments["city"].as_str() {
        Some("Oslo") => ToolReply::text("sunny"),
        Some(_) => ToolReply::error(404, "no such city"),
        None => ToolReply::never(),
    });
    let cluster = Cluster::start(team(&model, &tools)).await;

    assert_eq!(cluster.api.output(&cluster.api.submit("Go").await).await, "sunny");

    let last = model.requests().pop().unwrap();
    let [failure, timeout, _] = last.results()[..] else { panic!("{last:?}") };
    assert!(failure.starts_with("Error: ") && failure.contains("404") && failure.contains("no such city"), "{failure}");
    assert!(timeout.starts_with("Error: ") && timeout.contains("300ms"), "{timeout}");
    assert_eq!(tools.calls_to("lookup").len(), 2);
}

#[tokio::test]
async fn a_plan_goes_on_after_its_coordinator_is_killed_and_repeats_nothing() {
    let gate = Gate::new();
    let sides = gate.clone();
    let model = MockModel::start(move |request| match (request.system.as_str(), request.turns(), task_id(request)) {
        ("coordinator", 0, _) => diamond(),
        (_, 0, "top") => Reply::call("lookup", json!({})),
        (_, _, id @ ("left" | "right")) => Reply::text(id).held(&sides),
        (_, _, id) => Reply::text(format!("{id} is done")),
    });
    let tools = ToolServer::start(|_| ToolReply::text("found"));
    let mut cluster = Cluster::start(team(&model, &tools)).await;
    let id = cluster.api.submit("Go").await;
    model.wait_for_requests(5).await;

    cluster.coordinators[0].kill();
    gate.open();
    cluster.coordinators[0].restart().await;

    assert_eq!(cluster.api.output(&id).await, "Go is done");
    assert_eq!(tasks_asked(&model), ["bottom", "left", "right", "top", "top"]);
    assert_eq!((model.requests().len(), tools.calls().len()), (7, 1));
}
