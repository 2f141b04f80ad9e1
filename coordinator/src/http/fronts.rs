//! The routes by which other agents and systems start goals: MCP, A2A and webhooks.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use muster_config::triggers::Source;
use muster_proto::api::{Role, Triggered};
use serde_json::Value;
use tower::ServiceExt;

use super::extract::{Bearer, Body, Path, parent_span};
use super::{Api, Shared};
use crate::access::Reach;
use crate::fronts::{Visit, a2a};
use crate::protocol::{Fault, FaultKind};
use crate::triggers::Event;

/// That of a message, which an event with a `key` can become.
const LARGEST_EVENT_BYTES: usize = 1 << 20;

pub(super) async fn mcp(State(api): Shared, Bearer(caller): Bearer, mut request: Request) -> Response {
    request.extensions_mut().insert(Visit { coordinator: api.coordinator.clone(), caller });
    api.mcp.handle(request).await.into_response()
}

pub(super) async fn a2a(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(agent): Path<String>,
    mut request: Request,
) -> Result<Response, Fault> {
    caller.require(Role::View, Reach::Agent(&agent))?;
    exposed(&api, &agent)?;
    let (base, parent) = (base_url(&api, request.headers()), parent_span(request.headers()));
    let front = a2a::Front { visit: Visit { coordinator: api.coordinator.clone(), caller }, agent, base, parent };
    *request.uri_mut() = format!("/?{}", request.uri().query().unwrap_or_default()).parse::<Uri>().unwrap_or_default();
    Ok(a2a_server::jsonrpc::jsonrpc_router(Arc::new(front)).oneshot(request).await.into_response())
}

/// A card needs no token, since it is how a caller learns that all else does.
pub(super) async fn card(
    State(api): Shared,
    Path(agent): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Fault> {
    Ok(Json(a2a::card(&agent, exposed(&api, &agent)?, &base_url(&api, &headers))))
}

pub(super) async fn default_card(State(api): Shared, headers: HeaderMap) -> Result<Json<Value>, Fault> {
    let agent = api.coordinator.node.catalog.project.default_agent().unwrap_or_default().to_owned();
    card(State(api), Path(agent), headers).await
}

fn exposed<'a>(api: &'a Api, name: &str) -> Result<&'a muster_agent::definitions::Agent, Fault> {
    let project = &api.coordinator.node.catalog.project;
    let agent = project.agents.get(name).filter(|_| project.exposes(name));
    agent.ok_or_else(|| FaultKind::NotFound.because("No agent of that name has `expose = true`."))
}

fn base_url(api: &Api, headers: &HeaderMap) -> String {
    let header = |name| headers.get(name)?.to_str().ok();
    let scheme = header("x-forwarded-proto").filter(|scheme| *scheme == "https").unwrap_or("http");
    let as_reached = || format!("{scheme}://{}", header("host").unwrap_or_default());
    api.settings.public_url.as_ref().map_or_else(as_reached, |url| url.as_str().trim_end_matches('/').to_owned())
}

/// Give a trigger an event, with a token or with the signature that the trigger asks for. The reply comes once it is stored.
#[utoipa::path(
    post, path = "/v1/triggers/{name}", params(("name" = String, Path)), request_body = Object,
    responses((status = 200, body = Triggered), Fault),
)]
pub(super) async fn webhook(
    State(api): Shared,
    Path(name): Path<String>,
    request: Request,
) -> Result<Json<Triggered>, Fault> {
    let (mut head, body) = request.into_parts();
    let trigger = api.triggers.0.get(&name);
    let (trigger, caller, signature) = match trigger.map(|trigger| (trigger, &trigger.settings.source)) {
        Some((trigger, Source::SignedWebhook { signature, .. })) => {
            (trigger, Arc::new(trigger.caller()), Some(*signature))
        }
        other => {
            let Bearer(caller) = Bearer::from_request_parts(&mut head, &api).await?;
            caller.require(
                Role::Submit,
                other.map_or(Reach::AnyAgent, |(trigger, _)| Reach::Agent(&trigger.settings.agent)),
            )?;
            let found = other.filter(|(_, source)| matches!(source, Source::Webhook));
            (
                found.ok_or_else(|| FaultKind::NotFound.because("No trigger of that name has a `webhook`."))?.0,
                caller,
                None,
            )
        }
    };
    let headers = head.headers.clone();
    // A stranger's body gets no share of the room for bodies.
    let body = match signature {
        Some(_) => axum::body::to_bytes(body, LARGEST_EVENT_BYTES)
            .await
            .map_err(|_| FaultKind::TooLarge.because("The body is over 1 MiB."))?,
        None => Body::<LARGEST_EVENT_BYTES>::from_request(Request::from_parts(head, body), &api).await?.take(),
    };
    let id = match signature {
        Some(signature) => trigger
            .verify(signature, &headers, &body)
            .and_then(|id| api.settings.gate.pace(&caller.name).map(|()| id))?,
        None => {
            let given = ["idempotency-key", "webhook-id"].iter().find_map(|name| headers.get(*name)?.to_str().ok());
            given.filter(|id| !id.is_empty()).map_or_else(|| api.coordinator.node.bus.new_id(), str::to_owned)
        }
    };
    let headers = headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    Ok(Json(Triggered { goal: trigger.fire(&Event::of_message(id, &body, headers.collect())?, &caller).await? }))
}
