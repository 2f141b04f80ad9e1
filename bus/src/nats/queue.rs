//! The work queue: one stream in memory, and one consumer for each pool.

use std::time::Duration;

use async_nats::Message;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use serde_json::{Value, json};

use super::storage::{ApiError, CONSUMER_NOT_FOUND, STREAM_NOT_FOUND};
use super::streams::TASKS;
use super::{Nats, TRACEPARENT};
use crate::{Delivery, QueueState, StoreError, subjects};

/// A task whose worker died before claiming it is delivered again after this long.
const ACK_WAIT: Duration = Duration::from_millis(600);
/// A server that has gone never says that a pull has expired.
const PULL_GRACE: Duration = Duration::from_millis(500);

impl Nats {
    pub(super) async fn pull_tasks(
        &self,
        pool: &str,
        most: usize,
        wait: Duration,
    ) -> Result<BoxStream<'static, Delivery>, StoreError> {
        let inbox = self.client.new_inbox();
        let messages = self.client.subscribe(inbox.clone()).await.map_err(|fault| self.unavailable(fault))?;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{pool}", self.stream_of(TASKS));
        let request = json!({"batch": most, "expires": wait.as_nanos() as u64}).to_string();
        self.client
            .publish_with_reply(subject, inbox, request.into())
            .await
            .map_err(|fault| self.unavailable(fault))?;
        let (outbox, prefix_length) = (self.outbox.clone(), self.prefix_length());
        let deliver = move |message: Message| {
            let traceparent =
                message.headers.as_ref().and_then(|headers| headers.get(TRACEPARENT)).map(ToString::to_string);
            let ack = outbox.acknowledger(message.reply);
            let subject = message.subject.get(prefix_length..).unwrap_or_default().to_owned();
            Delivery { subject, payload: message.payload, traceparent, ack }
        };
        let tasks = messages.take_while(|message| future::ready(message.status.is_none())).take(most);
        Ok(tasks.take_until(tokio::time::sleep(wait + PULL_GRACE)).map(deliver).boxed())
    }

    pub(super) async fn inspect_queue(&self, pool: &str) -> Result<QueueState, StoreError> {
        let info = self.consumer(pool).await.map_err(|fault| StoreError::Unavailable(fault.description))?;
        let count = |name: &str| info[name].as_u64().unwrap_or_default();
        let epoch = info["created"].as_str().unwrap_or_default().to_owned();
        Ok(QueueState { epoch, backlog: count("num_pending") + count("num_ack_pending") })
    }

    async fn consumer(&self, pool: &str) -> Result<Value, ApiError> {
        let stream = self.stream_of(TASKS);
        match self.api(format!("CONSUMER.INFO.{stream}.{pool}"), json!({})).await {
            Err(fault) if fault.err_code == STREAM_NOT_FOUND => drop(self.create_stream(TASKS).await?),
            Err(fault) if fault.err_code == CONSUMER_NOT_FOUND => {}
            info => return info,
        }
        let config = json!({
            "durable_name": pool,
            "filter_subject": self.absolute(&subjects::tasks_of_pool(pool)),
            "ack_policy": "explicit",
            "ack_wait": ACK_WAIT.as_nanos() as u64,
            // Workers limit themselves, by their slots.
            "max_ack_pending": -1,
            "max_waiting": 65_536,
            "mem_storage": true,
        });
        self.api(format!("CONSUMER.CREATE.{stream}.{pool}"), json!({"stream_name": stream, "config": config})).await
    }
}
