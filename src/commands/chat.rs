//! `chat`: a conversation is a goal that each message continues.

use std::io::IsTerminal;
use std::ops::ControlFlow;

use anyhow::Result;
use muster_proto::api::Goal;
use muster_proto::event::Kind;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::goal::Outage;
use crate::args::{GoalArgs, StartArgs};
use crate::client::{Client, Refusal, Server};
use crate::exit::{Exit, usage};
use crate::follow;
use crate::session::Session;
use crate::terminal::screen::{Tone, say};
use crate::terminal::{hints, input};

const PROMPT: &str = "> ";

/// A person at a terminal, or a line of stdin for each message.
struct Speaker(Option<Lines<BufReader<Stdin>>>);

impl Speaker {
    async fn next(&mut self) -> Result<Option<String>> {
        loop {
            let said = match &mut self.0 {
                Some(lines) => {
                    lines.next_line().await.map_err(|cause| usage(format!("Cannot read stdin: {cause}.")))?
                }
                None => input::ask_text(&format!("\n{PROMPT}")).await,
            };
            let said = said.map(|text| text.trim_start_matches('\u{feff}').to_owned());
            if said.as_ref().is_none_or(|text| !text.trim().is_empty()) {
                return Ok(said);
            }
        }
    }
}

pub(super) async fn chat(server: Server, mut id: Option<String>, mut start: StartArgs) -> Result<Exit> {
    let StartArgs { agent, user, variables, constraints, extras: _ } = &start;
    if id.is_some() && (agent.is_some() || user.is_some() || !variables.is_empty() || !constraints.is_empty()) {
        return Err(usage("A saved conversation keeps its agent, user, variables and constraints."));
    }
    let is_person = std::io::stdin().is_terminal();
    let mut speaker = Speaker((!is_person).then(|| BufReader::new(tokio::io::stdin()).lines()));
    Session::hold(server, async |session| {
        let (client, mut exit) = (&session.client, Exit::Success);
        // A fault in the set-up should show before anything is typed.
        client.is_hosting().await?;
        if let Some(id) = &id {
            let goal = client.goal(id).await?;
            session.resumes_with("chat", id);
            retell(client, &goal).await?;
            if !goal.status.has_ended() || !goal.requests.is_empty() {
                exit = follow::to_the_end(client, &goal, &goal.updated_at, None).await?;
            }
        }
        if is_person {
            say(Tone::Faint, "Type a message. Ctrl-D leaves, and the conversation is saved.");
        }
        while exit != Exit::Waiting
            && let Some(said) = speaker.next().await?
        {
            let sent = match &id {
                Some(id) => start.extras.send(client, id, Some(said)).await,
                None => GoalArgs { goal: said, id: None, start: start.clone() }.submit(client, Outage::Fails).await,
            };
            match sent {
                Ok(goal) => {
                    start = StartArgs::default();
                    session.resumes_with("chat", id.insert(goal.id.clone()));
                    exit = follow::to_the_end(client, &goal, &goal.updated_at, None).await?;
                }
                Err(fault) if is_person && id.is_some() && matches!(Refusal::status_of(&fault), Some(409 | 422)) => {
                    say(Tone::Bad, &fault.to_string());
                }
                Err(fault) => return Err(fault),
            }
        }
        if let Some(id) = &id {
            say(Tone::Faint, &format!("To go on:\n  {}", hints::command(client.options(), "chat", &[id], &[])));
        }
        Ok(exit)
    })
    .await
}

/// Shows what was said so far.
async fn retell(client: &Client, goal: &Goal) -> Result<()> {
    let tell = |number: u64, json: &str| {
        match serde_json::from_str(json).and_then(serde_json::from_value) {
            Ok(Kind::Opened(first)) if first.node == 0 => say(Tone::Busy, &format!("{PROMPT}{}", first.input)),
            Ok(Kind::Messaged(message)) if !message.input.is_empty() => {
                say(Tone::Busy, &format!("\n{PROMPT}{}", message.input));
            }
            Ok(Kind::Ended(ended)) => say(Tone::Plain, format!("{}\n{}", ended.output, ended.detail).trim()),
            _ => {}
        }
        if number < goal.last_event { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    client.events(&goal.id, 0, None, tell).await
}
