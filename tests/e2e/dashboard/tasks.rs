//! What a goal's waterfall is drawn from.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use muster_proto::FailureKind;
use muster_proto::api::{Task, TaskAttempt, TaskWait};

use super::*;

#[tokio::test]
async fn a_task_has_its_waits_and_attempts_and_the_same_after_a_restart() {
    let was_called = AtomicBool::new(false);
    let tools = ToolServer::start(move |_| match was_called.swap(true, Relaxed) {
        false => ToolReply::never(),
        true => ToolReply::text("paid"),
    });
    let mut cluster = Cluster::start(shop(&model(), &tools)).await;
    let api = cluster.api.clone();
    let call = api.run(payments("g", [5])).await.requests[0].task as usize;
    let waiting = api.tasks("g").await.remove(call);
    assert!(waiting.history.is_empty() && waiting.waits[0].ended_at.is_none(), "{waiting:#?}");

    api.answer("g", "r1", json!({"approve": true})).await;
    tools.wait_for("pay", 1).await;
    cluster.workers[0].restart();
    api.requests("g", 1).await;
    api.answer("g", "r2", json!({"retry": true})).await;
    api.output("g").await;

    let tasks = api.tasks("g").await;
    let Task { waits, history, worker, ended_at, .. } = &tasks[call];
    let ([approval, doubt], [first, second]) = (&waits[..], &history[..]) else { panic!("{tasks:#?}") };
    assert_eq!(
        (approval.kind, doubt.kind, &*doubt.request),
        (RequestKind::Approval, RequestKind::OutcomeUnknown, "r2")
    );
    assert_eq!((first.number, first.failure, second.failure), (1, Some(FailureKind::Lost), None));
    assert!(first.error.is_some() && first.worker.is_some() && first.worker != second.worker, "{tasks:#?}");
    assert_eq!((&second.worker, &second.ended_at), (worker, ended_at));
    let waited = |wait: &TaskWait| vec![wait.started_at.clone(), wait.ended_at.clone().unwrap()];
    let tried =
        |at: &TaskAttempt| vec![at.queued_at.clone(), at.started_at.clone().unwrap(), at.ended_at.clone().unwrap()];
    let times = [waited(approval), tried(first), waited(doubt), tried(second)].concat();
    assert!(times.is_sorted() && first.started_at < first.ended_at, "{times:#?}");
    cluster.restart_everything().await;
    assert_eq!(api.tasks("g").await, tasks);
}

#[tokio::test]
async fn the_changes_since_an_event_bring_the_tasks_up_to_date() {
    let tools = paying();
    let cluster = Cluster::sized(shop(&model(), &tools), 1, 2, 1).await;
    let mut goal = cluster.api.run(payments("g", 1000..1100)).await;
    let by_id = |tasks: Vec<Task>| tasks.into_iter().map(|task| (task.id, task));
    let mut known: BTreeMap<_, _> = by_id(cluster.api.tasks("g").await).collect();

    for (api, request) in cluster.coordinators.iter().map(|coordinator| &coordinator.api).zip(["r3", "r50"]) {
        api.answer("g", request, json!({"approve": true})).await;
        let seen = std::mem::replace(&mut goal, api.wait("g").await).last_event;
        let changed: Vec<Task> = api.get(&format!("/v1/goals/g/tasks?after_event={seen}")).await.json();
        assert_eq!(changed.len(), 3, "the agent, the step and one call");
        known.extend(by_id(changed));
        assert!(known.values().eq(&api.tasks("g").await));
        let input: Value = api.get("/v1/goals/g/tasks/0/input").await.json();
        assert!(input == Value::from_iter(1000..1100) && known[&0].input.ends_with('…'));
    }
    assert!(cluster.api.get("/v1/goals/g/tasks/999/input").await.problem(404).contains("999"));
}
