//! Which partitions a tenure serves, which of their goals are loaded, and when the others must be woken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_bus::Alarm;
use muster_bus::subjects::{PARTITIONS, partition_of};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use crate::listing::Sight;
use crate::lock;
use crate::owner::{self, Inheritance, Mail};
use crate::tenure::Tenure;

/// The wall clock can jump, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(crate) struct Resident {
    mailbox: mpsc::UnboundedSender<Mail>,
    pub(crate) sight: Arc<Mutex<Sight>>,
}

#[derive(Default)]
struct Partition {
    open: bool,
    residents: BTreeMap<String, Resident>,
    /// Of goals that are not loaded. Each is also in `State::due`.
    alarms: BTreeMap<String, Alarm>,
    /// Goals with entries from a predecessor's log that are not yet copied.
    debts: usize,
}

struct State {
    partitions: Vec<Partition>,
    due: BTreeSet<(u64, String)>,
    residents: usize,
}

pub(crate) struct Registry {
    state: Mutex<State>,
    alarm_set: Notify,
    resident_left: Notify,
}

impl Default for Registry {
    fn default() -> Self {
        let state = State {
            partitions: (0..PARTITIONS).map(|_| Partition::default()).collect(),
            due: BTreeSet::new(),
            residents: 0,
        };
        Self { state: Mutex::new(state), alarm_set: Notify::new(), resident_left: Notify::new() }
    }
}

impl State {
    fn set_alarm(&mut self, goal: String, alarm: Alarm) {
        self.due.insert((alarm.at_ms, goal.clone()));
        self.partitions[partition_of(&goal)].alarms.insert(goal, alarm);
    }

    fn admit(&mut self, tenure: &Arc<Tenure>, goal: &str, mut inheritance: Inheritance, first: Mail) {
        let partition = &mut self.partitions[partition_of(goal)];
        inheritance.alarm = partition.alarms.remove(goal);
        if let Some(alarm) = inheritance.alarm {
            self.due.remove(&(alarm.at_ms, goal.to_owned()));
        }
        let inherited = !inheritance.records.is_empty();
        partition.debts += usize::from(inherited);
        let sight = Arc::new(Mutex::new(if inherited { Sight::Unread } else { Sight::AsListed }));
        let (mailbox, mail) = mpsc::unbounded_channel();
        let _ = mailbox.send(first);
        partition.residents.insert(goal.to_owned(), Resident { mailbox, sight: sight.clone() });
        self.residents += 1;
        let owning = owner::own(tenure.clone(), goal.to_owned(), inheritance, mail, sight);
        tenure.spawn(muster_telemetry::Scope::new(goal, None).around(owning));
    }
}

impl Registry {
    pub(crate) fn serves(&self, partition: usize) -> bool {
        lock(&self.state).partitions[partition].open
    }

    pub(crate) fn residents(&self) -> usize {
        lock(&self.state).residents
    }

    pub(crate) fn has_debts(&self, partition: usize) -> bool {
        lock(&self.state).partitions[partition].debts > 0
    }

    pub(crate) fn settle_debt(&self, goal: &str) {
        lock(&self.state).partitions[partition_of(goal)].debts -= 1;
    }

    /// Loads the goal if need be. If its partition is not served, the mail is dropped, and its sender asks again.
    /// `is_new` says that the id was made up just now, so that nothing is stored under it.
    pub(crate) fn deliver(&self, tenure: &Arc<Tenure>, goal: &str, mail: Mail, is_new: bool) {
        let mut state = lock(&self.state);
        let partition = &state.partitions[partition_of(goal)];
        match partition.residents.get(goal) {
            _ if !partition.open => {}
            Some(resident) => drop(resident.mailbox.send(mail)),
            None => state.admit(tenure, goal, Inheritance { is_new, ..Inheritance::default() }, mail),
        }
    }

    /// Begins to serve partitions, given what predecessors' logs hold of them and the alarms of all goals.
    pub(crate) fn open(
        &self,
        tenure: &Arc<Tenure>,
        partitions: &[usize],
        tails: BTreeMap<String, Inheritance>,
        alarms: BTreeMap<String, Alarm>,
    ) {
        let mut state = lock(&self.state);
        partitions
            .iter()
            .for_each(|&partition| state.partitions[partition] = Partition { open: true, ..Partition::default() });
        for (goal, alarm) in alarms.into_iter().filter(|(goal, _)| partitions.contains(&partition_of(goal))) {
            state.set_alarm(goal, alarm);
        }
        for (goal, inheritance) in tails {
            state.admit(tenure, &goal, inheritance, Mail::Wake);
        }
        self.alarm_set.notify_one();
    }

    /// Stops serving partitions, and returns once all that was committed for them is copied.
    pub(crate) async fn close(&self, partitions: &[usize]) {
        for &partition in partitions {
            let state = &mut *lock(&self.state);
            let partition = &mut state.partitions[partition];
            partition.open = false;
            partition.residents.values().for_each(|resident| drop(resident.mailbox.send(Mail::HandOver)));
            for (goal, alarm) in std::mem::take(&mut partition.alarms) {
                state.due.remove(&(alarm.at_ms, goal));
            }
        }
        loop {
            let left = self.resident_left.notified();
            if partitions.iter().all(|&partition| lock(&self.state).partitions[partition].residents.is_empty()) {
                return;
            }
            left.await;
        }
    }

    /// Unloads a goal, unless mail has come for it. Mail is sent under the same lock, so none is missed.
    pub(crate) fn retire(&self, goal: &str, mail: &mpsc::UnboundedReceiver<Mail>, alarm: Option<Alarm>) -> bool {
        let mut state = lock(&self.state);
        if !mail.is_empty() {
            return false;
        }
        let partition = &mut state.partitions[partition_of(goal)];
        partition.residents.remove(goal);
        match (partition.open, alarm) {
            (true, Some(alarm)) => {
                state.set_alarm(goal.to_owned(), alarm);
                self.alarm_set.notify_one();
            }
            (true, None) => {}
            (false, _) => self.resident_left.notify_waiters(),
        }
        state.residents -= 1;
        true
    }

    /// Has every loaded goal look at who holds its attempts.
    pub(crate) fn nudge_all(&self) {
        self.each_resident(|_, resident| drop(resident.mailbox.send(Mail::Nudge)));
    }

    pub(crate) fn each_resident(&self, mut visit: impl FnMut(&str, &Resident)) {
        let state = lock(&self.state);
        state
            .partitions
            .iter()
            .flat_map(|partition| &partition.residents)
            .for_each(|(goal, resident)| visit(goal, resident));
    }

    pub(crate) async fn ring_alarms(&self, tenure: &Arc<Tenure>) {
        loop {
            let now_ms = tenure.node.bus.now_ms();
            let next_ms = {
                let mut state = lock(&self.state);
                while let Some((_, goal)) = state.due.first().filter(|(at_ms, _)| *at_ms <= now_ms).cloned() {
                    state.admit(tenure, &goal, Inheritance::default(), Mail::Wake);
                }
                state.due.first().map(|(at_ms, _)| *at_ms)
            };
            match next_ms {
                Some(at_ms) => drop(
                    timeout(Duration::from_millis(at_ms - now_ms).min(LONGEST_SLEEP), self.alarm_set.notified()).await,
                ),
                None => self.alarm_set.notified().await,
            }
        }
    }
}
