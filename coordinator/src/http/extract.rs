//! Reads callers, parameters and bodies from requests. Every refusal is a problem document.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::request::Parts;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use muster_agent::text::excerpt;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Api;
use crate::protocol::{Fault, FaultKind};

/// The bodies of all requests under way, together.
const BODY_BUDGET_BYTES: usize = 1 << 30;
/// A sender that stalls for this long gives up its share of the budget.
const LONGEST_STALL: Duration = Duration::from_secs(30);

pub(super) struct Tokens(Vec<(Arc<str>, [u8; 32])>);

impl Tokens {
    pub(super) fn new(tokens: Vec<(String, String)>) -> Self {
        let usable = tokens.into_iter().filter(|(_, token)| !token.is_empty());
        Self(usable.map(|(caller, token)| (caller.into(), Sha256::digest(token).into())).collect())
    }
}

/// The name of the token that the request carries.
pub(super) struct Caller(pub(super) Arc<str>);

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Fault> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let missing = || FaultKind::Unauthorized.because("Send the API token, as `Authorization: Bearer TOKEN`.");
        let (_, token) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(missing)?;
        let given: [u8; 32] = Sha256::digest(token.trim()).into();
        let known = api.tokens.0.iter().find(|(_, digest)| digest.ct_eq(&given).into());
        known
            .map(|(caller, _)| Self(caller.clone()))
            .ok_or_else(|| FaultKind::Unauthorized.because("The API token is wrong."))
    }
}

pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Fault> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|fault| FaultKind::NotFound.because(excerpt(&fault.body_text(), 300)))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Fault> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|fault| FaultKind::Malformed.because(excerpt(&fault.body_text(), 300)))
    }
}

pub(super) struct BodyBudget(Arc<Semaphore>);

impl Default for BodyBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BODY_BUDGET_BYTES)))
    }
}

/// A body of at most `LIMIT` bytes. It counts against the budget for as long as this value lives.
pub(super) struct Body<const LIMIT: usize> {
    bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl<const LIMIT: usize> Body<LIMIT> {
    pub(super) fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes)
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        parse(&self.take())
    }
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    // Windows tools put a byte order mark before JSON.
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).map_err(|fault| {
        let (kind, what) =
            if fault.is_data() { (FaultKind::Invalid, "does not fit") } else { (FaultKind::Malformed, "is not JSON") };
        kind.because(format!("The body {what}: {}.", excerpt(&fault.to_string(), 500)))
    })
}

impl<const LIMIT: usize> FromRequest<Arc<Api>> for Body<LIMIT> {
    type Rejection = Fault;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, Fault> {
        let too_large = || FaultKind::TooLarge.because(format!("The body is over {} MiB.", LIMIT >> 20));
        let take = |bytes: usize| {
            let share = api.bodies.0.clone().try_acquire_many_owned(bytes as u32);
            share.map_err(|_| {
                FaultKind::Overloaded.because("Muster is reading as much as it can hold. Try again shortly.")
            })
        };
        let declared = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        let declared = Some(declared.unwrap_or(0)).filter(|&bytes| bytes <= LIMIT).ok_or_else(too_large)?;
        let (mut share, mut bytes) = (take(declared)?, BytesMut::with_capacity(declared));
        let mut chunks = request.into_body().into_data_stream();
        let cut_short = || FaultKind::Malformed.because("The body was cut short.");
        while let Some(chunk) = tokio::time::timeout(LONGEST_STALL, chunks.next()).await.map_err(|_| cut_short())? {
            bytes.extend_from_slice(&chunk.map_err(|_| cut_short())?);
            if bytes.len() > LIMIT {
                return Err(too_large());
            }
            share.merge(take(bytes.len().saturating_sub(share.num_permits()))?);
        }
        Ok(Self { bytes: bytes.freeze(), _share: share })
    }
}
