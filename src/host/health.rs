//! A worker's answers to a supervisor's probes, at the same paths as a coordinator's.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use muster_bus::Transport;

use super::Host;

impl Host {
    /// It answers until the process exits, so also during a drain.
    pub(crate) async fn answer_probes(&self, address: &str) -> Result<()> {
        let nats = Arc::clone(&self.nats);
        let readiness = async move || match nats.is_steady() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "NATS has failed within the last ten seconds.\n"),
        };
        let router = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness));
        tokio::spawn(axum::serve(super::listen("--health-listen", address).await?, router).into_future());
        Ok(())
    }
}
