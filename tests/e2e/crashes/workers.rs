//! Workers are slow, die, freeze and drain.

use super::*;

#[tokio::test]
async fn a_tool_that_outlasts_every_timeout_for_silence_starts_once() {
    // The queue delivers again after 0.6 s, and an owner gives up on a silent worker after 8 s.
    let shop = Shop::open(|call| receipt(call).after(Duration::from_secs(10)));
    let cluster = Cluster::sized(shop.project(""), 1, 1, 2).await;
    let tasks = ["a look", "b reserve", "c pay"].map(str::to_owned);
    for task in &tasks {
        cluster.api.submit(order(task)).await;
    }
    assert_all_answered(&cluster.api, &tasks).await;
    shop.assert_nothing_repeated();
}

async fn safe_work_moves_to_another_worker(signal: Signal) {
    let stuck = Gate::new();
    let taken = std::sync::Once::new();
    let model = MockModel::start(move |request| {
        let mut reply = obey(request);
        if request.first_user().starts_with("c.0a") {
            taken.call_once(|| reply = reply.clone().held(&stuck));
        }
        reply
    });
    let first_hangs = |call: &ToolCall| match (step_of(call), call.earlier) {
        ("a.0" | "b.0", 0) => ToolReply::never(),
        _ => receipt(call),
    };
    let shop = Shop { model, tools: ToolServer::start(first_hangs) };
    let mut cluster = Cluster::start(shop.project("")).await;
    let tasks = ["a look", "b reserve", "c clerks:pay"].map(str::to_owned);
    for task in &tasks {
        cluster.api.submit(order(task)).await;
    }
    until("all three to hang", async || {
        let asked = |clerk| shop.model.requests().iter().filter(|r| r.first_user().starts_with(clerk)).count();
        shop.tools.calls().len() == 3 && asked("c.0a") == 1 && asked("c.0b") == 2
    })
    .await;

    cluster.workers[0].signal(signal);
    cluster.add_worker(&[]);

    assert_all_answered(&cluster.api, &tasks).await;
    assert_eq!(["look", "reserve", "pay"].map(|tool| shop.tools.calls_to(tool).len()), [2, 2, 2]);
    let reservations = shop.tools.calls_to("reserve");
    assert!(!reservations[0].key.is_empty());
    assert_eq!(reservations[0].key, reservations[1].key);
}

#[tokio::test]
async fn a_killed_workers_reads_reservations_and_turns_move_to_another() {
    safe_work_moves_to_another_worker(Signal::KILL).await;
}

#[tokio::test]
async fn a_frozen_workers_reads_reservations_and_turns_move_to_another() {
    safe_work_moves_to_another_worker(Signal::STOP).await;
}

#[tokio::test]
async fn a_task_that_keeps_killing_workers_fails_and_its_goal_goes_on() {
    let shop = Shop::open(|call| if call.tool == "look" { ToolReply::never() } else { receipt(call) });
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g look pay")).await;

    let mut kills = 0;
    while shop.tools.calls_to("pay").is_empty() {
        until("the next call", async || shop.tools.calls().len() > kills).await;
        if shop.tools.calls_to("look").len() > kills {
            cluster.workers[0].restart();
            kills += 1;
        }
        // The first attempt may die before its owner has heard of it.
        assert!(kills <= 6, "it is tried without end");
    }

    let output = cluster.api.output("g").await;
    assert!(output.contains("died or fell silent. (Tried 5 times.)") && output.ends_with("pay(g.1)"), "{output}");
}

#[tokio::test]
async fn sigterm_lets_a_worker_finish_its_calls_and_take_no_more() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("a pay")).await;
    shop.tools.wait_for("pay", 1).await;

    cluster.workers[0].signal(Signal::TERM);
    cluster.workers[0].printed("stopping").await;
    cluster.api.submit(order("b look")).await;
    cluster.api.task_when("b", |task| task.note.as_ref().is_some_and(|note| note.contains("No worker"))).await;
    gate.open();
    cluster.workers[0].finish().await.success();

    assert_answered(&cluster.api, "a pay").await;
    assert!(shop.tools.calls_to("look").is_empty());
    cluster.add_worker(&[]);
    assert_answered(&cluster.api, "b look").await;
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_worker_keeps_its_result_until_a_coordinator_has_stored_it() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g pay")).await;
    shop.tools.wait_for("pay", 1).await;

    cluster.coordinators[0].kill();
    cluster.workers[0].signal(Signal::TERM);
    gate.open();
    until("the payment to be made", async || shop.tools.open_calls() == 0).await;
    cluster.coordinators[0].restart().await;

    cluster.workers[0].finish().await.success();
    assert_answered(&cluster.api, "g pay").await;
    shop.assert_nothing_repeated();
}
