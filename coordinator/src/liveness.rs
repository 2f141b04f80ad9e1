//! Tells when another process is gone. It can be wrong, so nothing that it says is trusted for safety.

use std::time::Duration;

use bytes::Bytes;
use muster_bus::{Bus, RequestError};
use tokio::time::sleep;

const PROBE_INTERVAL: Duration = Duration::from_millis(150);
const PROBE_TIMEOUT: Duration = Duration::from_millis(850);
/// Counted in probes rather than by the clock, so that our own freeze is not taken for another's.
const SILENT_PROBES: u32 = 5;
const CONFIRM_AFTER: Duration = Duration::from_millis(20);
/// In a cluster, a process whose server died is on its way to another.
const CONFIRM_AFTER_IN_A_CLUSTER: Duration = Duration::from_millis(350);

/// A question that is on its way when the process dies gets no answer at all, so one that is slow is asked again.
async fn probe(bus: &Bus, subject: &str) -> Result<Bytes, RequestError> {
    let ask = |delay: Duration| async move {
        sleep(delay).await;
        bus.request(subject, Bytes::new(), PROBE_TIMEOUT - delay).await
    };
    tokio::select! {
        biased;
        answer = bus.request(subject, Bytes::new(), PROBE_TIMEOUT) => answer,
        answer = ask(PROBE_INTERVAL) => answer,
        answer = ask(2 * PROBE_INTERVAL) => answer,
    }
}

/// Returns once the process that answers on `subject` is dead or frozen.
pub(crate) async fn until_gone(bus: &Bus, subject: &str) {
    let (mut absent, mut silent) = (false, 0);
    loop {
        let answer = probe(bus, subject).await;
        (absent, silent) = match answer {
            _ if !bus.is_steady() => (false, 0),
            Ok(_) => (false, 0),
            Err(RequestError::NoResponders) if absent => return,
            Err(RequestError::NoResponders) => (true, silent),
            Err(RequestError::NoAnswer) if silent + 1 >= SILENT_PROBES => return,
            Err(RequestError::NoAnswer) => (false, silent + 1),
        };
        sleep(match absent {
            true if bus.is_replicated() => CONFIRM_AFTER_IN_A_CLUSTER,
            true => CONFIRM_AFTER,
            false => PROBE_INTERVAL,
        })
        .await;
    }
}

/// Whether anyone at all listens on `subject`. Silence counts as yes.
pub(crate) async fn is_anyone_on(bus: &Bus, subject: &str) -> bool {
    bus.request(subject, Bytes::new(), PROBE_TIMEOUT).await != Err(RequestError::NoResponders)
}
