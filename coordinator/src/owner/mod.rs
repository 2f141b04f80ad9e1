//! The owner of one loaded goal: feeds the core, commits each step, and acts only on what is stored.

mod admissions;
mod content;
mod copying;
mod dispatch;
mod loading;
mod metrics;
mod observing;
mod prompts;
mod reports;
mod requests;
mod spans;
mod timeline;

use std::collections::VecDeque;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use muster_agent::{Context, Effect, Goal, Input, Step};
use muster_bus::subjects::Route;
use muster_bus::{Alarm, Backoff, Hold, LARGEST_INLINE_ENTRY, Shelf, sha256};
use muster_proto::{Entry, Record, Report, Ruling, event::Kind};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

pub(crate) use requests::LOCAL_WAIT;

use crate::listing::Sight;
use crate::lock;
use crate::protocol::{Answered, Fault, FaultKind, Request};
use crate::tenure::Tenure;
use admissions::Admissions;
use copying::{Copier, Snapshot};
use dispatch::Dispatcher;
use observing::Observer;
use requests::Waiter;

/// After the core has panicked on a goal, its timers rest for this long.
const REST_AFTER_PANIC_MS: u64 = 60_000;
const BLOBS_AT_ONCE: usize = 8;
/// The wall clock can jump, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// Dropping one tells the asker to ask again.
pub(crate) type Respond<T> = Box<dyn FnOnce(T) + Send + Sync>;

pub(crate) enum Mail {
    Request {
        request: Box<Request>,
        remote: bool,
        respond: Respond<Answered>,
    },
    Report(Box<(Route, Report)>, Respond<Ruling>),
    /// The goal may have work to go on with.
    Wake,
    /// A worker is gone.
    Nudge,
    /// The partition is closing. No mail follows.
    HandOver,
}

/// What a tenure knows of a goal before it is loaded.
#[derive(Default)]
pub(crate) struct Inheritance {
    /// From predecessors' logs.
    pub(crate) records: Vec<Record>,
    pub(crate) alarm: Option<Alarm>,
    pub(crate) is_new: bool,
}

/// Something that must wait until all entries before it are stored.
enum Action {
    Effects(Vec<Effect>),
    Run(Box<dyn FnOnce() + Send + Sync>),
    Copy(Snapshot),
    /// An entry, with its index.
    Observe(usize, Entry),
}

struct Unstored {
    stored: oneshot::Receiver<Hold>,
    /// Of the entry; none for a probe.
    index: Option<u32>,
    at_ms: u64,
    deferrable: bool,
    then: Vec<Action>,
}

/// An encoded entry, and the number of its last event.
struct Page {
    entry: Bytes,
    last_event: u64,
}

impl Page {
    fn push(pages: &mut Vec<Self>, encoded: Bytes, entry: &Entry) {
        let last_event = pages.last().map_or(0, |page| page.last_event) + entry.events.len() as u64;
        pages.push(Self { entry: encoded, last_event });
    }

    /// It was decoded or encoded once before, so this does not fail.
    fn decode(&self) -> Entry {
        Entry::decode(self.entry.clone()).unwrap_or_default()
    }
}

struct Owner {
    tenure: Arc<Tenure>,
    id: String,
    /// Or why there is none to work on.
    goal: Result<Box<Goal>, Fault>,
    pages: Vec<Page>,
    /// How many of `pages` are counted in the tenure's loaded bytes, and their size.
    counted: (usize, usize),
    /// Whether what was read is known to be all that there is.
    current: bool,
    /// Whether this owner has taken up the goal's work, rather than only read it.
    adopted: bool,
    handing_over: bool,
    timers_rest_until_ms: u64,
    unstored: VecDeque<Unstored>,
    copier: Copier,
    dispatcher: Dispatcher,
    admissions: Admissions,
    observer: Observer,
    waiters: Vec<Waiter>,
    sight: Arc<Mutex<Sight>>,
}

