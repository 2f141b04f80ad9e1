//! Rebuilds a goal from its own subject and from what predecessors' logs hold beyond that.

use muster_agent::{Goal, Input};
use muster_bus::{Backoff, StoreError};
use muster_proto::{Entry, Record};
use prost::Message;

use super::{Owner, Page};
use crate::listing::Sight;
use crate::lock;
use crate::protocol::{Fault, FaultKind};

impl Owner {
    /// Waits out any outage. A goal that cannot be read is left as it is, and answers with why.
    pub(super) async fn load(&mut self, mut inherited: Vec<Record>) {
        if inherited.iter().any(|record| record.deletion) {
            return self.erase().await;
        }
        inherited.sort_by_key(|record| record.index);
        inherited.dedup_by_key(|record| record.index);
        let (tenure, mut backoff) = (self.tenure.clone(), Backoff::default());
        for tries in 1.. {
            let _turn = tenure.loads.acquire().await;
            match self.try_load(&inherited).await {
                Ok(()) => return,
                // A replica that is behind can make a goal look damaged for a moment.
                Err(fault @ StoreError::Unreadable(_)) if tries >= 4 => {
                    tracing::error!(goal = self.id, "the goal is set aside, since it cannot be read: {fault}");
                    *lock(&self.sight) = Sight::AsListed;
                    return self.goal = Err(fault.into());
                }
                Err(_) => backoff.wait().await,
            }
        }
    }

    async fn try_load(&mut self, inherited: &[Record]) -> Result<(), StoreError> {
        let node = self.tenure.node.clone();
        let mut journal = node.bus.read_journal(&self.id).await?;
        if !self.current && !inherited.is_empty() {
            node.bus.confirm_journal(&self.id, &mut journal.position).await?;
            self.current = true;
        }
        self.copier.position = journal.position;
        if journal.position.deleted {
            self.goal = Err(self.deleted());
            return Ok(());
        }
        let uncopied = inherited.iter().filter(|record| record.index >= journal.position.entries);
        let (mut entries, mut pages) = (Vec::new(), Vec::new());
        for record in journal.records.iter().chain(uncopied.clone()) {
            if record.index as usize != entries.len() {
                return Err(StoreError::Unreadable(format!("entry {} of its journal is missing", entries.len())));
            }
            let encoded = node.bus.entry_of(&self.id, record).await?;
            let damaged = |fault| StoreError::Unreadable(format!("entry {} is damaged: {fault}", record.index));
            let entry = Entry::decode(encoded.clone()).map_err(damaged)?;
            Page::push(&mut pages, encoded, &entry);
            entries.push(entry);
        }
        if let Some(first) = entries.first() {
            let pinned = node.catalog.get(Goal::definitions_named(first).unwrap_or_default()).await?;
            let goal = Goal::replay(self.id.clone(), pinned, &entries)
                .map_err(|fault| StoreError::Unreadable(fault.to_string()))?;
            (self.goal, self.pages) = (Ok(Box::new(goal)), pages);
            uncopied.for_each(|record| self.copier.add(record.clone()));
            self.observe_loaded(inherited.first().map(|record| record.index as usize));
        }
        Ok(())
    }

    pub(super) fn deleted(&self) -> Fault {
        FaultKind::Deleted.because(format!("The goal `{}` was deleted.", self.id))
    }

    pub(super) fn lacks_goal(&self, kind: FaultKind) -> bool {
        self.goal.as_ref().is_err_and(|fault| fault.kind == kind)
    }

    /// Takes up the goal's work. It comes before any change. If `for_caller`, even the goal's absence is made sure.
    pub(super) async fn adopt(&mut self, for_caller: bool) {
        if self.adopted {
            return;
        }
        // An alarm is cleared on the strength of this read, so that too must be sure.
        let must_be_sure = |owner: &Self| {
            owner.goal.is_ok()
                || (owner.lacks_goal(FaultKind::NotFound) && (for_caller || owner.copier.alarm.is_some()))
        };
        let mut backoff = Backoff::default();
        while !self.current && must_be_sure(self) {
            match Box::pin(self.tenure.node.bus.confirm_journal(&self.id, &mut self.copier.position)).await {
                Ok(()) => self.current = true,
                Err(StoreError::Conflict) => Box::pin(self.load(Vec::new())).await,
                Err(_) => backoff.wait().await,
            }
        }
        if self.lacks_goal(FaultKind::Deleted) && (self.copier.alarm.is_some() || self.copier.indebted) {
            // A stale owner left something behind after the deletion.
            Box::pin(self.erase()).await;
        } else if let Ok(goal) = &self.goal {
            lock(&self.sight).update(goal);
            self.adopted = true;
            if self.is_working() {
                self.take_up_attempts();
                self.take_up_quotas();
                Box::pin(self.feed(Input::Adopt)).await;
            }
        } else if self.lacks_goal(FaultKind::NotFound)
            && let Some(alarm) = self.copier.alarm.take()
        {
            let _ = Box::pin(self.tenure.node.bus.clear_alarm(&self.id, alarm)).await;
        }
    }
}
