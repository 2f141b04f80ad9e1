//! Keeps a tenure in step with the roster: joins, takes over from the dead, and hands over to the living.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use muster_bus::subjects::{self, PARTITIONS, partition_of};
use muster_bus::{Backoff, RosterVersion, StoreError};
use muster_proto::Roster;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::owner::Inheritance;
use crate::tenure::Tenure;
use crate::{inbound, leases, liveness};

const ROSTER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The end of something that a member does in the background.
enum Finished {
    Gone(String),
    Closed(Vec<usize>),
}

enum Standing {
    Serving(CancellationToken),
    /// Its goals are being copied.
    Closing(CancellationToken),
    /// The roster is yet to be told.
    Closed,
}

struct Member {
    tenure: Arc<Tenure>,
    roster: RosterVersion,
    /// A tenure joins once: an evicted one has lost its log, and a join whose acknowledgement was lost may have been.
    tried_joining: bool,
    /// Whether a change of ours to this version of the roster may yet land.
    change_in_doubt: bool,
    partitions: BTreeMap<usize, Standing>,
    watched: BTreeMap<String, CancellationToken>,
    gone: BTreeSet<String>,
    background: FuturesUnordered<BoxFuture<'static, Option<Finished>>>,
}

/// Returns when the member has left the roster, by its own wish or another's.
pub(crate) async fn keep(tenure: Arc<Tenure>) {
    let (node, bus) = (tenure.node.clone(), tenure.node.bus.clone());
    let mut member = Member {
        tenure,
        roster: RosterVersion::default(),
        tried_joining: false,
        change_in_doubt: false,
        partitions: BTreeMap::new(),
        watched: BTreeMap::new(),
        gone: BTreeSet::new(),
        background: FuturesUnordered::new(),
    };
    let mut backoff = Backoff::default();
    loop {
        let (announced, was_leaving) = (bus.roster_announced(), node.leaving.is_cancelled());
        match member.reconcile(was_leaving).await {
            Ok(true) => backoff = Backoff::default(),
            Ok(false) => return,
            Err(fault) => {
                if let StoreError::Unreadable(fault) = fault {
                    tracing::error!("cannot take up goals: {fault}");
                    sleep(ROSTER_CHECK_INTERVAL).await;
                }
                backoff.wait().await;
                continue;
            }
        }
        tokio::select! {
            biased;
            Some(finished) = member.background.next() => member.note(finished),
            () = announced => {}
            () = node.leaving.cancelled(), if !was_leaving => {}
            () = sleep(ROSTER_CHECK_INTERVAL) => {}
        }
    }
}

impl Member {
    fn note(&mut self, finished: Option<Finished>) {
        match finished {
            Some(Finished::Gone(member)) => {
                self.watched.remove(&member);
                self.gone.insert(member);
            }
            Some(Finished::Closed(partitions)) => {
                for partition in partitions {
                    if let Some(Standing::Closing(subscriptions)) = self.partitions.insert(partition, Standing::Closed)
                    {
                        subscriptions.cancel();
                    }
                }
            }
            None => {}
        }
    }

    /// False once we are no member any more.
    async fn reconcile(&mut self, leaving: bool) -> Result<bool, StoreError> {
        let (tenure, asked) = (self.tenure.clone(), Instant::now());
        let (bus, me) = (&tenure.node.bus, tenure.member.as_str());
        let seen = bus.read_roster().await?;
        if seen.sequence < self.roster.sequence {
            return Err(StoreError::Unavailable("a replica is behind".to_owned()));
        }
        self.move_on_to(seen).await;
        if self.change_in_doubt {
            // Otherwise we might serve a partition again, and then have our release of it land.
            self.replace(self.roster.roster.clone()).await?;
        }
        if !self.is_member() {
            if std::mem::replace(&mut self.tried_joining, true) || leaving {
                return Ok(false);
            }
            self.change(|roster| leases::join(roster, me)).await?;
        }
        tenure.confirm(asked);
        tenure.node.publish(&tenure, &self.roster.roster.members);
        // A member that has just written is alive, and is watched anew.
        while let Some(member) = self.gone.pop_first() {
            if self.roster.roster.members.contains(&member) && bus.fence_log(&member).await.is_ok() {
                self.gone.insert(member.clone());
                self.change(|roster| leases::evict(roster, &member)).await?;
                tracing::info!("the coordinator {member} is gone, and its goals move on");
            }
        }
        self.watch_others();
        self.give_up_partitions(leaving).await?;
        if !leaving {
            self.take_up_partitions().await?;
            self.close_surplus(false);
        }
        Ok(self.is_member())
    }

    fn is_member(&self) -> bool {
        self.roster.roster.members.contains(&self.tenure.member)
    }

    async fn change(&mut self, change: impl FnOnce(&mut Roster)) -> Result<(), StoreError> {
        let mut roster = self.roster.roster.clone();
        change(&mut roster);
        if roster == self.roster.roster { Ok(()) } else { self.replace(roster).await }
    }

    async fn replace(&mut self, roster: Roster) -> Result<(), StoreError> {
        self.change_in_doubt = true;
        let after = self.tenure.node.bus.replace_roster(self.roster.sequence, roster).await?;
        self.move_on_to(after).await;
        Ok(())
    }

