//! Shows a goal at work, on stderr: a live tree on a terminal, and a line for each change elsewhere.

use std::collections::{HashMap, HashSet};

use muster_proto::NodeKind;
use muster_proto::api::{Goal, Task, TaskState};

use super::drafts::Drafts;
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
    pub(crate) drafts: Drafts,
}

impl Progress {
    pub(crate) fn since(time: &str) -> Self {
        Self {
            since: time.to_owned(),
            told_states: HashMap::new(),
            told_notes: HashSet::new(),
            drafts: Drafts::default(),
        }
    }

    /// The last picture stays on the screen.
    pub(crate) fn show(&mut self, goal: &Goal, tasks: &[Task], is_last: bool) {
        let is_routine =
            |task: &Task| matches!(task.kind, NodeKind::Turn | NodeKind::Notice) && task.ended_at.is_some();
        let is_news = |task: &&Task| !is_routine(task) && task.ended_at.as_ref().is_none_or(|at| *at >= self.since);
        let news: Vec<&Task> = tasks.iter().filter(is_news).collect();
        let drafts = if is_last { &Drafts::default() } else { &self.drafts };
        if screen::can_draw() { screen::draw(&picture(goal, &news, drafts), is_last) } else { self.tell(goal, news) }
    }

    fn tell(&mut self, goal: &Goal, mut tasks: Vec<&Task>) {
        // In the order in which it happened. A task that comes after others has a start that is earlier than their ends.
        tasks.sort_by_key(|task| match &task.ended_at {
            Some(at) => (false, Some(at), u32::MAX - task.id),
            None => (!task.after.is_empty(), task.started_at.as_ref(), task.id),
        });
        let mut lines = Vec::new();
        for task in tasks {
            let name = tree::name(task);
            let is_notable =
                task.kind != NodeKind::Turn && !matches!(task.state, TaskState::Planned | TaskState::Queued);
            if is_notable && self.told_states.insert(task.id, task.state) != Some(task.state) {
                let result = task.result.as_ref().filter(|_| task.parent.is_some());
                let detail = brief(result.map_or(input(goal, task), String::as_str), DETAIL_WIDTH);
                let colon = if detail.is_empty() { "" } else { ": " };
                lines.push(format!("[{}] {name} {}{colon}{detail}", task.id, tree::status(task)));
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

/// In a later run, the first agent works on a message and no longer on its input.
fn input<'a>(goal: &Goal, task: &'a Task) -> &'a str {
    if task.parent.is_none() && goal.run > 1 { "" } else { &task.input }
}

/// A sub-agent's words pass by in the row of its turn. The first agent's get the rest of the window.
fn picture(goal: &Goal, tasks: &[&Task], drafts: &Drafts) -> Vec<Row> {
    let (height, width) = screen::size();
    let (height, width) = (height.saturating_sub(OTHER_ROWS).max(1), width.saturating_sub(1));
    let shown = tree::fit(tasks, height);
    let mut rows = Vec::new();
    for tree::Branch { task, lead, margin } in tree::branches(&shown) {
        let (tone, mark) = tree::mark(task.state);
        let error = task.result.as_ref().filter(|_| task.state == TaskState::Failed && task.parent.is_some());
        let is_shown_below = task.name == muster_agent::builtins::DELEGATE && error.is_none();
        let detail = if is_shown_below { "" } else { error.map_or(input(goal, task), String::as_str) };
        let mut row = vec![
            (Tone::Faint, lead),
            (tone, format!("{mark} ")),
            (Tone::Plain, tree::name(task)),
            (tone, format!("  {}  ", tree::status(task))),
        ];
        let room = width.saturating_sub(row.iter().map(|(_, text)| console::measure_text_width(text)).sum());
        row.push(match drafts.last_words(task.id, room).filter(|_| task.parent != Some(0)) {
            Some(words) => (Tone::Plain, words),
            None => (Tone::Faint, brief(detail, DETAIL_WIDTH)),
        });
        rows.push(row);
        rows.extend(
            task.note.iter().map(|note| vec![(Tone::Faint, margin.clone()), (Tone::Attention, brief(note, 1000))]),
        );
    }
    let room = height.saturating_sub(rows.len());
    let is_own = |task: &Task| task.parent == Some(0) && task.purpose == muster_proto::Purpose::Work;
    let own_turn = tasks.iter().rfind(|task| is_own(task) && task.kind == NodeKind::Turn);
    let words = own_turn.map(|turn| drafts.last_lines(turn.id, room, width)).unwrap_or_default();
    let hidden = if shown.len() < tasks.len() { tree::tally(tasks.iter().copied()) + " · " } else { String::new() };
    rows.push(vec![(Tone::Faint, format!("{hidden}{}", report::spent(&goal.usage)))]);
    rows.extend(words.into_iter().map(|line| vec![(Tone::Plain, line)]));
    rows
}
