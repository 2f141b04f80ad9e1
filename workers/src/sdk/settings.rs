//! The variables that `muster worker` reads, for a program that has no flags of Muster's.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_bus::{NatsFiles, NatsOptions};

use super::StartError;

pub(super) const SLOTS: RangeInclusive<usize> = 1..=65_536;
const DEFAULT_SLOTS: usize = 32;
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Settings {
    pub(super) nats: NatsOptions,
    /// For each tool or agent that names no number of its own.
    pub(super) slots: usize,
    pub(super) drain_timeout: Duration,
}

impl Settings {
    pub(super) fn from_environment() -> Result<Self, StartError> {
        let slots = variable("MUSTER_SLOTS").map_or(Some(DEFAULT_SLOTS), |text| text.parse().ok());
        let drain_timeout =
            variable("MUSTER_DRAIN_TIMEOUT").map_or(Ok(DEFAULT_DRAIN_TIMEOUT), |text| humantime::parse_duration(&text));
        let file = |name| variable(&format!("MUSTER_NATS_{name}")).map(PathBuf::from);
        Ok(Self {
            slots: slots
                .filter(|slots| SLOTS.contains(slots))
                .ok_or_else(|| StartError::of("MUSTER_SLOTS must be a number from 1 to 65536."))?,
            drain_timeout: drain_timeout
                .map_err(|_| StartError::of("MUSTER_DRAIN_TIMEOUT must be a duration such as 30s."))?,
            nats: NatsOptions {
                urls: variable("MUSTER_NATS").map_or_else(local_nats, Ok)?,
                namespace: variable("MUSTER_NAMESPACE").unwrap_or_else(|| "muster".to_owned()),
                name: format!("muster-worker-{}", std::process::id()),
                pool: None,
                files: NatsFiles {
                    ca: file("CA"),
                    cert: file("CERT"),
                    key: file("KEY"),
                    creds: file("CREDS"),
                    nkey: file("NKEY"),
                },
            },
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The address of the server that `muster up` runs.
fn local_nats() -> Result<String, StartError> {
    let beside_project = || Path::new(&variable("MUSTER_CONFIG").unwrap_or_default()).with_file_name(".muster");
    let folder = variable("MUSTER_DATA_DIR").map_or_else(beside_project, PathBuf::from);
    let read = |name| {
        std::fs::read_to_string(folder.join("nats").join(name)).map_err(|cause| {
            StartError(format!(
                "There is no NATS in {} ({cause}): start `muster up` here, or set MUSTER_DATA_DIR or MUSTER_NATS.",
                folder.display()
            ))
        })
    };
    Ok(format!("nats://muster:{}@127.0.0.1:{}", read("password")?.trim(), read("port")?.trim()))
}
