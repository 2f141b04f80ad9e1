//! Seeded faults. Several can hold at once, and each is undone after a while.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep_until;

use super::network::Network;
use super::{COORDINATORS, HOSTS, NATS_NODES};
use crate::harness::*;

const ROLES: [(&str, Range<usize>); 3] = [
    ("NATS", 0..NATS_NODES),
    ("coordinator", NATS_NODES..NATS_NODES + COORDINATORS),
    ("worker", NATS_NODES + COORDINATORS..HOSTS),
];
const MEAN_PAUSE: Duration = Duration::from_millis(2500);
/// Long enough for a takeover or an election, at times.
pub(super) const LONGEST_FAULT: Duration = Duration::from_secs(12);

#[derive(Debug)]
pub(super) struct Fault {
    at: Duration,
    lasts: Duration,
    host: usize,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Kill,
    Freeze,
    /// From these hosts, in both directions or only on the way back.
    Partition {
        from: Vec<usize>,
        one_way: bool,
    },
}

/// A host has one fault at a time. Each round has every kind of fault for every role.
pub(super) fn plan(seed: u64, count: usize, with_partitions: bool) -> Vec<Fault> {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut faults, mut at, mut round) = (Vec::<Fault>::new(), Duration::ZERO, Vec::new());
    while faults.len() < count {
        if round.is_empty() {
            round.extend(
                (0..if with_partitions { 3 } else { 2 }).flat_map(|kind| ROLES.map(|(_, hosts)| (kind, hosts))),
            );
        }
        at += MEAN_PAUSE.mul_f64(random.random_range(0.0..2.0));
        let choice = random.random_range(0..round.len());
        let host = random.random_range(round[choice].1.clone());
        if faults.iter().any(|fault| fault.host == host && fault.at + fault.lasts >= at) {
            continue;
        }
        let kind = match round.swap_remove(choice).0 {
            0 => Kind::Kill,
            1 => Kind::Freeze,
            _ => {
                // A NATS server may be cut off from the other servers and still hear its clients.
                let others = if random.random() { HOSTS } else { NATS_NODES };
                Kind::Partition {
                    from: (0..others).filter(|&other| other != host).collect(),
                    one_way: random.random_bool(0.25),
                }
            }
        };
        let longest = if random.random_bool(0.6) { LONGEST_FAULT } else { Duration::from_secs(1) };
        faults.push(Fault { at, lasts: longest.mul_f64(random.random_range(0.001..1.0)), host, kind });
    }
    faults
}

/// When the last of them begins.
pub(super) fn span(faults: &[Fault]) -> Duration {
    faults.last().map_or(Duration::ZERO, |fault| fault.at)
}

fn role(host: usize) -> &'static str {
    ROLES.iter().find(|(_, hosts)| hosts.contains(&host)).unwrap().0
}

pub(super) fn tally(faults: &[Fault]) -> BTreeMap<String, usize> {
    let mut tally = BTreeMap::new();
    for fault in faults {
        let kind = match fault.kind {
            Kind::Kill => "killed",
            Kind::Freeze => "frozen",
            Kind::Partition { .. } => "cut off",
        };
        *tally.entry(format!("{} {kind}", role(fault.host))).or_default() += 1;
    }
    tally
}

/// Returns when all have been made and undone.
pub(super) async fn inflict(faults: &[Fault], cluster: &mut Cluster, network: &Network) {
    let mut changes: Vec<_> =
        faults.iter().flat_map(|fault| [(fault.at, true, fault), (fault.at + fault.lasts, false, fault)]).collect();
    changes.sort_by_key(|(at, ..)| *at);
    let coordinators = cluster.coordinators.iter_mut().map(|coordinator| &mut **coordinator);
    let mut processes: Vec<&mut Process> =
        cluster.nats.nodes.iter_mut().chain(coordinators).chain(&mut cluster.workers).collect();
    let (began, mut killed) = (tokio::time::Instant::now(), [false; HOSTS]);
    for (at, begins, fault) in changes {
        sleep_until(began + at).await;
        for (host, process) in processes.iter_mut().enumerate().filter(|(host, _)| !killed[*host]) {
            assert!(process.is_running(), "the {} on host {host} has exited by itself", role(host));
        }
        let now = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        println!("{now} {} the {}: {fault:?}", if begins { "harming" } else { "healing" }, role(fault.host));
        let process = &mut processes[fault.host];
        killed[fault.host] = begins && matches!(fault.kind, Kind::Kill);
        match (&fault.kind, begins) {
            (Kind::Kill, true) => process.kill(),
            (Kind::Kill, false) => process.restart(),
            (Kind::Freeze, true) => process.freeze(),
            (Kind::Freeze, false) => process.thaw(),
            (Kind::Partition { from, one_way }, _) => {
                let change = if begins { Network::cut } else { Network::mend };
                for &other in from {
                    change(network, other, fault.host);
                    if !one_way {
                        change(network, fault.host, other);
                    }
                }
            }
        }
    }
}
