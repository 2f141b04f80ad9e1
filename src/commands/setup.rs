//! `init` and `check`.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use muster_config::Config;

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
