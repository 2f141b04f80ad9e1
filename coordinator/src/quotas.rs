//! Keeps the cluster's count of each rate limit and daily cap.
//!
//! A quota has one tally in NATS, with a share for each coordinator. An attempt is admitted only after a guarded write
//! has added it there, and counts until a whole window after it is settled. So no window, wherever a provider
//! draws it, holds more than the capacity.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use muster_agent::Quota;
use muster_bus::{Backoff, Bus, StoreError, TallyVersion};
use muster_proto::{Charge, Share, Spent};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use crate::lock;
use crate::tenure::Tenure;

/// What is spent is kept in this many steps of a window, so that a tally stays small at any rate.
const STEPS_A_WINDOW: u64 = 200;
/// The calls of a goal that changes hands may still run. By then their new owner has counted them.
const TAKEOVER_MS: u64 = 10_000;
/// Notices of a change can be lost.
const LOOK_AGAIN_MS: u64 = 1000;

#[derive(Default)]
pub(crate) struct Quotas(Mutex<BTreeMap<String, Arc<Ledger>>>);

/// This coordinator's side of one quota.
pub(crate) struct Ledger {
    bus: Bus,
    window_ms: u64,
    book: Mutex<Book>,
    changed: Notify,
}

#[derive(Default)]
struct Book {
    share: Share,
    waiting: VecDeque<Waiter>,
}

struct Waiter {
    quota: Quota,
    since_ms: u64,
    grant: oneshot::Sender<Ticket>,
}

/// An amount that is held until this is dropped.
pub(crate) struct Ticket {
    ledger: Arc<Ledger>,
    quota: Quota,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Unused,
    InUse,
    Settled { used: u64 },
}

impl Ticket {
    /// From now on it counts in full, unless it is settled for less.
    pub(crate) fn put_to_use(&mut self) {
        self.stage = Stage::InUse;
    }

    pub(crate) fn counts_requests(&self) -> bool {
        self.quota.counts_requests()
    }

    pub(crate) fn settle(mut self, charged: &Charge) {
        self.stage = Stage::Settled { used: self.quota.used(charged) };
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Ledger { bus, window_ms, book, changed } = &*self.ledger;
        let share = &mut lock(book).share;
        share.held -= self.quota.amount;
        match self.stage {
            Stage::Unused => {}
            Stage::InUse => spend(share, self.quota.amount, bus.now_ms(), window_ms + TAKEOVER_MS),
            Stage::Settled { used } => spend(share, used, bus.now_ms(), *window_ms),
        }
        changed.notify_one();
    }
}

fn spend(share: &mut Share, amount: u64, now_ms: u64, window_ms: u64) {
    if amount > 0 && window_ms > 0 {
        let until_ms = (now_ms + window_ms).next_multiple_of((window_ms / STEPS_A_WINDOW).max(1));
        match share.spent.binary_search_by_key(&until_ms, |spent| spent.until_ms) {
            Ok(place) => share.spent[place].amount = share.spent[place].amount.saturating_add(amount),
            Err(place) => share.spent.insert(place, Spent { until_ms, amount }),
        }
    }
}

fn taken(share: &Share) -> u64 {
    share.spent.iter().fold(share.held, |sum, spent| sum.saturating_add(spent.amount))
}

/// Without what no longer counts, in a fixed order.
fn tidy(mut shares: Vec<Share>, now_ms: u64) -> Vec<Share> {
    shares.iter_mut().for_each(|share| share.spent.retain(|spent| spent.until_ms > now_ms));
    shares.retain(|share| taken(share) > 0 || share.waiting_since_ms.is_some());
    shares.sort_by(|a, b| a.member.cmp(&b.member));
    shares
}

impl Tenure {
    pub(crate) fn ledger(self: &Arc<Self>, quota: &Quota) -> Arc<Ledger> {
        let mut ledgers = lock(&self.quotas.0);
        let open = || {
            let book = Book { share: Share { member: self.member.clone(), ..Share::default() }, ..Book::default() };
            let (bus, window_ms) = (self.node.bus.clone(), quota.window_ms);
            let ledger = Arc::new(Ledger { bus, window_ms, book: Mutex::new(book), changed: Notify::new() });
            self.spawn(ledger.clone().keep(self.clone(), quota.key.clone()));
            ledger
        };
        ledgers.entry(quota.key.clone()).or_insert_with(open).clone()
    }
}

impl Ledger {
    /// First come, first served, across the cluster.
    pub(crate) async fn take(&self, quota: Quota) -> Option<Ticket> {
        let (grant, granted) = oneshot::channel();
        lock(&self.book).waiting.push_back(Waiter { quota, since_ms: self.bus.now_ms(), grant });
        self.changed.notify_one();
        granted.await.ok()
    }

