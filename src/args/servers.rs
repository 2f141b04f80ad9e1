//! The flags of coordinators and workers.

use std::time::Duration;

use clap::Args;

use super::values::{duration, positive};
use super::{DEFAULT_OPEN_GOALS, DEFAULT_SLOTS};

#[derive(Args)]
pub(crate) struct CoordinatorArgs {
    /// The address of the HTTP API; port 0 takes a free one
    #[arg(long, env = "MUSTER_LISTEN", default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    pub(crate) listen: String,
    /// With this many goals running here, new ones get 429
    #[arg(long, env = "MUSTER_MAX_OPEN_GOALS", default_value_t = DEFAULT_OPEN_GOALS, value_name = "N", value_parser = positive())]
    pub(crate) max_open_goals: u32,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// Serve only this pool; may be repeated [default: all]
    #[arg(long = "pool", env = "MUSTER_POOL", value_delimiter = ',', value_name = "NAME")]
    pub(crate) pools: Vec<String>,
    /// How many tasks run at once
    #[arg(long, env = "MUSTER_SLOTS", default_value_t = DEFAULT_SLOTS, value_name = "N", value_parser = positive())]
    pub(crate) slots: u32,
    /// Answer /healthz and /readyz for the worker at this address
    #[arg(long, env = "MUSTER_HEALTH_LISTEN", value_name = "HOST:PORT")]
    pub(crate) health_listen: Option<String>,
}

#[derive(Args)]
pub(crate) struct DrainArgs {
    /// How long running work gets to finish after SIGTERM
    #[arg(long, env = "MUSTER_DRAIN_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = duration)]
    pub(crate) drain_timeout: Duration,
}

#[derive(Args)]
pub(crate) struct ListenArgs {
    /// The address of the HTTP API [default: a free loopback port]
    #[arg(long, env = "MUSTER_LISTEN", value_name = "HOST:PORT")]
    pub(crate) listen: Option<String>,
}

#[derive(Args)]
pub(crate) struct DoctorArgs {
    /// Check this machine as a worker of this pool, and not as a coordinator; may be repeated
    #[arg(long = "pool", env = "MUSTER_POOL", value_delimiter = ',', value_name = "NAME")]
    pub(crate) pools: Vec<String>,
    /// Each NATS server's monitoring address, which alone shows fsync and disk space; may be repeated
    #[arg(long = "nats-monitor", env = "MUSTER_NATS_MONITOR", value_delimiter = ',', value_name = "URL")]
    pub(crate) monitors: Vec<muster_config::Url>,
}
