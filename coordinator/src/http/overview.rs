//! The routes that look across goals: the inbox, the fleet, figures and the project.

use axum::Json;
use axum::extract::State;
use muster_proto::api::{Fleet, Inbox, Pool, Project, Stats};

use super::Shared;
use super::extract::{Bearer, Monitor, Overseer, Path, Query};
use crate::protocol::{Fault, FaultKind};
use crate::{InboxPage, Period};

/// List the open approvals, questions and unknown outcomes of all goals, those of the oldest goal first.
#[utoipa::path(get, path = "/v1/requests", params(InboxPage), responses((status = 200, body = Inbox), Fault))]
pub(super) async fn inbox(
    State(api): Shared,
    Bearer(caller): Bearer,
    Query(page): Query<InboxPage>,
) -> Result<Json<Inbox>, Fault> {
    api.coordinator.inbox(page, &caller).await.map(Json)
}

/// List coordinators, workers and pools, with their load.
#[utoipa::path(get, path = "/v1/fleet", responses((status = 200, body = Fleet), Fault))]
pub(super) async fn fleet(State(api): Shared, _: Overseer) -> Result<Json<Fleet>, Fault> {
    api.coordinator.fleet().await.map(Json)
}

/// Show one pool. Its `demand` is the figure to scale its workers on.
#[utoipa::path(get, path = "/v1/pools/{name}", params(("name" = String, Path)), responses((status = 200, body = Pool), Fault))]
pub(super) async fn pool(State(api): Shared, _: Monitor, Path(name): Path<String>) -> Result<Json<Pool>, Fault> {
    let pool = api.coordinator.fleet().await?.pools.into_iter().find(|pool| pool.name == name);
    pool.map(Json).ok_or_else(|| FaultKind::NotFound.because("No tool or agent is in a pool of that name."))
}

/// Count ended goals, their tokens and their cost over time.
#[utoipa::path(get, path = "/v1/stats", params(Period), responses((status = 200, body = Stats), Fault))]
pub(super) async fn stats(
    State(api): Shared,
    Bearer(caller): Bearer,
    Query(period): Query<Period>,
) -> Result<Json<Stats>, Fault> {
    api.coordinator.stats(period, &caller).await.map(Json)
}

/// Show the project's agents, and who the caller is.
#[utoipa::path(get, path = "/v1/project", responses((status = 200, body = Project), Fault))]
pub(super) async fn project(State(api): Shared, Bearer(caller): Bearer) -> Json<Project> {
    Json(api.coordinator.project(&caller, api.settings.trace_url.clone()))
}
