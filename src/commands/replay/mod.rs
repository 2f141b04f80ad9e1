//! `replay`: runs exported goals against today's project.

mod junit;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_agent::replay::{Difference, Replay, VARIABLES};
use muster_agent::{Expression, Facts};
use muster_config::Config;
use muster_proto::api::Export;
use muster_proto::{Decision, FORMAT_VERSION, FailureKind, Prompt};
use muster_workers::{Executor, ProjectExecutor};
use serde::Serialize;

use crate::args::{Options, ReplayArgs};
use crate::exit::{Exit, usage};
use crate::project;
use crate::terminal::screen;

const MODEL_TRIES: u32 = 4;

#[derive(Default, Serialize)]
struct Case {
    name: String,
    passed: bool,
    difference: Option<Difference>,
    /// The expectations that do not hold.
    unmet: Vec<String>,
    /// Why it could not be run.
    error: Option<String>,
    seconds: f64,
}

impl Case {
    fn details(&self) -> String {
        let difference = self.difference.iter().map(|Difference { task, what, recorded, now }| {
            format!("Differs at task {task}, in {what}\n  recorded: {recorded:?}\n  now:      {now:?}")
        });
        let unmet = self.unmet.iter().map(|expectation| format!("Does not hold: {expectation}"));
        self.error.iter().cloned().chain(difference).chain(unmet).collect::<Vec<_>>().join("\n")
    }
}

pub(super) async fn replay(options: &Options, args: ReplayArgs) -> Result<Exit> {
    let config = project::load(options)?;
    let common: Vec<_> = args.expectations.iter().map(|text| expectation(text, "--expect")).collect::<Result<_>>()?;
    let executor = args.live_model.then(|| ProjectExecutor::new(config.clone())).transpose().map_err(usage)?;
    let mut cases = Vec::new();
    for path in &args.files {
        let expectations = [common.clone(), expectations_beside(path)?].concat();
        let text = std::fs::read_to_string(path)
            .map_err(|cause| usage(format!("Cannot read {}: {cause}.", path.display())))?;
        let began = Instant::now();
        let case = run(text.trim_start_matches('\u{feff}'), &config, executor.as_ref(), &expectations).await;
        let case = case.unwrap_or_else(|fault| Case { error: Some(format!("{fault:#}")), ..Case::default() });
        let case = Case { name: path.display().to_string(), seconds: began.elapsed().as_secs_f64(), ..case };
        if !options.json {
            let details: String = case.details().lines().map(|line| format!("\n      {line}")).collect();
            screen::print(&format!("{}  {}{details}", if case.passed { "ok  " } else { "FAIL" }, case.name))?;
        }
        cases.push(case);
    }
    if let Some(path) = &args.junit {
        std::fs::write(path, junit::report(&cases)).with_context(|| format!("Cannot write {}", path.display()))?;
    }
    if options.json {
        screen::print_json(&cases)?;
    }
    Ok(if cases.iter().all(|case| case.passed) { Exit::Success } else { Exit::Failure })
}

fn expectation(text: &str, place: &str) -> Result<Expression> {
    let parsed =
        Expression::try_from(text.to_owned()).and_then(|parsed| parsed.check_variables(VARIABLES).map(|()| parsed));
    parsed.map_err(|fault| usage(format!("{place}: {fault}")))
}

/// Those of `NAME.expect`, one a line.
fn expectations_beside(export: &Path) -> Result<Vec<Expression>> {
    let path = export.with_extension("expect");
    let text = match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => String::new(),
        text => text.map_err(|cause| usage(format!("Cannot read {}: {cause}.", path.display())))?,
    };
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    rules.map(|(number, line)| expectation(line, &format!("{}:{number}", path.display()))).collect()
}

async fn run(
    json: &str,
    config: &Config,
    executor: Option<&ProjectExecutor>,
    expectations: &[Expression],
) -> Result<Case> {
    let not_an_export = "It is not what `muster export` writes";
    let mut export: Export = serde_json::from_str(json).context(not_an_export)?;
    ensure!(
        export.format == FORMAT_VERSION,
        "It has format {}, and this Muster reads format {FORMAT_VERSION}",
        export.format
    );
    let recorded = serde_json::from_value(export.definitions.take()).context(not_an_export)?;
    let replay = Replay::new(&export.id, recorded, &export.entries, &config.definitions, executor.is_some());
    let mut replay = replay.map_err(|fault| anyhow!("It cannot be replayed: {fault}"))?;
    while let Some(((key, prompt), executor)) = replay.next_turn().zip(executor) {
        replay.decide(key, ask(executor, with_images(prompt, &export)).await?);
    }
    if let Some(Difference { task, what, .. }) = &replay.difference {
        let is_left_out = executor.is_none() && replay.differs_regardless(&export.entries);
        ensure!(
            !is_left_out,
            "Nothing differs before task {task}. From there it cannot be replayed even under its own project, as {what} \
             depended on failed attempts, a job or timing. Record another goal"
        );
    }
    let facts = replay.facts();
    let fault = |expectation: &Expression| match Facts::new(&facts).holds(expectation) {
        Ok(holds) => (!holds).then(|| expectation.source().to_owned()),
        Err(fault) => Some(format!("{} (it {fault})", expectation.source())),
    };
    let unmet: Vec<String> = expectations.iter().filter(|_| !replay.is_cut_short).filter_map(fault).collect();
    // A live model seldom says the same twice, so there the expectations decide.
    let may_differ = executor.is_some() && !expectations.is_empty() && !replay.is_cut_short;
    let passed = unmet.is_empty() && (replay.difference.is_none() || may_differ);
    Ok(Case { passed, difference: replay.difference, unmet, ..Case::default() })
}

fn with_images(mut prompt: Prompt, export: &Export) -> Prompt {
    for message in prompt.messages.iter_mut().filter(|message| !message.images.is_empty()) {
        Arc::make_mut(message).images.retain_mut(|image| {
            export.files.get(&image.hash).map(|content| image.base64.clone_from(content)).is_some()
        });
    }
    prompt
}

async fn ask(executor: &ProjectExecutor, prompt: Prompt) -> Result<Decision> {
    let mut tries = 0;
    loop {
        tries += 1;
        match executor.take_turn(prompt.clone(), &|_| {}).await {
            Ok(decision) => return Ok(decision),
            Err(failure) if failure.kind() == FailureKind::Unavailable && tries < MODEL_TRIES => {
                tokio::time::sleep(Duration::from_millis(failure.retry_after_ms.unwrap_or(500 << tries).min(60_000)))
                    .await;
            }
            Err(failure) => bail!("The model `{}` failed: {}", prompt.model, failure.message),
        }
    }
}
