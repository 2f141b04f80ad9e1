//! `check`, `permissions`, `schema` and `completions`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::CommandFactory;
use muster_bus::Permissions;
use muster_config::Config;
use muster_proto::limits::is_name;

use crate::args::{Cli, Options};
use crate::exit::{Exit, usage};
use crate::project;
use crate::terminal::screen;

/// A missing secret is no error, so that a project can be checked where it does not run.
pub(super) fn check(options: &Options) -> Result<Exit> {
    let config = Config::load(options.config_path()).map_err(usage)?;
    let mut missing =
        [config.missing_coordinator_secrets(), config.missing_trigger_secrets(), config.missing_secrets(None)].concat();
    missing.sort();
    missing.dedup();
    if options.json {
        screen::print_json(&serde_json::json!({"definitions": config.definitions, "missing_secrets": missing}))?;
        return Ok(Exit::Success);
    }
    screen::print(&config.explain())?;
    if !missing.is_empty() {
        screen::print(&format!("\nNot set here, and needed to run it: {}", missing.join(", ")))?;
    }
    Ok(Exit::Success)
}

pub(super) fn permissions(options: &Options, mut pools: Vec<String>, all_pools: bool) -> Result<Exit> {
    if all_pools {
        let config = project::load(options)?;
        let of_workers_in_code = config.definitions.pools().map(str::to_owned);
        pools = BTreeSet::from_iter(config.pools().into_iter().chain(of_workers_in_code)).into_iter().collect();
    }
    let namespace = &options.namespace;
    if !pools.iter().chain([namespace]).all(|name| is_name(name)) {
        return Err(usage("--pool and --namespace take up to 64 letters, digits, `_` and `-`."));
    }
    let rights = if pools.is_empty() {
        Permissions::of_coordinator(namespace)
    } else {
        Permissions::of_worker(namespace, &pools)
    };
    screen::print(&serde_json::to_string_pretty(&rights)?)?;
    Ok(Exit::Success)
}

pub(super) fn schema() -> Result<Exit> {
    screen::print(muster_config::JSON_SCHEMA.trim_end())?;
    Ok(Exit::Success)
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    screen::print(str::from_utf8(&script)?)?;
    Ok(Exit::Success)
}
