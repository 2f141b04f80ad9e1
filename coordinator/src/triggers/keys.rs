//! Sends an event to the open goal of its key.
//!
//! A key's goals are numbered. An event is tried on them in order, from a number that is stored before the first try. A
//! goal knows the events that it has taken, so a repeat stops at the same goal, even when that has ended.

use std::time::Duration;

use muster_bus::StoreError;
use muster_proto::api::{Goal, NewMessage};
use muster_proto::{Bookmark, Trigger};

use super::{Armed, was_started_by};
use crate::Caller;
use crate::protocol::{Fault, FaultKind};

/// Longer than senders go on trying.
const EVENTS_KNOWN_FOR: Option<Duration> = Some(Duration::from_secs(7 * 24 * 60 * 60));

impl Armed {
    pub(super) async fn fire_at_key<F: Future<Output = Result<Goal, Fault>>>(
        &self,
        key: &str,
        event: &Trigger,
        input: &str,
        caller: &Caller,
        start: impl Fn(String) -> F,
    ) -> Result<String, Fault> {
        let (node, key_id, event_id) =
            (&self.coordinator.node, self.id_for("key", key), self.id_for("event", &event.event));
        let (newest, newest_sequence) = node.bus.read_bookmark(&key_id).await?;
        let (mut place, sequence) = match node.bus.replace_bookmark(&event_id, 0, &newest, EVENTS_KNOWN_FOR).await {
            Err(StoreError::Conflict) => node.bus.read_bookmark(&event_id).await?,
            stored => (newest.clone(), stored?),
        };
        let reads_messages = node.catalog.project.agents[&self.settings.agent].with_model().is_some();
        let id = loop {
            let id = format!("{key_id}-{}", place.generation);
            if place.dropped {
                return Ok(id);
            }
            let taken = match start(id.clone()).await {
                Ok(goal) if was_started_by(&goal, event) => Ok(()),
                Ok(goal) if !reads_messages && !goal.status.has_ended() => {
                    let dropped = Bookmark { dropped: true, ..place.clone() };
                    Ok(node.bus.replace_bookmark(&event_id, sequence, &dropped, EVENTS_KNOWN_FOR).await.map(drop)?)
                }
                Ok(_) => {
                    let message =
                        NewMessage { input: Some(input.into()), id: Some(event_id.clone()), ..NewMessage::default() };
                    self.coordinator.send_for(Some(event.clone()), &id, message, caller).await.map(drop)
                }
                Err(fault) => Err(fault),
            };
            match taken {
                Err(fault) if matches!(fault.kind, FaultKind::Conflict | FaultKind::Deleted) => place.generation += 1,
                taken => break taken.map(|()| id)?,
            }
        };
        if place.generation > newest.generation {
            // It only saves later events some tries.
            let _ = node.bus.replace_bookmark(&key_id, newest_sequence, &place, None).await;
        }
        Ok(id)
    }
}
