//! Appends, reads and purges, in JetStream's own API: the client library has no batched read, and hides error codes.

use std::time::Duration;

use async_nats::header::{NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_SEQUENCE, NATS_SUBJECT};
use async_nats::{HeaderMap, Request, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Nats;
use crate::{Backoff, StoreError, Stored, subjects};

const TIMEOUT: Duration = Duration::from_secs(4);
const READ_BATCH: usize = 1024;
const READ_BATCH_BYTES: usize = 8 << 20;
const END_OF_BATCH: u16 = 204;

const NO_ANSWER: u32 = 0;
const NO_SUITABLE_PEERS: u32 = 10005;
const TEMPORARILY_UNAVAILABLE: u32 = 10008;
pub(super) const CONSUMER_NOT_FOUND: u32 = 10014;
const NO_MESSAGE: u32 = 10037;
const STREAM_NAME_IN_USE: u32 = 10058;
pub(super) const STREAM_NOT_FOUND: u32 = 10059;
const WRONG_LAST_SEQUENCE: u32 = 10071;
/// A write to the subject is proposed but not yet applied. It says nothing about whose.
const WRITE_IN_FLIGHT: u32 = 10164;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiError {
    pub(super) err_code: u32,
    pub(super) description: String,
}

impl ApiError {
    fn no_answer(fault: impl ToString) -> Self {
        Self { err_code: NO_ANSWER, description: fault.to_string() }
    }

    pub(super) fn is_passing(&self) -> bool {
        [NO_ANSWER, NO_SUITABLE_PEERS, STREAM_NAME_IN_USE, TEMPORARILY_UNAVAILABLE].contains(&self.err_code)
    }
}

#[derive(Deserialize)]
struct Acknowledgement {
    #[serde(default)]
    seq: u64,
    error: Option<ApiError>,
}

impl Nats {
    async fn call(&self, subject: String, request: Request) -> Result<Bytes, ApiError> {
        // The client's own timeout does not cover the wait for room in its buffer.
        let answer = tokio::time::timeout(TIMEOUT, self.client.send_request(subject, request.timeout(None))).await;
        Ok(answer.map_err(|_| ApiError::no_answer("no answer in time"))?.map_err(ApiError::no_answer)?.payload)
    }

    pub(super) async fn api(&self, call: String, body: Value) -> Result<Value, ApiError> {
        let answer = self.call(format!("$JS.API.{call}"), Request::new().payload(body.to_string().into())).await?;
        let answer: Value = serde_json::from_slice(&answer).map_err(ApiError::no_answer)?;
        answer.get("error").map_or(Ok(()), |error| Err(ApiError::deserialize(error).unwrap_or_default()))?;
        Ok(answer)
    }

    pub(super) async fn store(
        &self,
        subject: &str,
        guard: Option<u64>,
        mut headers: HeaderMap,
        payload: Bytes,
    ) -> Result<u64, StoreError> {
        guard.into_iter().for_each(|guard| headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, guard.to_string()));
        let (mut backoff, mut tries) = (Backoff::default(), 0);
        let entrance =
            subject.split_once('.').and_then(|(kind, rest)| Some([self.entrances.get(kind)?, rest].concat()));
        let entrance = entrance.ok_or_else(|| StoreError::Unavailable("the store is not open".to_owned()))?;
        loop {
            let request = Request::new().payload(payload.clone()).headers(headers.clone());
            let answer =
                self.call(entrance.clone(), request).await.map_err(|fault| self.unavailable(fault.description))?;
            let answer: Acknowledgement = serde_json::from_slice(&answer).map_err(|fault| self.unavailable(fault))?;
            tries += 1;
            match answer.error {
                None if answer.seq > 0 => return Ok(answer.seq),
                None => return Err(self.unavailable("something other than JetStream answered")),
                Some(fault) if fault.err_code == WRONG_LAST_SEQUENCE => return Err(StoreError::Conflict),
                Some(fault) if fault.err_code == WRITE_IN_FLIGHT && tries < 8 => backoff.wait().await,
                Some(fault) => return Err(self.unavailable(fault.description)),
            }
        }
    }

    pub(super) async fn read_stored(&self, filter: &str, from: u64, most: usize) -> Result<Vec<Stored>, StoreError> {
        let mut found: Vec<Stored> = Vec::new();
        let next = |found: &[Stored]| found.last().map_or(from.max(1), |last| last.sequence + 1);
        while found.len() < most {
            if self.read_batch(filter, next(&found), READ_BATCH.min(most - found.len()), &mut found).await? {
                continue;
            }
            if self.replicas == 1 || found.len() == most {
                break;
            }
            // Any replica may have answered, so the leader is asked whether there is more.
            match self.ask_leader(filter, json!({"seq": next(&found), "next_by_subj": self.selector(filter)})).await? {
                Some(more) => found.push(more),
                None => break,
            }
        }
        Ok(found)
    }

    /// The server matches any wildcard but a bare `>` against each subject of the stream, at every read.
    pub(super) fn selector(&self, filter: &str) -> String {
        if filter == subjects::LISTINGS { ">".to_owned() } else { self.absolute(filter) }
    }

    /// Unlike a batch, this does not make the server count the messages that follow.
    pub(super) async fn get_exactly(&self, subject: &str, sequence: u64) -> Option<Stored> {
        let get = format!("$JS.API.DIRECT.GET.{}", self.stream_of(subject));
        let request = self.client.request(get, json!({"seq": sequence}).to_string().into());
        let message = tokio::time::timeout(TIMEOUT, request).await.ok()?.ok()?;
        let is_ours = message.headers.as_ref()?.get(NATS_SUBJECT)?.as_str() == self.absolute(subject);
        is_ours.then(|| Stored { subject: subject.to_owned(), sequence, payload: message.payload })
    }

    /// True if there may be more.
    async fn read_batch(
        &self,
        filter: &str,
        from: u64,
        most: usize,
        found: &mut Vec<Stored>,
    ) -> Result<bool, StoreError> {
        let read = async {
            let inbox = self.client.new_inbox();
            let mut answers = self.client.subscribe(inbox.clone()).await.ok()?;
            let request = json!({"seq": from, "next_by_subj": self.selector(filter), "batch": most, "max_bytes": READ_BATCH_BYTES});
            let subject = format!("$JS.API.DIRECT.GET.{}", self.stream_of(filter));
            self.client.publish_with_reply(subject, inbox, request.to_string().into()).await.ok()?;
            let mut previous = None;
            loop {
                let message = answers.next().await?;
                let header = |name| message.headers.as_ref()?.get(name).map(|value| value.as_str());
                // Each message names the one before it, which shows if one was lost on the way.
                let follows = header("Nats-Last-Sequence".parse().ok()?).and_then(|text| text.parse::<u64>().ok());
                if follows.unwrap_or(0) != previous.unwrap_or(0) {
                    return None;
                }
                match message.status {
                    None => {}
                    Some(StatusCode::NOT_FOUND) => return Some(false),
                    Some(status) if status == END_OF_BATCH => {
                        return Some(header("Nats-Num-Pending".parse().ok()?) != Some("0"));
                    }
                    Some(_) => return None,
                }
                let (subject, sequence) =
                    (header(NATS_SUBJECT)?.get(self.prefix_length()..)?, header(NATS_SEQUENCE)?.parse().ok()?);
                previous = Some(sequence);
                found.push(Stored { subject: subject.to_owned(), sequence, payload: message.payload.clone() });
            }
        };
        tokio::time::timeout(TIMEOUT, read)
            .await
            .ok()
            .flatten()
            .ok_or_else(|| self.unavailable("a read got no whole answer"))
    }

    pub(super) async fn ask_leader(&self, filter: &str, query: Value) -> Result<Option<Stored>, StoreError> {
        let answer = match self.api(format!("STREAM.MSG.GET.{}", self.stream_of(filter)), query).await {
            Err(fault) if fault.err_code == NO_MESSAGE => return Ok(None),
            answer => answer.map_err(|fault| self.unavailable(fault.description))?,
        };
        let parse = |message: &Value| {
            let payload = BASE64_STANDARD.decode(message["data"].as_str().unwrap_or_default()).ok()?.into();
            let subject = message["subject"].as_str()?.get(self.prefix_length()..)?.to_owned();
            Some(Stored { subject, sequence: message["seq"].as_u64()?, payload })
        };
        parse(&answer["message"]).map(Some).ok_or_else(|| self.unavailable("a read got a malformed answer"))
    }

    pub(super) async fn purge_stored(&self, filter: &str, before: Option<u64>) -> Result<(), StoreError> {
        // There is nothing before the first sequence, and to the server 0 means "everything".
        if before.is_some_and(|before| before <= 1) {
            return Ok(());
        }
        let request = json!({"filter": self.absolute(filter), "seq": before.unwrap_or(0)});
        let purged = self.api(format!("STREAM.PURGE.{}", self.stream_of(filter)), request).await;
        purged.map(drop).map_err(|fault| self.unavailable(fault.description))
    }
}
