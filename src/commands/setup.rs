//! `init`, `check` and `permissions`.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use muster_bus::Permissions;
use muster_config::Config;
use muster_proto::limits::is_name;

use crate::args::Options;
use crate::exit::{Exit, usage};
use crate::terminal::hints;
use crate::terminal::screen::{self, Tone, say};
use crate::{project, starter};

const HEADER: &str = "# A Muster project. `muster check` explains it, and `muster run GOAL` puts it to work.\n\n";

pub(super) fn init(options: &Options) -> Result<Exit> {
    let path = options.config_path();
    let exists = || usage(format!("{} already exists, and was left as it is.", path.display()));
    if path.exists() {
        return Err(exists());
    }
    let model = starter::model_section(options)?;
    let model = model.ok_or_else(|| usage(format!("A project needs a model: {}.", starter::NO_MODEL)))?;
    let text = [HEADER, &model, starter::TEAM].concat();
    project::from_text(options, &text)?;
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    match folder.and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes())) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists()),
        written => written.with_context(|| format!("Cannot write {}", path.display()))?,
    }
    let options = Options { base_url: None, model: None, ..options.clone() };
    let command = hints::command(&options, "run", &["Save a note that says what day it is"], &[]);
    say(Tone::Plain, &format!("Wrote {}. Try it:\n  {command}", path.display()));
    Ok(Exit::Success)
}

/// A missing secret is no error, so that a project can be checked where it does not run.
pub(super) fn check(options: &Options) -> Result<Exit> {
    let config = Config::load(options.config_path()).map_err(usage)?;
    let mut missing = [config.missing_coordinator_secrets(), config.missing_secrets(None)].concat();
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
