//! `up`, `coordinator` and `worker`.

use anyhow::Result;

use crate::args::{CoordinatorArgs, DrainArgs, Options, WorkerArgs};
use crate::exit::Exit;
use crate::host::{ApiPlan, Directory, Host, Plan, Purpose, WorkPlan};
use crate::{project, signals};

pub(super) async fn serve(
    options: &Options,
    coordinator: Option<CoordinatorArgs>,
    worker: Option<WorkerArgs>,
    DrainArgs { drain_timeout }: DrainArgs,
) -> Result<Exit> {
    let health_listen = worker.as_ref().and_then(|worker| worker.health_listen.clone());
    let plan = Plan {
        config: project::load(options)?,
        api: coordinator.map(|CoordinatorArgs { listen, max_open_goals }| ApiPlan {
            listen: Some(listen),
            most_open_goals: max_open_goals,
            purpose: Purpose::Service,
        }),
        work: worker.map(|WorkerArgs { pools, slots, .. }| WorkPlan { pools, slots }),
    };
    let stop = signals::watch()?;
    let start = async {
        // A command that hosts a server with no work must be gone before this one is announced.
        let folder = options.data_folder().filter(|_| plan.api.is_some() && options.data_path().is_dir());
        let _turn = match folder {
            Some(folder) => Some(Directory::of(&folder).turn().await?),
            None => None,
        };
        Host::start(options, plan).await
    };
    let Some(host) = stop.run_until_cancelled(start).await.transpose()? else {
        return Ok(Exit::Success);
    };
    if let Some(address) = health_listen {
        host.answer_probes(&address).await?;
    }
    let link = host.dashboard_link().map(|link| format!("dashboard: {link}"));
    for line in link.into_iter().chain([format!("ready: {}", host.describe())]) {
        if muster_telemetry::logs_json() { tracing::info!("{line}") } else { eprintln!("{line}") }
    }
    stop.cancelled().await;
    tracing::info!("stopping once running work is stored; a second signal exits at once");
    if !host.stop(drain_timeout).await {
        tracing::warn!("some tasks were still running when --drain-timeout ran out");
    }
    Ok(Exit::Success)
}
