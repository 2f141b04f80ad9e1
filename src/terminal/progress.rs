//! Shows a goal at work, on stderr: a live tree on a terminal, and a line for each change elsewhere.

use std::collections::{HashMap, HashSet};

use muster_proto::NodeKind;
use muster_proto::api::{Goal, Task, TaskState};

use super::screen::{self, Row, Tone};
use super::text::brief;
use super::{report, tree};

/// The footer, the cursor's row, and one to spare.
const OTHER_ROWS: usize = 3;
const DETAIL_WIDTH: usize = 160;

pub(crate) struct Progress {
    /// Tasks that ended before this time are old news.
    since: String,
    told_states: HashMap<u32, TaskState>,
    told_notes: HashSet<(String, String)>,
}

impl Progress {
    pub(crate) fn since(time: &str) -> Self {
        Self { since: time.to_owned(), told_states: HashMap::new(), told_notes: HashSet::new() }
    }

    /// The last picture stays on the screen.
    pub(crate) fn show(&mut self, goal: &Goal, tasks: &[Task], is_last: bool) {
        let is_routine =
            |task: &Task| matches!(task.kind, NodeKind::Turn | NodeKind::Notice) && task.ended_at.is_some();
        let is_news = |task: &&Task| !is_routine(task) && task.ended_at.as_ref().is_none_or(|at| *at >= self.since);
        let news: Vec<&Task> = tasks.iter().filter(is_news).collect();
        if screen::can_draw() { screen::draw(&picture(goal, &news), is_last) } else { self.tell(news) }
    }

    fn tell(&mut self, mut tasks: Vec<&Task>) {
        // In the order in which it happened.
        tasks.sort_by_key(|task| match &task.ended_at {
            Some(at) => (Some(at), u32::MAX - task.id),
            None => (task.started_at.as_ref(), task.id),
        });
        let mut lines = Vec::new();
        for task in tasks {
            let name = tree::name(task);
            let is_notable =
                task.kind != NodeKind::Turn && !matches!(task.state, TaskState::Planned | TaskState::Queued);
            if is_notable && self.told_states.insert(task.id, task.state) != Some(task.state) {
                let result = task.result.as_ref().filter(|_| task.parent.is_some());
                let detail = brief(result.unwrap_or(&task.input), DETAIL_WIDTH);
                lines.push(format!("[{}] {name} {}: {detail}", task.id, tree::status(task)));
            }
            if let Some(note) = &task.note
                && self.told_notes.insert((task.name.clone(), note.clone()))
            {
                lines.push(format!("[{}] {name} {}: {}", task.id, tree::status(task), brief(note, 1000)));
            }
        }
        if !lines.is_empty() {
            screen::say(Tone::Plain, &lines.join("\n"));
        }
    }
}

fn picture(goal: &Goal, tasks: &[&Task]) -> Vec<Row> {
    let shown = tree::fit(tasks, screen::size().0.saturating_sub(OTHER_ROWS).max(1));
    let mut rows = Vec::new();
    for tree::Branch { task, lead, margin } in tree::branches(&shown) {
        let (tone, mark) = tree::mark(task.state);
        let error = task.result.as_ref().filter(|_| task.state == TaskState::Failed && task.parent.is_some());
        let is_shown_below = task.name == muster_agent::builtins::DELEGATE && error.is_none();
        let detail = if is_shown_below { "" } else { error.unwrap_or(&task.input) };
        rows.push(vec![
            (Tone::Faint, lead),
            (tone, format!("{mark} ")),
            (Tone::Plain, tree::name(task)),
            (tone, format!("  {}", tree::status(task))),
            (Tone::Faint, format!("  {}", brief(detail, DETAIL_WIDTH))),
        ]);
        rows.extend(
            task.note.iter().map(|note| vec![(Tone::Faint, margin.clone()), (Tone::Attention, brief(note, 1000))]),
        );
    }
    let hidden = if shown.len() < tasks.len() { tree::tally(tasks.iter().copied()) + " · " } else { String::new() };
    rows.push(vec![(Tone::Faint, format!("{hidden}{}", report::spent(&goal.usage)))]);
    rows
}
