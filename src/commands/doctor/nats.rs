//! Whether NATS keeps what it acknowledges, has room, and gives this process the right rights.

use std::time::Duration;

use muster_bus::{Inspection, Nats};
use muster_config::{Url, origin};
use serde_json::Value;

use super::Finding;

const MONITOR_TIME: Duration = Duration::from_secs(5);
const FSYNC: &str = "NATS fsync";
const RIGHTS: &str = "NATS permissions";

/// As a worker of `pools`, or as a coordinator if there are none. Muster itself has set up a server that `is_local`.
pub(super) async fn examine(nats: &Nats, pools: &[String], monitors: &[Url], is_local: bool) -> Vec<Finding> {
    let mut findings = vec![Finding::ok("NATS version", nats.server_version())];
    if !is_local && !nats.requires_tls() {
        let fix = "Unless it is on this machine, give it a `tls` block, and set MUSTER_NATS_CA.";
        findings.push(Finding::warning("NATS TLS", "the server takes plain connections", fix));
    }
    if !pools.is_empty() {
        findings.push(worker_rights(nats, pools, is_local).await);
        return findings;
    }
    match nats.inspect().await {
        Ok(store) => {
            findings.push(Finding::ok(RIGHTS, "it can use the store"));
            findings.push(replicas(&store, nats.is_clustered(), is_local));
            findings.extend(store.most_bytes.map(|most| space("the account", store.stored_bytes, most)));
        }
        Err(fault) => findings.push(Finding::fault(
            "NATS streams",
            fault.to_string(),
            "Start the servers that are down, and give this user the rights that `muster permissions` prints.",
        )),
    }
    match monitors {
        [] if is_local => findings.push(Finding::ok(FSYNC, "always, as Muster runs this server")),
        [] => findings.push(Finding::warning(
            FSYNC,
            "fsync and disk space are not shown to clients",
            "Give each server's monitoring address, as in --nats-monitor http://HOST:8222.",
        )),
        _ => {}
    }
    for monitor in monitors {
        findings.extend(disk(monitor).await);
    }
    findings
}

async fn worker_rights(nats: &Nats, pools: &[String], is_local: bool) -> Finding {
    let fix = format!("Give this user the rights that `muster permissions --pool {}` prints.", pools.join(","));
    match nats.missing_rights(pools).await.pop_first() {
        Some(refusal) => Finding::fault(RIGHTS, refusal, fix),
        None if !is_local && nats.can_read_journals().await => {
            Finding::warning(RIGHTS, "this worker can read journals", fix)
        }
        None => Finding::ok(RIGHTS, "it can take its pools' tasks and reply"),
    }
}

fn replicas(store: &Inspection, is_clustered: bool, is_local: bool) -> Finding {
    let (check, found) = ("NATS replicas", store.replicas.to_string());
    match store.lagging.first() {
        Some(server) => Finding::fault(check, format!("{server} is down or behind"), "Start it, or replace its disk."),
        None if store.replicas >= 3 || is_local => Finding::ok(check, found),
        None if is_clustered => {
            Finding::fault(check, found, "Run `muster backup`, and `muster restore` it under a new --namespace.")
        }
        None => Finding::warning(check, "1, so one lost disk loses all goals", "Run three servers, or take backups."),
    }
}

fn space(whose: &str, used: u64, most: u64) -> Finding {
    let (check, found) = ("NATS space", format!("{whose} uses {} of {} MiB", used >> 20, most >> 20));
    let fix = "Raise `max_file_store`, add disk, or set [retention].";
    match used.saturating_mul(100) / most.max(1) {
        ..80 => Finding::ok(check, found),
        80..95 => Finding::warning(check, found, fix),
        _ => Finding::fault(check, found, fix),
    }
}

async fn disk(monitor: &Url) -> Vec<Finding> {
    let read = async {
        let client = muster_workers::http_client(monitor, MONITOR_TIME, None).ok()?;
        let reply = client.get(monitor.join("/varz").ok()?).timeout(MONITOR_TIME).send().await.ok()?;
        reply.json::<Value>().await.ok().map(|mut all| all["jetstream"].take()).filter(|own| own["config"].is_object())
    };
    let server = origin(monitor);
    let Some(jetstream) = read.await else {
        return vec![Finding::fault(FSYNC, format!("{server} shows no JetStream"), "Set `http: 8222` on that server.")];
    };
    let fsync = match jetstream["config"]["sync_always"] == true {
        true => Finding::ok(FSYNC, format!("always, at {server}")),
        false => Finding::fault(
            FSYNC,
            format!("{server} acknowledges writes before they are on disk"),
            "Set `sync_interval: always` in its `jetstream` block, and restart it.",
        ),
    };
    let bytes = |value: &Value| value.as_u64().unwrap_or(0);
    vec![fsync, space(&server, bytes(&jetstream["stats"]["storage"]), bytes(&jetstream["config"]["max_storage"]))]
}