/// Owns a goal until it has nothing under way and all of it is copied.
pub(crate) async fn own(
    tenure: Arc<Tenure>,
    id: String,
    inheritance: Inheritance,
    mut mailbox: mpsc::UnboundedReceiver<Mail>,
    sight: Arc<Mutex<Sight>>,
) {
    let mut owner = Owner::new(tenure, id, sight, &inheritance);
    if !inheritance.is_new {
        Box::pin(owner.load(inheritance.records)).await;
    }
    let mut timer = pin!(sleep_until(Instant::now() + LONGEST_SLEEP));
    loop {
        let stored = async {
            match owner.unstored.front_mut() {
                Some(first) => (&mut first.stored).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            stored = stored => match stored {
                Ok(hold) => owner.on_stored(hold),
                Err(_) => return,
            },
            copied = owner.copier.finished() => owner.on_copied(copied),
            () = &mut timer => {
                timer.as_mut().reset(Instant::now() + LONGEST_SLEEP);
                Box::pin(owner.on_timer()).await;
            }
            Some(admission) = owner.admissions.pending.next() => Box::pin(owner.on_admitted(admission)).await,
            Some(mail) = mailbox.recv() => {
                let bytes = owner.counted.1 + mail.bytes();
                crate::routing::await_without_stalling(bytes, Box::pin(owner.on_mail(mail))).await;
            }
        }
        owner.count_memory();
        owner.dispatch();
        owner.serve_waiters();
        owner.plan_copy();
        if owner.is_idle() && owner.tenure.goals.retire(&owner.id, &mailbox, owner.parting_alarm()) {
            return;
        }
        // A timer that fires early costs less than resetting it at every step.
        if let Some(due) = owner.next_due().filter(|&due| due < timer.deadline()) {
            timer.as_mut().reset(due);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.tenure.loaded_bytes.fetch_sub(self.counted.1, Relaxed);
    }
}

impl Owner {
    fn new(tenure: Arc<Tenure>, id: String, sight: Arc<Mutex<Sight>>, inheritance: &Inheritance) -> Self {
        Self {
            goal: Err(FaultKind::NotFound.because(format!("There is no goal `{id}`."))),
            current: inheritance.is_new || !tenure.node.bus.is_replicated(),
            copier: Copier::new(inheritance),
            tenure,
            id,
            pages: Vec::new(),
            counted: (0, 0),
            adopted: false,
            handing_over: false,
            timers_rest_until_ms: 0,
            unstored: VecDeque::new(),
            dispatcher: Dispatcher::default(),
            admissions: Admissions::default(),
            observer: Observer::default(),
            waiters: Vec::new(),
            sight,
        }
    }

    fn now_ms(&self) -> u64 {
        self.tenure.node.bus.now_ms()
    }

    fn count_memory(&mut self) {
        let added: usize = self.pages.iter().skip(self.counted.0).map(|page| page.entry.len()).sum();
        self.tenure.loaded_bytes.fetch_add(added, Relaxed);
        self.counted = (self.pages.len(), self.counted.1 + added);
    }

    async fn on_mail(&mut self, mail: Mail) {
        match mail {
            Mail::Request { request, remote, respond } => Box::pin(self.on_request(*request, remote, respond)).await,
            Mail::Report(..) if self.tenure.node.passive => {}
            Mail::Report(report, respond) => self.on_report(report.0, report.1, respond).await,
            Mail::Wake => self.adopt(false).await,
            Mail::Nudge => self.give_up_on_lost_holders().await,
            Mail::HandOver => {
                if self.is_working() {
                    self.feed(Input::HandOver).await;
                }
                self.handing_over = true;
                self.waiters.clear();
            }
        }
    }

    async fn on_timer(&mut self) {
        if self.next_core_timer().is_some_and(|at_ms| at_ms <= self.now_ms()) {
            self.feed(Input::Tick).await;
        }
        if self.dispatcher.sweep_is_due() && self.is_working() {
            self.sweep();
            self.give_up_on_lost_holders().await;
        }
    }

    fn next_core_timer(&self) -> Option<u64> {
        let goal = self.goal.as_ref().ok().filter(|_| self.is_working())?;
        Some(goal.next_timer()?.max(self.timers_rest_until_ms))
    }

    fn next_due(&self) -> Option<Instant> {
        let wait = |at_ms: u64| Duration::from_millis(at_ms.saturating_sub(self.now_ms()));
        let core =
            self.next_core_timer().map(wait).filter(|&wait| wait < LONGEST_SLEEP).map(|wait| Instant::now() + wait);
        let sweep = self.dispatcher.next_sweep().filter(|_| self.is_working());
        let waiter = self.waiters.iter().map(Waiter::deadline).min();
        [core, sweep, waiter, self.copier.next_due()].into_iter().flatten().min()
    }

    /// Whether this owner moves the goal on, rather than only reading or storing it.
    fn is_working(&self) -> bool {
        self.adopted && !self.handing_over && !self.tenure.node.passive
    }

    fn is_idle(&self) -> bool {
        // What an unreadable goal inherited is in no other place that this tenure would look.
        let indebted = self.copier.indebted && !self.handing_over;
        let at_work = self.goal.as_ref().is_ok_and(|goal| !self.is_at_rest(goal));
        !indebted && !at_work && self.unstored.is_empty() && self.waiters.is_empty() && self.copier.is_idle()
    }

    /// Whether nothing will happen to the goal for a while, unless someone asks.
    fn is_at_rest(&self, goal: &Goal) -> bool {
        let soon_ms = self.now_ms() + LONGEST_SLEEP.as_millis() as u64;
        !self.is_working() || (!goal.has_attempts() && goal.next_timer().is_none_or(|at_ms| at_ms > soon_ms))
    }

    /// Runs the core. If it panics, the goal is rebuilt from its entries, and no other goal is touched.
    fn decide<T>(&mut self, decide: impl FnOnce(&mut Goal, Context<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        let context = self.tenure.context();
        let goal = self.goal.as_mut().map_err(|fault| fault.clone())?;
        catch_unwind(AssertUnwindSafe(|| decide(goal, context))).unwrap_or_else(|_| {
            tracing::error!(goal = self.id, "the core failed on a step, which is left out");
            self.timers_rest_until_ms = self.tenure.node.bus.now_ms() + REST_AFTER_PANIC_MS;
            let entries: Vec<Entry> = self.pages.iter().map(Page::decode).collect();
            **goal = Goal::replay(self.id.clone(), goal.definitions().clone(), &entries)
                .expect("these entries were applied before");
            Err(FaultKind::Internal.because("Muster failed on this step of the goal. Nothing was changed."))
        })
    }

    /// For an input that nobody waits on.
    async fn feed(&mut self, input: Input) {
        if let Ok(step) = self.decide(|goal, context| Ok(goal.handle(input, context)?)) {
            self.commit(step, Vec::new()).await;
        }
    }

    /// Stores a step after the blobs that it names, which come with their hashes. Its effects follow.
    async fn commit(&mut self, step: Step, blobs: Vec<(String, Bytes)>) {
        let act_now = step.deferrable && self.unstored.iter().all(|earlier| earlier.deferrable);
        if !step.entry.events.is_empty() {
            self.admissions.settle(&step.entry);
            self.note_probes(&step.entry);
            self.append(&step.entry, step.deferrable, blobs).await;
        }
        match step.effects.is_empty() {
            true => {}
            false if act_now => self.carry_out(step.effects),
            false => self.after_storing(Action::Effects(step.effects)),
        }
        if !step.entry.events.is_empty() {
            self.observe_once_stored(step.entry);
        }
    }

    fn note_probes(&self, entry: &Entry) {
        for event in &entry.events {
            if let Some(Kind::Scheduled(turn)) = &event.kind
                && !turn.model.is_empty()
            {
                lock(&self.tenure.node.health).probed(&turn.model, entry.at_ms);
            }
        }
    }

    async fn append(&mut self, entry: &Entry, deferrable: bool, mut blobs: Vec<(String, Bytes)>) {
        let Ok(goal) = &self.goal else { return };
        let (index, encoded) = (self.pages.len() as u32, Bytes::from(entry.encode_to_vec()));
        let mut record = Record { index, entry: encoded.clone(), ..Record::default() };
        if encoded.len() > LARGEST_INLINE_ENTRY {
            record.blob = sha256(&encoded);
            blobs.push((record.blob.clone(), std::mem::take(&mut record.entry)));
        }
        if !blobs.is_empty() {
            Box::pin(self.store_blobs(blobs)).await;
        }
        lock(&self.sight).update(goal);
        Page::push(&mut self.pages, encoded, entry);
        let stored = self.tenure.log.commit(Record { goal: self.id.clone(), ..record.clone() }, deferrable);
        self.copier.add(record);
        self.unstored.push_back(Unstored {
            stored,
            index: Some(index),
            at_ms: self.now_ms(),
            deferrable,
            then: Vec::new(),
        });
    }

    async fn store_blobs(&self, blobs: Vec<(String, Bytes)>) {
        let store = |(hash, content): (String, Bytes)| async move {
            let mut backoff = Backoff::default();
            while self.tenure.node.bus.put_blob(Shelf::Goal(&self.id), &hash, &content).await.is_err() {
                backoff.wait().await;
            }
        };
        futures_util::stream::iter(blobs).for_each_concurrent(BLOBS_AT_ONCE, store).await;
    }

    /// Holds back later answers until it is certain that no other owner has moved the goal on.
    fn prove_ownership(&mut self) {
        let (stored, at_ms) = (self.tenure.log.probe(), self.now_ms());
        self.unstored.push_back(Unstored { stored, index: None, at_ms, deferrable: false, then: Vec::new() });
    }

    fn after_storing(&mut self, action: Action) {
        match self.unstored.back_mut() {
            Some(last) => last.then.push(action),
            None => self.act(action),
        }
    }

    /// The answer was made from the present state, so it leaves only when that state is stored.
    fn respond<T: Send + Sync + 'static>(&mut self, respond: Respond<T>, answer: T) {
        self.after_storing(Action::Run(Box::new(move || respond(answer))));
    }

    fn on_stored(&mut self, hold: Hold) {
        if let Some(Unstored { index, at_ms, then, .. }) = self.unstored.pop_front() {
            self.dispatcher.owned_at_ms = at_ms;
            match index {
                Some(index) => self.copier.hold(index, hold),
                None => hold.release(),
            }
            then.into_iter().for_each(|action| self.act(action));
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Effects(effects) => self.carry_out(effects),
            Action::Run(run) => run(),
            Action::Observe(index, entry) => self.observe(index, &entry, true),
            Action::Copy(snapshot) => self.copier.start(self.tenure.clone(), self.id.clone(), snapshot),
        }
    }
}
