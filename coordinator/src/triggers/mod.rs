//! Starts goals on events. An event names its goal, so taking it again, here or at another coordinator, starts no other.

mod keys;
mod schedules;
mod signatures;
mod subjects;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use muster_agent::text::{excerpt, from_value};
use muster_agent::{Expression, Facts};
use muster_bus::sha256;
use muster_config::access::TRIGGER_PREFIX;
use muster_config::triggers::{Source, Trigger};
use muster_proto::api::{self, NewGoal};
use muster_telemetry::SpanRef;
use serde_json::{Map, Value};

use crate::protocol::{Fault, FaultKind};
use crate::{Caller, Coordinator};

const LONGEST_EVENT_ID_BYTES: usize = 200;

pub struct Triggers(pub(crate) BTreeMap<String, Armed>);

pub(crate) struct Armed {
    name: String,
    pub(crate) settings: Trigger,
    coordinator: Coordinator,
}

pub(crate) struct Event {
    id: String,
    /// What the trigger's expressions see.
    variables: Map<String, Value>,
    parent: Option<SpanRef>,
}

impl Event {
    /// Of a body that is JSON or text, and headers whose names are in lower case.
    pub(crate) fn of_message(id: String, body: &[u8], headers: Vec<(String, String)>) -> Result<Self, Fault> {
        let text =
            str::from_utf8(body).map_err(|_| FaultKind::Invalid.because("An event must be JSON, or text in UTF-8."))?;
        let text = text.trim_start_matches('\u{feff}');
        let parent =
            headers.iter().find(|(name, _)| name == "traceparent").and_then(|(_, value)| SpanRef::parse(value));
        let is_secret = |name: &str| ["authorization", "cookie", "signature"].iter().any(|word| name.contains(word));
        let headers = headers.into_iter().filter(|(name, _)| !is_secret(name)).collect();
        let event = serde_json::from_str(text).unwrap_or_else(|_| text.into());
        Ok(Self {
            id,
            variables: Map::from_iter([("event".to_owned(), event), ("headers".to_owned(), headers)]),
            parent,
        })
    }
}

impl Triggers {
    pub fn new(coordinator: &Coordinator, all: impl IntoIterator<Item = (String, Trigger)>) -> Self {
        let arm =
            |(name, settings): (String, _)| (name.clone(), Armed { name, settings, coordinator: coordinator.clone() });
        Self(all.into_iter().map(arm).collect())
    }

    /// Keeps the schedules, and listens on the subjects, for as long as it is polled.
    pub(crate) async fn run(&self) {
        let run = async |trigger: &Armed| match &trigger.settings.source {
            Source::Cron(schedule) => trigger.keep_schedule(schedule).await,
            Source::Subject { subject, stream } => trigger.listen(subject, stream.as_deref()).await,
            Source::Webhook | Source::SignedWebhook { .. } => {}
        };
        join_all(self.0.values().map(run)).await;
        std::future::pending().await
    }
}

impl Armed {
    /// Who submits its goals, if the event comes with no token.
    pub(crate) fn caller(&self) -> Caller {
        Caller::admin(&[TRIGGER_PREFIX, &self.name].concat())
    }

    /// An id of the trigger's own, for whatever `about` tells apart.
    fn id_for(&self, kind: &str, about: &str) -> String {
        format!("{:.24}-{:.24}", self.name, sha256(format!("{} {kind} {about}", self.name).as_bytes()))
    }

    /// Gives the goal that has the event, once that is stored. Nothing, if `when` passes it over.
    pub(crate) async fn fire(&self, event: &Event, caller: &Caller) -> Result<Option<String>, Fault> {
        let Some((id, key, input)) = self.read(event)? else { return Ok(None) };
        let id = if id.len() > LONGEST_EVENT_ID_BYTES { sha256(id.as_bytes()) } else { id };
        let origin = muster_proto::Trigger { name: self.name.clone(), event: id, untrusted: self.settings.untrusted };
        let start = async |id: String| {
            let (input, agent) = (input.clone().into(), Some(self.settings.agent.clone()));
            let goal = NewGoal { input, agent, id: Some(id), ..NewGoal::default() };
            self.coordinator.submit_for(Some(origin.clone()), goal, caller, event.parent).await
        };
        if let Some(key) = key {
            return self.fire_at_key(&key, &origin, &input, caller, start).await.map(Some);
        }
        let id = self.id_for("event", &origin.event);
        match start(id.clone()).await {
            Err(fault) if fault.kind != FaultKind::Deleted => Err(fault),
            _ => Ok(Some(id)),
        }
    }

    /// The event's id, its key and its goal's input.
    fn read(&self, event: &Event) -> Result<Option<(String, Option<String>, String)>, Fault> {
        let (Trigger { when, id, key, input, .. }, mut facts) = (&self.settings, Facts::new(&event.variables));
        let unfit = |part: &'static str| {
            move |fault: String| {
                let fault = excerpt(fault.trim_end_matches('.'), 500);
                FaultKind::Invalid
                    .because(format!("The `{part}` of the trigger `{}` does not fit the event: {fault}.", self.name))
            }
        };
        if !when.as_ref().map_or(Ok(true), |when| facts.holds(when)).map_err(unfit("when"))? {
            return Ok(None);
        }
        let mut name =
            |part, expression: &Option<Expression>| match expression.as_ref().map(|expression| facts.value(expression))
            {
                // All events that lack it would be taken for one.
                Some(Ok(value)) if value.is_null() || value == "" => Err(unfit(part)("it is empty".to_owned())),
                value => value.transpose().map(|value| value.map(from_value)).map_err(unfit(part)),
            };
        let (id, key) = (name("id", id)?.unwrap_or_else(|| event.id.clone()), name("key", key)?);
        Ok(Some((id, key, facts.render(input).map_err(unfit("input"))?)))
    }
}

/// Whether trying again later may help.
fn is_passing(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Unavailable | FaultKind::Overloaded)
}

fn was_started_by(goal: &api::Goal, event: &muster_proto::Trigger) -> bool {
    goal.trigger.as_ref().is_some_and(|own| own.event == event.event)
}
