//! Words for goals, requests and endings.

use std::time::{Duration, SystemTime};

use muster_proto::api::{Goal, Limits, Request, Status, Task, TaskDecision, Usage};
use muster_proto::{NodeKind, RequestKind, StopReason, name_of};

use super::text::{brief, count, exact, pretty, quoted};
use super::{hints, tree};
use crate::args::Options;

const DETAIL_WIDTH: usize = 300;

fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

pub(super) fn spent(usage: &Usage) -> String {
    let cost = usage.cost_usd.filter(|usd| *usd > 0.0).map(|usd| format!(", {}", dollars(usd))).unwrap_or_default();
    format!("{}, {}{cost}", count(usage.turns, "turn"), count(usage.input_tokens + usage.output_tokens, "token"))
}

fn budget(limits: &Limits) -> String {
    let time = limits.time.as_ref().and_then(|time| humantime::parse_duration(time).ok());
    let parts = [
        limits.turns.map(|turns| count(turns, "turn")),
        limits.tokens.map(|tokens| count(tokens, "token")),
        limits.cost_usd.map(dollars),
        time.map(|time| humantime::format_duration(Duration::from_secs(time.as_secs())).to_string()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Such as `completed` or `stopped (turn_limit)`.
pub(crate) fn status(goal: &Goal) -> String {
    match goal.stop_reason.filter(|_| goal.status == Status::Stopped) {
        Some(reason) => format!("stopped ({})", name_of(reason)),
        None => name_of(goal.status),
    }
}

/// A headline, and all that a person needs to decide.
pub(super) fn request(request: &Request) -> (String, String) {
    let Request { id, agent, .. } = request;
    let tool = brief(request.tool.as_deref().unwrap_or_default(), 100);
    let headline = match request.kind {
        RequestKind::Approval => format!("{id}: {agent} wants to call {tool}"),
        RequestKind::Question => format!("{id}: {agent} asks"),
        RequestKind::OutcomeUnknown => {
            format!("{id}: outcome unknown: {agent} called {tool}, and it may have happened")
        }
    };
    let parts = [
        request.question.as_deref().map(quoted),
        request.arguments.as_ref().map(|arguments| quoted(&pretty(arguments))),
        request
            .reason
            .as_ref()
            .filter(|reason| !reason.is_empty())
            .map(|reason| format!("  Why: {}", brief(reason, 2000))),
        request.expires_at.as_ref().map(|at| format!("  It expires at {at}.")),
    ];
    (headline, parts.into_iter().flatten().collect::<Vec<_>>().join("\n"))
}

/// Each open request, with the commands that answer it.
pub(crate) fn open_requests(options: &Options, goal: &Goal) -> String {
    let describe = |open: &Request| {
        let (headline, body) = request(open);
        let form = open.schema.iter().map(|schema| format!("  The answer must fit: {}\n", exact(&schema.to_string())));
        format!("{headline}\n{body}\n{}{}", form.collect::<String>(), hints::answers(options, &goal.id, open))
    };
    goal.requests.iter().map(describe).collect::<Vec<_>>().join("\n\n")
}

/// Why a goal did not complete, and how it can go on.
pub(crate) fn stop(options: &Options, goal: &Goal) -> Option<String> {
    let reason = goal.stop_reason.filter(|reason| *reason != StopReason::Completed)?;
    let detail = goal.detail.as_deref().unwrap_or_default();
    let detail =
        if detail.trim().contains('\n') { format!("\n{}", quoted(detail)) } else { format!(" {}", detail.trim()) };
    let mut text = format!(
        "Goal {} {}:{detail}",
        goal.id,
        if reason == StopReason::Cancelled { "ended".to_owned() } else { status(goal) }
    );
    text.extend(hints::raise(options, goal).map(|command| format!("\nTo raise the limit and go on:\n  {command}")));
    Some(text)
}

pub(crate) fn decision(decision: &TaskDecision) -> String {
    let reason = decision.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let decider = format!("{} {}", name_of(decision.by), decision.name);
    brief(&format!("{} by {}{reason}", name_of(decision.action), decider.trim_end()), DETAIL_WIDTH)
}

/// The whole state of a goal.
pub(crate) fn state(options: &Options, goal: &Goal, tasks: &[Task]) -> String {
    let files = goal.files.iter().map(|file| {
        let origin = if file.produced { "produced" } else { "attached" };
        format!("{} ({origin}, {})", exact(&file.name), count(file.size, "byte"))
    });
    let facts = [
        ("Goal", format!("{}: {}", goal.id, brief(&goal.title, DETAIL_WIDTH))),
        ("Status", status(goal) + &if goal.run > 1 { format!(", run {}", goal.run) } else { String::new() }),
        ("Agent", goal.agent.clone()),
        ("Started", goal.created_at.clone()),
        ("Spent", spent(&goal.usage)),
        ("Budget left", budget(&goal.budget_left)),
        ("Deadline", goal.deadline.clone().unwrap_or_default()),
        ("Tasks", tree::tally(tasks)),
        ("Files", files.collect::<Vec<_>>().join(", ")),
        ("Trace", goal.trace_id.clone()),
    ];
    let facts = facts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name:<12} {value}"));
    let sections = [
        Some(facts.collect::<Vec<_>>().join("\n")),
        Some(plan(tasks)),
        goal.output.as_ref().map(|output| format!("Output\n{}", quoted(output))),
        stop(options, goal),
        Some(open_requests(options, goal)),
    ];
    sections.into_iter().flatten().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn plan(tasks: &[Task]) -> String {
    let mut lines = Vec::new();
    for tree::Branch { task, lead, margin } in tree::branches(&Vec::from_iter(tasks)) {
        let after: Vec<String> = task.after.iter().map(|id| format!("[{id}]")).collect();
        let traits = [
            Some(tree::status(task)),
            (!after.is_empty()).then(|| format!("after {}", after.join(" "))),
            (task.attempts > 1).then(|| format!("attempt {}", task.attempts)),
            task.untrusted.then(|| "untrusted".to_owned()),
        ];
        let traits = traits.into_iter().flatten().collect::<Vec<_>>().join(", ");
        lines.push(format!("{lead}{} [{}] {}  {traits}", tree::mark(task.state).1, task.id, tree::name(task)));
        let is_worth_reading =
            task.parent.is_some() && (task.kind != NodeKind::Turn || task.stop_reason != Some(StopReason::Completed));
        let texts = [
            ("input", is_worth_reading.then_some(&task.input)),
            ("result", task.result.as_ref().filter(|_| is_worth_reading)),
            ("note", task.note.as_ref()),
        ];
        let texts = texts.into_iter().filter_map(|(name, text)| {
            text.filter(|text| !text.is_empty())
                .map(|text| format!("{name}: {}", brief(text, if name == "note" { 1000 } else { 100 })))
        });
        lines.extend(texts.chain(task.decisions.iter().map(decision)).map(|line| format!("{margin}  {line}")));
    }
    lines.join("\n")
}

pub(crate) fn table(goals: &[Goal]) -> String {
    let row = |goal: &Goal| {
        [goal.id.clone(), status(goal), goal.agent.clone(), age(&goal.updated_at), brief(&goal.title, 50)]
    };
    columns(["ID", "STATUS", "AGENT", "UPDATED", "GOAL"], goals.iter().map(row))
}

pub(crate) fn columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn age(time: &str) -> String {
    let passed = humantime::parse_rfc3339(time).ok().and_then(|time| SystemTime::now().duration_since(time).ok());
    match passed.unwrap_or_default().as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}
