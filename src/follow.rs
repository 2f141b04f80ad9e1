//! Follows a goal to its next stop: shows progress, asks what a person must settle, and prints how it ended.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use muster_proto::api::{Action, Event, Goal, Request, Status, Text};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::client::{Client, Refusal};
use crate::exit::Exit;
use crate::files;
use crate::terminal::progress::Progress;
use crate::terminal::screen::{self, Tone, say};
use crate::terminal::text::count;
use crate::terminal::{hints, input, prompts, report};

const SHORTEST_PAUSE: Duration = Duration::from_millis(80);
/// The pause is this many times what a refresh took, so that watching a huge goal costs the server little.
const PAUSE_FACTOR: u32 = 5;
/// Some changes come with no event, such as the note that no worker serves a task.
const LONGEST_QUIET: Duration = Duration::from_secs(1);

/// What the goal's event stream has told.
#[derive(Default)]
struct News {
    changed: Notify,
    ended: CancellationToken,
}

impl News {
    async fn after(&self, refresh: Duration) {
        let pause = sleep(SHORTEST_PAUSE.max(refresh * PAUSE_FACTOR));
        if self.ended.is_cancelled() {
            // The goal may have been continued since.
            return pause.await;
        }
        let change = async {
            pause.await;
            let _ = timeout(LONGEST_QUIET, self.changed.notified()).await;
        };
        self.ended.run_until_cancelled(change).await;
    }
}

/// Follows the goal, saves its files in `out`, and prints its answer. Tasks that ended before `since` are not shown.
pub(crate) async fn to_the_end(client: &Client, goal: &Goal, since: &str, out: Option<&Path>) -> Result<Exit> {
    let goal = to_next_stop(client, goal, since).await?;
    let exit = conclude(client, &goal)?;
    let produced = goal.files.iter().filter(|file| file.produced).count() as u64;
    match out {
        Some(folder) => files::save_produced(client, &goal, folder).await?,
        None if produced > 0 => {
            let command = hints::command(client.options(), "show", &[&goal.id], &["--out", "."]);
            say(Tone::Plain, &format!("To save the {} that it made:\n  {command}", count(produced, "file")));
        }
        None => {}
    }
    Ok(exit)
}

/// Returns when the goal has ended, or waits for a person who is not here to answer.
async fn to_next_stop(client: &Client, goal: &Goal, since: &str) -> Result<Goal> {
    let (news, progress, is_drawn) = (News::default(), Progress::since(since), screen::can_draw());
    let drafts = progress.drafts.clone();
    let listen = async {
        let on_text: &dyn Fn(Text) = &|piece| {
            drafts.add(piece);
            news.changed.notify_one();
        };
        let on_event = |_: u64, json: &str| {
            if is_drawn && let Ok(event) = serde_json::from_str::<Event>(json) {
                drafts.note(&event.kind);
            }
            news.changed.notify_one();
            ControlFlow::Continue(())
        };
        client.events(&goal.id, goal.last_event, is_drawn.then_some(on_text), on_event).await?;
        news.ended.cancel();
        std::future::pending().await
    };
    tokio::select! {
        failed = listen => failed,
        goal = keep_up(client, &goal.id, progress, &news) => goal,
    }
}

async fn keep_up(client: &Client, id: &str, mut progress: Progress, news: &News) -> Result<Goal> {
    let mut put_off: Vec<String> = Vec::new();
    loop {
        let started = Instant::now();
        let (goal, tasks) = (client.goal(id).await?, client.tasks(id).await?);
        let can_ask = !client.options().json && input::can_ask();
        let request = goal.requests.iter().find(|request| can_ask && !put_off.contains(&request.id));
        let has_stopped = request.is_none() && goal.status != Status::Running;
        progress.show(&goal, &tasks, has_stopped);
        match request {
            _ if has_stopped => return Ok(goal),
            Some(request) if ask(client, id, request, news).await? => {}
            Some(request) => put_off.push(request.id.clone()),
            None => news.after(started.elapsed()).await,
        }
    }
}

/// False if the person leaves the request open.
async fn ask(client: &Client, id: &str, request: &Request, news: &News) -> Result<bool> {
    prompts::present(request);
    let mut refused = None;
    loop {
        let answer = tokio::select! {
            answer = prompts::settle(request, refused.as_ref()) => answer,
            closed = until_closed(client, id, request, news) => {
                closed?;
                say(Tone::Plain, "");
                break;
            }
        };
        let Some(answer) = answer else { return Ok(false) };
        let Err(fault) = client.answer(id, &request.id, &answer).await else { return Ok(true) };
        match Refusal::status_of(&fault) {
            Some(409) if !is_open(client, id, request).await? => break,
            Some(400 | 409 | 422) => say(Tone::Bad, &fault.to_string()),
            _ => return Err(fault),
        }
        refused = Some(answer);
    }
    let task = client.tasks(id).await?.into_iter().find(|task| task.id == request.task);
    let is_verdict = |action| !matches!(action, Action::Chosen | Action::Asked | Action::Resolved);
    let verdict = task.and_then(|task| task.decisions.into_iter().rfind(|decision| is_verdict(decision.action)));
    let verdict = verdict.as_ref().map_or_else(|| "withdrawn".to_owned(), report::decision);
    say(Tone::Attention, &format!("{} no longer needs your answer: {}.", request.id, verdict.trim_end_matches('.')));
    input::forget_typeahead();
    Ok(true)
}

async fn is_open(client: &Client, id: &str, request: &Request) -> Result<bool> {
    Ok(client.goal(id).await?.requests.iter().any(|open| open.id == request.id))
}

async fn until_closed(client: &Client, id: &str, request: &Request, news: &News) -> Result<()> {
    loop {
        let started = Instant::now();
        if !is_open(client, id, request).await? {
            return Ok(());
        }
        news.after(started.elapsed()).await;
    }
}

/// The answer goes to stdout, and all else to stderr.
fn conclude(client: &Client, goal: &Goal) -> Result<Exit> {
    let options = client.options();
    match &goal.output {
        _ if options.json => screen::print_json(goal)?,
        Some(output) => screen::print(output)?,
        None => {}
    }
    if let Some(stop) = report::stop(options, goal) {
        say(Tone::Plain, &stop);
    }
    if !goal.requests.is_empty() {
        say(Tone::Attention, &format!("Goal {} waits for a person.", goal.id));
        say(Tone::Plain, &report::open_requests(options, goal));
    }
    Ok(match goal.status {
        Status::Completed => Exit::Success,
        Status::Running | Status::Waiting => Exit::Waiting,
        Status::Stopped | Status::Failed | Status::Cancelled => Exit::Failure,
    })
}
