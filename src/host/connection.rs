//! Connects to the NATS that is named, or else to that of the data folder.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use muster_bus::{ConnectError, Nats, NatsFiles, NatsOptions};
use muster_local::LocalNats;
use tokio::time::{Instant, sleep};

use crate::args::{NatsFileArgs, Options};
use crate::exit::usage;

const PAUSE: Duration = Duration::from_millis(500);

/// As a worker of `pool`, or else as a coordinator.
pub(crate) async fn connect(options: &Options, pool: Option<&str>) -> Result<(Arc<Nats>, Option<LocalNats>)> {
    if !muster_proto::limits::is_name(&options.namespace) {
        return Err(usage("--namespace takes up to 64 letters, digits, `_` and `-`."));
    }
    let (urls, files, local) = match &options.nats {
        Some(urls) => (urls.clone(), files(options.nats_files.clone()), None),
        None => {
            let local = LocalNats::start_or_join(&options.data_path()).await?;
            (local.url().to_owned(), NatsFiles::default(), Some(local))
        }
    };
    let name = format!("muster-{}-{}", if pool.is_some() { "worker" } else { "coordinator" }, std::process::id());
    let settings =
        NatsOptions { urls, namespace: options.namespace.clone(), name, pool: pool.map(str::to_owned), files };
    let mut nats = keep_trying(&settings, options.wait_for_nats.unwrap_or_default()).await?;
    if pool.is_none() {
        nats.open_store().await?;
    }
    Ok((Arc::new(nats), local))
}

fn files(NatsFileArgs { nats_ca, nats_cert, nats_key, nats_creds, nats_nkey }: NatsFileArgs) -> NatsFiles {
    NatsFiles { ca: nats_ca, cert: nats_cert, key: nats_key, creds: nats_creds, nkey: nats_nkey }
}

/// A process may start before NATS does, or before NATS knows its user.
async fn keep_trying(settings: &NatsOptions, patience: Duration) -> Result<Nats, ConnectError> {
    let (deadline, mut logged) = (Instant::now() + patience, String::new());
    loop {
        match Nats::connect(settings).await {
            Err(fault) if Instant::now() < deadline => {
                if logged != fault.to_string() {
                    logged = fault.to_string();
                    tracing::warn!("waiting for NATS: {logged}");
                }
                sleep(PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}
