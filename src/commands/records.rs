//! `goals`, `show`, `export` and `delete`. They print only once the server is let go, as a pager may keep them waiting.

use std::path::Path;

use anyhow::Result;
use muster_proto::NodeKind;
use muster_proto::api::Task;

use crate::args::{ListArgs, Options};
use crate::client::{Client, Need, Server};
use crate::exit::{Exit, usage};
use crate::files;
use crate::session::Session;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::{hints, report};

pub(super) async fn with_records<T>(options: &Options, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    Session::hold(Server::new(options, Need::Records), async |session| work(&session.client).await).await
}

pub(super) async fn goals(options: &Options, ListArgs { status, agent, limit }: ListArgs) -> Result<Exit> {
    let filter: Vec<_> =
        [("status", status), ("agent", agent)].into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let (goals, more) = match options.has_no_goals_yet() {
        true => (Vec::new(), false),
        false => with_records(options, async |client| client.goals(&filter, limit as usize).await).await?,
    };
    match goals.is_empty() {
        _ if options.json => screen::print_json(&goals)?,
        true => say(Tone::Plain, "There are no goals to list."),
        false => screen::print(&report::table(&goals))?,
    }
    if more {
        say(Tone::Faint, "There may be more: raise --limit.");
    }
    Ok(Exit::Success)
}

pub(super) async fn show(options: &Options, id: &str, result: Option<u32>, out: Option<&Path>) -> Result<Exit> {
    if let Some(task) = result {
        screen::print_data(&with_records(options, async |client| client.result(id, task).await).await?)?;
    } else if let Some(folder) = out {
        let goal = with_records(options, async |client| {
            let goal = client.goal(id).await?;
            files::save_produced(client, &goal, folder).await.map(|()| goal)
        });
        if !goal.await?.files.iter().any(|file| file.produced) {
            say(Tone::Plain, "The goal has produced no files.");
        }
    } else {
        let (goal, tasks) =
            with_records(options, async |client| Ok((client.goal(id).await?, client.tasks(id).await?))).await?;
        if options.json {
            let mut whole = serde_json::to_value(goal)?;
            whole["tasks"] = serde_json::to_value(tasks)?;
            screen::print_json(&whole)?;
        } else {
            screen::print(&report::state(options, &goal, &tasks))?;
        }
    }
    Ok(Exit::Success)
}

pub(super) async fn prompt(options: &Options, id: &str, task: Option<u32>) -> Result<Exit> {
    let is_meant = |turn: &Task| task.is_none_or(|task| turn.id == task || turn.parent == Some(task));
    let prompt = with_records(options, async |client| {
        let mut turns = client.tasks(id).await?.into_iter().filter(|task| task.kind == NodeKind::Turn);
        match (turns.rfind(|turn| turn.attempts > 0 && is_meant(turn)), task) {
            (Some(turn), _) => client.prompt(id, turn.id).await,
            (None, None) => Err(usage(format!("Goal {id} has sent nothing to a model."))),
            (None, Some(task)) => {
                let show = hints::command(options, "show", &[id], &[]);
                Err(usage(format!("Task {task} has sent nothing to a model: `{show}` lists the turns.")))
            }
        }
    });
    screen::print_data(&prompt.await?)?;
    Ok(Exit::Success)
}

pub(super) async fn export(options: &Options, id: &str) -> Result<Exit> {
    let export = with_records(options, async |client| client.export(id).await).await?;
    screen::print(&String::from_utf8_lossy(&export))?;
    Ok(Exit::Success)
}

pub(super) async fn delete(options: &Options, id: &str) -> Result<Exit> {
    with_records(options, async |client| client.delete(id).await).await?;
    say(Tone::Plain, &format!("Deleted goal {id}, with its files."));
    Ok(Exit::Success)
}
