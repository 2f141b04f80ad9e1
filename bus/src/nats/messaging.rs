//! Requests and answers of any size. One that is too large for a message is a parcel: its sender serves it
//! in chunks on a private subject, and the message only says where.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind, Subject, Subscriber};
use bytes::{Bytes, BytesMut};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use muster_proto::limits::MAX_GOAL_BYTES;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::{Ack, Incoming, Reply, RequestError};

const CHUNK_BYTES: usize = 768 << 10;
/// The asker names the subject of an answer, and must not be able to aim our rights at any other than these.
const INBOXES: &str = "_INBOX";
const PARCEL: &str = "Muster-Parcel";
const CHUNK_TIMEOUT: Duration = Duration::from_secs(10);
/// A request's timeout grows by this for each chunk, which the other side must fetch and store.
const TIME_A_CHUNK: Duration = Duration::from_millis(250);
const PARCELS_FETCHED_AT_ONCE: usize = 64;

enum Outgoing {
    Message(Subject, Option<HeaderMap>, Bytes),
    Flush(oneshot::Sender<()>),
}

/// Sends in order, without making the sender wait.
#[derive(Clone)]
pub(super) struct Outbox {
    client: Client,
    outgoing: mpsc::UnboundedSender<Outgoing>,
    /// What the subjects of all parcels begin with, and what ours do.
    parcels: Arc<(String, String)>,
}

impl Outbox {
    pub(super) fn start(client: Client, namespace: &str, scope: &str) -> Self {
        let parcels = Arc::new((format!("{namespace}.parcels."), format!("{namespace}.parcels.{scope}.")));
        let (outgoing, mut waiting) = mpsc::unbounded_channel();
        let outbox = Self { client: client.clone(), outgoing, parcels };
        tokio::spawn(async move {
            // A message that cannot be sent is lost, which every sender allows for.
            while let Some(next) = waiting.recv().await {
                match next {
                    Outgoing::Message(subject, None, payload) => drop(client.publish(subject, payload).await),
                    Outgoing::Message(subject, Some(headers), payload) => {
                        drop(client.publish_with_headers(subject, headers, payload).await)
                    }
                    Outgoing::Flush(done) => drop((client.flush().await, done)),
                }
            }
        });
        outbox
    }

    pub(super) fn send(&self, subject: Subject, headers: Option<HeaderMap>, payload: Bytes) {
        let _ = self.outgoing.send(Outgoing::Message(subject, headers, payload));
    }

    pub(super) fn acknowledger(&self, reply: Option<Subject>) -> Box<dyn Fn(Ack) + Send + Sync> {
        let outbox = self.clone();
        Box::new(move |ack| {
            let word: &[u8] = if ack == Ack::Done { b"" } else { b"+WPI" };
            reply.iter().for_each(|reply| outbox.send(reply.clone(), None, Bytes::from_static(word)));
        })
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.outgoing.send(Outgoing::Flush(done));
        let _ = flushed.await;
    }

    pub(super) async fn request(&self, subject: String, payload: Bytes, wait: Duration) -> Result<Bytes, RequestError> {
        let wait = wait + TIME_A_CHUNK * (payload.len() / CHUNK_BYTES) as u32;
        let ask = async {
            let request = match payload.len() > CHUNK_BYTES {
                true => {
                    Request::new().headers(self.offer(payload, INBOXES.to_owned()).await.ok_or(RequestError::NoAnswer)?)
                }
                false => Request::new().payload(payload),
            };
            self.client.send_request(subject, request.timeout(None)).await.map_err(|fault| match fault.kind() {
                RequestErrorKind::NoResponders => RequestError::NoResponders,
                _ => RequestError::NoAnswer,
            })
        };
        let answer = timeout(wait, ask).await.map_err(|_| RequestError::NoAnswer)??;
        match parcel_in(&answer) {
            Some(parcel) => Box::pin(self.fetch(parcel)).await.ok_or(RequestError::NoAnswer),
            None => Ok(answer.payload),
        }
    }

    pub(super) fn receive(&self, subscriber: Subscriber, prefix_length: usize) -> BoxStream<'static, Incoming> {
        let outbox = self.clone();
        let unwrap = move |message: Message| {
            let (subject, reply) =
                (message.subject[prefix_length..].to_owned(), outbox.reply_to(message.reply.clone()));
            match parcel_in(&message) {
                None => {
                    future::Either::Left(future::ready(Some(Incoming { subject, payload: message.payload, reply })))
                }
                Some(parcel) => {
                    let outbox = outbox.clone();
                    future::Either::Right(Box::pin(async move {
                        Some(Incoming { subject, payload: outbox.fetch(parcel).await?, reply })
                    }))
                }
            }
        };
        subscriber.map(unwrap).buffer_unordered(PARCELS_FETCHED_AT_ONCE).filter_map(future::ready).boxed()
    }

    fn reply_to(&self, subject: Option<Subject>) -> Reply {
        let outbox = self.clone();
        Reply::new(move |payload| match subject.filter(|subject| subject.starts_with(INBOXES)) {
            Some(subject) if payload.len() > CHUNK_BYTES => drop(tokio::spawn(async move {
                let askers_inboxes = subject.split_inclusive('.').take(2).collect();
                outbox.send(subject, outbox.offer(payload, askers_inboxes).await, Bytes::new());
            })),
            Some(subject) => outbox.send(subject, None, payload),
            None => {}
        })
    }

    /// Serves `payload` until its end is fetched, or nobody asks for a while. Chunks go only to `inboxes`.
    async fn offer(&self, payload: Bytes, inboxes: String) -> Option<HeaderMap> {
        let inbox = format!("{}{:032x}", self.parcels.1, rand::random::<u128>());
        let mut headers = HeaderMap::new();
        headers.insert(PARCEL, format!("{} {inbox}", payload.len()));
        let (mut requests, outbox) = (self.client.subscribe(inbox).await.ok()?, self.clone());
        tokio::spawn(async move {
            while let Ok(Some(request)) = timeout(CHUNK_TIMEOUT, requests.next()).await {
                let offset = str::from_utf8(&request.payload).ok().and_then(|text| text.parse::<usize>().ok());
                let reply = request.reply.filter(|reply| reply.starts_with(&inboxes));
                let (Some(offset), Some(reply)) = (offset.filter(|&offset| offset < payload.len()), reply) else {
                    continue;
                };
                let end = payload.len().min(offset + CHUNK_BYTES);
                outbox.send(reply, None, payload.slice(offset..end));
                if end == payload.len() {
                    return;
                }
            }
        });
        Some(headers)
    }

    async fn fetch(&self, (size, inbox): (usize, String)) -> Option<Bytes> {
        // The sender names the subject, so it must not be able to aim our rights at any but a parcel's.
        if size > 2 * MAX_GOAL_BYTES || !inbox.starts_with(&self.parcels.0) {
            return None;
        }
        let mut payload = BytesMut::new();
        while payload.len() < size {
            let request = Request::new().payload(payload.len().to_string().into()).timeout(Some(CHUNK_TIMEOUT));
            let chunk = self.client.send_request(inbox.clone(), request).await.ok()?.payload;
            payload.extend_from_slice((!chunk.is_empty()).then_some(&chunk)?);
        }
        Some(payload.freeze())
    }
}

fn parcel_in(message: &Message) -> Option<(usize, String)> {
    let (size, inbox) = message.headers.as_ref()?.get(PARCEL)?.as_str().split_once(' ')?;
    Some((size.parse().ok()?, inbox.to_owned()))
}
