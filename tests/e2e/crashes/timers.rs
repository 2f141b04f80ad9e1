//! Retries and timers are stored with their goals.

use super::*;

#[tokio::test]
async fn a_retry_keeps_its_time_and_its_count_across_restarts() {
    let shop = Shop::open(|_| ToolReply::error(429, "busy").header("Retry-After", 2));
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g reserve")).await;

    for attempts in [1, 2] {
        cluster.api.task_when("g", |task| task.state == TaskState::Retrying && task.attempts == attempts).await;
        cluster.restart_everything().await;
    }

    assert!(cluster.api.output("g").await.contains("Tried 3 times"));
    let calls = shop.tools.calls();
    assert_eq!(calls.len(), 3);
    for [before, after] in calls.array_windows() {
        assert!(after.at - before.at >= Duration::from_secs(2) && after.key == before.key);
    }
}

#[tokio::test]
async fn retries_back_off_and_spread_out() {
    let shop = Shop::open(|_| ToolReply::error(503, "down"));
    let cluster = Cluster::start(shop.project("")).await;
    let mut first_waits = std::collections::BTreeSet::new();
    for task in submit_many(&cluster.api, 10, "look").await {
        cluster.api.ended(id_of(&task)).await;
        let waits = cluster.api.events(id_of(&task)).await.into_iter().filter_map(|event| match event.kind {
            muster_proto::event::Kind::AttemptFailed(failed) => {
                let at = humantime::parse_rfc3339(&event.at).unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
                failed.retry_at_ms.checked_sub(at.as_millis() as u64)
            }
            _ => None,
        });
        let [first, second] = waits.collect::<Vec<_>>()[..] else { panic!("there were not two retries") };
        assert!((250..500).contains(&first) && (500..1000).contains(&second), "{first} ms, then {second} ms");
        first_waits.insert(first);
    }
    assert!(first_waits.len() > 3, "{first_waits:?}");
}

#[tokio::test]
async fn a_timer_wakes_a_goal_that_nobody_asks_for_after_a_restart() {
    // A goal whose timer is this far off is unloaded until then.
    const TIMEOUT: Duration = Duration::from_secs(12);
    let shop = Shop::open(receipt);
    let mut cluster = Cluster::start(shop.project(&format!("approval_timeout = '{TIMEOUT:?}'"))).await;
    let began = Instant::now();
    cluster.api.run(order("g refund look")).await;
    cluster.nats.copied().await;

    cluster.restart_everything().await;

    assert!(shop.tools.wait_for("look", 1).await[0].at - began >= TIMEOUT);
    assert!(cluster.api.output("g").await.contains("Nobody approved the call in time"));
    assert!(shop.tools.calls_to("refund").is_empty());
}
