//! The `muster` command: the servers, and the clients of their HTTP API.

mod args;
mod client;
mod commands;
mod demo;
mod examples;
mod exit;
mod files;
mod follow;
mod host;
mod project;
mod session;
mod signals;
mod starter;
mod terminal;

use std::num::NonZero;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use args::Cli;
use exit::Exit;
use terminal::screen::{Tone, say};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let exit = start(Cli::read()).unwrap_or_else(|error| {
        let exit = Exit::of_error(&error);
        if exit != Exit::Interrupted {
            say(Tone::Plain, &format!("error: {error:#}"));
        }
        exit
    });
    std::process::exit(exit as i32);
}

fn start(cli: Cli) -> anyhow::Result<Exit> {
    // It fails only if one is installed already.
    #[allow(deprecated, reason = "ring builds without cmake or a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    raise_open_files_limit();
    let (service, log_filter) = cli.command.logging();
    let telemetry = muster_telemetry::init(service, log_filter).map_err(exit::usage)?;
    // The other cores are for nats-server and for tools, which mostly share the machine.
    let threads = (std::thread::available_parallelism().map_or(1, NonZero::get) / 2).max(1);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    runtime.spawn(give_back_memory());
    let exit = runtime.block_on(commands::dispatch(cli));
    telemetry.shutdown();
    // A read of stdin may never return.
    runtime.shutdown_background();
    exit
}

/// The allocator does this only as it allocates, so a process that falls idle would keep its peak.
async fn give_back_memory() {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        mimalloc::collect(true);
    }
}

/// Each open goal can hold a connection or two, and the usual soft limit is 1024.
fn raise_open_files_limit() {
    const MOST_ON_MACOS: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raise = |current| setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if raise(maximum).is_err() && current.is_some_and(|current| current < MOST_ON_MACOS) {
        let _ = raise(Some(MOST_ON_MACOS));
    }
}
