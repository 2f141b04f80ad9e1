//! Finding goals, and counting them.

use futures_util::StreamExt;
use muster_proto::api::Stats;

use super::*;

async fn found(api: &Api, query: &str) -> Vec<String> {
    let goals: Vec<Goal> = all_pages(api, &format!("/v1/goals?limit=2&{query}"), "goals").await;
    let mut ids: Vec<String> = goals.into_iter().map(|goal| goal.id).collect();
    ids.sort();
    ids
}

#[tokio::test]
async fn each_coordinator_finds_goals_by_words_id_status_agent_and_time() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = MockModel::start(move |request| match request.first_user() {
        "A slow trip to Oslo" => Reply::text("done").held(&held),
        _ => Reply::text("done"),
    });
    let cluster = Cluster::sized(shop(&model, &paying()), 1, 2, 0).await;
    let api = &cluster.api;
    api.run(json!({"id": "a", "input": "Plan a TRIP to Örebro"})).await;
    api.run(json!({"id": "b", "input": "Oslo: a trip"})).await;
    api.run(payments("pay-1", [7])).await;
    let middle = api.run(json!({"id": "c", "input": "100% of .*"})).await.created_at;
    api.submit(json!({"id": "slow", "input": "A slow trip to Oslo"})).await;

    for coordinator in &cluster.coordinators {
        for (query, expected) in [
            ("q=", &["a", "b", "c", "pay-1", "slow"][..]),
            ("q=trip", &["a", "b", "slow"]),
            ("q=trip%20OSLO", &["b", "slow"]),
            ("q=%C3%B6rebro", &["a"]),
            ("q=pay-", &["pay-1"]),
            ("q=.*", &["c"]),
            ("q=nowhere", &[]),
            ("q=trip&status=running", &["slow"]),
            ("status=waiting", &["pay-1"]),
            ("agent=payer", &["pay-1"]),
            (&format!("since={middle}"), &["c", "slow"]),
            (&format!("until={middle}&q=trip"), &["a", "b"]),
        ] {
            assert_eq!(found(&coordinator.api, query).await, expected, "{query}");
        }
    }

    gate.open();
    api.ended("slow").await;
    api.delete("/v1/goals/a").await.bytes();
    for coordinator in &cluster.coordinators {
        assert_eq!(found(&coordinator.api, "q=trip&status=completed").await, ["b", "slow"]);
    }
    assert!(api.get("/v1/goals?since=yesterday").await.problem(422).contains("`since`"));
    assert!(api.get(&format!("/v1/goals?q={}", "x".repeat(501))).await.problem(422).contains("`q`"));
}

#[tokio::test]
async fn the_figures_match_the_goals_on_each_coordinator_and_after_a_restart() {
    let model = model();
    let mut cluster = Cluster::sized(shop(&model, &paying()), 1, 2, 0).await;
    let api = cluster.api.clone();
    let first = api.run("one").await;
    api.message(&first.id, json!({"input": "and again"})).await;
    let mut ended = vec![api.ended(&first.id).await, api.run("two").await, api.run("fail").await];
    let dropped = api.run("ask").await.id;
    api.cancel(&dropped).await;
    ended.push(api.ended(&dropped).await);
    api.run("ask").await;

    let check = async |api: &Api| {
        let Stats { buckets, total, running, waiting } = api.get("/v1/stats?buckets=7").await.json();
        assert_eq!((total.completed, total.failed, total.cancelled, total.stopped), (2, 1, 1, 0));
        assert_eq!((running, waiting, total.unpriced), (0, 1, 0));
        assert_eq!(total.input_tokens, ended.iter().map(|goal| goal.usage.input_tokens).sum::<u64>());
        assert_eq!(total.output_tokens, ended.iter().map(|goal| goal.usage.output_tokens).sum::<u64>());
        let cost: f64 = ended.iter().map(|goal| goal.usage.cost_usd.unwrap()).sum();
        assert!(cost > 0.0 && (total.cost_usd - cost).abs() < 1e-9, "{total:?}");
        assert_eq!(buckets.iter().map(|bucket| bucket.completed).collect::<Vec<_>>(), [0, 0, 0, 0, 0, 0, 2]);
        assert_eq!((&buckets[0].since, &buckets[6].until), (&total.since, &total.until));
        let earlier: Stats = api.get(&format!("/v1/stats?until={}", first.created_at)).await.json();
        assert_eq!(earlier.total.completed, 0);
    };
    check(&cluster.coordinators[1].api).await;
    check(&api).await;
    cluster.restart_everything().await;
    check(&api).await;

    assert!(api.get("/v1/stats?buckets=0").await.problem(422).contains("`buckets`"));
    assert!(api.get("/v1/stats?since=2999-01-01T00:00:00Z").await.problem(422).contains("before"));
}

#[tokio::test]
async fn a_coordinator_that_has_read_no_lines_yet_gives_the_same_pages() {
    const MORE_THAN_ONE_READ: usize = 1100;
    let model = model();
    let mut cluster = Cluster::sized(shop(&model, &paying()), 1, 1, 0).await;
    let api = cluster.api.clone();
    api.run(json!({"id": "oldest", "input": "a needle"})).await;
    let submit = async |number| drop(api.submit(payments(&format!("g{number}"), [])).await);
    futures_util::stream::iter(1..MORE_THAN_ONE_READ).for_each_concurrent(64, submit).await;
    let is_idle = async || api.get("/v1/fleet").await.json::<Value>()["coordinators"][0]["loaded_goals"] == 0;
    until("all goals to be stored", is_idle).await;

    // The newest lines fill the first page, and not the second.
    for (path, count) in [("/v1/goals?limit=300", MORE_THAN_ONE_READ), ("/v1/goals?q=needle", 1)] {
        cluster.coordinators[0].terminate().await;
        cluster.coordinators[0].restart().await;
        let first: Vec<Goal> = all_pages(&api, path, "goals").await;
        assert_eq!((first.len(), &*first[count - 1].id), (count, "oldest"));
        assert!(first == all_pages::<Goal>(&api, path, "goals").await);
    }
}
