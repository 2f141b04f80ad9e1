//! Export, deletion, retention, backup and restore.

use super::*;

const MARK: &str = "words-to-forget";

/// Its result is large enough to be a blob, and its calls of `reserve` hand back a file.
fn marked_shop() -> Shop {
    Shop::open(|call| match &*call.tool {
        "look" if step_of(call).starts_with("doomed") => ToolReply::text(MARK.repeat(100_000)),
        "reserve" => ToolReply::text(MARK).header("Content-Disposition", r#"attachment; filename="made.txt""#),
        _ => receipt(call),
    })
}

async fn run_marked_goal(api: &Api) {
    let upload = api.upload("given.txt", MARK).await;
    let goal =
        api.run(json!({"id": "doomed", "input": format!("doomed reserve look\n{MARK}"), "files": [upload]})).await;
    assert_eq!((goal.status, goal.files.len()), (Status::Completed, 2));
}

async fn assert_forgotten(cluster: &Cluster) {
    cluster.api.get("/v1/goals/doomed").await.problem(410);
    cluster.api.get("/v1/goals/doomed/files/made.txt").await.problem(410);
    assert!(!cluster.api.get("/v1/goals").await.text().contains("doomed"));
    let stored = cluster.nats.copied().await;
    let left: Vec<&String> = stored.iter().map(|(subject, _)| subject).filter(|s| s.contains("doomed")).collect();
    assert_eq!(left, ["muster.goals.doomed", "muster.index.doomed"], "only the tombstones stay");
    assert_eq!(subjects_holding(&cluster.nats, MARK).await, [""; 0]);
}

#[tokio::test]
async fn a_deleted_goal_leaves_nothing_in_any_stream() {
    let shop = marked_shop();
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.run(order("kept refund")).await;
    run_marked_goal(&cluster.api).await;
    assert!(subjects_holding(&cluster.nats, MARK).await.iter().any(|subject| subject.starts_with("muster.blobs.")));
    assert!(cluster.api.delete("/v1/goals/kept").await.problem(409).contains("Cancel it first"));

    cluster.run(&["delete", "doomed"]).await.success();
    // Its log still holds the goal, which must not bring it back.
    cluster.coordinators[0].restart().await;

    assert_forgotten(&cluster).await;
    assert_eq!(cluster.api.goal("kept").await.status, Status::Waiting);
}

#[tokio::test]
async fn retention_deletes_only_goals_that_have_ended() {
    let shop = marked_shop();
    let cluster = Cluster::start(shop.project("[retention]\nended = '2s'")).await;
    cluster.api.run(order("kept refund")).await;
    let began = Instant::now();
    run_marked_goal(&cluster.api).await;

    until("the goal to expire", async || cluster.api.get("/v1/goals/doomed").await.status != 200).await;

    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_forgotten(&cluster).await;
    assert_eq!(cluster.api.goal("kept").await.status, Status::Waiting);
}

#[tokio::test]
async fn an_export_holds_the_whole_goal() {
    let shop = marked_shop();
    let (here, there) = (Cluster::start(shop.project("")).await, Cluster::start(shop.project("")).await);
    run_marked_goal(&here.api).await;

    let export = here.run(&["export", "doomed"]).await.success().json();
    there.api.post("/v1/imports", export).await.bytes();

    assert!(there.api.output("doomed").await == here.api.output("doomed").await);
    assert!(there.api.tasks("doomed").await == here.api.tasks("doomed").await);
    for name in ["given.txt", "made.txt"] {
        assert_eq!(there.api.file("doomed", name).await, MARK);
    }
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_backup_brings_goals_back_and_repeats_no_write_unasked() {
    let gate = ToolGate::new();
    let held = gate.clone();
    let shop = Shop::open(move |call| match step_of(call) {
        "paying.0" | "looking.0" => receipt(call).held(&held),
        _ => receipt(call),
    });
    let lost = Cluster::start(shop.project("")).await;
    let tasks = ["ended look pay", "waiting look refund", "paying pay look", "looking look pay"];
    for task in tasks {
        lost.api.submit(order(task)).await;
    }
    lost.api.ended("ended").await;
    lost.api.requests("waiting", 1).await;
    until("the held calls", async || shop.tools.calls().len() == 5).await;
    let fresh = Cluster::start(shop.project("")).await;
    let backup = fresh.project.path("backup").display().to_string();

    lost.run(&["backup", &backup]).await.success();
    // The world moves on after the backup, and then the cluster is lost.
    gate.open();
    assert_answered(&lost.api, tasks[2]).await;
    assert_answered(&lost.api, tasks[3]).await;
    drop(lost);
    fresh.run(&["restore", &backup]).await.success();

    let answers = [
        ("waiting", RequestKind::Approval, json!({"approve": true})),
        ("paying", RequestKind::OutcomeUnknown, json!({"value": "pay(paying.0)"})),
    ];
    for (id, kind, answer) in answers {
        let request = fresh.api.requests(id, 1).await.remove(0);
        assert_eq!(request.kind, kind);
        fresh.api.answer(id, &request.id, answer).await;
    }
    for task in &tasks[..3] {
        assert_answered(&fresh.api, task).await;
    }
    assert!(fresh.api.requests("looking", 1).await[0].reason.as_ref().unwrap().contains("restored from a backup"));
    assert_eq!(shop.tools.calls_to("pay").len(), 3);
}
