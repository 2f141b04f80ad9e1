//! The gauges: figures of the whole cluster. One coordinator reports them, so that a sum over all is right.

use std::sync::Arc;
use std::time::Duration;

use muster_telemetry::Levels;

use crate::{Coordinator, Node, lock};

const PUSH_INTERVAL: Duration = Duration::from_secs(10);
/// Well within the ten seconds that Prometheus gives a scrape.
const PATIENCE: Duration = Duration::from_secs(3);

impl Coordinator {
    /// This process's metrics, in Prometheus's text format.
    pub async fn metrics(&self) -> String {
        let Some(metrics) = muster_telemetry::metrics() else { return String::new() };
        metrics.set_levels(self.levels().await);
        metrics.text()
    }

    /// A figure that cannot be had now is left out.
    async fn levels(&self) -> Levels {
        let tenure = lock(&self.node.seat.tenure).upgrade();
        if !tenure.is_some_and(|tenure| tenure.goals.serves(0)) {
            return Levels::default();
        }
        let (backlogs, open_requests) = tokio::join!(
            tokio::time::timeout(PATIENCE, self.backlogs()),
            tokio::time::timeout(PATIENCE, self.open_requests()),
        );
        Levels {
            backlogs: backlogs.ok().and_then(Result::ok).unwrap_or_default(),
            open_requests: open_requests.ok().and_then(Result::ok),
        }
    }
}

/// Keeps the gauges fresh for OTLP, which does not ask first.
pub(crate) async fn keep_fresh(node: Arc<Node>) {
    let Some(metrics) = muster_telemetry::metrics().filter(|metrics| metrics.is_pushed()) else { return };
    let coordinator = Coordinator { node };
    loop {
        metrics.set_levels(coordinator.levels().await);
        tokio::time::sleep(PUSH_INTERVAL).await;
    }
}
