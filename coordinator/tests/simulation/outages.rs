//! Spans of time that no test could wait out: an outage of an hour, and a quota over many minutes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use muster_agent::Definitions;
use muster_proto::FailureKind;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Cluster;
use crate::network::Network;
use crate::people::Person;
use crate::project::{DEFINITIONS, RATED};

const HOUR: Duration = Duration::from_secs(3600);
const MINUTE: Duration = Duration::from_secs(60);

/// Pursues goals on two coordinators and two workers. Gives the time of each request to the model, from the start.
fn pursue(definitions: Arc<Definitions>, goals: usize, meanwhile: impl AsyncFnOnce(&Cluster)) -> Vec<Duration> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (cluster, began) = (Cluster::new(Network::new(0, false), definitions), Instant::now());
        [true, true, false, false].into_iter().for_each(|is_coordinator| cluster.supervise(is_coordinator));
        let person =
            |number| tokio::spawn(Person { cluster: cluster.clone(), goal: format!("goal{number}") }.persist());
        let people: Vec<_> = (0..goals).map(person).collect();
        meanwhile(&cluster).await;
        timeout(HOUR, join_all(people)).await.unwrap().into_iter().for_each(Result::unwrap);
        cluster.dismantle();
        let oracle = &cluster.network.state().oracle;
        assert_eq!(oracle.violations, [""; 0]);
        assert!(oracle.goals.len() == goals && oracle.goals.values().all(|goal| !goal.gave_up_on_a_model));
        oracle.model_requests.iter().map(|&at| at - began).collect()
    })
}

#[test]
fn an_outage_of_an_hour_loses_no_goal_and_raises_no_storm() {
    const GOALS: usize = 100;
    let requests = pursue(DEFINITIONS.clone(), GOALS, async |cluster| {
        cluster.network.state().outage = Some(FailureKind::Unavailable);
        sleep(HOUR / 2).await;
        cluster.kill_a_coordinator();
        cluster.network.state().outage = Some(FailureKind::Uncertain);
        sleep(HOUR / 2).await;
        cluster.network.state().outage = None;
    });
    let (during, last) = (requests.iter().filter(|&&at| at < HOUR).count(), *requests.last().unwrap());
    println!("{during} requests for {GOALS} goals in the hour, and the last {:?} after it", last - HOUR);
    assert!(during <= 400 && last - HOUR < 3 * MINUTE);
}

#[test]
fn a_quota_is_nearly_all_used_and_never_passed_while_coordinators_die() {
    const A_MINUTE: usize = 60;
    let mut definitions = Arc::unwrap_or_clone(RATED.clone());
    definitions.models["default"].rate.requests_per_minute = Some(A_MINUTE as u64);
    let requests = pursue(definitions.into(), 100, async |cluster| {
        for _ in 0..2 {
            sleep(2 * MINUTE + Duration::from_secs(3)).await;
            cluster.kill_a_coordinator();
        }
    });
    assert!(requests.windows(A_MINUTE + 1).all(|run| run[A_MINUTE] - run[0] >= MINUTE));
    let in_six_minutes = requests.iter().filter(|&&at| at < requests[0] + 6 * MINUTE).count();
    println!("{in_six_minutes} of {} requests were made", 6 * A_MINUTE);
    assert!(in_six_minutes * 100 >= 85 * 6 * A_MINUTE);
}
