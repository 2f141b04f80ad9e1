//! The routes that make, show and steer goals.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use muster_proto::api::{Answer, Goal, GoalPage, NewFork, NewGoal, NewMessage, Task};
use muster_proto::limits::MAX_VALUE_BYTES;
use serde::Deserialize;

use super::extract::{Bearer, Body, Path, Query, parent_span};
use super::{Api, Shared};
use crate::listing::Filter;
use crate::protocol::{Fault, Request};

/// Room for the largest value, with JSON's escapes.
type JsonBody = Body<{ 2 * MAX_VALUE_BYTES }>;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// Reply only when the goal has ended or waits for a person.
    #[serde(default)]
    wait: bool,
}

impl Wait {
    async fn reply(self, api: &Api, goal: Goal) -> Result<Json<Goal>, Fault> {
        Ok(Json(if self.wait { api.coordinator.wait(goal).await? } else { goal }))
    }
}

/// Submit a goal. The reply comes once it is stored.
#[utoipa::path(post, path = "/v1/goals", params(Wait), request_body = NewGoal, responses((status = 200, body = Goal), Fault))]
pub(super) async fn submit(
    State(api): Shared,
    Bearer(caller): Bearer,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    mut body: JsonBody,
) -> Result<Json<Goal>, Fault> {
    let goal = Box::pin(api.coordinator.submit(body.json()?, &caller, parent_span(&headers))).await?;
    drop((body, headers));
    wait.reply(&api, goal).await
}

/// List goals: those at work first, then the rest, the most recently active first.
#[utoipa::path(get, path = "/v1/goals", params(Filter), responses((status = 200, body = GoalPage), Fault))]
pub(super) async fn list(
    State(api): Shared,
    Bearer(caller): Bearer,
    Query(filter): Query<Filter>,
) -> Result<Json<GoalPage>, Fault> {
    api.coordinator.list(filter, &caller).await.map(Json)
}

/// Show a goal.
#[utoipa::path(get, path = "/v1/goals/{id}", params(("id" = String, Path), Wait), responses((status = 200, body = Goal), Fault))]
pub(super) async fn show(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
) -> Result<Json<Goal>, Fault> {
    let goal = api.coordinator.view(&id, &caller).await?;
    wait.reply(&api, goal).await
}

/// Delete an ended goal, with its files. Its id cannot be used again.
#[utoipa::path(delete, path = "/v1/goals/{id}", params(("id" = String, Path)), responses((status = 204), Fault))]
pub(super) async fn delete(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Result<StatusCode, Fault> {
    api.coordinator
        .ask_for(&caller, &id, Request::Delete { unchanged_since_ms: None })
        .await
        .map(|_| StatusCode::NO_CONTENT)
}

/// Answer an approval, a question or an unknown outcome. The first answer wins, and a second gets 409.
#[utoipa::path(
    post, path = "/v1/goals/{id}/requests/{request_id}",
    params(("id" = String, Path), ("request_id" = String, Path), Wait),
    request_body = Answer, responses((status = 200, body = Goal), Fault),
)]
pub(super) async fn answer(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path((id, request)): Path<(String, String)>,
    Query(wait): Query<Wait>,
    mut body: JsonBody,
) -> Result<Json<Goal>, Fault> {
    let goal = api.coordinator.answer(&id, &request, body.json()?, &caller).await?;
    drop(body);
    wait.reply(&api, goal).await
}

/// Steer a running goal, raise its limits, or continue an ended one.
#[utoipa::path(
    post, path = "/v1/goals/{id}/messages", params(("id" = String, Path), Wait),
    request_body = NewMessage, responses((status = 200, body = Goal), Fault),
)]
pub(super) async fn send(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
    mut body: JsonBody,
) -> Result<Json<Goal>, Fault> {
    let goal = api.coordinator.send(&id, body.json()?, &caller).await?;
    drop(body);
    wait.reply(&api, goal).await
}

/// Start a new goal from one of this one's steps, with a change. The original is left as it is.
#[utoipa::path(
    post, path = "/v1/goals/{id}/forks", params(("id" = String, Path), Wait),
    request_body = NewFork, responses((status = 200, body = Goal), Fault),
)]
pub(super) async fn fork(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
    mut body: JsonBody,
) -> Result<Json<Goal>, Fault> {
    let goal = Box::pin(api.coordinator.fork(&id, body.json()?, &caller)).await?;
    drop(body);
    wait.reply(&api, goal).await
}

/// Stop the whole tree. A write that has its permit runs to its end first.
#[utoipa::path(post, path = "/v1/goals/{id}/cancel", params(("id" = String, Path), Wait), responses((status = 200, body = Goal), Fault))]
pub(super) async fn cancel(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
) -> Result<Json<Goal>, Fault> {
    let goal = api.coordinator.cancel(&id, &caller).await?;
    wait.reply(&api, goal).await
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Changes {
    /// Leave out tasks that have not changed since the event with this id.
    #[serde(default)]
    after_event: u64,
}

/// The goal's tree of agents, turns and calls, parents before children.
#[utoipa::path(get, path = "/v1/goals/{id}/tasks", params(("id" = String, Path), Changes), responses((status = 200, body = Vec<Task>), Fault))]
pub(super) async fn tasks(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(changes): Query<Changes>,
) -> Result<Json<Vec<Task>>, Fault> {
    api.coordinator.tasks(&id, changes.after_event, &caller).await.map(Json)
}
