//! Deletes goals that ended long enough ago, if the project asks for that.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::{StreamExt, stream};
use muster_bus::subjects::{PARTITIONS, partition_of};
use muster_proto::api;

use crate::Coordinator;
use crate::protocol::{FaultKind, Request};
use crate::tenure::Tenure;

const LINES_A_READ: usize = 256;
const DELETES_AT_ONCE: usize = 128;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Lines that were passed over, such as a goal with an unknown outcome, are looked at again this often.
const ROUNDS_BETWEEN_FULL_SCANS: u32 = 60;

pub(crate) async fn enforce(tenure: Arc<Tenure>) {
    let Some(keep) = tenure.node.retention.map(|retention| retention.ended) else { return };
    let (mut from, mut served) = (0, Vec::new());
    for round in (0..ROUNDS_BETWEEN_FULL_SCANS).cycle() {
        tokio::time::sleep((keep / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let serving: Vec<bool> = (0..PARTITIONS).map(|partition| tenure.goals.serves(partition)).collect();
        if std::mem::replace(&mut served, serving) != served || round == 0 {
            from = 0;
        }
        let cutoff_ms = tenure.node.bus.now_ms().saturating_sub(keep.as_millis().try_into().unwrap_or(u64::MAX));
        while let Some(next) = sweep(&tenure, from, cutoff_ms).await {
            from = next;
        }
    }
}

/// Goes through some lines, oldest first. Gives where to go on, if it got anywhere.
async fn sweep(tenure: &Tenure, from: u64, cutoff_ms: u64) -> Option<u64> {
    let (mut next, mut expired) = (None, Vec::new());
    for line in tenure.node.bus.listings(from, LINES_A_READ).await.ok()? {
        if let Ok(goal) = serde_json::from_slice::<api::Goal>(&line.summary) {
            let updated =
                humantime::parse_rfc3339(&goal.updated_at).ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            if updated.is_some_and(|at| at.as_millis() > cutoff_ms.into()) {
                break;
            }
            expired.extend((goal.status.has_ended() && tenure.goals.serves(partition_of(&goal.id))).then_some(goal.id));
        }
        next = Some(line.sequence + 1);
    }
    let coordinator = &Coordinator { node: tenure.node.clone() };
    let delete =
        |id: String| async move { coordinator.ask(&id, Request::Delete { unchanged_since_ms: Some(cutoff_ms) }).await };
    let answers: Vec<_> = stream::iter(expired).map(delete).buffer_unordered(DELETES_AT_ONCE).collect().await;
    next.filter(|_| {
        !answers.iter().any(|answer| answer.as_ref().is_err_and(|fault| fault.kind == FaultKind::Unavailable))
    })
}
