//! What is stored: how much, how large, for how long, and in which format.

mod foreign;
mod journals;
mod large;
mod lifetime;
mod load;
mod secrets;

use crate::harness::shop::*;
use crate::harness::*;

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// The subjects of the stored messages that hold `text`.
async fn subjects_holding(nats: &Nats, text: &str) -> Vec<String> {
    nats.stored().await.into_iter().filter(|(_, payload)| contains(payload, text)).map(|(subject, _)| subject).collect()
}

/// Writes as some other program on the same NATS might.
async fn store(nats: &Nats, subject: &str, payload: impl Into<bytes::Bytes>) {
    let jetstream = async_nats::jetstream::new(nats.client().await);
    jetstream.publish(nats.entrance(subject).await, payload.into()).await.unwrap().await.unwrap();
}
