//! An agent's cap on open goals. A goal takes a seat in a tally before it is stored. Seats are freed only when all are
//! taken, by asking their goals, so no crash can leak one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use muster_bus::{Backoff, StoreError};
use muster_proto::{Seat, api};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::protocol::{Fault, FaultKind, Request, Response};
use crate::routing::PATIENCE;
use crate::{Coordinator, lock};

/// By then the request that took a seat has been stored or has failed.
const IN_DOUBT_MS: u64 = 60_000;
const ASKED_AT_ONCE: usize = 32;
/// After a search that freed nothing, refusals are quick for this many times as long as it took.
const REST_FACTOR: u32 = 4;

/// For each agent, until when it is known to be full.
pub(crate) type Seating = std::sync::Mutex<BTreeMap<String, Arc<Mutex<Option<Instant>>>>>;

fn key(agent: &str) -> String {
    format!("agents.{agent}.caps.open_goals")
}

impl Coordinator {
    fn cap_of(&self, agent: &str) -> Option<u64> {
        self.node.catalog.project.agents.get(agent)?.caps.open_goals
    }

    pub(crate) fn has_caps(&self) -> bool {
        self.node.catalog.project.agents.keys().any(|agent| self.cap_of(agent).is_some())
    }

    /// Makes a request that may open a goal of `agent`, if the agent's cap allows.
    pub(crate) async fn ask_seated(
        &self,
        agent: &str,
        goal: &str,
        request: Request,
        is_new: bool,
    ) -> Result<api::Goal, Fault> {
        let Some(cap) = self.cap_of(agent).filter(|_| muster_proto::limits::is_name(goal)) else {
            return self.ask_as(goal, request, is_new).await?.into_goal();
        };
        let seated = timeout(PATIENCE, Box::pin(self.take_seat(agent, cap, goal))).await;
        let Ok(seat) = seated else {
            return Err(
                FaultKind::Unavailable.because("The agent's open goals cannot be counted now. Try again shortly.")
            );
        };
        let Some(seat) = seat else {
            let known = if is_new { None } else { self.ask(goal, Request::Summary).await.ok() };
            match known.map(Response::into_goal).transpose()? {
                // The same id again is the same goal, however many are open.
                Some(_) if request.creates_goal() => return self.ask(goal, Request::View).await?.into_goal(),
                // It came from a backup, or is older than the cap. A message to it opens nothing.
                Some(found) if !found.status.has_ended() => return self.ask(goal, request).await?.into_goal(),
                _ => {}
            }
            let full =
                format!("The agent `{agent}` has {cap} open goals, as many as its `caps.open_goals`. Try again later.");
            return Err(FaultKind::Overloaded.because(full));
        };
        let answer = self.ask(goal, request).await.and_then(Response::into_goal);
        let is_open = match &answer {
            Ok(found) => found.agent == agent && !found.status.has_ended(),
            Err(fault) if fault.kind == FaultKind::Unavailable => true,
            // A refused message leaves an open goal open.
            Err(_) => self.holds(&Seat { taken_ms: 0, ..seat.clone() }).await,
        };
        if !is_open {
            let _ = Box::pin(self.free_seat(agent, &seat)).await;
        }
        answer
    }

    async fn take_seat(&self, agent: &str, cap: u64, goal: &str) -> Option<Seat> {
        let turn = lock(&self.node.seating).entry(agent.to_owned()).or_default().clone();
        let (mut full_until, mut backoff) = (turn.lock().await, Backoff::default());
        loop {
            match self.try_seat(agent, cap, goal, &mut full_until).await {
                Ok(seat) => return seat,
                Err(_) => backoff.wait().await,
            }
        }
    }

    async fn try_seat(
        &self,
        agent: &str,
        cap: u64,
        goal: &str,
        full_until: &mut Option<Instant>,
    ) -> Result<Option<Seat>, StoreError> {
        let bus = &self.node.bus;
        let mut version = bus.read_tally(&key(agent)).await?;
        let seats = &mut version.tally.seats;
        let had_one = seats.extract_if(.., |seat| seat.goal == goal).count() > 0;
        if !had_one && seats.len() as u64 >= cap {
            if full_until.is_some_and(|until| Instant::now() < until) {
                return Ok(None);
            }
            let (started, ask) = (Instant::now(), |seat: Seat| async move { self.holds(&seat).await.then_some(seat) });
            let asked = stream::iter(std::mem::take(seats)).map(ask).buffered(ASKED_AT_ONCE);
            *seats = asked.filter_map(std::future::ready).collect().await;
            if seats.len() as u64 >= cap {
                *full_until = Some(Instant::now() + (started.elapsed() * REST_FACTOR).min(Duration::from_secs(5)));
                return Ok(None);
            }
        }
        let seat = Seat { goal: goal.to_owned(), taken_ms: bus.now_ms() };
        seats.push(seat.clone());
        bus.replace_tally(&key(agent), version.sequence, version.tally, "").await?;
        Ok(Some(seat))
    }

    /// Whether the seat's goal is open, or may be about to open.
    async fn holds(&self, seat: &Seat) -> bool {
        let in_doubt = self.node.bus.now_ms() < seat.taken_ms + IN_DOUBT_MS;
        match self.ask(&seat.goal, Request::Summary).await.and_then(Response::into_goal) {
            Ok(goal) => !goal.status.has_ended() || (in_doubt && goal.updated_at < api::timestamp(seat.taken_ms)),
            Err(fault) if fault.kind == FaultKind::NotFound => in_doubt,
            Err(fault) => fault.kind == FaultKind::Unavailable,
        }
    }

    /// If this fails, a later search frees it.
    async fn free_seat(&self, agent: &str, freed: &Seat) -> Result<(), StoreError> {
        let mut version = self.node.bus.read_tally(&key(agent)).await?;
        version.tally.seats.retain(|seat| seat != freed);
        self.node.bus.replace_tally(&key(agent), version.sequence, version.tally, "").await.map(drop)
    }
}
