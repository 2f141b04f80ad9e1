use muster_proto::event::Kind;

use super::scene::*;
use crate::harness::*;

/// A killed process whose parent is gone may linger as a zombie.
fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn a_cancel_stops_three_levels_over_several_workers_and_the_history_stays_valid() {
    let pools = "[pools.commands]\ntools = ['linger']\n[pools.agents]\nagents = ['helper']";
    let mut scene = Scene::with_workers(pools, 0).await;
    ["commands", "agents", "default"].iter().for_each(|pool| scene.cluster.add_worker(&["--pool", pool]));
    let leaves = delegate(&[
        ("command", json!([[["linger", {}]]]), &[]),
        ("request", json!([[["look", {"hold": true}], ["pay", {"usd": 1}]]]), &[]),
        ("stream", json!([{"endless": true}]), &[]),
        ("later", json!([[["send", {}]]]), &["stream"]),
    ]);
    let plan = delegate(&[("middle", json!([[leaves]]), &[]), ("stream", json!([{"endless": true}]), &[])]);
    let id = scene.api.submit(json!([[plan]])).await;
    let pids =
        eventually("the command", async || Some(scene.cluster.project.read("pids")).filter(|p| !p.is_empty())).await;
    scene.model.wait_for_requests(6).await;
    scene.tools.wait_for("look", 1).await;
    assert_eq!(pids.split_whitespace().filter(|pid| is_alive(pid)).count(), 2);

    let asked = Instant::now();
    let goal = scene.api.cancel(&id).await;
    let replied = asked.elapsed();
    scene.model.wait_for_dropped_streams(2).await;
    until("the work to stop", async || scene.tools.open_calls() == 0 && !pids.split_whitespace().any(is_alive)).await;
    println!("the cancel was answered after {replied:?}, and all work had stopped after {:?}", asked.elapsed());

    assert_eq!(
        (goal.status, goal.stop_reason, goal.requests),
        (Status::Cancelled, Some(StopReason::Cancelled), vec![])
    );
    let events = scene.api.events(&id).await;
    let mut after = events.iter().skip_while(|event| !matches!(event.kind, Kind::Halted(_)));
    assert!(after.next().is_some() && !after.any(|event| matches!(event.kind, Kind::Scheduled(_) | Kind::Claimed(_))));

    let goal = scene.go_on(&id, json!({"input": "What happened?"})).await;
    assert_says(&goal, r#""stop_reason":"cancelled""#);
    assert_eq!((scene.called(), scene.model.requests().len()), (vec!["look".to_owned()], 7));
    assert_eq!(scene.model.refusals(), []);
}

#[tokio::test]
async fn a_queued_write_is_not_permitted_after_a_cancel() {
    let mut scene = Scene::with_workers("", 0).await;
    let id = scene.api.submit(json!([[["send", {}]], [["look", {}]]])).await;
    scene.api.task_when(&id, |task| task.state == TaskState::Queued).await;
    scene.api.cancel(&id).await;

    scene.cluster.add_worker(&[]);

    assert_says(&scene.go_on(&id, json!({})).await, "Error: Cancelled before it ran. | look done");
    assert_eq!(scene.called(), ["look"]);
}

#[tokio::test]
async fn a_write_that_has_its_permit_runs_to_its_end_and_is_reported() {
    let scene = Scene::start("").await;
    let id = scene.api.submit(json!([[["send", {"hold": true, "reply": "sent as 12"}]]])).await;
    scene.tools.wait_for("send", 1).await;

    assert_eq!(scene.api.cancel(&id).await.status, Status::Running);
    scene.api.post(&format!("/v1/goals/{id}/messages"), json!({"input": "Wait!"})).await.problem(409);
    scene.call_gate.open();

    let goal = scene.api.ended(&id).await;
    assert_eq!((goal.status, scene.model.requests().len()), (Status::Cancelled, 1));
    assert_says(&goal, "}: sent as 12");
    assert_eq!(scene.go_on(&id, json!({"input": "Did it go?"})).await.output.unwrap(), "sent as 12");
}

#[tokio::test]
async fn an_unknown_outcome_outlasts_a_cancel_and_must_be_settled_first() {
    let mut scene = Scene::start("").await;
    let id = scene.api.submit(json!([[["send", {"hold": true}]]])).await;
    scene.tools.wait_for("send", 1).await;
    scene.api.cancel(&id).await;
    scene.cluster.workers[0].restart();

    let goal = scene.api.ended(&id).await;
    assert_eq!((goal.status, goal.requests[0].kind), (Status::Cancelled, RequestKind::OutcomeUnknown));
    let refusal = scene.api.post(&format!("/v1/goals/{id}/messages"), json!({"input": "Go on."})).await.problem(409);
    assert!(refusal.contains("unknown outcome"), "{refusal}");
    scene.refused_answer(&id, &goal.requests[0].id, json!({"retry": true}), 409).await;

    scene.settle(&goal, json!({"value": "It arrived."})).await;
    assert_eq!(scene.go_on(&id, json!({"input": "Go on."})).await.output.unwrap(), "It arrived.");
    assert_eq!(scene.called(), ["send"]);
}
