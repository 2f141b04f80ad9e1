//! `run`, `submit` and `watch`.

use std::path::Path;

use anyhow::Result;
use muster_proto::api::{Goal, NewGoal};

use crate::args::{GoalArgs, Options};
use crate::client::{Client, Need, Server};
use crate::exit::{Exit, usage};
use crate::session::Session;
use crate::terminal::hints;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::text::count;
use crate::{files, follow};

/// The text itself, or stdin for `-`.
pub(super) fn text(operand: &str) -> Result<String> {
    if operand != "-" {
        return Ok(operand.to_owned());
    }
    let bytes = files::read_value(std::io::stdin()).map_err(|cause| usage(format!("Cannot read stdin: {cause}.")))?;
    let text =
        String::from_utf8(bytes).map_err(|_| usage("Stdin is not UTF-8 text: attach it with --file instead."))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// What a goal does if its model cannot be reached before its first answer.
#[derive(PartialEq)]
pub(super) enum Outage {
    /// Someone is watching, and the address is most likely wrong.
    Fails,
    Waits,
}

impl GoalArgs {
    /// Before anything is started.
    fn read(&mut self) -> Result<()> {
        self.goal = text(&self.goal)?;
        match self.goal.trim() {
            "" => Err(usage("The goal is empty: say what you want done.")),
            _ => Ok(()),
        }
    }

    pub(super) async fn submit(self, client: &Client, outage: Outage) -> Result<Goal> {
        let Self { goal: input, id, start } = self;
        let new = NewGoal {
            input: input.as_str().into(),
            agent: start.agent,
            id,
            limits: start.extras.limits(),
            files: client.upload(&start.extras.files).await?,
            constraints: start.constraints,
            tool: None,
            user: start.user,
            variables: start.variables.into_iter().map(|(name, value)| (name, value.into())).collect(),
            fail_fast: outage == Outage::Fails,
        };
        let goal = client.submit(new).await?;
        // Another goal's answer must not pass for this one's.
        if goal.title != input && !goal.title.strip_suffix('…').is_some_and(|start| input.starts_with(start)) {
            return Err(usage(format!("The id `{}` belongs to a goal that asks for something else.", goal.id)));
        }
        Ok(goal)
    }
}

/// Submits a goal, follows it, and prints its answer.
pub(crate) async fn run(server: Server, mut args: GoalArgs, out: Option<&Path>) -> Result<Exit> {
    args.read()?;
    Session::hold(server, async |session| {
        let goal = args.submit(&session.client, Outage::Fails).await?;
        say(Tone::Faint, &format!("Goal {}", goal.id));
        session.resumes_with("watch", &goal.id);
        mention_other_goals(&session.client, &goal).await?;
        follow::to_the_end(&session.client, &goal, "", out).await
    })
    .await
}

/// A server takes up every unfinished goal, which spends money, so it should be no surprise.
async fn mention_other_goals(client: &Client, own: &Goal) -> Result<()> {
    if client.is_hosting().await? && client.options().nats.is_none() {
        let (running, _) = client.goals(&[("status", "running".to_owned())], 100).await?;
        let others = running.iter().filter(|goal| goal.created_at < own.created_at).count() as u64;
        if others > 0 {
            let list = hints::command(client.options(), "goals", &[], &[]);
            say(Tone::Faint, &format!("Also carrying on {}; see `{list}`.", count(others, "unfinished goal")));
        }
    }
    Ok(())
}

pub(super) async fn submit(options: &Options, mut args: GoalArgs) -> Result<Exit> {
    args.read()?;
    let submit = async |Session { client, .. }: &Session| {
        Ok((args.submit(client, Outage::Waits).await?, client.is_lasting().await?))
    };
    let (goal, is_served) = Session::hold(Server::new(options, Need::Changes), submit).await?;
    if options.json { screen::print_json(&goal) } else { screen::print(&goal.id) }?;
    if !is_served && !goal.status.has_ended() {
        let (up, watch) = (hints::command(options, "up", &[], &[]), hints::command(options, "watch", &[&goal.id], &[]));
        say(
            Tone::Plain,
            &format!("The goal is stored, but no server stays up to run it. Either of these does:\n  {watch}\n  {up}"),
        );
    }
    Ok(Exit::Success)
}

pub(super) async fn watch(options: &Options, id: &str, out: Option<&Path>) -> Result<Exit> {
    let watch = async |session: &Session, goal: Goal| {
        session.resumes_with("watch", id);
        follow::to_the_end(&session.client, &goal, "", out).await
    };
    // A goal that has ended needs no worker, nor the keys for one.
    let look = Session::hold(Server::new(options, Need::Records), async |session| {
        let goal = session.client.goal(id).await?;
        let is_over = goal.status.has_ended() && goal.requests.is_empty();
        if is_over { watch(session, goal).await.map(Some) } else { Ok(None) }
    });
    if let Some(exit) = look.await? {
        return Ok(exit);
    }
    Session::hold(Server::new(options, Need::Work), async |session| {
        watch(session, session.client.goal(id).await?).await
    })
    .await
}
