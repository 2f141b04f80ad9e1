//! Takes events from NATS. One is acknowledged only after its goal has stored it.

use std::time::Duration;

use futures_util::StreamExt;
use muster_bus::{Ack, OutsideEvent};
use tokio::time::sleep;

use super::{Armed, Event, is_passing};

const PAUSE: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 64;

impl Armed {
    pub(super) async fn listen(&self, subject: &str, stream: Option<&str>) {
        let mut logged = String::new();
        // The events of a key keep their order.
        let at_once = if self.settings.key.is_some() { 1 } else { AT_ONCE };
        loop {
            match self.coordinator.node.bus.events(&self.name, subject, stream).await {
                Ok(events) => {
                    tracing::info!("the trigger `{}` listens on {subject}", self.name);
                    logged.clear();
                    events.for_each_concurrent(at_once, |event| self.take(event)).await;
                }
                Err(fault) if fault.to_string() == logged => {}
                Err(fault) => {
                    logged = fault.to_string();
                    tracing::error!("the trigger `{}` cannot listen on {subject}: {logged}", self.name);
                }
            }
            sleep(PAUSE).await;
        }
    }

    async fn take(&self, OutsideEvent { id, subject, headers, payload, ack }: OutsideEvent) {
        let fire = async {
            let mut event = Event::of_message(id.clone(), &payload, headers)?;
            event.variables.insert("subject".to_owned(), subject.into());
            loop {
                match self.fire(&event, &self.caller()).await {
                    Err(fault) if is_passing(&fault) => ack(Ack::InProgress),
                    fired => return fired,
                }
                sleep(PAUSE).await;
            }
        };
        // Any client can have the server itself send an empty message to any subject.
        if !payload.is_empty()
            && let Err(fault) = fire.await
        {
            tracing::error!("the event {} started no goal: {}", id.escape_debug(), fault.detail.escape_debug());
        }
        ack(Ack::Done);
    }
}
