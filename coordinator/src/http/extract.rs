//! Reads callers, parameters and bodies from requests. Every refusal is a problem document.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::request::Parts;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use muster_agent::text::excerpt;
use muster_proto::api::Role;
use muster_telemetry::SpanRef;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Api;
use crate::access::{Caller, Gate, Reach};
use crate::protocol::{Fault, FaultKind};

/// The bodies of all requests under way, together.
const BODY_BUDGET_BYTES: usize = 1 << 30;
/// A sender that stalls for this long gives up its share of the budget.
const LONGEST_STALL: Duration = Duration::from_secs(30);

/// Whoever holds the token that the request carries.
pub(super) struct Bearer(pub(super) Arc<Caller>);

impl FromRequestParts<Arc<Api>> for Bearer {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Fault> {
        let caller = authenticate(&parts.headers, api).await?;
        caller.require(Role::View, Reach::AnyAgent).map(|()| Self(caller))
    }
}

async fn authenticate(headers: &HeaderMap, api: &Api) -> Result<Arc<Caller>, Fault> {
    if is_from_another_origin(headers) {
        return Err(FaultKind::Forbidden.because("Pages of other web origins may not call the API."));
    }
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let missing = || FaultKind::Unauthorized.because("Send the API token, as `Authorization: Bearer TOKEN`.");
    let (_, token) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(missing)?;
    api.settings.gate.admit(token.trim()).await
}

/// The browser's own word is taken first, since a proxy may have changed `Host`.
fn is_from_another_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    }
}

/// For routes about the whole deployment: the caller has `view` for all agents or, with `ADMIN`, has `admin`.
pub(super) struct Overseer<const ADMIN: bool = false>;
pub(super) type Admin = Overseer<true>;

impl<const ADMIN: bool> FromRequestParts<Arc<Api>> for Overseer<ADMIN> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Fault> {
        let Bearer(caller) = Bearer::from_request_parts(parts, api).await?;
        caller.require(if ADMIN { Role::Admin } else { Role::View }, Reach::AllAgents).map(|()| Self)
    }
}

/// An [`Overseer`], or the holder of the token for monitoring.
pub(super) struct Monitor;

impl FromRequestParts<Arc<Api>> for Monitor {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Fault> {
        let caller = authenticate(&parts.headers, api).await?;
        if caller.name == Gate::MONITOR {
            Ok(Self)
        } else {
            caller.require(Role::View, Reach::AllAgents).map(|()| Self)
        }
    }
}

pub(super) fn parent_span(headers: &HeaderMap) -> Option<SpanRef> {
    SpanRef::parse(headers.get("traceparent")?.to_str().ok()?)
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
