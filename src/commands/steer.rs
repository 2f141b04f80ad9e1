//! `approve`, `deny`, `answer`, `send`, `cancel` and `fork`.

use std::ops::ControlFlow;

use anyhow::Result;
use muster_proto::RequestKind::{self, Approval, OutcomeUnknown, Question};
use muster_proto::api::{Answer, Goal, NewFork, NewMessage, Request};
use serde_json::Value;

use super::goal::text;
use crate::args::{Extras, FollowArgs, ForkArgs, Options, RequestArgs};
use crate::client::{Client, Need, Server};
use crate::exit::{Exit, usage};
use crate::follow;
use crate::session::Session;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::{form, hints, report};

/// Makes a change. The goal is then followed if that is asked for, or if it would otherwise stand still.
async fn steer(
    options: &Options,
    FollowArgs { wait, out }: FollowArgs,
    done: &str,
    change: impl AsyncFnOnce(&Client) -> Result<Goal>,
) -> Result<Exit> {
    Session::hold(Server::new(options, Need::Work), async |session| {
        let client = &session.client;
        let goal = change(client).await?;
        if wait || out.out.is_some() || !client.is_lasting().await? {
            say(Tone::Faint, done);
            session.resumes_with("watch", &goal.id);
            return follow::to_the_end(client, &goal, &goal.updated_at, out.out.as_deref()).await;
        }
        if options.json {
            screen::print_json(&goal)?;
        }
        say(
            Tone::Plain,
            &format!("{done} To follow the goal:\n  {}", hints::command(options, "watch", &[&goal.id], &[])),
        );
        Ok(Exit::Success)
    })
    .await
}

/// The request, if it is open. If it is not of one of these `kinds`, the error has the commands that do settle it.
async fn open_request(client: &Client, id: &str, request: &str, kinds: &[RequestKind]) -> Result<Option<Request>> {
    match client.goal(id).await?.requests.into_iter().find(|open| open.id == request) {
        Some(open) if !kinds.contains(&open.kind) => {
            let commands = hints::answers(client.options(), id, &open);
            Err(usage(format!("{request} takes another kind of answer:\n{commands}")))
        }
        open => Ok(open),
    }
}

pub(super) async fn decide(options: &Options, target: RequestArgs, answer: Answer) -> Result<Exit> {
    let RequestArgs { id, request, follow } = target;
    let (done, kinds): (_, &[_]) =
        if answer.approve == Some(true) { ("Approved.", &[Approval]) } else { ("Denied.", &[Approval, Question]) };
    steer(options, follow, done, async |client| {
        open_request(client, &id, &request, kinds).await?;
        client.answer(&id, &request, &answer).await
    })
    .await
}

/// With no value, it is a retry.
pub(super) async fn answer(options: &Options, target: RequestArgs, value: Option<String>) -> Result<Exit> {
    let RequestArgs { id, request, follow } = target;
    let typed = value.as_deref().map(text).transpose()?;
    steer(options, follow, "Answered.", async |client| {
        let Some(typed) = typed else {
            open_request(client, &id, &request, &[OutcomeUnknown]).await?;
            return client.answer(&id, &request, &Answer { retry: Some(true), ..Answer::default() }).await;
        };
        let open = open_request(client, &id, &request, &[Question, OutcomeUnknown]).await?;
        // Text of the wrong type is sent as it is, and the coordinator says why it does not fit.
        let value = open.and_then(|open| form::read(&typed, &open.schema?)).unwrap_or(Value::String(typed));
        client.answer(&id, &request, &Answer { value: Some(value), ..Answer::default() }).await
    })
    .await
}

pub(super) async fn send(
    options: &Options,
    id: &str,
    message: Option<String>,
    extras: Extras,
    follow: FollowArgs,
) -> Result<Exit> {
    let input = message.as_deref().map(text).transpose()?;
    if input.as_ref().is_some_and(|input| input.trim().is_empty()) {
        return Err(usage("The message is empty."));
    }
    steer(options, follow, "Sent.", async |client| extras.send(client, id, input).await).await
}

impl Extras {
    pub(super) async fn send(&self, client: &Client, id: &str, input: Option<String>) -> Result<Goal> {
        let files = client.upload(&self.files).await?;
        client.send(id, NewMessage { input: input.map(Value::String), id: None, limits: self.limits(), files }).await
    }
}

pub(super) async fn cancel(options: &Options, id: &str, wait: bool) -> Result<Exit> {
    let goal = Session::hold(Server::new(options, Need::Changes), async |Session { client, .. }| {
        let goal = client.cancel(id).await?;
        if goal.status.has_ended() || !wait && !client.is_hosting().await? {
            return Ok(goal);
        }
        client.events(id, goal.last_event, None, |_, _| ControlFlow::Continue(())).await?;
        client.goal(id).await
    });
    let goal = goal.await?;
    if options.json {
        screen::print_json(&goal)?;
    }
    let state = match goal.status.has_ended() {
        true => format!("has ended: {}", report::status(&goal)),
        false => "is stopping: nothing new starts, and a write that has begun runs to its end".to_owned(),
    };
    say(Tone::Plain, format!("Goal {id} {state}.\n{}", report::open_requests(options, &goal)).trim_end());
    Ok(Exit::Success)
}

pub(super) async fn fork(options: &Options, args: ForkArgs) -> Result<Exit> {
    let ForkArgs { goal, at, id, message, instructions, result, limits, out } = args;
    let [instructions, result] = [instructions, result].map(|text| text.as_deref().map(super::goal::text).transpose());
    // The variable is the project's to use.
    let model = options.model.clone().filter(|model| std::env::var("MUSTER_MODEL").as_ref() != Ok(model));
    let fork = NewFork { at, id, message, model, instructions: instructions?, result: result?, limits: limits.given() };
    Session::hold(Server::new(&Options { model: None, ..options.clone() }, Need::Work), async |session| {
        let fork = session.client.fork(&goal, fork).await?;
        say(Tone::Faint, &format!("Goal {}, a fork of {goal}", fork.id));
        session.resumes_with("watch", &fork.id);
        follow::to_the_end(&session.client, &fork, &fork.updated_at, out.out.as_deref()).await
    })
    .await
}
