//! Takes a request or a report to its goal's owner, in this process or another.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use muster_bus::subjects::{self, Route, partition_of};
use muster_bus::{Backoff, Bus};
use muster_proto::limits::{MAX_VALUE_BYTES, is_name};
use muster_proto::{Report, Ruling};
use muster_workers::Owners;
use prost::Message;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::owner::{LOCAL_WAIT, Mail};
use crate::protocol::{Answered, Fault, FaultKind, Forwarded, Request, Response};
use crate::tenure::Tenure;
use crate::{Coordinator, Seat, lock};

/// Longer than a takeover from a frozen owner.
pub(crate) const PATIENCE: Duration = Duration::from_secs(12);
/// Longer than an owner keeps a waiting request from another coordinator.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(4);
const MOST_LOADED_BYTES: usize = 1 << 30;
const MOST_UNSTORED_BYTES: usize = 64 << 20;
/// More time for each MiB that must be encoded, passed on and stored.
const TIME_A_MIB: Duration = Duration::from_millis(500);
const BULKY_BYTES: usize = 8 << 20;

/// Does work on so many bytes. If they are many, the thread's other tasks move to another first: a coordinator that
/// answers no probe for five seconds is taken for dead, and its successor would stall on the same bytes.
pub(crate) fn without_stalling<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let can_move = || Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes >= BULKY_BYTES && can_move() { tokio::task::block_in_place(work) } else { work() }
}

/// The same, for each stretch between two waits.
pub(crate) async fn await_without_stalling<T>(bytes: usize, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| without_stalling(bytes, || work.as_mut().poll(context))).await
}

impl Request {
    /// Roughly what it carries, or the most that its answer is likely to.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Submit { input: text, .. } | Self::Callback { text, .. } => text.len(),
            Self::Message(message) => message.input.len(),
            Self::Import { export, .. } => {
                export.entries.iter().map(Message::encoded_len).chain(export.files.values().map(String::len)).sum()
            }
            Self::Input { .. } | Self::Result { .. } | Self::Prompt { .. } | Self::Journal => MAX_VALUE_BYTES,
            _ => 0,
        }
    }

    fn extra_time(&self) -> Duration {
        TIME_A_MIB * (self.bytes() >> 20) as u32
    }
}

impl Mail {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Request { request, .. } => request.bytes(),
            Self::Report(report, _) => report.1.encoded_len(),
            _ => 0,
        }
    }
}

impl Tenure {
    /// Hands mail to its goal, or turns it away.
    pub(crate) fn deliver(self: &Arc<Self>, goal: &str, mail: Mail, is_new: bool) {
        let refusal = match &mail {
            _ if !self.is_confirmed() => return,
            Mail::Request { request, .. } if request.changes_goal() && self.log.is_failing() => FaultKind::Unavailable
                .because("Muster cannot store anything now, so it takes no changes. Try again shortly."),
            Mail::Request { request, .. } if request.creates_goal() && self.is_overloaded() => {
                FaultKind::Overloaded.because("Muster has as many open goals as it takes. Try again shortly.")
            }
            _ => return self.goals.deliver(self, goal, mail, is_new),
        };
        if let Mail::Request { respond, .. } = mail {
            respond(Err(refusal));
        }
    }

    fn is_overloaded(&self) -> bool {
        self.goals.residents() >= self.node.most_open_goals
            || self.loaded_bytes.load(Relaxed) > MOST_LOADED_BYTES
            || self.log.waiting_bytes() > MOST_UNSTORED_BYTES
    }
}

impl Seat {
    /// Our tenure, if it serves the goal.
    fn serving(&self, goal: &str) -> Option<Arc<Tenure>> {
        lock(&self.tenure)
            .upgrade()
            .filter(|tenure| tenure.goals.serves(partition_of(goal)) && !tenure.over.is_cancelled())
    }
}

impl Coordinator {
    /// The one way into a goal, for every front.
    pub async fn ask(&self, goal: &str, request: Request) -> Result<Response, Fault> {
        self.ask_as(goal, request, false).await
    }

    pub(crate) async fn ask_as(&self, goal: &str, request: Request, mut is_new: bool) -> Answered {
        if !is_name(goal) {
            let kind = if request.creates_goal() { FaultKind::Invalid } else { FaultKind::NotFound };
            return Err(kind.because("A goal's id is 1 to 64 letters, digits, `_` and `-`."));
        }
        let deadline = Instant::now() + PATIENCE + if request.waits() { LOCAL_WAIT } else { request.extra_time() };
        let keep_asking = async {
            let mut backoff = Backoff::default();
            loop {
                if let Some(answer) = self.ask_once(goal, &request, std::mem::take(&mut is_new)).await {
                    return answer;
                }
                backoff.wait().await;
            }
        };
        timeout_at(deadline, keep_asking).await.unwrap_or_else(|_| {
            let doubt = if request.changes_goal() { " The request may still take effect." } else { "" };
            Err(FaultKind::Unavailable
                .because(format!("The goal `{goal}` cannot be reached or stored now.{doubt} Try again shortly.")))
        })
    }

    async fn ask_once(&self, goal: &str, request: &Request, is_new: bool) -> Option<Answered> {
        if let Some(tenure) = self.node.seat.serving(goal) {
            let (respond, answer) = oneshot::channel();
            let respond = Box::new(|answered| drop(respond.send(answered)));
            tenure.deliver(goal, Mail::Request { request: Box::new(request.clone()), remote: false, respond }, is_new);
            drop(tenure);
            return answer.await.ok();
        }
        let forward = async {
            let forwarded = Forwarded { goal: goal.to_owned(), request };
            let payload = without_stalling(request.bytes(), || serde_json::to_vec(&forwarded)).ok()?;
            let (owner, wait) = (subjects::owner(partition_of(goal)), FORWARD_TIMEOUT + request.extra_time());
            let answer = self.node.bus.ask_owner(&owner, payload.into(), wait).await?;
            without_stalling(answer.len(), || serde_json::from_slice(&answer)).ok()
        };
        Box::pin(forward).await
    }
}

/// How the coordinator's own worker reaches owners.
pub(crate) struct NearestOwner {
    pub(crate) bus: Bus,
    pub(crate) seat: Weak<Seat>,
}

#[async_trait]
impl Owners for NearestOwner {
    async fn report(&self, route: &Route, report: &Report, wait: Duration) -> Option<Ruling> {
        let goal = &report.id.as_ref()?.goal;
        let Some(tenure) = self.seat.upgrade().and_then(|seat| seat.serving(goal)) else {
            return self.bus.report(route, report, wait).await;
        };
        let (respond, ruling) = oneshot::channel();
        let respond = Box::new(|ruling| drop(respond.send(ruling)));
        tenure.deliver(goal, Mail::Report(Box::new((route.clone(), report.clone())), respond), false);
        drop(tenure);
        ruling.await.ok()
    }
}
