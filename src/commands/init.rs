//! `init`

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::args::Options;
use crate::exit::{Exit, usage};
use crate::terminal::hints;
use crate::terminal::screen::{Tone, say};
use crate::{examples, project, starter};

const HEADER: &str = "# A Muster project. `muster check` explains it, and `muster run GOAL` puts it to work.\n\n";
const MODEL_TABLE: &str = "[models.default]\n";

pub(super) fn init(options: &Options, example: Option<&str>) -> Result<Exit> {
    let path = options.config_path();
    let mut files: Vec<_> = example.into_iter().flat_map(examples::files).collect();
    let template = match files.extract_if(.., |(name, _)| *name == muster_config::FILE_NAME).next() {
        Some((_, text)) => str::from_utf8(text)?.to_owned(),
        None => [HEADER, MODEL_TABLE, starter::TEAM].concat(),
    };
    let mut files: Vec<_> = files.into_iter().map(|(name, content)| (path.with_file_name(name), content)).collect();
    if let Some(taken) = files.iter().map(|(path, _)| &**path).chain([path]).find(|path| path.exists()) {
        return Err(usage(format!("{} already exists, so nothing was written.", taken.display())));
    }
    let text = with_own_model(&template, options)?;
    project::from_text(options, &text)?;
    files.push((path.to_owned(), text.as_bytes()));
    for (path, content) in &files {
        create(path, content).with_context(|| format!("Cannot write {}", path.display()))?;
    }
    let options = Options { base_url: None, model: None, ..options.clone() };
    let next = match example {
        Some(_) => format!("{} says what to try.", path.with_file_name("README.md").display()),
        None => {
            format!("Try it:\n  {}", hints::command(&options, "run", &["Save a note that says what day it is"], &[]))
        }
    };
    say(Tone::Plain, &format!("Wrote {}. {next}", path.display()));
    Ok(Exit::Success)
}

/// A template's model table ends at the first empty line.
fn with_own_model(template: &str, options: &Options) -> Result<String> {
    let Some((before, rest)) = template.split_once(MODEL_TABLE) else { return Ok(template.to_owned()) };
    let model = starter::model_section(options)?;
    let model = model.ok_or_else(|| usage(format!("This project needs a model: {}.", starter::NO_MODEL)))?;
    let after: String = rest.split_inclusive('\n').skip_while(|line| *line != "\n").collect();
    Ok([before, &model, &after].concat())
}

fn create(path: &Path, content: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mode = if content.starts_with(b"#!") { 0o777 } else { 0o666 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}
