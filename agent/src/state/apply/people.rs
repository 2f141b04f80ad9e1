//! What people are asked, and what they answer and order.

use muster_proto::api::Action;
use muster_proto::{Answered, Asked, Decider, Forked, Halted, Messaged, Verdict};

use crate::state::{Goal, NodeId, Phase, ROOT, WaitTimes, node};

impl Goal {
    pub(super) fn ask(&mut self, asked: &Asked) {
        self.come_to_rest(asked.node);
        self.requests_made = asked.request;
        self.open_requests.insert(asked.request, asked.clone());
        self.node_mut(asked.node).request = Some(asked.request);
        let wait =
            WaitTimes { request: asked.request, kind: asked.kind(), started_ms: self.updated_ms, ended_ms: None };
        self.node_mut(asked.node).waits.push(wait);
        self.set_timer(asked.node, asked.expires_at_ms);
        self.record(asked.node, Action::Asked, asked.by.as_ref(), &asked.text);
    }

    pub(super) fn answer(&mut self, answered: &Answered) {
        let id = answered.node;
        self.remember_operation(&answered.operation);
        self.come_to_rest(id);
        self.agenda.push_back(id);
        match answered.verdict() {
            Verdict::Approved => {
                let node = self.node_mut(id);
                (node.approved, node.checks_from) = (true, node.children.len());
                if let Some(arguments) = &answered.arguments {
                    (node.input, node.edited) = (arguments.clone(), true);
                }
            }
            Verdict::Retry => (self.tries_mut(id).in_doubt, self.node_mut(id).job) = (false, None),
            Verdict::Denied | Verdict::Expired | Verdict::Value => {}
        }
        let action = if answered.arguments.is_some() { Action::Edited } else { answered.verdict().into() };
        self.record(id, action, answered.by.as_ref(), &answered.reason);
    }

    pub(super) fn halt(&mut self, halted: &Halted) {
        self.agent_mut(halted.node).halted = Some(halted.clone());
        self.record(halted.node, Action::Stopped, halted.by.as_ref(), &halted.detail);
        self.review_beneath(halted.node);
    }

    pub(super) fn take_message(&mut self, messaged: &Messaged) {
        self.remember_operation(&messaged.message_id);
        self.add_files(&messaged.files, None);
        self.bytes += messaged.input.len();
        let was_paused = self.paused.take().is_some();
        if self.ended.take().is_some() {
            self.begin_run();
        }
        if !messaged.input.is_empty() || !messaged.files.is_empty() {
            self.caller.clone_from(&messaged.caller);
            self.submitters.insert(messaged.caller.clone());
            let is_untrusted = messaged.trigger.as_ref().is_some_and(|trigger| trigger.untrusted);
            self.agent_mut(ROOT).untrusted |= is_untrusted;
            self.pass_on(&messaged.input, &messaged.files, is_untrusted);
        }
        self.agent_mut(ROOT).meter.set_limits(messaged.limits.unwrap_or_default());
        self.sync_clock(ROOT);
        if was_paused { self.review_beneath(ROOT) } else { self.agenda.push_back(ROOT) }
    }

    fn begin_run(&mut self) {
        (self.run, self.run_started_ms) = (self.run + 1, self.updated_ms);
        if self.unfinished.insert(ROOT) {
            // What is asked from here on is new work, which no backup can have missed.
            self.restored = false;
            self.forked.iter_mut().for_each(|forked| forked.cautious = false);
        }
        let root = self.node_mut(ROOT);
        (root.outcome, root.ended_ms) = (None, None);
        let root = self.agent_mut(ROOT);
        (root.halted, root.refused, root.meter.own_turns) = (None, None, 0);
        root.conversation.start_afresh();
        self.sync_clocks();
    }

    /// A call that was approved but not yet made may have been made since, so it needs approval again.
    pub(super) fn restore(&mut self) {
        self.restored = true;
        for &id in &self.unfinished {
            let node = &mut self.nodes[id as usize];
            node.approved &= node.phase() != Phase::Idle;
        }
    }

    pub(super) fn take_fork(&mut self, forked: &Forked) {
        self.forked = Some(forked.clone());
        self.caller.clone_from(&forked.caller);
        self.submitters.insert(forked.caller.clone());
        self.unfinished.iter().for_each(|&id| self.nodes[id as usize].approved = false);
    }

    fn remember_operation(&mut self, id: &str) {
        self.operations.extend((!id.is_empty()).then(|| id.to_owned()));
    }

    pub(super) fn record(&mut self, id: NodeId, action: Action, by: Option<&Decider>, reason: &str) {
        let (by, reason) = (by.cloned().unwrap_or_default(), crate::text::excerpt(reason, 1000));
        let verdict = node::Verdict { action, by, reason, at_ms: self.updated_ms };
        self.node_mut(id).decisions.push(verdict);
    }
}
