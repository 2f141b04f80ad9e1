//! Holds each new event against the recording.

use muster_proto::{Ended, Message, NodeKind, Outcome, Prompt, RequestKind, Role, StopReason, event::Kind, name_of};

use super::matching::{is_same_input, is_same_text};
use super::{Difference, Replay};
use crate::state::prompt::ABOUT_RESULTS;
use crate::state::{Node, NodeId, ROOT};
use crate::text::excerpt;
use crate::{AttemptKey, Work};

const SHOWN_BYTES: usize = 400;
const SHOWN_BEFORE_BYTES: usize = 80;
const NOTHING: &str = "(nothing)";

fn describe(node: &Node) -> String {
    match node.kind {
        NodeKind::Turn => "a turn of the model".to_owned(),
        NodeKind::Call => format!("a call of `{}`", node.name),
        NodeKind::Agent => format!("a task for `{}`", node.name),
        NodeKind::Each | NodeKind::Notice => format!("the step `{}`", node.label),
    }
}

fn told(outcome: &Outcome) -> String {
    if outcome.reason() == StopReason::Completed {
        outcome.text.clone()
    } else {
        format!("{}: {}", name_of(outcome.reason()), outcome.text)
    }
}

fn ending(ended: &Ended) -> String {
    format!(
        "{}: {}",
        name_of(ended.reason()),
        if ended.reason() == StopReason::Completed { &ended.output } else { &ended.detail }
    )
}

impl Replay {
    pub(super) fn differ(&mut self, task: NodeId, what: &str, recorded: &str, now: &str) {
        // What ends the replay is worth more than other wording before it.
        self.difference = None;
        self.remark(task, what, recorded, now);
        self.is_cut_short = true;
    }

    /// Both texts are shown from just before where they part.
    fn remark(&mut self, task: NodeId, what: &str, recorded: &str, now: &str) {
        let same = recorded.bytes().zip(now.bytes()).take_while(|(old, new)| old == new).count();
        let from = recorded.floor_char_boundary(same.saturating_sub(SHOWN_BEFORE_BYTES));
        let shown = |text: &str| format!("{}{}", if from > 0 { "…" } else { "" }, excerpt(&text[from..], SHOWN_BYTES));
        self.difference.get_or_insert(Difference {
            task,
            what: what.to_owned(),
            recorded: shown(recorded),
            now: shown(now),
        });
    }

    pub(super) fn compare(&mut self, event: &Kind) {
        match event {
            Kind::Opened(opened) if opened.node != ROOT => self.compare_opening(opened.node),
            Kind::Started(started) => self.compare_input(started.node, started.input.as_deref()),
            Kind::Scheduled(next) if self.goal.node(next.node).kind == NodeKind::Turn => {
                self.compare_prompt(AttemptKey { node: next.node, attempt: next.attempt });
            }
            Kind::Scheduled(next) => self.compare_fate(next.node, None),
            Kind::Asked(asked) if asked.kind() == RequestKind::Approval => {
                self.compare_fate(asked.node, Some(&asked.text))
            }
            Kind::Finished(finished) if !self.is_live => self.compare_outcome(finished.node),
            Kind::Ended(ended) => {
                self.runs_ended += 1;
                let recorded = self.recording.endings.get(self.runs_ended - 1);
                let has_answer = !self.is_live && ended.reason() == StopReason::Completed;
                if recorded.is_none_or(|old| old.reason != ended.reason || (has_answer && old.output != ended.output)) {
                    self.remark(
                        ROOT,
                        "how the goal ends",
                        &recorded.map_or_else(|| NOTHING.to_owned(), ending),
                        &ending(ended),
                    );
                }
            }
            _ => {}
        }
    }

    fn compare_opening(&mut self, id: NodeId) {
        let (new, old) = (self.goal.node(id), self.find_recorded(id));
        let (recorded, now) =
            (old.map_or_else(|| NOTHING.to_owned(), |old| describe(self.recording.goal.node(old))), describe(new));
        let parent = new.parent.and_then(|parent| self.recorded_as.get(&parent).copied()).unwrap_or(ROOT);
        let (what, input) = (format!("what `{}` does next", self.goal.node(new.owner).name), new.input.clone());
        match old.filter(|_| recorded == now) {
            Some(old) => {
                self.recorded_as.insert(id, old);
                self.replayed_as.insert(old, id);
                self.compare_input(id, Some(&input).filter(|input| !input.is_empty()).map(String::as_str));
            }
            None if self.is_live_turn(id) => {}
            None if self.is_live => self.remark(parent, &what, &recorded, &format!("{now} {input}")),
            None => self.differ(old.unwrap_or(parent), &what, &recorded, &format!("{now} {input}")),
        }
    }

    fn compare_input(&mut self, id: NodeId, input: Option<&str>) {
        let Some((&old, now)) = self.recorded_as.get(&id).zip(input) else { return };
        let node = self.recording.goal.node(old);
        // What the model asked for is not kept beside what a person changed it to.
        if !node.edited && !is_same_input(&node.input, now) {
            let (what, recorded) = (format!("the input of {}", describe(node)), node.input.clone());
            if self.is_live { self.remark(old, &what, &recorded, now) } else { self.differ(old, &what, &recorded, now) }
        }
    }

