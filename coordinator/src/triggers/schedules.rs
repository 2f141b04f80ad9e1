//! Fires a schedule's ticks. A tick is passed only after its goal is stored, so a crash can repeat it but not lose it.

use std::time::Duration;

use muster_bus::subjects::partition_of;
use muster_config::triggers::{Overlap, Schedule};
use muster_proto::Bookmark;
use muster_proto::api::timestamp;
use serde_json::Map;
use tokio::time::sleep;

use super::{Armed, Event, is_passing};
use crate::lock;
use crate::protocol::{Fault, FaultKind, Request, Response};

/// How soon a coordinator notices that the schedule has become its own, or that the clock has jumped.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

impl Armed {
    pub(super) async fn keep_schedule(&self, schedule: &Schedule) {
        let (node, mut next_ms) = (&self.coordinator.node, 0);
        loop {
            // One coordinator is enough, and two at once do no harm.
            if !lock(&node.seat.tenure).upgrade().is_some_and(|tenure| tenure.goals.serves(partition_of(&self.name))) {
                next_ms = 0;
            } else if node.bus.now_ms() >= next_ms {
                next_ms = self.catch_up(schedule).await.unwrap_or(0);
            }
            let until_next = next_ms.checked_sub(node.bus.now_ms()).map(Duration::from_millis);
            sleep(until_next.map_or(LONGEST_SLEEP / 4, |wait| wait.min(LONGEST_SLEEP))).await;
        }
    }

    /// Gives when to look again.
    async fn catch_up(&self, schedule: &Schedule) -> Result<u64, Fault> {
        let (bus, name) = (&self.coordinator.node.bus, self.id_for("schedule", ""));
        let ((mut place, mut sequence), now_ms) = (bus.read_bookmark(&name).await?, bus.now_ms());
        if place.schedule != schedule.identity {
            place = Bookmark { schedule: schedule.identity.clone(), through_ms: now_ms, ..place };
            sequence = bus.replace_bookmark(&name, sequence, &place, None).await?;
        }
        for tick_ms in schedule.due(place.through_ms, now_ms) {
            let is_busy = schedule.overlap != Overlap::Allow && self.is_open(&place.goal).await?;
            match schedule.overlap {
                Overlap::Skip if is_busy => {
                    tracing::info!("the trigger `{}` skips a tick, as {} is open", self.name, place.goal)
                }
                Overlap::Cancel if is_busy => {
                    return self.coordinator.cancel(&place.goal, &self.caller()).await.map(|_| 0);
                }
                Overlap::Wait if is_busy => return Ok(0),
                _ => place.goal = self.tick(schedule, tick_ms).await?.unwrap_or(place.goal),
            }
            place.through_ms = tick_ms;
            sequence = bus.replace_bookmark(&name, sequence, &place, None).await?;
        }
        Ok(schedule.after(now_ms).unwrap_or(u64::MAX))
    }

    async fn is_open(&self, goal: &str) -> Result<bool, Fault> {
        match self.coordinator.ask(goal, Request::Summary).await.and_then(Response::into_goal) {
            Err(fault) if fault.kind == FaultKind::Unavailable => Err(fault),
            found => Ok(found.is_ok_and(|goal| !goal.status.has_ended())),
        }
    }

    async fn tick(&self, schedule: &Schedule, tick_ms: u64) -> Result<Option<String>, Fault> {
        let variables = Map::from_iter([("time".to_owned(), schedule.local_time(tick_ms).into())]);
        match self.fire(&Event { id: timestamp(tick_ms), variables, parent: None }, &self.caller()).await {
            Err(fault) if !is_passing(&fault) => {
                tracing::error!(
                    "a tick of the trigger `{}` started no goal: {}",
                    self.name,
                    fault.detail.escape_debug()
                );
                Ok(None)
            }
            fired => fired,
        }
    }
}
