//! The routes that carry a goal's contents: results, files and exports.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderName, header};
use axum::response::IntoResponse;
use muster_proto::FORMAT_VERSION;
use muster_proto::api::{Export, Goal, Upload};
use muster_proto::limits::{MAX_GOAL_BYTES, MAX_VALUE_BYTES};
use serde::Deserialize;

use super::Shared;
use super::extract::{Admin, Bearer, Body, Path, Query, parse};
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};

/// What tools and models wrote must never be run by a browser.
fn inert(content_type: &'static str) -> [(HeaderName, &'static str); 3] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ]
}

/// A task's whole input: an agent's task, or a call's arguments.
#[utoipa::path(
    get, path = "/v1/goals/{id}/tasks/{task}/input", params(("id" = String, Path), ("task" = u32, Path)),
    responses((status = 200, body = String), Fault),
)]
pub(super) async fn input(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path((id, task)): Path<(String, u32)>,
) -> Result<impl IntoResponse, Fault> {
    let Response::Text(text) = api.coordinator.ask_for(&caller, &id, Request::Input { task }).await? else {
        return Err(mismatch());
    };
    Ok((inert("text/plain; charset=utf-8"), text))
}

/// A finished task's whole result, byte for byte.
#[utoipa::path(
    get, path = "/v1/goals/{id}/tasks/{task}/result", params(("id" = String, Path), ("task" = u32, Path)),
    responses((status = 200, body = String), Fault),
)]
pub(super) async fn result(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path((id, task)): Path<(String, u32)>,
) -> Result<impl IntoResponse, Fault> {
    let Response::Text(text) = api.coordinator.ask_for(&caller, &id, Request::Result { task }).await? else {
        return Err(mismatch());
    };
    Ok((inert("text/plain; charset=utf-8"), text))
}

/// The body of the request that a turn's latest attempt sent to its model, byte for byte.
#[utoipa::path(
    get, path = "/v1/goals/{id}/tasks/{task}/prompt", params(("id" = String, Path), ("task" = u32, Path)),
    responses((status = 200, body = Object), Fault),
)]
pub(super) async fn prompt(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path((id, task)): Path<(String, u32)>,
) -> Result<impl IntoResponse, Fault> {
    let Response::Text(body) = api.coordinator.ask_for(&caller, &id, Request::Prompt { task }).await? else {
        return Err(mismatch());
    };
    Ok((inert("application/json"), body))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Named {
    /// The file's name, without any folder.
    name: String,
}

/// Upload a file, to attach to a goal or a message within a day.
#[utoipa::path(
    post, path = "/v1/files", params(Named), request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = Upload), Fault),
)]
pub(super) async fn upload(
    State(api): Shared,
    Bearer(caller): Bearer,
    Query(named): Query<Named>,
    mut body: Body<MAX_VALUE_BYTES>,
) -> Result<Json<Upload>, Fault> {
    api.coordinator.upload(named.name, body.take(), &caller).await.map(Json)
}

/// A file that was attached to the goal, or made by it.
#[utoipa::path(
    get, path = "/v1/goals/{id}/files/{name}", params(("id" = String, Path), ("name" = String, Path)),
    responses((status = 200, body = String, content_type = "application/octet-stream"), Fault),
)]
pub(super) async fn download(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path((id, name)): Path<(String, String)>,
) -> Result<impl IntoResponse, Fault> {
    Ok((inert("application/octet-stream"), api.coordinator.file(&id, name, &caller).await?))
}

/// The whole goal: its definitions, its journal and its files.
#[utoipa::path(get, path = "/v1/goals/{id}/export", params(("id" = String, Path)), responses((status = 200, body = Object), Fault))]
pub(super) async fn export(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Result<Json<Export>, Fault> {
    api.coordinator.export(&id, &caller).await.map(Json)
}

/// Bring an exported goal back. If it has not ended it goes on, and each of its writes then needs approval.
#[utoipa::path(post, path = "/v1/imports", request_body = Object, responses((status = 200, body = Goal), Fault))]
pub(super) async fn import(State(api): Shared, _: Admin, mut body: Body<MAX_GOAL_BYTES>) -> Result<Json<Goal>, Fault> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    let json = body.take();
    let Versioned { format } = parse(&json)?;
    if format != u64::from(FORMAT_VERSION) {
        return Err(FaultKind::Invalid
            .because(format!("The export has format {format}, and this Muster reads format {FORMAT_VERSION}.")));
    }
    api.coordinator.import(parse(&json)?).await.map(Json)
}
