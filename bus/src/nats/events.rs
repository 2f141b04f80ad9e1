//! Others' messages, for triggers: a stream keeps them, and each trigger has a consumer there.

use std::future::ready;
use std::time::Duration;

use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use async_nats::jetstream::{self, Message};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::json;

use super::Nats;
use super::storage::STREAM_NOT_FOUND;
use crate::OutsideEvent;

pub(super) const EVENTS: &str = "events";
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const ACK_WAIT: Duration = Duration::from_secs(5);
const BATCH: usize = 16;

impl Nats {
    pub(super) async fn outside_events(
        &self,
        name: &str,
        subject: &str,
        stream: Option<&str>,
    ) -> Result<BoxStream<'static, OutsideEvent>, String> {
        if subject.starts_with(&self.absolute("")) {
            return Err(format!("subjects under `{}` are Muster's own", self.namespace));
        }
        let stream = match stream {
            Some(stream) => stream.to_owned(),
            None => self.keep_events(subject).await?,
        };
        let config = pull::Config {
            durable_name: Some(format!("{}_{name}", self.namespace)),
            filter_subject: subject.to_owned(),
            deliver_policy: DeliverPolicy::New,
            ack_wait: ACK_WAIT,
            // That of a trigger which was removed goes by itself.
            inactive_threshold: KEPT_FOR,
            ..pull::Config::default()
        };
        let consumer = jetstream::new(self.client.clone()).create_consumer_on_stream(config, stream).await;
        let consumer = consumer.map_err(|fault| fault.to_string())?;
        let pulls = consumer.stream().max_messages_per_batch(BATCH).expires(ACK_WAIT).heartbeat(ACK_WAIT / 3);
        let (messages, outbox) = (pulls.messages().await.map_err(|fault| fault.to_string())?, self.outbox.clone());
        let event = move |delivery: Message| {
            let place = delivery
                .info()
                .map(|info| format!("{}@{}", info.stream_sequence, info.published.unix_timestamp_nanos()));
            let headers = delivery.headers.iter().flat_map(|headers| headers.iter());
            let headers: Vec<_> = headers
                .filter_map(|(name, values)| Some((name.to_string().to_lowercase(), values.first()?.to_string())))
                .collect();
            let own_id = headers.iter().find(|(name, _)| name == "nats-msg-id").map(|(_, id)| id.clone());
            let (subject, payload, ack) =
                (delivery.subject.to_string(), delivery.payload.clone(), outbox.acknowledger(delivery.reply.clone()));
            OutsideEvent { id: own_id.or(place.ok()).unwrap_or_default(), subject, headers, payload, ack }
        };
        Ok(messages.take_while(|next| ready(next.is_ok())).filter_map(|next| ready(next.ok())).map(event).boxed())
    }

    /// Has Muster's own stream take in `subject` too, and gives its name.
    async fn keep_events(&self, subject: &str) -> Result<String, String> {
        let name = self.stream_of(EVENTS);
        loop {
            let (call, config) = match self.api(format!("STREAM.INFO.{name}"), json!({})).await {
                Ok(mut info) => {
                    let subjects = info["config"]["subjects"].as_array_mut().ok_or("the stream has no subjects")?;
                    if subjects.iter().any(|kept| kept == subject) {
                        return Ok(name);
                    }
                    subjects.push(subject.into());
                    ("UPDATE", info["config"].take())
                }
                Err(fault) if fault.err_code == STREAM_NOT_FOUND => {
                    let age = KEPT_FOR.as_nanos() as u64;
                    (
                        "CREATE",
                        json!({"name": name, "subjects": [subject], "num_replicas": self.replicas, "max_age": age}),
                    )
                }
                Err(fault) => return Err(fault.description),
            };
            let changed = self.api(format!("STREAM.{call}.{name}"), config).await;
            changed.map_err(|fault| {
                format!("{}; if another stream has the subject, name it in `stream`", fault.description)
            })?;
        }
    }
}
