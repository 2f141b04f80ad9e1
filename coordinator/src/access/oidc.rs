//! Checks the bearer tokens of an OpenID Connect provider.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use muster_agent::text::excerpt;
use muster_config::Url;
use muster_config::access::{GROUP_PREFIX, OIDC_PREFIX, OidcSettings, is_private_channel};
use serde_json::Value;

use crate::lock;
use crate::protocol::{Fault, FaultKind};

/// A key that the provider has withdrawn is believed for this long.
const KEYS_FRESH_FOR: Duration = Duration::from_secs(300);
/// And for this long, if the provider cannot be reached.
const KEYS_KEPT_FOR: Duration = Duration::from_secs(3600);
/// So that strangers' tokens cannot make us flood the provider.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(5);
const LONGEST_NAME_BYTES: usize = 255;

type Key = (Option<String>, DecodingKey);

pub(super) struct Provider {
    settings: OidcSettings,
    keys: Mutex<Option<(Instant, Arc<[Key]>)>>,
    last_fetch: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

fn refused(why: impl std::fmt::Display) -> Fault {
    FaultKind::Unauthorized.because(format!("The OIDC token is not valid: {}.", excerpt(&why.to_string(), 200)))
}

impl Provider {
    pub(super) fn new(settings: OidcSettings) -> Self {
        Self { settings, keys: Mutex::default(), last_fetch: Default::default() }
    }

    /// The name and the groups of the token's holder.
    pub(super) async fn identify(&self, token: &str) -> Result<(String, Vec<String>), Fault> {
        let OidcSettings { issuer, audience, name_claim, groups_claim } = &self.settings;
        let header = jsonwebtoken::decode_header(token).map_err(refused)?;
        if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
            return Err(refused("it is signed with a shared secret"));
        }
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[issuer]);
        rules.set_audience(&[audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.validate_nbf = true;
        let key = self.key(header.kid.as_deref()).await?;
        let claims: Value = jsonwebtoken::decode(token, &key, &rules).map_err(refused)?.claims;

        let is_name = |name: &&str| (1..=LONGEST_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        let name = claim(&claims, name_claim).as_str().filter(is_name);
        let name = name.ok_or_else(|| refused(format!("it has no name in `{name_claim}`")))?;
        // At many providers anyone can type in any address.
        if name_claim == "email" && claims["email_verified"] != true && claims["email_verified"] != "true" {
            return Err(refused("its address is not verified"));
        }
        let groups = claim(&claims, groups_claim);
        let groups =
            groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice).iter().filter_map(Value::as_str);
        Ok(([OIDC_PREFIX, name].concat(), groups.map(|group| [GROUP_PREFIX, group].concat()).collect()))
    }

    async fn key(&self, id: Option<&str>) -> Result<DecodingKey, Fault> {
        let known = |age| {
            let (_, keys) = lock(&self.keys).clone().filter(|(fetched, _)| fetched.elapsed() < age)?;
            let is_wanted = |(own, _): &&Key| own.as_deref() == id || (id.is_none() && keys.len() == 1);
            keys.iter().find(is_wanted).map(|(_, key)| key.clone())
        };
        if let Some(key) = known(KEYS_FRESH_FOR) {
            return Ok(key);
        }
        let fetched = self.refresh().await;
        known(KEYS_KEPT_FOR).ok_or_else(|| match fetched {
            Ok(()) => refused("the provider has no such key"),
            Err(_) => FaultKind::Unavailable.because("The OIDC provider's keys cannot be read. Try again shortly."),
        })
    }

    async fn refresh(&self) -> Result<(), String> {
        let mut last = self.last_fetch.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(at, _)| at.elapsed() < LEAST_PAUSE) {
            return outcome.clone();
        }
        let outcome = fetch_keys(&self.settings.issuer).await;
        let outcome = outcome.map(|keys| *lock(&self.keys) = Some((Instant::now(), keys.into())));
        if let Err(fault) = &outcome {
            tracing::warn!("the keys of the OIDC provider cannot be read: {}", fault.escape_debug());
        }
        last.insert((Instant::now(), outcome)).1.clone()
    }
}

/// By its whole name, or else by a path with dots, such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inside, part| &inside[part]))
}

async fn fetch_keys(issuer: &str) -> Result<Vec<Key>, String> {
    let about = fetch(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await?;
    if about["issuer"] != issuer {
        return Err(format!("it calls itself {}, and `issuer` must be just that", about["issuer"]));
    }
    let set = fetch(about["jwks_uri"].as_str().unwrap_or_default()).await?;
    let for_signing = set["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
    let keys = for_signing.filter_map(|key| serde_json::from_value::<Jwk>(key.clone()).ok());
    Ok(keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))).collect())
}

async fn fetch(url: &str) -> Result<Value, String> {
    let url = Url::parse(url).ok().filter(is_private_channel).ok_or_else(|| format!("`{url}` is no https:// URL"))?;
    let client = muster_workers::http_client(&url, FETCH_TIME, None).map_err(|failure| failure.message)?;
    let read = async { client.get(url).timeout(FETCH_TIME).send().await?.error_for_status()?.json().await };
    read.await.map_err(|fault| fault.to_string())
}
