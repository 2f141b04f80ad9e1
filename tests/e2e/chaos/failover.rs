//! Measures how long goals take to move on after a process is killed or frozen:
//! `cargo test --release --test e2e failover -- --ignored`, with `FAILOVER_ROUNDS` for each figure.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;

use super::setting;
use crate::harness::shop::*;
use crate::harness::*;

const GOALS: usize = 10;
/// For this long after NATS has been unsteady, as it is when it starts, nobody is taken for dead.
const HOLD_OFF: Duration = Duration::from_secs(11);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Coordinator,
    Worker,
}

/// Each round holds ten goals in a call, and times from the signal until the last of them has made its next call.
async fn measure(nats_nodes: usize, victim: Victim, signal: Signal) -> String {
    let gate = Arc::new(Mutex::new(ToolGate::new()));
    let current = gate.clone();
    let shop = Shop::open(move |call| holding("look", &current.lock().unwrap())(call));
    let mut cluster = Cluster::sized(shop.project(""), nats_nodes, 2, 1).await;
    tokio::time::sleep(HOLD_OFF).await;
    let mut times = Vec::new();
    for round in 0..setting("FAILOVER_ROUNDS", 9) {
        let ids: Vec<String> = cluster.ids_owned_by(0, &format!("r{round}-")).await.take(GOALS).collect();
        for id in &ids {
            cluster.api.submit(order(&format!("{id} look reserve"))).await;
            cluster.api.task_when(id, |task| task.name == "look" && task.state == TaskState::Running).await;
        }
        cluster.add_worker(&[]);
        cluster.workers[1].printed("ready").await;
        // So that the signal falls anywhere between two probes.
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..1000))).await;

        let process = if victim == Victim::Worker { &mut cluster.workers[0] } else { &mut *cluster.coordinators[0] };
        process.signal(signal);
        let signalled = Instant::now();
        gate.lock().unwrap().open();
        times.push(shop.tools.wait_for("reserve", GOALS * (round + 1)).await.last().unwrap().at - signalled);

        join_all(ids.iter().map(|id| cluster.coordinators[1].api.output(id))).await;
        *gate.lock().unwrap() = ToolGate::new();
        cluster.workers.remove(0);
        if victim == Victim::Coordinator {
            cluster.coordinators.remove(0);
            cluster.api = cluster.coordinators[0].api.clone();
            cluster.add_coordinator(&[]).await;
        }
    }
    times.sort();
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    let fault = if signal == Signal::KILL { "killed" } else { "frozen" };
    format!("{nats_nodes} NATS, {fault} {victim:?}: median {median:.2?}, worst {worst:.2?} of {}", times.len())
}

#[tokio::test]
#[ignore = "a measurement, for an idle machine"]
async fn time_to_move_on() {
    for nats_nodes in [1, 3] {
        let cases =
            [Victim::Coordinator, Victim::Worker].map(|victim| [(victim, Signal::KILL), (victim, Signal::STOP)]);
        let lines =
            join_all(cases.concat().into_iter().map(|(victim, signal)| measure(nats_nodes, victim, signal))).await;
        notice(&lines.join("\n"));
    }
}
