//! Lays out a goal's tasks as a tree, and picks those that fit a window.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use muster_proto::api::{Task, TaskState};
use muster_proto::{NodeKind, Purpose, name_of};

use super::screen::Tone;
use super::text::brief;

/// A task, and the lines that lead to it and to what is said under it.
pub(super) struct Branch<'a> {
    pub(super) task: &'a Task,
    pub(super) lead: String,
    pub(super) margin: String,
}

/// Depth first. A task whose parent is not among `tasks` is a root.
pub(super) fn branches<'a>(tasks: &[&'a Task]) -> Vec<Branch<'a>> {
    let present: HashSet<u32> = tasks.iter().map(|task| task.id).collect();
    let mut children: HashMap<Option<u32>, Vec<&Task>> = HashMap::new();
    for task in tasks {
        children.entry(task.parent.filter(|parent| present.contains(parent))).or_default().push(task);
    }
    let roots = children.remove(&None).unwrap_or_default().into_iter().rev();
    let mut rest: Vec<Branch> = roots.map(|task| Branch { task, lead: String::new(), margin: String::new() }).collect();
    let mut laid = Vec::with_capacity(tasks.len());
    while let Some(branch) = rest.pop() {
        let below = children.remove(&Some(branch.task.id)).unwrap_or_default();
        let own_margin = if below.is_empty() { "  " } else { "│ " };
        for (from_end, task) in below.into_iter().rev().enumerate() {
            let (lead, margin) = if from_end == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            rest.push(Branch {
                task,
                lead: format!("{}{lead}", branch.margin),
                margin: format!("{}{margin}", branch.margin),
            });
        }
        laid.push(Branch { margin: branch.margin + own_margin, ..branch });
    }
    laid
}

/// The tasks that matter most, each with its ancestors, in at most `rows` rows. A note takes a row of its own.
pub(super) fn fit<'a>(tasks: &[&'a Task], mut rows: usize) -> Vec<&'a Task> {
    let by_id: HashMap<u32, &Task> = tasks.iter().map(|task| (task.id, *task)).collect();
    let mut notes = HashSet::new();
    let mut ranked = tasks.to_vec();
    ranked.sort_by_cached_key(|task| {
        let rank = match task.state {
            _ if task.note.as_ref().is_some_and(|note| notes.insert(note.as_str())) && notes.len() <= 3 => 0,
            TaskState::Waiting => 1,
            TaskState::Running | TaskState::Retrying => 2,
            TaskState::Failed => 3,
            TaskState::Queued | TaskState::Blocked | TaskState::Planned => 4,
            TaskState::Done | TaskState::Skipped | TaskState::Cancelled => 5,
        };
        (rank, Reverse(task.ended_at.as_deref()))
    });
    let mut chosen = HashSet::new();
    for task in ranked {
        let line = std::iter::successors(Some(task), |task| by_id.get(&task.parent?).copied());
        let new: Vec<&Task> = line.take_while(|task| !chosen.contains(&task.id)).collect();
        if let Some(left) = rows.checked_sub(new.iter().map(|task| 1 + usize::from(task.note.is_some())).sum()) {
            chosen.extend(new.iter().map(|task| task.id));
            rows = left;
        }
    }
    tasks.iter().copied().filter(|task| chosen.contains(&task.id)).collect()
}

pub(super) fn mark(state: TaskState) -> (Tone, &'static str) {
    match state {
        TaskState::Planned | TaskState::Queued => (Tone::Faint, "○"),
        TaskState::Running => (Tone::Busy, "●"),
        TaskState::Retrying => (Tone::Attention, "↻"),
        TaskState::Waiting => (Tone::Attention, "?"),
        TaskState::Blocked => (Tone::Attention, "‖"),
        TaskState::Done => (Tone::Good, "✓"),
        TaskState::Failed => (Tone::Bad, "✗"),
        TaskState::Skipped | TaskState::Cancelled => (Tone::Faint, "-"),
    }
}

pub(super) fn name(task: &Task) -> String {
    let name = match (task.kind, task.purpose) {
        (NodeKind::Turn, _) => format!("model {}", task.name),
        (NodeKind::Notice, _) => "webhook".to_owned(),
        (_, Purpose::Work) if task.label.is_empty() || task.label == task.name => task.name.clone(),
        (_, Purpose::Work) => format!("{}: {}", task.label, task.name),
        (_, purpose) => format!("{} {}: {}", name_of(purpose), task.label, task.name),
    };
    brief(&name, 100)
}

/// Its state, and how long it has taken.
pub(super) fn status(task: &Task) -> String {
    let time = |at: &Option<String>| humantime::parse_rfc3339(at.as_ref()?).ok();
    let end = time(&task.ended_at).unwrap_or_else(SystemTime::now);
    let taken = time(&task.started_at).and_then(|start| end.duration_since(start).ok()).unwrap_or_default();
    let state = name_of(task.state);
    match taken.as_secs() {
        0 => state,
        seconds => format!("{state} {}", humantime::format_duration(std::time::Duration::from_secs(seconds))),
    }
}

/// Such as "3 running, 12 done".
pub(super) fn tally<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    let mut counts = std::collections::BTreeMap::new();
    for task in tasks.into_iter().filter(|task| matches!(task.kind, NodeKind::Agent | NodeKind::Call)) {
        counts.entry(task.state as u8).or_insert((task.state, 0)).1 += 1;
    }
    counts.values().map(|(state, count)| format!("{count} {}", name_of(state))).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    fn task(id: u32, parent: Option<u32>, state: &str) -> Task {
        serde_json::from_value(json!({
            "id": id, "parent": parent, "kind": "agent", "purpose": "work", "name": format!("t{id}"), "label": "",
            "after": [], "state": state, "input": "", "untrusted": false, "attempts": 0, "decisions": [],
            "history": [], "waits": [],
        }))
        .unwrap()
    }

    #[test]
    fn children_come_under_their_parents() {
        let tasks =
            [task(0, None, "done"), task(1, Some(0), "done"), task(2, Some(0), "done"), task(3, Some(1), "done")];
        let lines: Vec<String> =
            branches(&Vec::from_iter(&tasks)).iter().map(|b| b.lead.clone() + &name(b.task)).collect();
        assert_eq!(lines, ["t0", "├ t1", "│ └ t3", "└ t2"]);
    }

    #[test]
    fn a_large_tree_fits_and_keeps_its_note_in_sight() {
        let mut random = StdRng::seed_from_u64(2);
        for rows in [8, 24, 60] {
            let mut tasks = vec![task(0, None, "running")];
            for id in 1..10_000 {
                let parent = if id < 50 { 0 } else { random.random_range(0..50) };
                tasks.push(task(id, Some(parent), ["done", "running", "queued", "failed"][random.random_range(0..4)]));
            }
            tasks[9_000].note = Some("no worker".to_owned());
            let shown = fit(&Vec::from_iter(&tasks), rows);
            assert_eq!(shown.len() + 1, rows);
            assert!(shown.iter().any(|task| task.id == 9_000));
            assert!(shown.iter().all(|task| task.parent.is_none_or(|id| shown.iter().any(|other| other.id == id))));
        }
    }
}
