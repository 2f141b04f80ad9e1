//! NATS as the transport trait promises it at worst: messages are lost, repeated, late and reordered, a write
//! that timed out may land later, and a replica may be behind.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use muster_bus::{Ack, Delivery, Incoming, QueueState, Reply, RequestError, StoreError, Stored, Transport};
use muster_proto::FailureKind;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::oracle::Oracle;

const EPOCH_MS: u64 = 1_800_000_000_000;
const STORE_TIMEOUT: Duration = Duration::from_secs(4);
const ACK_WAIT: Duration = Duration::from_millis(600);

pub struct Process {
    pub alive: bool,
    /// Until then nothing goes in or out, and nothing is lost either.
    pub frozen_until: Instant,
    /// Until then it looks dead.
    pub cut_off_until: Instant,
    /// It dies at its next write or purge of a subject that begins so.
    pub doomed_at: Option<&'static str>,
}

struct Subscription {
    process: usize,
    filter: String,
    sender: mpsc::UnboundedSender<Incoming>,
}

struct Queued {
    subject: String,
    payload: Bytes,
    hidden_until: Instant,
}

struct Pull {
    process: usize,
    left: usize,
    sender: mpsc::UnboundedSender<Delivery>,
}

pub struct State {
    pub random: SmallRng,
    /// The chance of each kind of mishap, for each message.
    pub mishaps: f64,
    /// A store that breaks its own contract, to show that the checks can fail.
    pub ignores_log_guards: bool,
    /// How the model fails, while it is down.
    pub outage: Option<FailureKind>,
    pub processes: Vec<Process>,
    pub oracle: Oracle,
    /// Sums up all that happened, and when.
    pub fingerprint: u64,
    sequence: u64,
    pub stored: BTreeMap<String, Vec<Stored>>,
    /// By the filter's last token, or `*`.
    subscriptions: BTreeMap<String, Vec<Subscription>>,
    queue: BTreeMap<u64, Queued>,
    queue_epoch: u64,
    pulls: VecDeque<Pull>,
}

#[derive(Clone)]
pub struct Network {
    state: Arc<Mutex<State>>,
    began: Instant,
    replicated: bool,
}

fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

fn last_token(subject: &str) -> &str {
    subject.rsplit('.').next().unwrap_or_default()
}

impl State {
    fn mishap(&mut self) -> bool {
        self.mishaps > 0.0 && self.random.random_bool(self.mishaps)
    }

    fn latency(&mut self) -> Duration {
        Duration::from_millis(match self.mishap() {
            true if self.random.random_bool(0.2) => self.random.random_range(0..8000),
            true => self.random.random_range(0..400),
            false => self.random.random_range(0..3),
        })
    }

    fn is_connected(&self, process: usize) -> bool {
        self.processes[process].alive && self.processes[process].cut_off_until <= Instant::now()
    }

    fn subjects(&self, filter: &str) -> impl Iterator<Item = (&String, &Vec<Stored>)> {
        let prefix = filter.split(['*', '>']).next().unwrap_or_default().to_owned();
        let candidates =
            self.stored.range(prefix.clone()..).take_while(move |(subject, _)| subject.starts_with(&prefix));
        candidates.filter(move |(subject, _)| matches(filter, subject))
    }

    fn visible(&mut self, filter: &str, may_lag: bool) -> Vec<Stored> {
        let lags = may_lag && !filter.starts_with("blobs") && self.mishap();
        let newest = self.sequence.saturating_sub(if lags { self.random.random_range(1..60) } else { 0 });
        let mut found: Vec<_> =
            self.subjects(filter).flat_map(|(_, all)| all).filter(|m| m.sequence <= newest).cloned().collect();
        found.sort_by_key(|message| message.sequence);
        found
    }

    fn append(&mut self, subject: &str, guard: Option<u64>, payload: Bytes) -> Result<u64, StoreError> {
        let newest = self.stored.get(subject).and_then(|all| all.last()).map_or(0, |last| last.sequence);
        if guard.is_some_and(|guard| guard != newest) && !(self.ignores_log_guards && subject.starts_with("log.")) {
            return Err(StoreError::Conflict);
        }
        self.sequence += 1;
        let message = Stored { subject: subject.to_owned(), sequence: self.sequence, payload };
        self.oracle.on_append(&message, &self.stored);
        let all = self.stored.entry(subject.to_owned()).or_default();
        all.retain(|_| !subject.starts_with("index."));
        all.push(message);
        Ok(self.sequence)
    }

