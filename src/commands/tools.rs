//! `tools` and `tools call`.

use anyhow::Result;
use muster_proto::api::{NewGoal, Tool};
use muster_proto::name_of;
use serde_json::Value;

use super::goal::text;
use crate::args::{CallArgs, Options};
use crate::client::{Need, Server};
use crate::exit::{Exit, usage};
use crate::follow;
use crate::session::Session;
use crate::terminal::report::columns;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::text::brief;

const RULE_WIDTH: usize = 60;

pub(super) async fn list(options: &Options) -> Result<Exit> {
    let tools =
        Session::hold(Server::new(options, Need::Changes), async |session| session.client.tools().await).await?;
    match tools.is_empty() {
        _ if options.json => screen::print_json(&tools)?,
        true => say(Tone::Plain, "The project has no tools."),
        false => screen::print(&columns(["TOOL", "EFFECT", "APPROVAL", "POOL", "WORKERS"], tools.iter().map(row)))?,
    }
    for tool in tools.iter().filter(|tool| tool.effect.is_none() && !options.json) {
        say(
            Tone::Attention,
            brief(&format!("No worker has described `{}` yet. {}", tool.name, tool.description), 1000).trim_end(),
        );
    }
    Ok(Exit::Success)
}

fn row(tool: &Tool) -> [String; 5] {
    let approval = match &tool.approval {
        Value::Bool(true) => "always".to_owned(),
        Value::Bool(false) => "never".to_owned(),
        Value::String(condition) => brief(&format!("when {condition}"), RULE_WIDTH),
        _ => "?".to_owned(),
    };
    let workers = match (&tool.pool, tool.workers.is_empty()) {
        (None, _) => "-".to_owned(),
        (_, true) => "none".to_owned(),
        (_, false) => tool.workers.join(" "),
    };
    let pool = tool.pool.as_deref().unwrap_or("-").to_owned();
    [brief(&tool.name, 300), tool.effect.map_or("?".to_owned(), name_of), approval, pool, workers]
}

/// The call is a goal of its own, so it is journaled, and survives a crash, like any other.
pub(super) async fn call(options: &Options, CallArgs { tool, arguments, agent, files, out }: CallArgs) -> Result<Exit> {
    let arguments = text(&arguments)?;
    serde_json::from_str::<serde_json::Map<_, _>>(&arguments).map_err(|fault| {
        usage(format!("The arguments must be a JSON object, such as '{{\"to\": \"Oslo\"}}': {fault}."))
    })?;
    Session::hold(Server::new(options, Need::Work), async |session| {
        let files = session.client.upload(&files).await?;
        let goal = NewGoal { input: arguments.into(), tool: Some(tool), agent, files, ..NewGoal::default() };
        let goal = session.client.submit(goal).await?;
        session.resumes_with("watch", &goal.id);
        follow::to_the_end(&session.client, &goal, "", out.out.as_deref()).await
    })
    .await
}
