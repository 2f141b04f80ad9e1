//! Announcements, signed as the Standard Webhooks specification says.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use muster_config::{Url, WebhookSettings, origin};
use muster_proto::{Failure, FailureKind};
use reqwest::header::CONTENT_TYPE;
use sha2::Sha256;

use crate::outbound;
use crate::secrets::Secrets;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Webhook {
    url: Url,
    client: reqwest::Client,
    key: Hmac<Sha256>,
}

impl Webhook {
    pub(crate) fn new(settings: &WebhookSettings, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let key = signing_key(secrets.get(&settings.secret_env)?.trim())
            .ok_or_else(|| secrets.fault(&settings.secret_env, "starts with `whsec_` but does not go on in base64"))?;
        Ok(Self { url: settings.url.clone(), client: outbound::client(&settings.url, TIMEOUT, None)?, key })
    }

    pub(crate) async fn send(&self, id: &str, body: &str) -> Result<(), Failure> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let request = self.client.post(self.url.clone()).timeout(TIMEOUT).header(CONTENT_TYPE, "application/json");
        let request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", signature(&self.key, id, now, body.as_bytes()))
            .body(body.to_owned());
        let response = request.send().await.map_err(|error| outbound::failure(&self.url, error))?;
        if response.status().is_success() {
            return Ok(());
        }
        let message = format!("the webhook at {} answered HTTP {}", origin(&self.url), response.status());
        Err(Failure {
            retry_after_ms: muster_models::retry_after_ms(response.headers()),
            ..Failure::new(FailureKind::Unavailable, message)
        })
    }
}

pub fn signing_key(secret: &str) -> Option<Hmac<Sha256>> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?,
        None => secret.into(),
    };
    Hmac::new_from_slice(&key).ok().filter(|_| !key.is_empty())
}

pub fn signature(key: &Hmac<Sha256>, id: &str, timestamp: u64, body: &[u8]) -> String {
    let digest = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(digest.into_bytes()))
}
