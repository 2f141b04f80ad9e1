//! Takes the quotas that a goal's attempts need, and settles them when the attempts end.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use muster_agent::{Input, NodeId, Quota};
use muster_proto::{AttemptFailed, Decided, Entry, Finished, Held, event::Kind};
use tokio::sync::Semaphore;

use super::Owner;
use crate::quotas::Ticket;

/// A goal has at most this many attempts in line for a quota, so a large one cannot crowd out the rest.
const WINDOW: usize = 16;

pub(super) struct Admission {
    node: NodeId,
    quotas: Vec<Quota>,
    tickets: Vec<Ticket>,
}

#[derive(Default)]
pub(super) struct Admissions {
    #[allow(clippy::type_complexity)]
    pub(super) pending: FuturesUnordered<Pin<Box<dyn Future<Output = Option<Admission>> + Send + Sync>>>,
    lines: BTreeMap<String, Arc<Semaphore>>,
    in_use: BTreeMap<NodeId, Vec<Ticket>>,
}

impl Admissions {
    pub(super) fn settle(&mut self, entry: &Entry) {
        for event in entry.events.iter().filter_map(|event| event.kind.as_ref()) {
            let (node, charged) = match *event {
                Kind::Decided(Decided { node, charged, .. })
                | Kind::AttemptFailed(AttemptFailed { node, charged, .. }) => (node, charged.unwrap_or_default()),
                Kind::Finished(Finished { node, .. }) | Kind::Held(Held { node, .. }) => (node, Default::default()),
                Kind::Ended(_) => {
                    self.pending.clear();
                    continue;
                }
                _ => continue,
            };
            self.in_use.remove(&node).into_iter().flatten().for_each(|ticket| ticket.settle(&charged));
        }
    }
}

impl Owner {
    pub(super) fn seek_admission(&mut self, node: NodeId, quotas: Vec<Quota>) {
        let Some(last) = quotas.last().filter(|_| self.is_working()) else { return };
        let line =
            self.admissions.lines.entry(last.key.clone()).or_insert_with(|| Semaphore::new(WINDOW).into()).clone();
        let ledgers: Vec<_> = quotas.iter().map(|quota| self.tenure.ledger(quota)).collect();
        self.admissions.pending.push(Box::pin(async move {
            let (_place, mut tickets) = (line.acquire().await, Vec::new());
            for (ledger, quota) in ledgers.iter().zip(&quotas) {
                tickets.push(ledger.take(quota.clone()).await?);
            }
            Some(Admission { node, quotas, tickets })
        }));
    }

    pub(super) async fn on_admitted(&mut self, admission: Option<Admission>) {
        let Some(Admission { node, quotas, mut tickets }) = admission.filter(|_| self.is_working()) else { return };
        let Ok(step) = self.decide(|goal, context| Ok(goal.handle(Input::Admitted { node, quotas }, context)?)) else {
            return;
        };
        let mut events = step.entry.events.iter();
        if events.any(|event| matches!(&event.kind, Some(Kind::Scheduled(scheduled)) if scheduled.node == node)) {
            tickets.iter_mut().for_each(Ticket::put_to_use);
            self.admissions.in_use.insert(node, tickets);
        }
        self.commit(step, Vec::new()).await;
    }

    /// Counts the attempts that a former owner left.
    pub(super) fn take_up_quotas(&mut self) {
        let Ok(goal) = &self.goal else { return };
        for node in goal.attempts().map(|attempt| attempt.key.node) {
            let quotas = goal.quotas_in_use(node, &self.tenure.node.catalog.current());
            let tickets: Vec<_> = quotas.into_iter().map(|quota| self.tenure.ledger(&quota).count(quota)).collect();
            self.admissions.in_use.extend((!tickets.is_empty()).then_some((node, tickets)));
        }
    }
}
