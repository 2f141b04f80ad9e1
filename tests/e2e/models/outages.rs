//! Models that are down, unpaid or wrong. `coordinator/tests/simulation` has the outage of an hour.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::*;

const AGENT: &str = "[agents.coordinator]";

fn unpaid() -> Reply {
    Reply::raw(429, json!({"error": {"code": "insufficient_quota", "message": "You exceeded your current quota."}}))
}

async fn submit_many(api: &Api, count: usize) -> Vec<String> {
    futures_util::future::join_all((0..count).map(|_| api.submit("Go"))).await
}

async fn parked(api: &Api, goal: &str) -> String {
    api.task_when(goal, |task| task.state == TaskState::Blocked).await.note.unwrap()
}

#[tokio::test]
async fn goals_wait_for_a_model_that_is_down_unless_they_are_to_fail_fast() {
    let port = free_port();
    let toml = model_table("default", "anthropic", &format!("http://127.0.0.1:{port}/v1")) + AGENT;
    let mut cluster = Cluster::sized(Project::new(&toml), 1, 1, 0).await;
    let goals = submit_many(&cluster.api, 10).await;
    let note = parked(&cluster.api, &goals[0]).await;
    assert!(note.contains("to be back") && note.contains("Connection refused"), "{note}");

    let hasty = cluster.api.run(json!({"input": "Go", "fail_fast": true})).await;
    assert!(hasty.status == Status::Failed && hasty.detail.unwrap().contains("cannot be reached"));

    cluster.coordinators[0].restart().await;
    let model = MockModel::start_with(Options { port, ..Options::default() }, |_| Reply::text("Done"));
    for id in &goals {
        assert_eq!(cluster.api.output(id).await, "Done");
    }
    assert_eq!(model.requests().len(), 10);
}

#[tokio::test]
async fn goals_wait_together_until_the_bill_is_paid() {
    let is_paid = Arc::new(AtomicBool::new(false));
    let account = is_paid.clone();
    let model = MockModel::start(move |_| if account.load(Relaxed) { Reply::text("Done") } else { unpaid() });
    let cluster = Cluster::sized(project(&model, "openai-responses", AGENT), 1, 1, 0).await;
    let mut goals = submit_many(&cluster.api, 3).await;
    assert!(parked(&cluster.api, &goals[0]).await.contains("You exceeded your current quota."));

    let (before, started) = (model.requests().len(), Instant::now());
    goals.extend(submit_many(&cluster.api, 30).await);
    model.wait_for_requests(before + 2).await;
    let probes = model.requests().len() - before;
    assert!(probes as u64 <= started.elapsed().as_secs() + 3, "{probes} requests for 33 goals");
    let hasty = cluster.api.run(json!({"input": "Go", "fail_fast": true})).await;
    assert!(hasty.detail.unwrap().contains("is out of credit"));

    is_paid.store(true, Relaxed);
    for id in &goals {
        assert_eq!(cluster.api.output(id).await, "Done");
    }
}

#[tokio::test]
async fn a_conversation_moves_to_another_provider_and_back() {
    let reasoning = || Options { reasoning: true, ..Options::default() };
    let answer = |request: &Request| match request.turns() {
        0..3 => Reply::call("look", json!({"by": request.api})),
        _ => Reply::text("Done"),
    };
    let first = MockModel::start_with(reasoning(), move |request| match request.turns() {
        1 => Reply::error(529, "Overloaded"),
        _ => answer(request),
    });
    let second = MockModel::start_with(reasoning(), answer);
    let tools = ToolServer::start(|_| ToolReply::text("Seen"));
    let spare = model_table("spare", "openai-responses", &second.url());
    let rest = format!("{spare}{AGENT}\nmodel = ['default', 'spare']\ntools = ['look']\n{TOOLS}");
    let cluster = Cluster::start(project(&first, "anthropic", &rest).with_tools(&tools)).await;

    let goal = cluster.api.submit("Go").await;

    assert_eq!(cluster.api.output(&goal).await, "Done");
    let callers: Vec<_> = tools.calls().iter().map(|call| call.arguments["by"].clone()).collect();
    assert_eq!(callers, ["anthropic", "openai-responses", "anthropic"]);
    assert_eq!((first.refusals(), second.refusals()), (vec![], vec![]));
    let tasks = cluster.api.tasks(&goal).await;
    let models: Vec<_> = tasks.iter().filter(|task| task.kind == NodeKind::Turn).map(|turn| &*turn.name).collect();
    assert_eq!(models, ["default", "spare", "default", "default"]);
}

#[tokio::test]
async fn a_wait_hint_holds_for_other_goals_too_and_a_refusal_is_quoted() {
    const HINT: Duration = Duration::from_millis(1500);
    let times = Arc::new(Mutex::new(Vec::new()));
    let ledger = times.clone();
    let model = MockModel::start(move |request| {
        let mut times = ledger.lock().unwrap();
        times.push(Instant::now());
        match request.first_user() {
            _ if times.len() == 1 => Reply::error(429, "Slow down").header("retry-after-ms", HINT.as_millis()),
            "Wrong" => Reply::error(400, "Unsupported value: 'temperature'"),
            _ => Reply::text("Done"),
        }
    });
    let cluster = Cluster::sized(project(&model, "openai-chat", AGENT), 1, 1, 0).await;
    let first = cluster.api.submit("Go").await;
    cluster.api.task_when(&first, |task| task.state == TaskState::Retrying || task.attempts > 1).await;

    let wrong = cluster.api.run("Wrong").await;

    assert_eq!(cluster.api.output(&first).await, "Done");
    assert_eq!(wrong.stop_reason, Some(StopReason::Error));
    assert!(wrong.detail.unwrap().ends_with("refused the request (HTTP 400): Unsupported value: 'temperature'."));
    let times = times.lock().unwrap();
    assert!(times.len() == 3 && times[1] - times[0] >= HINT - Duration::from_millis(5), "{times:?}");
}
