//! The HTTP API.

mod contents;
mod dashboard;
mod events;
mod extract;
mod fronts;
mod goals;
mod memories;
mod overview;
mod problem;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::{any, get, post};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use crate::protocol::{Fault, FaultKind};
use crate::{Coordinator, Gate, Triggers};
use extract::BodyBudget;

/// Answers under way get this long to leave. Streams and waits are then cut, and their clients ask again.
const LAST_ANSWERS: Duration = Duration::from_millis(200);

pub struct Settings {
    pub gate: Gate,
    /// A link to a trace in an outside backend.
    pub trace_url: Option<String>,
    /// Where others reach the API, if the project says.
    pub public_url: Option<muster_config::Url>,
}

struct Api {
    coordinator: Coordinator,
    settings: Settings,
    triggers: Triggers,
    mcp: crate::fronts::mcp::Service,
    bodies: BodyBudget,
}

type Shared = State<Arc<Api>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Muster", description = "Submit goals to teams of agents, watch them, and answer what they ask."),
    paths(
        goals::submit, goals::list, goals::show, goals::delete, goals::answer, goals::send, goals::cancel, goals::tasks,
        goals::fork, fronts::webhook,
        events::follow, contents::result, contents::prompt, contents::upload, contents::download, contents::export, contents::import,
        memories::list, memories::restore, memories::erase, tools::list, tools::callback,
        contents::input, overview::inbox, overview::fleet, overview::pool, overview::stats, overview::project,
        health, readiness, metrics,
    ),
    components(schemas(muster_proto::api::Problem)),
    security(("token" = [])),
)]
struct Description;

/// Serves the API and keeps the triggers, until `stop`.
pub async fn serve(
    listener: TcpListener,
    coordinator: Coordinator,
    settings: Settings,
    triggers: Triggers,
    stop: CancellationToken,
) {
    let api = Arc::new(Api {
        coordinator,
        settings,
        triggers,
        mcp: crate::fronts::mcp::service(),
        bodies: BodyBudget::default(),
    });
    let router = Router::new()
        .route("/v1/goals", post(goals::submit).get(goals::list))
        .route("/v1/goals/{id}", get(goals::show).delete(goals::delete))
        .route("/v1/goals/{id}/requests/{request_id}", post(goals::answer))
        .route("/v1/goals/{id}/messages", post(goals::send))
        .route("/v1/goals/{id}/cancel", post(goals::cancel))
        .route("/v1/goals/{id}/tasks", get(goals::tasks))
        .route("/v1/goals/{id}/tasks/{task}/input", get(contents::input))
        .route("/v1/goals/{id}/tasks/{task}/result", get(contents::result))
        .route("/v1/goals/{id}/tasks/{task}/prompt", get(contents::prompt))
        .route("/v1/goals/{id}/events", get(events::follow))
        .route("/v1/goals/{id}/files/{*name}", get(contents::download))
        .route("/v1/goals/{id}/export", get(contents::export))
        .route("/v1/files", post(contents::upload))
        .route("/v1/imports", post(contents::import))
        .route("/v1/memories", get(memories::list).post(memories::restore).delete(memories::erase))
        .route("/v1/requests", get(overview::inbox))
        .route("/v1/fleet", get(overview::fleet))
        .route("/v1/pools/{name}", get(overview::pool))
        .route("/v1/stats", get(overview::stats))
        .route("/v1/project", get(overview::project))
        .route("/v1/tools", get(tools::list))
        .route("/v1/callbacks/{id}/{task}/{token}", post(tools::callback))
        .route("/v1/goals/{id}/forks", post(goals::fork))
        .route("/v1/triggers/{name}", post(fronts::webhook))
        .route("/mcp", any(fronts::mcp))
        .route("/a2a/{agent}", post(fronts::a2a))
        .route("/a2a/{agent}/.well-known/agent-card.json", get(fronts::card))
        .route("/.well-known/agent-card.json", get(fronts::default_card))
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/openapi.json", get(description))
        .merge(dashboard::routes())
        .fallback(async || FaultKind::NotFound.because("There is no such route. /openapi.json lists them."))
        .method_not_allowed_fallback(async || {
            FaultKind::MethodNotAllowed.because("The route does not take this method.")
        })
        .with_state(api.clone());
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let serving =
        axum::serve(listener, router.into_make_service()).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::select! {
        _ = serving => {}
        () = api.triggers.run() => {}
        () = async { stop.cancelled().await; tokio::time::sleep(LAST_ANSWERS).await } => {}
    }
}

/// Whether the process runs.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether the coordinator can take goals.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String), Fault))]
async fn readiness(State(api): Shared) -> Result<&'static str, Fault> {
    api.coordinator
        .is_ready()
        .then_some("ok\n")
        .ok_or_else(|| FaultKind::Unavailable.because("The coordinator is stopping, or cannot store."))
}

/// This coordinator's metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String), Fault))]
async fn metrics(State(api): Shared, _: extract::Monitor) -> impl axum::response::IntoResponse {
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], api.coordinator.metrics().await)
}

async fn description() -> axum::Json<utoipa::openapi::OpenApi> {
    let mut description = Description::openapi();
    description
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    axum::Json(description)
}