    fn compare_prompt(&mut self, key: AttemptKey) {
        if self.is_live_turn(key.node) {
            return;
        }
        let Some(&old) = self.recorded_as.get(&key.node) else {
            return self.differ(ROOT, "the turns of an agent in code", NOTHING, "One more.");
        };
        let (Some((known, recorded)), Some(Work::Turn(now))) = (self.recording.prompts.get(&old), self.goal.work(key))
        else {
            return self.differ(old, "whether a turn is taken", "It was not.", "It is.");
        };
        let tools = |prompt: &Prompt| {
            let describe =
                |tool: &muster_proto::ToolSpec| format!("{}: {} {}\n", tool.name, tool.description, tool.parameters);
            prompt.tools.iter().map(describe).collect::<String>()
        };
        let history = |messages: &[std::sync::Arc<Message>]| {
            let given = messages.iter().filter(|message| message.role() != Role::Assistant);
            given.map(|message| format!("{}: {}\n", name_of(message.role()), message.text)).collect::<String>()
        };
        let parts = [
            ("model", recorded.model.clone(), now.model.clone()),
            ("instructions", recorded.system.to_string(), now.system.to_string()),
            ("tools", tools(recorded), tools(&now)),
            ("messages", history(&recorded.messages), history(now.messages.get(*known..).unwrap_or_default())),
        ];
        let changed = parts.into_iter().find(|(_, recorded, now)| !is_same_text(recorded, now));
        if let Some((part, recorded, now)) = changed.filter(|_| !self.is_live) {
            let agent = &self.goal.node(self.goal.node(key.node).owner).name;
            let what = format!("the {part} of `{agent}`");
            // Any guard turns these notes on, and what that guard then does matters more.
            match recorded.split_once(ABOUT_RESULTS).xor(now.split_once(ABOUT_RESULTS)) {
                Some(_) => self.remark(old, &what, &recorded, &now),
                None => self.differ(old, &what, &recorded, &now),
            }
        }
    }

    /// The call is about to be made, or else needs approval for this reason.
    fn compare_fate(&mut self, id: NodeId, approval: Option<&str>) {
        let new = self.goal.node(id);
        let what = format!("what becomes of {}", describe(new));
        let now = approval.map_or_else(|| "It is made.".to_owned(), |why| format!("It needs approval: {why}"));
        let Some(&old) = self.recorded_as.get(&id) else {
            return self.differ(ROOT, &what, "No such call was recorded.", &format!("{now} {}", new.input));
        };
        let (node, asked) =
            (self.recording.goal.node(old), self.recording.approvals.get(&old).filter(|_| !new.approved));
        let was_made = node.tries.is_some() || node.suspended_at.0 > 0 || node.succeeded();
        let recorded = match asked {
            Some(_) if approval.is_some() => return,
            Some(why) => format!("It needed approval: {why}"),
            None if was_made && approval.is_none() => return,
            None if was_made => "It was made.".to_owned(),
            None => node.outcome.as_ref().map_or_else(|| NOTHING.to_owned(), told),
        };
        self.differ(old, &what, &recorded, &now);
    }

    fn compare_outcome(&mut self, id: NodeId) {
        let (new, Some(&old)) = (self.goal.node(id), self.recorded_as.get(&id)) else { return };
        let (node, Some(now)) = (self.recording.goal.node(old), new.outcome.as_ref()) else { return };
        let is_same = |recorded: &Outcome| {
            let has_own_words = new.kind == NodeKind::Call && now.reason() != StopReason::Cancelled;
            recorded.reason == now.reason && (!has_own_words || is_same_text(&recorded.text, &now.text))
        };
        if id != ROOT && !node.outcome.as_ref().is_some_and(is_same) {
            let recorded = node.outcome.as_ref().map_or_else(|| NOTHING.to_owned(), told);
            self.differ(old, &format!("the result of {}", describe(new)), &recorded, &told(now));
        }
    }

    /// Nothing more can happen.
    pub(super) fn compare_endings(&mut self) {
        let recorded = &self.recording.goal;
        let is_missed = |old: &NodeId| {
            let node = recorded.node(*old);
            let counts = !self.is_live || (node.kind == NodeKind::Call && node.is_work());
            counts && self.recording.is_replayed(*old) && !self.replayed_as.contains_key(old)
        };
        let missed = (0..recorded.nodes.len() as NodeId).find(is_missed).map(|old| (old, describe(recorded.node(old))));
        if let Some((old, step)) = missed {
            self.remark(old, "which steps are taken", &step, NOTHING);
        }
        // A job does not keep a goal from stopping at a limit, but here it is a call that is still under way.
        let is_reached = |ended: &Ended| self.goal.paused.as_ref().is_some_and(|paused| paused.reason == ended.reason);
        let mut unreached = self.recording.endings.iter().skip(self.runs_ended).peekable();
        unreached.next_if(|ended| is_reached(ended));
        if let Some(unreached) = unreached.next().map(ending) {
            self.remark(ROOT, "how the goal ends", &unreached, "It waits for something that was not recorded.");
            self.is_cut_short = true;
        }
    }
}
