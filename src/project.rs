//! Finds the project that a command is about.

use std::sync::Arc;

use anyhow::Result;
use muster_config::Config;

use crate::args::Options;
use crate::exit::usage;
use crate::starter;

/// The project file or, if there is none, one agent on the model that the flags or the environment point to.
pub(crate) fn load(options: &Options) -> Result<Arc<Config>> {
    let path = options.config_path();
    if options.config.is_none() && path.symlink_metadata().is_err() {
        let advice = || usage(format!("There is no muster.toml here and no model: {}.", starter::NO_MODEL));
        return from_text(options, &(starter::model_section(options)?.ok_or_else(advice)? + starter::LONE_AGENT));
    }
    // The file may well use the variables itself, as `${MUSTER_MODEL}`.
    let is_flag = |value: &Option<String>, variable| value.is_some() && *value != std::env::var(variable).ok();
    if path.exists() && (is_flag(&options.model, "MUSTER_MODEL") || is_flag(&options.base_url, "MUSTER_BASE_URL")) {
        return Err(usage(format!(
            "{} names the models, so change it there, and not with --model or --base-url.",
            path.display()
        )));
    }
    Ok(Arc::new(Config::load(path).map_err(usage)?))
}

/// A project that Muster wrote itself, in which only the model's settings can be wrong.
pub(crate) fn from_text(options: &Options, text: &str) -> Result<Arc<Config>> {
    let config = Config::parse(text, options.config_path());
    Ok(Arc::new(config.map_err(|fault| usage(format!("Check the model's address and name: {}", fault.message)))?))
}

/// Enough to read stored goals, which keep their own definitions.
pub(crate) fn blank() -> Result<Arc<Config>> {
    Ok(Arc::new(Config::parse("[models.none]\nmodel = \"none\"", muster_config::FILE_NAME)?))
}
