//! Turns stored entries into spans and metrics.
//!
//! An entry is counted only by the owner that stored it. It stays in that owner's log until its spans have left the
//! process, and a successor sends the spans of all that it inherits. So a crash may repeat a span, but loses none.

use std::collections::BTreeMap;

use muster_agent::{AttemptKey, Work};
use muster_bus::Hold;
use muster_proto::{Entry, Prompt, event::Kind, name_of};

use super::timeline::{Spent, Stretch, Timeline};
use super::{Action, Owner, metrics, spans};

#[derive(Default)]
pub(super) struct Observer {
    timeline: Timeline,
    /// Of the turns under way, if content is captured.
    prompts: BTreeMap<AttemptKey, Prompt>,
}

impl Owner {
    /// `entry` is the newest of the pages.
    pub(super) fn observe_once_stored(&mut self, entry: Entry) {
        if let (true, Ok(goal)) = (muster_telemetry::captures_content(), &self.goal) {
            for event in &entry.events {
                let Some(Kind::Scheduled(next)) = &event.kind else { continue };
                let key = AttemptKey { node: next.node, attempt: next.attempt };
                if let Some(Work::Turn(prompt)) = goal.work(key) {
                    self.observer.prompts.insert(key, prompt);
                }
            }
        }
        self.after_storing(Action::Observe(self.pages.len().saturating_sub(1), entry));
    }

    /// Sends the spans of the entries from `first_inherited` on, which a former owner may have died with.
    pub(super) fn observe_loaded(&mut self, first_inherited: Option<usize>) {
        self.goal.iter().filter_map(|goal| spans::root_span(goal)).for_each(muster_telemetry::join_trace);
        if let Some(first) = first_inherited.filter(|_| muster_telemetry::is_tracing()) {
            (first..self.pages.len()).for_each(|index| self.observe(index, &self.pages[index].decode(), false));
        }
    }

    pub(super) fn observe(&mut self, index: usize, entry: &Entry, is_new: bool) {
        let (Ok(goal), Observer { timeline, prompts }) = (&self.goal, &mut self.observer) else { return };
        if timeline.entries == 0 {
            spans::root_span(goal).into_iter().for_each(muster_telemetry::join_trace);
        }
        for earlier in self.pages.iter().take(index).skip(timeline.entries) {
            timeline.follow(&earlier.decode(), &mut |_| {});
        }
        let executor = &*self.tenure.node.executor;
        let counted = muster_telemetry::metrics().filter(|_| is_new);
        let is_traced = muster_telemetry::is_tracing() && !goal.trace().unsampled;
        timeline.follow(entry, &mut |stretch: Stretch<'_>| {
            if let Some(counted) = counted {
                metrics::count(counted, executor, &stretch);
            }
            let prompt = match stretch.spent {
                Spent::Trying { attempt, .. } => {
                    prompts.remove(&AttemptKey { node: stretch.id, attempt: attempt.number })
                }
                Spent::Whole { reason, .. } if is_new && stretch.node.parent.is_none() => {
                    tracing::debug!(run = stretch.clock.run, reason = name_of(reason), "a run has ended");
                    None
                }
                _ => None,
            };
            // Between runs there is no root to hang under.
            if is_traced
                && !stretch.clock.has_ended
                && let Some(span) = spans::span(goal, executor, &stretch, prompt)
            {
                span.emit();
            }
        });
    }

    /// Lets the log be trimmed. The goal does not wait for this.
    pub(super) fn release_once_exported(&self, holds: Vec<Hold>) {
        match muster_telemetry::exported() {
            Some(exported) => self.tenure.spawn(async move {
                exported.await;
                holds.into_iter().for_each(Hold::release);
            }),
            None => holds.into_iter().for_each(Hold::release),
        }
    }
}
