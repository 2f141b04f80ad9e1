//! Finds the project that a command is about.

use std::sync::Arc;

use anyhow::Result;
use muster_config::Config;

use crate::args::Options;
use crate::exit::usage;

pub(crate) fn load(options: &Options) -> Result<Arc<Config>> {
    Ok(Arc::new(Config::load(options.config_path()).map_err(usage)?))
}
