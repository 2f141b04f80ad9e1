//! A worker's life: connect, serve, and drain at a signal.

use std::sync::Arc;

use futures_util::future::join_all;
use muster_bus::{Bus, Nats, NatsOptions};
use muster_telemetry::InitError;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::StartError;
use super::functions::Functions;
use super::settings::Settings;

const INTERRUPTED: i32 = 130;

pub(super) async fn run(functions: Functions, settings: Settings) -> Result<(), StartError> {
    let stop = CancellationToken::new();
    let _stop_if_dropped = stop.clone().drop_guard();
    let on_its_own_thread = move || {
        // It fails only if one is installed already.
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let telemetry = match muster_telemetry::init("muster-worker", "warn,muster=info") {
            // The program has its own logging.
            Err(InitError::AlreadySet) => None,
            started => Some(started.map_err(StartError::of)?),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(StartError::of)?;
        let served = runtime.block_on(serve(functions, settings, stop));
        telemetry.into_iter().for_each(muster_telemetry::Telemetry::shutdown);
        served
    };
    tokio::task::spawn_blocking(on_its_own_thread).await.map_err(StartError::of)?
}

async fn serve(functions: Functions, settings: Settings, stop: CancellationToken) -> Result<(), StartError> {
    stop_at_a_signal(stop.clone()).map_err(StartError::of)?;
    let pool = functions.services().next().map(|service| service.pool.clone());
    let connected = Nats::connect(&NatsOptions { pool, ..settings.nats }).await;
    let nats = Arc::new(connected.map_err(|fault| StartError(fault.to_string().replace("--nats", "MUSTER_NATS")))?);
    let bus = Bus::new(nats.clone()).await.map_err(StartError::of)?;
    let functions = Arc::new(functions);
    let worker = crate::Worker::new(bus, functions.clone());
    let pools: Vec<&str> = functions.services().map(|service| service.pool.as_str()).collect();
    tracing::info!("ready: worker {} for {}", worker.id(), pools.join(", "));
    let serving = functions
        .services()
        .map(|service| worker.serve(vec![service.pool.clone()], service.slots.unwrap_or(settings.slots), stop.clone()));
    join_all(serving).await;
    tracing::info!("stopping once running work is stored; a second signal exits at once");
    if !worker.drain(settings.drain_timeout).await {
        tracing::warn!("some tasks were still running when MUSTER_DRAIN_TIMEOUT ran out");
    }
    nats.leave().await;
    Ok(())
}

fn stop_at_a_signal(stop: CancellationToken) -> std::io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stop.is_cancelled() {
                std::process::exit(INTERRUPTED);
            }
            stop.cancel();
        }
    });
    Ok(())
}
