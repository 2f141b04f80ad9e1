//! Multi-agent goals on a cluster whose processes are killed, frozen and cut off, checked against the tools' ledger.
//!
//! `CHAOS_GOALS`, `CHAOS_FAULTS` and `CHAOS_SEED` set the run. The seed fixes the faults, not the timing. In full:
//! `CHAOS_GOALS=1000 CHAOS_FAULTS=120 cargo test --test e2e chaos::every`

mod customer;
mod failover;
mod faults;
mod network;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use muster_proto::event::Kind;
use tokio::time::{sleep, timeout};

use crate::harness::shop::*;
use crate::harness::*;
use customer::{Customers, Settlement};
use network::Network;

/// Hosts are numbered in this order.
const NATS_NODES: usize = 3;
const COORDINATORS: usize = 2;
const WORKERS: usize = 4;
const HOSTS: usize = NATS_NODES + COORDINATORS + WORKERS;

const STEPS: &str = "look clerks:reserve,pay,look reserve pay";

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// Calls take a while, so that faults catch some under way.
fn slow_shop() -> Shop {
    let delay = |most_ms| Duration::from_millis(rand::random_range(0..most_ms));
    Shop {
        model: MockModel::start(move |request| obey(request).after(delay(100))),
        tools: ToolServer::start(move |call| receipt(call).after(delay(1000))),
    }
}

async fn start_cluster(shop: &Shop, network: &Network) -> Cluster {
    let mut project = Project::new(CONFIG);
    project.set_env("MODEL_URL", network.expose(&shop.model.url()).await);
    project.set_env("TOOLS_URL", network.expose(&shop.tools.url()).await);
    let mut cluster = Cluster::on(Nats::start_on(&project, &network.hosts[..NATS_NODES], "").await, project);
    for host in &network.hosts[NATS_NODES..][..COORDINATORS] {
        cluster.add_coordinator_on(host, &[]).await;
    }
    for host in &network.hosts[NATS_NODES + COORDINATORS..] {
        cluster.workers.push(cluster.spawn(host, "worker", &[]));
    }
    for worker in &cluster.workers {
        worker.printed("ready").await;
    }
    cluster
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_goal_ends_once_with_the_right_answer_and_pays_once() {
    let (count, seed) = (setting("CHAOS_GOALS", 60), setting("CHAOS_SEED", 1));
    let (network, shop) = (Network::new(HOSTS as u8), slow_shop());
    let faults = faults::plan(seed as u64, setting("CHAOS_FAULTS", 9), network.can_be_cut());
    let mut cluster = start_cluster(&shop, &network).await;
    let apis = cluster.coordinators.iter().map(|coordinator| coordinator.api.clone()).collect();
    let customers = Customers { apis, shop: &shop, settlements: Default::default() };
    let tasks: Vec<String> = (0..count).map(|number| format!("g{number} {STEPS}")).collect();
    let (began, span) = (Instant::now(), faults::span(&faults));

    let open = std::sync::Mutex::new(BTreeSet::new());
    let custom = join_all(tasks.iter().enumerate().map(async |(number, task)| {
        sleep(span.mul_f64(number as f64 / count as f64)).await;
        open.lock().unwrap().insert(id_of(task));
        let goal = customers.see_through(task).await;
        open.lock().unwrap().remove(id_of(task));
        goal
    }));
    let (ended, ()) =
        tokio::join!(timeout(span + 2 * PATIENCE, custom), faults::inflict(&faults, &mut cluster, &network));
    let Ok(ended) = ended else {
        let stuck = open.into_inner().unwrap();
        let tree = cluster.api.get(&format!("/v1/goals/{}/tasks", stuck.first().unwrap())).await.text();
        panic!("these goals never ended: {stuck:?}\nthe first is {tree}");
    };
    let took = began.elapsed();

    // What was seen must also be what is stored.
    cluster.balanced(COORDINATORS).await;
    cluster.restart_everything().await;
    for (task, seen) in tasks.iter().zip(ended) {
        assert_eq!(seen.output, Some(right_answer(task)), "{seen:#?}");
        assert_answered(&cluster.api, task).await;
        let events = cluster.api.events(id_of(task)).await;
        assert_eq!(events.iter().filter(|event| matches!(event.kind, Kind::Ended(_))).count(), 1, "{task}");
    }
    let repeats = check_ledger(&shop, count);

    let settlements: Vec<Settlement> = customers.settlements.into_inner().unwrap();
    let settled = |kind| settlements.iter().filter(|&&settlement| settlement == kind).count();
    notice(&format!(
        "Chaos with seed {seed}: {count} goals ended right in {took:.0?}, through {} faults: {:?}.\n\
         Tool calls: {}, with repeats {repeats:?}. Unknown outcomes: {} given their result, {} retried, {} closed otherwise.",
        faults.len(),
        faults::tally(&faults),
        shop.tools.calls().len(),
        settled(Settlement::GaveResult),
        settled(Settlement::AskedForRetry),
        settled(Settlement::CameTooLate),
    ));
}

/// Gives the number of repeats of each tool. People retry only what was not paid, so no payment may be repeated.
fn check_ledger(shop: &Shop, goals: usize) -> BTreeMap<&'static str, usize> {
    let check = |tool| {
        let calls = shop.tools.calls_to(tool);
        let mut keys = BTreeMap::new();
        for call in &calls {
            let first = keys.insert(step_of(call), &call.key);
            assert!(tool != "pay" || first.is_none(), "{} was paid twice", step_of(call));
            assert!(first.is_none_or(|first| *first == call.key), "{} was repeated with another key", step_of(call));
        }
        assert_eq!(keys.len(), 3 * goals, "steps that called `{tool}`");
        assert_eq!(keys.values().collect::<BTreeSet<_>>().len(), keys.len(), "two steps share a key");
        (tool, calls.len() - keys.len())
    };
    ["look", "reserve", "pay"].map(check).into()
}
