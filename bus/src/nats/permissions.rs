//! The least that a coordinator, and a worker of some pools, must be allowed on NATS.

use serde::Serialize;

use super::events::EVENTS;
use super::streams::{DURABLE, TASKS};
use crate::subjects::{self, NO_POOL, ROSTER_CHANGED};

/// In the form of a user's `permissions` in the server's configuration.
#[derive(Serialize)]
pub struct Permissions {
    pub(super) publish: Allowed,
    pub(super) subscribe: Allowed,
    /// Lets it answer each request that it is sent, once.
    allow_responses: bool,
}

#[derive(Serialize)]
pub(super) struct Allowed {
    pub(super) allow: Vec<String>,
}

impl Permissions {
    /// It may also work in every pool, as `muster up` does.
    pub fn of_coordinator(namespace: &str) -> Self {
        let (own, tasks) = (format!("{namespace}.>"), format!("{namespace}_{TASKS}"));
        let mut publish = vec![own.clone(), format!("_INBOX_{namespace}.>"), "$JS.API.INFO".to_owned()];
        for call in ["STREAM.INFO", "STREAM.CREATE", "STREAM.PURGE", "STREAM.MSG.GET", "DIRECT.GET"] {
            publish.extend(DURABLE.map(|kind| format!("$JS.API.{call}.{namespace}_{kind}")));
        }
        publish.push(format!("$JS.API.STREAM.CREATE.{tasks}"));
        publish.extend(["INFO", "CREATE"].map(|call| format!("$JS.API.CONSUMER.{call}.{tasks}.*")));
        publish.extend(taking_tasks(namespace, "*"));
        let events = format!("{namespace}_{EVENTS}");
        publish.extend(["INFO", "CREATE", "UPDATE"].map(|call| format!("$JS.API.STREAM.{call}.{events}")));
        publish.extend(
            ["$JS.API.CONSUMER.CREATE", "$JS.API.CONSUMER.MSG.NEXT", "$JS.ACK", "$JS.ACK.*.*"]
                .map(|call| format!("{call}.{events}.>")),
        );
        let subscribe = vec![own, format!("_INBOX_{namespace}.{NO_POOL}.>")];
        Self { publish: Allowed { allow: publish }, subscribe: Allowed { allow: subscribe }, allow_responses: false }
    }

    /// No worker may hear what any worker may send. It could otherwise ask itself for an answer on any subject.
    pub fn of_worker(namespace: &str, pools: &[String]) -> Self {
        let within = |subject: String| format!("{namespace}.{subject}");
        let mut publish = vec![within(format!("parcels.{NO_POOL}.*"))];
        let mut subscribe = vec![within(ROSTER_CHANGED.to_owned())];
        for pool in pools {
            let says = [format!("replies.*.*.{pool}.*"), format!("text.*.*.{pool}.*"), format!("offers.tool.*.{pool}")];
            publish.extend(says.into_iter().chain([subjects::present(pool, "*")]).map(within));
            publish.extend(taking_tasks(namespace, pool));
            subscribe
                .extend([subjects::pool(pool), subjects::worker(pool, "*"), format!("parcels.{pool}.*")].map(within));
            subscribe.push(format!("_INBOX_{namespace}.{pool}.>"));
        }
        Self { publish: Allowed { allow: publish }, subscribe: Allowed { allow: subscribe }, allow_responses: true }
    }
}

/// Newer servers put a domain and an account before the stream's name in an acknowledgement.
fn taking_tasks(namespace: &str, pool: &str) -> [String; 3] {
    let consumer = format!("{namespace}_{TASKS}.{pool}");
    [
        format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}"),
        format!("$JS.ACK.{consumer}.>"),
        format!("$JS.ACK.*.*.{consumer}.>"),
    ]
}
