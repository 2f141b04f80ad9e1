//! Takes the quotas that a goal's attempts need, and settles them when the attempts end.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::FuturesUnordered;
use muster_agent::{AttemptKey, Input, NodeId, Quota};
use muster_proto::{AttemptFailed, Charge, Claimed, Decided, Entry, Finished, Held, event::Kind};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::Owner;
use crate::quotas::Ticket;

/// A goal has at most this many attempts in line for a quota, so a large one cannot crowd out the rest.
const WINDOW: usize = 16;
/// A request has arrived this long after its attempt was claimed. Were it counted to its end, a limit on requests
/// would become one on concurrent calls.
const ARRIVAL: Duration = Duration::from_secs(1);

pub(super) enum Admission {
    Granted { node: NodeId, quotas: Vec<Quota>, tickets: Vec<Ticket> },
    Arrived(AttemptKey),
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
                Kind::Claimed(Claimed { node, attempt, .. }) => {
                    if self.in_use.get(&node).is_some_and(|tickets| tickets.iter().any(Ticket::counts_requests)) {
                        let arrived = move |()| Some(Admission::Arrived(AttemptKey { node, attempt }));
                        self.pending.push(Box::pin(sleep(ARRIVAL).map(arrived)));
                    }
                    continue;
                }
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
            Some(Admission::Granted { node, quotas, tickets })
        }));
    }

    pub(super) async fn on_admitted(&mut self, admission: Option<Admission>) {
        match admission.filter(|_| self.is_working()) {
            Some(Admission::Granted { node, quotas, tickets }) => self.use_tickets(node, quotas, tickets).await,
            Some(Admission::Arrived(key)) if self.goal.as_ref().is_ok_and(|goal| goal.attempt(key).is_some()) => {
                let Some(tickets) = self.admissions.in_use.get_mut(&key.node) else { return };
                tickets.extract_if(.., |ticket| ticket.counts_requests()).for_each(|t| t.settle(&Charge::default()));
            }
            Some(Admission::Arrived(_)) | None => {}
        }
    }

    async fn use_tickets(&mut self, node: NodeId, quotas: Vec<Quota>, mut tickets: Vec<Ticket>) {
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
