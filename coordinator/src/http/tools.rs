//! The routes that list tools and take the results of jobs.

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use muster_proto::api::Tool;
use muster_proto::limits::MAX_VALUE_BYTES;
use serde::Deserialize;

use super::Shared;
use super::extract::{Body, Overseer, Path, Query};
use crate::protocol::{Fault, FaultKind};

/// List the tools, with their rules and the workers that serve them.
#[utoipa::path(get, path = "/v1/tools", operation_id = "list_tools", responses((status = 200, body = Vec<Tool>), Fault))]
pub(super) async fn list(State(api): Shared, _: Overseer) -> Result<Json<Vec<Tool>>, Fault> {
    api.coordinator.tools().await.map(Json)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Ending {
    /// The job failed, and the body says why.
    #[serde(default)]
    error: bool,
}

/// Give a job's result, at the address that the call which started it was sent. A repeat changes nothing.
#[utoipa::path(
    post, path = "/v1/callbacks/{id}/{task}/{token}", security(()),
    params(("id" = String, Path), ("task" = u32, Path), ("token" = String, Path), Ending),
    request_body(content = String, content_type = "text/plain"), responses((status = 204), Fault),
)]
pub(super) async fn callback(
    State(api): Shared,
    Path((id, task, token)): Path<(String, u32, String)>,
    Query(ending): Query<Ending>,
    request: Request,
) -> Result<StatusCode, Fault> {
    // Before the body is read, so that a stranger can take none of the room for bodies.
    api.coordinator.check_callback(&id, task, &token).await?;
    let mut body = Body::<MAX_VALUE_BYTES>::from_request(request, &api).await?;
    let text = String::from_utf8(body.take().into())
        .map_err(|_| FaultKind::Invalid.because("The result must be UTF-8 text."))?;
    api.coordinator
        .finish_job(&id, task, text.replace(&token, "[redacted]"), ending.error)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
