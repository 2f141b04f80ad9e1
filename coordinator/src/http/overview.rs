//! The routes that look across goals: the inbox, the fleet, figures and the project.

use axum::Json;
use axum::extract::State;
use muster_proto::api::{Fleet, Inbox, Project, Stats};

use super::Shared;
use super::extract::{Caller, Query};
use crate::protocol::Fault;
use crate::{InboxPage, Period};

/// List the open approvals, questions and unknown outcomes of all goals, those of the oldest goal first.
#[utoipa::path(get, path = "/v1/requests", params(InboxPage), responses((status = 200, body = Inbox), Fault))]
pub(super) async fn inbox(State(api): Shared, _: Caller, Query(page): Query<InboxPage>) -> Result<Json<Inbox>, Fault> {
    api.coordinator.inbox(page).await.map(Json)
}

/// List coordinators, workers and pools, with their load.
#[utoipa::path(get, path = "/v1/fleet", responses((status = 200, body = Fleet), Fault))]
pub(super) async fn fleet(State(api): Shared, _: Caller) -> Result<Json<Fleet>, Fault> {
    api.coordinator.fleet().await.map(Json)
}

/// Count ended goals, their tokens and their cost over time.
#[utoipa::path(get, path = "/v1/stats", params(Period), responses((status = 200, body = Stats), Fault))]
pub(super) async fn stats(State(api): Shared, _: Caller, Query(period): Query<Period>) -> Result<Json<Stats>, Fault> {
    api.coordinator.stats(period).await.map(Json)
}

/// Show the project's agents, and who the caller is.
#[utoipa::path(get, path = "/v1/project", responses((status = 200, body = Project), Fault))]
pub(super) async fn project(State(api): Shared, caller: Caller) -> Json<Project> {
    Json(api.coordinator.project(&caller.0, api.trace_url.clone()))
}
