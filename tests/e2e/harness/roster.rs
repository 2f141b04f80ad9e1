//! Which coordinator holds which goals. Coordinators are numbered in the order in which they joined.

use std::sync::Arc;

use muster_bus::subjects::{PARTITIONS, partition_of};
use muster_bus::{Bus, NatsOptions};
use muster_proto::Roster;

use super::{Cluster, eventually};

impl Cluster {
    /// Waits until `members` coordinators hold even shares, and nothing is left to copy from former ones.
    pub(crate) async fn balanced(&self, members: usize) -> Roster {
        let options = NatsOptions { urls: self.nats.url(), namespace: "muster".into(), ..NatsOptions::default() };
        let nats = eventually("NATS", async || muster_bus::Nats::connect(&options).await.ok()).await;
        let bus = Bus::new(Arc::new(nats)).await.unwrap();
        let is_balanced = |roster: &Roster| {
            let share = |member: &String| roster.leases.iter().filter(|lease| lease.owner == *member).count();
            roster.members.len() == members
                && roster.members.iter().all(|member| share(member).abs_diff(PARTITIONS / members) <= 1)
                && roster.leases.iter().all(|lease| lease.predecessors.is_empty())
        };
        let what = format!("{members} coordinators with even shares");
        eventually(&what, async || Some(bus.read_roster().await.ok()?.roster).filter(is_balanced)).await
    }

    /// Ids that start with `prefix`, of goals that this coordinator owns while all of them run.
    pub(crate) async fn ids_owned_by(&self, coordinator: usize, prefix: &str) -> impl Iterator<Item = String> + use<> {
        let (roster, prefix) = (self.balanced(self.coordinators.len()).await, prefix.to_owned());
        let ids = (0..).map(move |number| format!("{prefix}{number}"));
        ids.filter(move |id| roster.leases[partition_of(id)].owner == roster.members[coordinator])
    }
}
