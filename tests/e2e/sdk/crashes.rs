//! Workers in code, when they, their coordinator or NATS go away.

use futures_util::StreamExt;
use muster_proto::{Ruling, Standing, ToolWork, ruling::Work};
use prost::Message;

use super::*;

conformance!(
    after_kill_9_a_write_is_unknown_and_a_read_is_retried_with_its_key,
    a_result_is_kept_while_the_coordinator_is_dead,
    a_worker_outlives_a_restart_of_nats,
    a_write_does_not_start_without_its_permit,
    work_that_is_always_slow_to_come_still_comes,
    sigterm_lets_running_work_be_stored,
);

async fn after_kill_9_a_write_is_unknown_and_a_read_is_retried_with_its_key(language: Language) {
    let server =
        ToolServer::start(|call| if call.earlier == 0 { ToolReply::never() } else { ToolReply::text("again") });
    let mut cluster = language.serve(&server).await;
    let api = cluster.api.clone();
    let (write, read) = (api.submit(relay("pay", "pay")).await, api.submit(relay("look", "look")).await);
    until("both calls", async || server.open_calls() == 2).await;

    cluster.workers[0].restart();

    assert_eq!(api.output(&read).await, "again");
    unknown_outcome(&api.wait(&write).await);
    let (looks, payments) = (server.calls_to("look"), server.calls_to("pay"));
    assert_eq!((looks.len(), payments.len()), (2, 1));
    assert!(!looks[0].key.is_empty() && looks[0].key == looks[1].key && looks[0].key != payments[0].key);
}

async fn a_result_is_kept_while_the_coordinator_is_dead(language: Language) {
    let gate = ToolGate::new();
    let server = holding(&gate);
    let mut cluster = language.serve(&server).await;
    let id = cluster.api.submit(relay("pay", "paid")).await;
    server.wait_for("paid", 1).await;

    cluster.coordinators[0].kill();
    gate.open();
    until("the call to end", async || server.open_calls() == 0).await;
    cluster.coordinators[0].restart().await;

    assert_eq!(cluster.api.output(&id).await, "paid");
    assert_eq!(server.calls().len(), 1);
}

async fn a_worker_outlives_a_restart_of_nats(language: Language) {
    let gate = ToolGate::new();
    let server = holding(&gate);
    let mut cluster = language.serve(&server).await;
    let id = cluster.api.submit(relay("pay", "paid")).await;
    server.wait_for("paid", 1).await;

    cluster.nats.nodes[0].kill();
    gate.open();
    cluster.workers[0].printed("NATS: disconnected").await;
    cluster.nats.restart().await;

    assert_eq!(cluster.api.output(&id).await, "paid");
    assert_eq!(cluster.api.run(relay("pay", "later")).await.output.unwrap(), "later");
    assert_eq!(server.calls().len(), 2);
}

async fn a_write_does_not_start_without_its_permit(language: Language) {
    let server = echoing();
    let mut cluster = language.serve(&server).await;
    let api = cluster.api.clone();
    api.run(relay("pay", "first")).await;
    cluster.workers[0].terminate().await.success();
    let (wanted, withdrawn) = (api.submit(relay("pay", "wanted")).await, api.submit(relay("pay", "withdrawn")).await);
    let backlog = async || cluster.nats.jetstream("CONSUMER.INFO.muster_tasks.tool-pay", Value::Null).await;
    until("both to be queued", async || backlog().await["num_pending"].as_u64() >= Some(2)).await;
    api.cancel(&withdrawn).await;
    let nats = cluster.nats.client().await;
    let claims = nats.subscribe("muster.replies.tool.pay.>").await.unwrap();
    nats.request("$JS.API.INFO", "".into()).await.unwrap();
    cluster.coordinators[0].kill();

    cluster.workers[0].restart();

    // Some are repeats, so the worker has had time to do wrong.
    tokio::time::timeout(PATIENCE, claims.take(4).count()).await.unwrap();
    assert_eq!(server.calls().len(), 1);
    cluster.coordinators[0].restart().await;
    assert_eq!(api.output(&wanted).await, "wanted");
    cluster.workers[0].terminate().await.success();
    assert_eq!(server.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["first", "wanted"]);
}

/// The test plays an owner that takes longer over each claim than a worker waits at first.
async fn work_that_is_always_slow_to_come_still_comes(language: Language) {
    let server = echoing();
    let project = project(&server);
    // Without a schema the queued task would be a discovery, which a quick worker starts with no claim.
    project.write("muster.toml", project.read("muster.toml").replace("pay = { ", "pay = { parameters = {}, "));
    let mut cluster = Cluster::sized(project, 1, 1, 0).await;
    cluster.api.submit(relay("pay", "paid")).await;
    let backlog = async || cluster.nats.jetstream("CONSUMER.INFO.muster_tasks.tool-pay", Value::Null).await;
    until("a task to be queued", async || backlog().await["num_pending"].as_u64() >= Some(1)).await;
    cluster.coordinators[0].kill();
    let arguments = json!({"path": "paid"}).to_string();
    let work = Work::Tool(ToolWork { tool: "pay".into(), arguments, ..ToolWork::default() });
    let ruling = Ruling { standing: Standing::Granted.into(), work: Some(work) }.encode_length_delimited_to_vec();
    let nats = cluster.nats.client().await;
    let claims = nats.subscribe("muster.replies.>").await.unwrap();
    let owner = claims.for_each_concurrent(None, async |claim| {
        tokio::time::sleep(Duration::from_millis(3500)).await;
        nats.publish(claim.reply.unwrap(), ruling.clone().into()).await.unwrap();
    });

    language.join(&mut cluster);

    tokio::select! {
        () = owner => unreachable!("the subscription has ended"),
        _ = server.wait_for("paid", 1) => {}
    }
}

async fn sigterm_lets_running_work_be_stored(language: Language) {
    let gate = ToolGate::new();
    let server = holding(&gate);
    let mut cluster = language.serve(&server).await;
    let running = cluster.api.submit(relay("pay", "running")).await;
    server.wait_for("running", 1).await;

    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].printed("stopping once").await;
    let later = cluster.api.submit(relay("pay", "later")).await;
    cluster.api.task_when(&later, |task| task.state == TaskState::Queued).await;
    gate.open();
    cluster.workers[0].finish().await.success();

    assert_eq!(cluster.api.output(&running).await, "running");
    assert_eq!(server.calls().len(), 1);
    cluster.workers[0].restart();
    assert_eq!(cluster.api.output(&later).await, "later");
}
