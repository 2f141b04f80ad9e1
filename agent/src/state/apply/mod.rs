//! How each event changes a goal.

mod attempts;
mod clocks;
mod nodes;
mod people;

use muster_proto::{Charge, event::Kind};

use crate::decide::OUTPUT_SCHEMA;
use crate::state::{Goal, Phase, ROOT};

impl Goal {
    pub(crate) fn apply(&mut self, at_ms: u64, event: &Kind) -> Result<(), &'static str> {
        if !self.fits(event) {
            return Err("does not fit the events before it");
        }
        self.events += 1;
        self.updated_ms = self.updated_ms.max(at_ms);
        match event {
            Kind::Accepted(accepted) => {
                (self.created_ms, self.run_started_ms) = (at_ms, at_ms);
                self.accepted = accepted.clone();
                self.caller.clone_from(&accepted.caller);
                self.submitters.insert(accepted.caller.clone());
                self.add_files(&accepted.files, None);
            }
            Kind::Opened(opened) => self.open(opened),
            Kind::Started(started) => {
                if let Some(input) = &started.input {
                    self.bytes += input.len();
                    self.node_mut(started.node).input.clone_from(input);
                }
                self.start(started.node);
            }
            Kind::Scheduled(scheduled) => self.schedule(scheduled),
            Kind::Claimed(claimed) => {
                self.tries_mut(claimed.node).permit = Some(claimed.clone());
                let at_ms = self.updated_ms;
                self.tries_mut(claimed.node).history.claim(claimed, at_ms);
                self.set_phase(claimed.node, Phase::Running);
            }
            Kind::AttemptFailed(failed) => self.fail_attempt(failed),
            Kind::Decided(decided) => self.end_turn(decided),
            Kind::Held(held) => {
                self.come_to_rest(held.node);
                self.node_mut(held.node).held = Some(Box::new(held.clone()));
                self.add_files(held.outcome.as_ref().map_or(&[], |outcome| &outcome.files), Some(held.node));
            }
            Kind::Suspended(suspended) => {
                self.come_to_rest(suspended.node);
                self.set_busy(suspended.node, true);
                let call = self.node_mut(suspended.node);
                (call.job, call.suspended_at) = (Some(Box::new(suspended.clone())), (at_ms, call.children.len()));
                self.agenda.push_back(suspended.node);
            }
            Kind::Changed(changed) => self.change_files(changed),
            Kind::Finished(finished) => self.finish_with_outcome(finished),
            Kind::Asked(asked) => self.ask(asked),
            Kind::Answered(answered) => self.answer(answered),
            Kind::Noted(noted) => {
                let conversation = &mut self.agent_mut(noted.node).conversation;
                conversation.repairs += u32::from(noted.by.as_ref().is_some_and(|by| by.name == OUTPUT_SCHEMA));
                conversation.correct(noted.text.clone());
                self.agenda.push_back(noted.node);
            }
            Kind::Narrowed(narrowed) => self.agent_mut(narrowed.node).conversation.narrow(narrowed.tokens),
            Kind::Summarising(next) => self.agent_mut(next.node).conversation.summary.will_cover = next.bytes as usize,
            Kind::Compacted(compacted) => {
                let (id, first) = (compacted.node, self.first_message(compacted.node, 4));
                self.agent_mut(id).conversation.compact(first, &compacted.digest, compacted.kept_from as usize);
                self.agenda.push_back(id);
            }
            Kind::Reserved(reserved) => self.agent_mut(reserved.node).advance = reserved.amount,
            Kind::Released(released) => {
                let advance = self.agent_mut(released.node).advance.take().filter(|_| released.forfeited);
                self.each_meter(released.node, |meter| meter.settle(&Charge::default(), &advance.unwrap_or_default()));
            }
            Kind::Halted(halted) => self.halt(halted),
            Kind::Paused(paused) => {
                self.paused = Some(paused.clone());
                self.review_beneath(ROOT);
            }
            Kind::Ended(ended) => {
                self.ended = Some(ended.clone());
                self.agent_mut(ROOT).advance = None;
                self.waits.clear();
                self.sync_clocks();
            }
            Kind::Messaged(messaged) => self.take_message(messaged),
            Kind::Restored(_) => self.restore(),
            Kind::Forked(forked) => self.take_fork(forked),
        }
        Ok(())
    }
}