    fn purge(&mut self, filter: &str, before: Option<u64>) {
        for subject in self.subjects(filter).map(|(subject, _)| subject.clone()).collect::<Vec<_>>() {
            let all = self.stored.get_mut(&subject).unwrap();
            for purged in all.extract_if(.., |message| before.is_none_or(|before| message.sequence < before)) {
                self.oracle.on_purge(&purged);
            }
        }
    }

    pub fn lose_queue(&mut self) {
        self.queue.clear();
        self.queue_epoch += 1;
    }
}

impl Network {
    pub fn new(seed: u64, replicated: bool) -> Self {
        let state = State {
            random: SmallRng::seed_from_u64(seed),
            mishaps: 0.0,
            ignores_log_guards: false,
            outage: None,
            processes: Vec::new(),
            oracle: Oracle::default(),
            fingerprint: 0,
            sequence: 0,
            stored: BTreeMap::new(),
            subscriptions: BTreeMap::new(),
            queue: BTreeMap::new(),
            queue_epoch: 0,
            pulls: VecDeque::new(),
        };
        Self { state: Arc::new(Mutex::new(state)), began: Instant::now(), replicated }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn pick(&self, range: std::ops::Range<u64>) -> u64 {
        self.state().random.random_range(range)
    }

    /// Drops what processes have left here, which in turn holds the network.
    pub fn dismantle(&self) {
        let mut state = self.state();
        let leftovers = (std::mem::take(&mut state.subscriptions), std::mem::take(&mut state.pulls));
        drop(state);
        drop(leftovers);
    }

    pub fn connect(&self) -> Link {
        let (mut state, now) = (self.state(), Instant::now());
        state.processes.push(Process { alive: true, frozen_until: now, cut_off_until: now, doomed_at: None });
        let skew_ms = state.random.random_range(0..40);
        Link { network: self.clone(), process: state.processes.len() - 1, skew_ms }
    }

    /// Runs `arrive` once for each copy of a message that gets through, between the server and `process`.
    fn carry(&self, process: usize, inbound: bool, arrive: impl Fn() + Send + Sync + 'static) {
        let mut state = self.state();
        if !state.is_connected(process) || state.mishap() {
            return;
        }
        let arrive = Arc::new(arrive);
        for _ in 0..1 + usize::from(state.mishap()) {
            let at = state.processes[process].frozen_until.max(Instant::now()) + state.latency();
            let (network, arrive) = (self.clone(), arrive.clone());
            tokio::spawn(async move {
                sleep_until(at).await;
                if !inbound || network.state().is_connected(process) {
                    arrive();
                }
            });
        }
    }

    fn hand_out_tasks(&self) {
        let (mut state, now) = (self.state(), Instant::now());
        let mut handed = Vec::new();
        for id in state.queue.iter().filter(|(_, task)| task.hidden_until <= now).map(|(id, _)| *id).collect::<Vec<_>>()
        {
            let pull = loop {
                match state.pulls.pop_front() {
                    Some(pull) if pull.sender.is_closed() || !state.is_connected(pull.process) => {}
                    pull => break pull,
                }
            };
            let Some(pull) = pull else { break };
            let task = state.queue.get_mut(&id).unwrap();
            task.hidden_until = now + ACK_WAIT;
            handed.push((id, pull.process, pull.sender.clone(), task.subject.clone(), task.payload.clone()));
            state.pulls.extend((pull.left > 1).then(|| Pull { left: pull.left - 1, ..pull }));
        }
        drop(state);
        for (id, process, sender, subject, payload) in handed {
            let network = self.clone();
            self.carry(process, true, move || {
                let network = network.clone();
                let ack = Box::new(move |ack| network.acknowledge(process, id, ack));
                drop(sender.send(Delivery {
                    subject: subject.clone(),
                    payload: payload.clone(),
                    traceparent: None,
                    ack,
                }));
            });
            self.redeliver_later();
        }
    }

    fn redeliver_later(&self) {
        let network = self.clone();
        tokio::spawn(async move {
            sleep(ACK_WAIT).await;
            network.hand_out_tasks();
        });
    }

    fn acknowledge(&self, process: usize, id: u64, ack: Ack) {
        let network = self.clone();
        self.carry(process, false, move || match ack {
            Ack::Done => drop(network.state().queue.remove(&id)),
            Ack::InProgress => {
                network.state().queue.entry(id).and_modify(|task| task.hidden_until = Instant::now() + ACK_WAIT);
                network.redeliver_later();
            }
        });
    }
}

/// One process's connection.
#[derive(Clone)]
pub struct Link {
    pub network: Network,
    pub process: usize,
    skew_ms: u64,
}

type Answer<T> = Arc<dyn Fn(T) + Send + Sync>;

impl Link {
    pub fn is_alive(&self) -> bool {
        self.network.state().processes[self.process].alive
    }

