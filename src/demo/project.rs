//! Writes the demo's project, as the flags adjust it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::DemoArgs;
use crate::args::Options;
use crate::exit::usage;
use crate::{project, starter};

const PROJECT: &str = include_str!("../../examples/tickets/muster.toml");
const BEYOND_THE_DEMO: &str = "# The demo ends here.";
const PLANNER: &str = include_str!("../../examples/tickets/planner.toml");
const COLUMN_NAMES: &str = include_str!("../../examples/tickets/column-names.csv");

/// Gives the name of the model that plans, if one does.
pub(super) fn write(folder: &Path, options: &Options, args: &DemoArgs) -> Result<Option<String>> {
    let project = PROJECT.split(BEYOND_THE_DEMO).next().unwrap_or_default();
    let mut text = match &args.decimal {
        Some(mark) => project.replace("\nsql = { ", &format!("\nsql = {{ decimal = \"{mark}\", ")),
        None => project.to_owned(),
    };
    if asks_for_model() {
        let missing = || usage(format!("--model needs a server: {}.", starter::NO_MODEL));
        text = [text, PLANNER.to_owned(), starter::model_section(options)?.ok_or_else(missing)?].join("\n");
    }
    fs::write(folder.join("column-names.csv"), column_names(args)?)?;
    fs::write(folder.join(muster_config::FILE_NAME), &text)?;
    let config = project::from_text(options, &text)?;
    Ok(config.models.values().next().map(|settings| settings.model.clone()))
}

/// Only a flag counts: variables that were set for real work must not make a demo spend money.
fn asks_for_model() -> bool {
    std::env::args_os().any(|word| matches!(word.to_string_lossy().split('=').next(), Some("--model" | "--base-url")))
}

/// The columns that flags name replace the usual names, and the first that a file has is used.
fn column_names(args: &DemoArgs) -> Result<String> {
    let chosen = [("category", &args.category), ("cost", &args.cost)];
    let is_replaced = |line: &str| chosen.iter().any(|(role, names)| !names.is_empty() && line.starts_with(role));
    let mut table: String = COLUMN_NAMES.split_inclusive('\n').filter(|line| !is_replaced(line)).collect();
    for (role, names) in chosen {
        for (rank, name) in (1..).zip(names) {
            // A CSV file's column loses a sign such as € from its name, and a SQLite file's keeps it.
            let lowered: String = name.to_lowercase().matches(char::is_alphanumeric).collect();
            let kept: String = name.to_lowercase().matches(|c: char| c.is_alphanumeric() || !c.is_ascii()).collect();
            writeln!(table, "{role},{rank},{lowered}\n{role},{rank},{kept}")?;
        }
    }
    for name in &args.table {
        writeln!(table, "table,1,{}", name.replace(|letter: char| letter.is_ascii_punctuation(), "?"))?;
    }
    Ok(table)
}
