//! `muster demo`: the project in `examples/tickets`, on a coordinator and two workers that last for one command.

mod exports;
mod findings;
mod project;
mod stage;
mod table;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use muster_proto::NodeKind;
use muster_proto::api::{Goal, NewGoal, Status, Task, TaskState};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::args::Options;
use crate::client::Client;
use crate::exit::{Exit, Interrupted};
use crate::signals;
use crate::terminal::progress::Progress;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::text::{count, quoted};
use exports::Exports;
use findings::{Findings, Report};
use stage::{Folder, Stage};

const GOAL: &str = "What did the support tickets in the attached files cost, by category?";
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);

#[derive(clap::Args)]
pub(crate) struct DemoArgs {
    /// A folder of your own CSV or SQLite exports, or one file [default: synthetic samples]
    #[arg(value_name = "DIR")]
    exports: Option<PathBuf>,
    /// The column that holds the category; may be repeated [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    category: Vec<String>,
    /// The column that holds the cost; may be repeated [default: found by its name]
    #[arg(long, value_name = "COLUMN")]
    cost: Vec<String>,
    /// The table to read, in a SQLite file with several that fit; may be repeated
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// The decimal mark, for a CSV file that leaves it unclear
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
}

pub(crate) async fn demo(options: &Options, args: DemoArgs) -> Result<Exit> {
    let stop = signals::watch()?;
    let folder = Folder::new()?;
    let exports = Exports::find(args.exports.as_deref(), folder.path())?;
    let model = project::write(folder.path(), options, &args)?;
    let source = args.exports.as_ref().map_or("synthetic samples".to_owned(), |path| path.display().to_string());
    say(Tone::Plain, &format!("Adding up ticket costs from {} ({source}).", count(exports.paths.len() as u64, "file")));
    match &model {
        Some(model) => say(Tone::Plain, &format!("The model {model} plans the job. The sql tool computes the table.")),
        None => {
            say(Tone::Plain, "A fixed workflow plans the job, and no model is called. To let one plan, give --model.")
        }
    }

    let stage = stop.run_until_cancelled(Stage::start(&folder, options)).await.ok_or(Interrupted)??;
    let report = stop.run_until_cancelled(analyse(&stage.client, exports, model.is_some())).await;
    let exit = report.unwrap_or_else(|| Err(Interrupted.into())).and_then(|report| show(&report, options));
    // A script, or a pipe that waits for the table's end, must not be kept waiting.
    let is_watched = !options.json && screen::is_ours(io::stdin()) && io::stdout().is_terminal() && screen::can_draw();
    if let Some(link) = stage.dashboard_link().filter(|_| is_watched && exit.is_ok()) {
        say(Tone::Plain, &format!("\nSee how it went in the dashboard. Ctrl-C ends the demo.\n{link}"));
        stop.cancelled().await;
    }
    stage.stop().await;
    exit
}

fn show(report: &Report, options: &Options) -> Result<Exit> {
    if options.json {
        screen::print_json(report)?;
    } else if !report.read.is_empty() {
        screen::print(&table::draw(report))?;
    }
    for problem in &report.left_out {
        say(Tone::Bad, &format!("Left out {problem}"));
    }
    Ok(if report.left_out.is_empty() { Exit::Success } else { Exit::Failure })
}

async fn analyse(client: &Client, exports: Exports, has_model: bool) -> Result<Report> {
    let files = client.upload(&exports.paths).await?;
    let (goal, tasks) = run(client, if has_model { "planner" } else { "coordinator" }, GOAL.into(), files).await?;
    let findings = Findings::collect(client, &goal, &tasks).await?;
    // A summary that comes after no task would have its numbers from the model.
    let is_summary = |task: &&Task| task.name == "summary" && task.state == TaskState::Done && !task.after.is_empty();
    let summary = match tasks.iter().rfind(is_summary) {
        Some(task) => client.result(&goal.id, task.id).await?.into(),
        None if has_model => {
            findings.problems().for_each(|problem| say(Tone::Bad, problem));
            let words = goal.detail.or(goal.output).unwrap_or_default();
            bail!("The model's plan did not get as far as a summary.\n{}", quoted(&words));
        }
        None if findings.problems().next().is_none() => {
            bail!("The summary failed: {}", goal.detail.unwrap_or_default())
        }
        // One failed step fails a workflow, so the files that could be read get a summary of their own.
        None => {
            let (rest, _) = run(client, "summary", serde_json::to_value(&findings.analyses)?, Vec::new()).await?;
            if rest.status != Status::Completed {
                bail!("The summary failed: {}", rest.detail.unwrap_or_default());
            }
            rest.output.unwrap_or_default().into_bytes()
        }
    };
    say(Tone::Faint, &effort(&goal, &tasks));
    let comment = goal.output.filter(|_| has_model && goal.status == Status::Completed);
    findings.into_report(serde_json::from_slice(&summary)?, exports.left_out, comment)
}

/// Runs a goal to its end, with its tree of agents drawn on a terminal.
async fn run(client: &Client, agent: &str, input: Value, files: Vec<String>) -> Result<(Goal, Vec<Task>)> {
    let id = client.submit(NewGoal { agent: Some(agent.to_owned()), input, files, ..NewGoal::default() }).await?.id;
    let mut progress = Progress::since("");
    loop {
        let asked = Instant::now();
        let (goal, tasks) = (client.goal(&id).await?, client.tasks(&id).await?);
        let is_over = goal.status != Status::Running;
        if screen::can_draw() {
            progress.show(&goal, &outline(&tasks), is_over);
        }
        if is_over {
            return Ok((goal, tasks));
        }
        sleep(SHORTEST_PAUSE.max(asked.elapsed() * 5)).await;
    }
}

/// The tree without the queries and their data, which nobody could read as they go by.
fn outline(tasks: &[Task]) -> Vec<Task> {
    let plain = |task: &Task| match task.name.as_str() {
        "summary" => Task { input: String::new(), ..task.clone() },
        _ => task.clone(),
    };
    tasks.iter().filter(|task| !is_query(task)).map(plain).collect()
}

fn is_query(task: &Task) -> bool {
    task.kind == NodeKind::Call && matches!(task.name.as_str(), "columns" | "sql")
}

fn effort(goal: &Goal, tasks: &[Task]) -> String {
    let agents = tasks.iter().filter(|task| task.kind == NodeKind::Agent && task.state != TaskState::Skipped).count();
    let workers: Vec<&String> = tasks.iter().filter(|task| is_query(task)).flat_map(|task| &task.worker).collect();
    let (calls, processes) = (workers.len(), BTreeSet::from_iter(workers).len());
    let model = match goal.usage.turns {
        0 => String::new(),
        turns => format!(
            " The model took {} and {} tokens.",
            count(turns, "turn"),
            goal.usage.input_tokens + goal.usage.output_tokens
        ),
    };
    format!(
        "{} made {} on {}, over NATS.{model}\n",
        count(agents as u64, "agent"),
        count(calls as u64, "sql call"),
        count(processes as u64, "worker")
    )
}