    /// A dead process's tasks stop here, for good.
    pub async fn halt_if_dead(&self) {
        if !self.is_alive() {
            std::future::pending().await
        }
    }

    /// Sends a message to the server, where `serve` gets a way to answer.
    async fn exchange<T: Clone + Send + Sync + 'static>(
        &self,
        wait: Duration,
        serve: impl Fn(Answer<T>) + Send + Sync + 'static,
    ) -> Option<T> {
        self.halt_if_dead().await;
        let ((sender, mut answers), link) = (mpsc::unbounded_channel(), self.clone());
        let keeps_open = sender.clone();
        let answer: Answer<T> = Arc::new(move |value: T| {
            let sender = sender.clone();
            link.network.carry(link.process, true, move || drop(sender.send(value.clone())));
        });
        self.network.carry(self.process, false, move || serve(answer.clone()));
        let answer = timeout(wait, answers.recv()).await.ok().flatten();
        drop(keeps_open);
        self.halt_if_dead().await;
        answer
    }

    async fn on_store<T: Clone + Send + Sync + 'static>(
        &self,
        changing: &str,
        operate: impl Fn(&mut State) -> Result<T, StoreError> + Send + Sync + 'static,
    ) -> Result<T, StoreError> {
        let (link, changing) = (self.clone(), changing.to_owned());
        let serve = move |answer: Answer<Result<T, StoreError>>| {
            let mut state = link.network.state();
            let result = operate(&mut state);
            let moment = link.network.began.elapsed().as_millis() as u64 ^ state.sequence << 32;
            state.fingerprint = state.fingerprint.wrapping_mul(31).wrapping_add(moment);
            let process = &mut state.processes[link.process];
            process.alive &= !process.doomed_at.is_some_and(|prefix| changing.starts_with(prefix));
            drop(state);
            answer(result);
        };
        self.exchange(STORE_TIMEOUT, serve).await.unwrap_or(Err(StoreError::Unavailable("timed out".into())))
    }

    /// False if nobody subscribes.
    fn fan_out(&self, subject: &str, payload: &Bytes, answer: Option<Answer<Result<Bytes, RequestError>>>) -> bool {
        let mut state = self.network.state();
        state.subscriptions.entry(last_token(subject).to_owned()).or_default().retain(|one| !one.sender.is_closed());
        let candidates = state.subscriptions[last_token(subject)].iter();
        let listeners = candidates.filter(|one| matches(&one.filter, subject) && state.is_connected(one.process));
        let listeners: Vec<_> = listeners.map(|one| (one.process, one.sender.clone())).collect();
        drop(state);
        for (process, sender) in listeners.iter().cloned() {
            let (network, subject, payload, answer) =
                (self.network.clone(), subject.to_owned(), payload.clone(), answer.clone());
            self.network.carry(process, true, move || {
                let (network, answer) = (network.clone(), answer.clone());
                let reply = Reply::new(move |reply| {
                    if let Some(answer) = answer {
                        network.carry(process, false, move || answer(Ok(reply.clone())));
                    }
                });
                drop(sender.send(Incoming { subject: subject.clone(), payload: payload.clone(), reply }));
            });
        }
        !listeners.is_empty()
    }
}

