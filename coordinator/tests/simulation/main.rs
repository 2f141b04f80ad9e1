//! Runs the real coordinators and workers on a simulated network and clock, with seeded faults.
//!
//! `MUSTER_SIMULATION_SEEDS=FROM..TO` chooses the seeds. A seed always gives the same run, and
//! `MUSTER_SIMULATION_STORY=1` prints all that happens in it.
#![allow(clippy::unwrap_used, unreachable_pub)]

mod cluster;
mod network;
mod oracle;
mod outages;
mod people;
mod project;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};
use std::time::Duration;

use futures_util::future::join_all;
use muster_coordinator::Filter;
use tokio::time::{Instant, sleep, timeout};

use cluster::Cluster;
use network::Network;
use people::Person;

const GOALS: usize = 4;
const TIME_TO_RECOVER: Duration = Duration::from_secs(300);

thread_local! {
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

struct Outcome {
    violations: Vec<String>,
    seen: BTreeMap<&'static str, u64>,
    fingerprint: u64,
}

fn has_rates_and_outages(seed: u64) -> bool {
    seed % 5 == 4
}

fn simulate(seed: u64, ignores_log_guards: bool) -> Outcome {
    // Muster survives its own panics, which must not hide them here.
    static COUNT_PANICS: Once = Once::new();
    COUNT_PANICS.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let definitions = if has_rates_and_outages(seed) { &project::RATED } else { &project::DEFINITIONS };
        let cluster = Cluster::new(Network::new(seed, seed % 2 == 1), (*definitions).clone());
        cluster.network.state().ignores_log_guards = ignores_log_guards;
        cluster.network.state().oracle.story =
            std::env::var_os("MUSTER_SIMULATION_STORY").map(|_| (Instant::now(), Vec::new()));
        let problem = live_through(&cluster, seed).await.err();
        cluster.dismantle();
        let state = &mut *cluster.network.state();
        state.oracle.story.iter().flat_map(|(_, story)| story).for_each(|line| println!("{line}"));
        state.oracle.violations.extend(problem);
        state.oracle.check(PANICS.take() == 0, || "something panicked".to_owned());
        Outcome {
            violations: std::mem::take(&mut state.oracle.violations),
            seen: state.oracle.seen.clone(),
            fingerprint: state.fingerprint,
        }
    })
}

async fn live_through(cluster: &Cluster, seed: u64) -> Result<(), String> {
    let network = &cluster.network;
    (0..1 + network.pick(0..3)).for_each(|_| cluster.supervise(true));
    (0..1 + network.pick(0..2)).for_each(|_| cluster.supervise(false));
    cluster.coordinator().await;
    let mishaps = [0.0, 0.002, 0.01, 0.03][network.pick(0..4) as usize];
    network.state().mishaps = mishaps;
    let person = |number| {
        tokio::spawn(Person { cluster: cluster.clone(), goal: format!("goal{}x{number}", seed % 97) }.pursue(seed))
    };
    let people: Vec<_> = (0..GOALS).map(person).collect();
    for _ in 0..network.pick(2..14) {
        let longest_pause_ms = [100, 1000, 2500][network.pick(0..3) as usize];
        sleep(Duration::from_millis(network.pick(0..longest_pause_ms))).await;
        cluster.strike();
        if has_rates_and_outages(seed) {
            let is_down = network.pick(0..3) == 0;
            network.state().outage = is_down.then_some(muster_proto::FailureKind::Unavailable);
        }
    }
    cluster.calm();
    timeout(TIME_TO_RECOVER, join_all(people)).await.map_err(|_| "a goal never ended")?;
    let all_copied = async {
        while !network.state().oracle.is_all_copied() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(TIME_TO_RECOVER, all_copied).await.map_err(|_| "a log was never copied")?;
    let listed_rightly = async {
        while !is_listed_rightly(cluster).await {
            sleep(Duration::from_millis(200)).await;
        }
    };
    Ok(timeout(TIME_TO_RECOVER, listed_rightly).await.map_err(|_| "the list never matched the journals")?)
}

async fn is_listed_rightly(cluster: &Cluster) -> bool {
    let (coordinator, _) = cluster.coordinator().await;
    let Ok(Ok(page)) = timeout(Duration::from_secs(15), coordinator.list(Filter::default(), &people::tester())).await
    else {
        return false;
    };
    let listed: BTreeMap<_, _> = page.goals.iter().map(|goal| (&goal.id, goal)).collect();
    let oracle = &mut cluster.network.state().oracle;
    let kept = || oracle.goals.iter().filter(|(_, goal)| goal.events > 0 && !goal.deleted);
    if listed.len() != kept().count()
        || !kept().all(|(id, goal)| listed.get(id).is_some_and(|line| line.last_event == goal.events))
    {
        return false;
    }
    for (id, line) in listed {
        let (reported, billed) = (line.usage.input_tokens + line.usage.output_tokens, oracle.goals[id].billed_tokens);
        oracle.check(reported >= billed, || format!("{id} reports {reported} tokens, and was billed {billed}"));
    }
    true
}

#[test]
fn the_promises_hold_under_any_faults() {
    let seeds = std::env::var("MUSTER_SIMULATION_SEEDS").unwrap_or("0..1000".to_owned());
    let (from, to) =
        seeds.split_once("..").map(|(from, to)| (from.parse().unwrap(), to.parse::<u64>().unwrap())).unwrap();
    let (next, failures, seen) =
        (AtomicU64::new(from), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::<_, u64>::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) =
                    Some(next.fetch_add(1, Relaxed)).filter(|&seed| seed < to && failures.lock().unwrap().len() < 10)
                {
                    let outcome = simulate(seed, false);
                    outcome
                        .seen
                        .iter()
                        .for_each(|(what, times)| *seen.lock().unwrap().entry(*what).or_default() += times);
                    failures.lock().unwrap().extend(outcome.violations.into_iter().next().map(|first| (seed, first)));
                }
            });
        }
    });
    let (failures, seen) = (failures.into_inner().unwrap(), seen.into_inner().unwrap());
    println!("seeds {seeds}: {seen:#?}");
    assert!(failures.is_empty(), "by seed: {failures:#?}");
    if to - from >= 1000 {
        let rare =
            ["takeovers", "late results", "writes retried by a person", "safe calls repeated", "advances forfeited"];
        assert!(rare.iter().all(|what| seen.contains_key(what)), "the faults no longer reach the hard cases");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..10 {
        assert_eq!(simulate(seed, false).fingerprint, simulate(seed, false).fingerprint, "seed {seed}");
    }
}

#[test]
fn a_broken_fence_is_caught() {
    let caught =
        |seed| simulate(seed, true).violations.iter().any(|violation| violation.contains("a stale owner committed"));
    assert!((0..300).any(caught));
}
