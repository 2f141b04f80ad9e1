//! The routes that list, restore and erase long-term memories.

use axum::Json;
use axum::extract::State;
use muster_proto::api::{MemoryCount, MemoryPage};
use muster_proto::limits::MAX_VALUE_BYTES;
use serde::Deserialize;

use super::Shared;
use super::extract::{Admin, Body, Query};
use crate::memory::MemoryFilter;
use crate::protocol::Fault;

/// List what agents remember, up to 1000 memories a page.
#[utoipa::path(
    get, path = "/v1/memories", operation_id = "list_memories", params(MemoryFilter),
    responses((status = 200, body = MemoryPage), Fault),
)]
pub(super) async fn list(
    State(api): Shared,
    _: Admin,
    Query(filter): Query<MemoryFilter>,
) -> Result<Json<MemoryPage>, Fault> {
    api.coordinator.memories(filter).await.map(Json)
}

/// Put listed memories back. Those that are already there are left as they are.
#[utoipa::path(
    post, path = "/v1/memories", operation_id = "restore_memories", request_body = MemoryPage,
    responses((status = 200, body = MemoryCount), Fault),
)]
pub(super) async fn restore(
    State(api): Shared,
    _: Admin,
    mut body: Body<MAX_VALUE_BYTES>,
) -> Result<Json<MemoryCount>, Fault> {
    let page: MemoryPage = body.json()?;
    api.coordinator.restore_memories(page.memories).await.map(Json)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Whose {
    /// Without it, every agent's.
    agent: Option<String>,
    user: String,
}

/// Erase what is remembered about a user.
#[utoipa::path(
    delete, path = "/v1/memories", operation_id = "erase_memories", params(Whose),
    responses((status = 200, body = MemoryCount), Fault),
)]
pub(super) async fn erase(
    State(api): Shared,
    _: Admin,
    Query(whose): Query<Whose>,
) -> Result<Json<MemoryCount>, Fault> {
    api.coordinator.erase_memories(whose.agent.as_deref(), &whose.user).await.map(Json)
}