fn drain<T: Send + 'static>(mut receiver: mpsc::UnboundedReceiver<T>) -> BoxStream<'static, T> {
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

#[async_trait]
impl Transport for Link {
    fn now_ms(&self) -> u64 {
        EPOCH_MS + self.network.began.elapsed().as_millis() as u64 + self.skew_ms
    }

    fn random(&self) -> u128 {
        self.network.state().random.random()
    }

    fn is_replicated(&self) -> bool {
        self.network.replicated
    }

    fn is_steady(&self) -> bool {
        let state = self.network.state();
        state.is_connected(self.process) && state.processes[self.process].frozen_until <= Instant::now()
    }

    async fn append(&self, subject: &str, guard: Option<u64>, payload: Bytes) -> Result<u64, StoreError> {
        let owned = subject.to_owned();
        self.on_store(subject, move |state| state.append(&owned, guard, payload.clone())).await
    }

    async fn read(&self, filter: &str, from: u64, most: usize) -> Result<Vec<Stored>, StoreError> {
        let (filter, may_lag) = (filter.to_owned(), self.network.replicated);
        let read = move |state: &mut State| {
            Ok(state.visible(&filter, may_lag).into_iter().filter(|m| m.sequence >= from).take(most).collect())
        };
        self.on_store("", read).await
    }

    async fn last(&self, filter: &str) -> Result<Option<Stored>, StoreError> {
        Ok(self.read(filter, 0, usize::MAX).await?.pop())
    }

    async fn purge(&self, filter: &str, before: Option<u64>) -> Result<(), StoreError> {
        let owned = filter.to_owned();
        let purge = move |state: &mut State| {
            state.purge(&owned, before);
            Ok(())
        };
        self.on_store(&format!("purge {filter}"), purge).await
    }

    fn publish(&self, subject: &str, payload: Bytes) {
        let (link, subject) = (self.clone(), subject.to_owned());
        self.network.carry(self.process, false, move || _ = link.fan_out(&subject, &payload, None));
    }

    async fn request(&self, subject: &str, payload: Bytes, wait: Duration) -> Result<Bytes, RequestError> {
        let (link, subject) = (self.clone(), subject.to_owned());
        let serve = move |answer: Answer<Result<Bytes, RequestError>>| {
            if !link.fan_out(&subject, &payload, Some(answer.clone())) {
                answer(Err(RequestError::NoResponders));
            }
        };
        self.exchange(wait, serve).await.unwrap_or(Err(RequestError::NoAnswer))
    }

    async fn subscribe(&self, filter: &str) -> Result<BoxStream<'static, Incoming>, StoreError> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let subscription = Subscription { process: self.process, filter: filter.to_owned(), sender };
        self.network.state().subscriptions.entry(last_token(filter).to_owned()).or_default().push(subscription);
        Ok(drain(receiver))
    }

    fn enqueue(&self, subject: &str, _: Option<String>, payload: Bytes) {
        let (network, subject) = (self.network.clone(), subject.to_owned());
        network.state().oracle.on_enqueue(&payload);
        self.network.carry(self.process, false, move || {
            let mut state = network.state();
            state.sequence += 1;
            let (id, task) = (
                state.sequence,
                Queued { subject: subject.clone(), payload: payload.clone(), hidden_until: Instant::now() },
            );
            state.queue.insert(id, task);
            drop(state);
            network.hand_out_tasks();
        });
    }

    async fn pull(&self, _: &str, most: usize, wait: Duration) -> Result<BoxStream<'static, Delivery>, StoreError> {
        self.halt_if_dead().await;
        let (sender, receiver) = mpsc::unbounded_channel();
        self.network.state().pulls.push_back(Pull { process: self.process, left: most, sender });
        self.network.hand_out_tasks();
        Ok(drain(receiver).take(most).take_until(sleep(wait)).boxed())
    }

    async fn queue_state(&self, _: &str) -> Result<QueueState, StoreError> {
        self.on_store("", |state| {
            Ok(QueueState { epoch: state.queue_epoch.to_string(), backlog: state.queue.len() as u64 })
        })
        .await
    }
}