    /// Every member deletes the logs that have gone out of use, in case the one that freed them dies first.
    async fn move_on_to(&mut self, version: RosterVersion) {
        self.change_in_doubt &= version.sequence == self.roster.sequence;
        let before = std::mem::replace(&mut self.roster, version);
        let in_use: BTreeSet<&String> = leases::logs_in_use(&self.roster.roster).collect();
        for log in leases::logs_in_use(&before.roster).collect::<BTreeSet<_>>().difference(&in_use) {
            let mut backoff = Backoff::default();
            while self.tenure.node.bus.delete_log(log).await.is_err() {
                backoff.wait().await;
            }
        }
    }

    fn watch_others(&mut self) {
        let members = &self.roster.roster.members;
        self.watched.extract_if(.., |member, _| !members.contains(member)).for_each(|(_, watch)| watch.cancel());
        for member in members.iter().filter(|member| **member != self.tenure.member) {
            self.watched.entry(member.clone()).or_insert_with(|| {
                let (watch, bus, member) = (CancellationToken::new(), self.tenure.node.bus.clone(), member.clone());
                let gone = async move {
                    liveness::until_gone(&bus, &subjects::coordinator(&member)).await;
                    Finished::Gone(member)
                };
                self.background.push(watch.clone().run_until_cancelled_owned(gone).boxed());
                watch
            });
        }
    }

    fn leased(&self) -> impl Iterator<Item = usize> {
        (0..PARTITIONS).filter(|&partition| self.roster.roster.leases[partition].owner == self.tenure.member)
    }

    /// Reads what fenced predecessors left uncopied, and serves from there at once. It is copied in the background.
    async fn take_up_partitions(&mut self) -> Result<(), StoreError> {
        let gained: Vec<usize> = self.leased().filter(|partition| !self.partitions.contains_key(partition)).collect();
        if gained.is_empty() {
            return Ok(());
        }
        let (bus, leases) = (&self.tenure.node.bus, &self.roster.roster.leases);
        let mut tails = BTreeMap::<String, Inheritance>::new();
        for predecessor in gained.iter().flat_map(|&partition| &leases[partition].predecessors).collect::<BTreeSet<_>>()
        {
            for mut record in bus.read_fenced_log(predecessor).await? {
                let partition = partition_of(&record.goal);
                if gained.contains(&partition) && leases[partition].predecessors.contains(predecessor) {
                    tails.entry(std::mem::take(&mut record.goal)).or_default().records.push(record);
                }
            }
        }
        // After the logs: whatever was trimmed from them had its alarm set first.
        let alarms = bus.alarms().await?;
        let mut inboxes = Vec::new();
        for &partition in &gained {
            inboxes.push((partition, inbound::subscribe(bus, partition).await?));
        }
        self.tenure.goals.open(&self.tenure, &gained, tails, alarms);
        for (partition, inbox) in inboxes {
            let subscriptions = CancellationToken::new();
            let serving = subscriptions.clone().run_until_cancelled_owned(inbound::serve(self.tenure.clone(), inbox));
            self.tenure.spawn(serving.map(drop));
            self.partitions.insert(partition, Standing::Serving(subscriptions));
        }
        bus.announce_roster();
        Ok(())
    }

    fn close_surplus(&mut self, leaving: bool) {
        let fair = leases::fair_owners(&self.roster.roster);
        let mut surplus = Vec::new();
        for (&partition, standing) in &mut self.partitions {
            if let Standing::Serving(subscriptions) = standing
                && (leaving || fair[partition] != Some(&self.tenure.member))
            {
                *standing = Standing::Closing(subscriptions.clone());
                surplus.push(partition);
            }
        }
        if !surplus.is_empty() {
            let tenure = self.tenure.clone();
            self.background.push(Box::pin(async move {
                tenure.goals.close(&surplus).await;
                Some(Finished::Closed(surplus))
            }));
        }
    }

    /// Tells the roster which predecessors' logs we no longer need, and which partitions we no longer hold.
    async fn give_up_partitions(&mut self, leaving: bool) -> Result<(), StoreError> {
        if leaving {
            self.close_surplus(true);
        }
        let tenure = self.tenure.clone();
        let copied: Vec<usize> =
            self.partitions.keys().copied().filter(|&partition| !tenure.goals.has_debts(partition)).collect();
        let is_closed =
            |partition: &usize| self.partitions.get(partition).map_or(leaving, |s| matches!(s, Standing::Closed));
        let closed: Vec<usize> = (0..PARTITIONS).filter(is_closed).collect();
        let done = leaving && closed.len() == PARTITIONS;
        let released = if leaving && !done { &[][..] } else { &closed };
        // Forgotten first: if the acknowledgement is lost, a partition may go elsewhere and come back changed.
        self.partitions.retain(|partition, _| !released.contains(partition));
        self.change(|roster| {
            leases::forget_predecessors(roster, &tenure.member, &copied);
            leases::release(roster, &tenure.member, released, done);
        })
        .await
    }
}
