//! Checks that a webhook's sender knows its secret.

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use muster_bus::sha256;
use muster_config::triggers::Signature;
use muster_workers::webhook;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::Armed;
use crate::protocol::{Fault, FaultKind};

const CLOCK_TOLERANCE_SECONDS: u64 = 300;

impl Armed {
    /// Gives the event's id, which is made only of what is signed, so that a copy of the request is the same event.
    pub(crate) fn verify(&self, scheme: Signature, headers: &HeaderMap, body: &[u8]) -> Result<String, Fault> {
        let secret = self.settings.secret().and_then(muster_config::read_secret);
        let now = self.coordinator.node.bus.now_ms() / 1000;
        let verified = secret.and_then(|secret| verify(scheme, secret.trim(), now, headers, body));
        verified.ok_or_else(|| {
            FaultKind::Unauthorized.because("The signature is missing, wrong, or over five minutes old.")
        })
    }
}

fn verify(scheme: Signature, secret: &str, now: u64, headers: &HeaderMap, body: &[u8]) -> Option<String> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let recent = |time: &str| time.parse::<u64>().ok().filter(|time| time.abs_diff(now) <= CLOCK_TOLERANCE_SECONDS);
    let in_hex = |before: &str| {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
        Some(hex::encode(mac.chain_update(before).chain_update(body).finalize().into_bytes()))
    };
    let (expected, given, id): (_, Vec<&str>, _) = match scheme {
        Signature::Standard => {
            let (id, time) = (header("webhook-id")?, recent(header("webhook-timestamp")?)?);
            let expected = webhook::signature(&webhook::signing_key(secret)?, id, time, body);
            (expected, header("webhook-signature")?.split(' ').collect(), id.to_owned())
        }
        Signature::GitHub => (format!("sha256={}", in_hex("")?), vec![header("x-hub-signature-256")?], sha256(body)),
        Signature::Stripe => {
            let parts: Vec<&str> = header("stripe-signature")?.split(',').collect();
            let time = recent(parts.iter().find_map(|part| part.strip_prefix("t="))?)?;
            // A second delivery of an event can have another body.
            let id = serde_json::from_slice::<serde_json::Value>(body).ok()?["id"].as_str()?.to_owned();
            (format!("v1={}", in_hex(&format!("{time}."))?), parts, id)
        }
    };
    given.iter().any(|given| given.as_bytes().ct_eq(expected.as_bytes()).into()).then_some(id)
}