    /// For an attempt that is under way already, whether there is room or not.
    pub(crate) fn count(self: Arc<Self>, quota: Quota) -> Ticket {
        lock(&self.book).share.held += quota.amount;
        self.changed.notify_one();
        Ticket { ledger: self, quota, stage: Stage::InUse }
    }

    async fn keep(self: Arc<Self>, tenure: Arc<Tenure>, key: String) {
        let mut backoff = Backoff::default();
        let mut notices = loop {
            match self.bus.watch_tally(&key, tenure.member.clone()).await {
                Ok(notices) => break notices,
                Err(_) => backoff.wait().await,
            }
        };
        let mut known = None;
        loop {
            let mut backoff = Backoff::default();
            let version = loop {
                match self.balance(&tenure, &key, known.take()).await {
                    Ok(version) => break version,
                    Err(_) => backoff.wait().await,
                }
            };
            let (now_ms, is_wanted) = (self.bus.now_ms(), !lock(&self.book).waiting.is_empty());
            let expiries = version.tally.shares.iter().flat_map(|share| &share.spent).map(|spent| spent.until_ms);
            let next_ms = expiries.filter(|&at_ms| at_ms > now_ms).fold(now_ms + LOOK_AGAIN_MS, u64::min);
            known = Some(version);
            loop {
                tokio::select! {
                    biased;
                    Some(()) = notices.next() => known = None,
                    () = self.changed.notified() => break,
                    () = sleep(Duration::from_millis(next_ms - now_ms)), if is_wanted => known = None,
                }
                if is_wanted {
                    break;
                }
            }
        }
    }

    /// Stores our share, with as many waiters as fit, and then lets those go.
    async fn balance(
        self: &Arc<Self>,
        tenure: &Tenure,
        key: &str,
        known: Option<TallyVersion>,
    ) -> Result<TallyVersion, StoreError> {
        let mut version = match known {
            Some(version) => version,
            None => self.bus.read_tally(key).await?,
        };
        let now_ms = self.bus.now_ms();
        let stored = tidy(version.tally.shares.clone(), now_ms);
        let mut shares = self.others(&stored, tenure, now_ms);
        let (admitted, ours) = lock(&self.book).admit(&shares, now_ms);
        shares.push(ours);
        let shares = tidy(shares, now_ms);
        if shares != stored || !admitted.is_empty() {
            version.tally.shares = shares;
            match self.bus.replace_tally(key, version.sequence, version.tally, &tenure.member).await {
                Ok(written) => version = written,
                Err(fault) => {
                    lock(&self.book).put_back(admitted);
                    return Err(fault);
                }
            }
        }
        for Waiter { quota, grant, .. } in admitted {
            let _ = grant.send(Ticket { ledger: self.clone(), quota, stage: Stage::Unused });
        }
        Ok(version)
    }

    /// Nobody will settle what a departed coordinator held, so it counts as spent. The share keeps its name: if its
    /// coordinator is there after all, it replaces the share, and nothing counts twice.
    fn others(&self, stored: &[Share], tenure: &Tenure, now_ms: u64) -> Vec<Share> {
        let members = lock(&tenure.node.seat.members).clone();
        let mut others: Vec<Share> = stored.iter().filter(|share| share.member != tenure.member).cloned().collect();
        for departed in others.iter_mut().filter(|share| !members.contains(&share.member)) {
            let held = std::mem::take(&mut departed.held);
            spend(departed, held, now_ms, self.window_ms + TAKEOVER_MS);
            departed.waiting_since_ms = None;
        }
        others
    }
}

impl Book {
    /// Gives the waiters that fit, and our share with them in it.
    fn admit(&mut self, others: &[Share], now_ms: u64) -> (Vec<Waiter>, Share) {
        self.share.spent.retain(|spent| spent.until_ms > now_ms);
        let mut total = others.iter().map(taken).fold(taken(&self.share), u64::saturating_add);
        let longest_elsewhere = others.iter().filter_map(|share| share.waiting_since_ms).min().unwrap_or(u64::MAX);
        let mut admitted = Vec::new();
        while let Some(next) = self.waiting.pop_front_if(|next| {
            let fits = total.saturating_add(next.quota.amount) <= next.quota.capacity;
            next.grant.is_closed() || (fits && next.since_ms <= longest_elsewhere)
        }) {
            if !next.grant.is_closed() {
                total += next.quota.amount;
                self.share.held += next.quota.amount;
                admitted.push(next);
            }
        }
        self.share.waiting_since_ms = self.waiting.front().map(|next| next.since_ms);
        (admitted, self.share.clone())
    }

    fn put_back(&mut self, admitted: Vec<Waiter>) {
        for waiter in admitted.into_iter().rev() {
            self.share.held -= waiter.quota.amount;
            self.waiting.push_front(waiter);
        }
    }
}
