//! A node opens, starts and finishes, and its agent learns of that.

use muster_proto::api::Action;
use muster_proto::{DeciderKind, EffectClass, Finished, NodeKind, Opened, Outcome, Purpose, StopReason};

use crate::builtins;
use crate::decide::parse_arguments;
use crate::state::conversation::Next;
use crate::state::{AgentState, Goal, Meter, Node, NodeId, Phase, ROOT};

impl Goal {
    pub(super) fn open(&mut self, opened: &Opened) {
        let (id, kind) = (opened.node, opened.kind());
        let owner = opened.parent.and_then(|parent| self.lineage(parent).next()).unwrap_or(ROOT);
        let agent = (kind == NodeKind::Agent).then(|| {
            let mut meter = if id == ROOT { Meter::for_goal() } else { Meter::default() };
            meter.set_limits(self.pinned.agents[&opened.name].limits);
            meter.set_limits(self.accepted.limits.filter(|_| id == ROOT).unwrap_or_default());
            Box::new(AgentState { meter, ..AgentState::default() })
        });
        self.bytes += opened.input.len();
        self.unfinished.insert(id);
        self.nodes.push(Node {
            parent: opened.parent,
            owner,
            kind,
            purpose: opened.purpose(),
            name: opened.name.clone(),
            label: opened.label.clone(),
            input: opened.input.clone(),
            after: opened.after.clone(),
            blockers: opened.after.len(),
            agent,
            changed_at_event: self.events,
            ..Node::default()
        });
        for &earlier in &opened.after {
            self.dependants.entry(earlier).or_default().push(id);
        }
        if let Some(parent) = opened.parent {
            self.node_mut(parent).children.push(id);
            self.node_mut(parent).open_children += 1;
            let by_model = parent == owner && self.model_agent(owner).is_some();
            match opened.purpose() {
                _ if !by_model || kind != NodeKind::Call => {}
                Purpose::Work => self.agent_mut(owner).conversation.round.push(id),
                Purpose::Context => self.agent_mut(owner).conversation.fetching.push(id),
                _ => {}
            }
        }
        if opened.planned { self.agenda.push_back(id) } else { self.start(id) }
    }

    pub(super) fn start(&mut self, id: NodeId) {
        self.node_mut(id).started_ms = Some(self.updated_ms);
        self.node_mut(id).started_at_event = self.events;
        self.agenda.push_back(id);
        if self.node(id).kind == NodeKind::Turn {
            self.set_busy(id, true);
        } else if self.node(id).kind == NodeKind::Agent {
            // Untrusted text can reach it through the agent that wrote its task, or the results that it is given.
            let node = self.node(id);
            let given = node.after.iter().any(|&earlier| self.node(earlier).is_untrusted());
            self.agent_mut(id).untrusted = given || self.agent(node.owner).untrusted || self.began_untrusted();
            self.begin_conversation(id);
        }
    }

    pub(super) fn finish_with_outcome(&mut self, finished: &Finished) {
        let (id, outcome) = (finished.node, finished.outcome.clone().unwrap_or_default());
        if self.node(id).kind == NodeKind::Turn {
            self.agent_mut(self.node(id).owner).conversation.next = Next::Failure(id);
        } else if self.node(id).purpose == Purpose::Discovery {
            self.take_offer(id, &outcome);
        } else if id != ROOT && self.node(id).kind != NodeKind::Notice && !self.node(id).is_check() {
            self.observe(id, &outcome);
        }
        if let Some(by) = outcome.by.as_ref().filter(|by| by.kind() != DeciderKind::Person) {
            let (action, reason) = match outcome.reason() {
                StopReason::Completed => (Action::Resolved, ""),
                _ => (Action::Denied, outcome.text.as_str()),
            };
            self.record(id, action, Some(by), reason);
        }
        self.add_files(&outcome.files, Some(id));
        self.finish(id, outcome);
    }

    /// No turn has been taken yet, so the first agent can begin again, now with its tools.
    fn take_offer(&mut self, call: NodeId, outcome: &Outcome) {
        let (StopReason::Completed, Ok(offer)) = (outcome.reason(), serde_json::from_str(&outcome.text)) else {
            return;
        };
        std::sync::Arc::make_mut(&mut self.pinned).take_offer(&self.nodes[call as usize].name, &offer);
        self.briefs.clear();
        let heard = std::mem::take(&mut self.agent_mut(ROOT).conversation.inbox);
        self.begin_conversation(ROOT);
        heard.into_iter().for_each(|message| self.agent_mut(ROOT).conversation.hear(message));
    }

    /// What an agent learns from the end of one of its calls or tasks.
    fn observe(&mut self, id: NodeId, outcome: &Outcome) {
        let (owner, reason) = (self.node(id).owner, outcome.reason());
        // A model reads results only when its round closes.
        let is_read = self.model_agent(owner).is_none();
        let agent = self.agent_mut(owner);
        agent.untrusted |= outcome.untrusted && is_read;
        if matches!(reason, StopReason::Denied | StopReason::MissingInformation) {
            agent.refused = Some(reason);
        }
        if self.node(id).kind != NodeKind::Call {
            return;
        }
        if self.node(id).name == builtins::NOTE && reason == StopReason::Completed {
            self.keep_note(id);
        }
        if !outcome.skipped {
            self.each_agent(id, |goal, agent| goal.agent_mut(agent).observations.push(id));
        }
        let tries = self.node(id).tries.as_ref().filter(|tries| tries.latest.effect() == EffectClass::Idempotent);
        let Some((in_doubt, key_node)) = tries.map(|tries| (tries.in_doubt, tries.latest.key_node)) else { return };
        if reason != StopReason::Completed && in_doubt {
            let call = self.node(id).signature();
            self.agent_mut(owner).keys_in_doubt.insert(call, key_node);
        } else if reason == StopReason::Completed && key_node != id {
            let call = self.node(id).signature();
            self.agent_mut(owner).keys_in_doubt.remove(&call);
        }
    }

    fn keep_note(&mut self, call: NodeId) {
        let arguments = parse_arguments(&self.node(call).input).unwrap_or_default();
        let [key, text] = ["key", "text"].map(|field| arguments[field].as_str().unwrap_or_default().to_owned());
        let notes = &mut self.agent_mut(self.node(call).owner).conversation.notes;
        if text.is_empty() {
            notes.shift_remove(&key)
        } else {
            notes.insert(key, text)
        };
    }

    pub(super) fn finish(&mut self, id: NodeId, outcome: Outcome) {
        self.unfinished.remove(&id);
        self.come_to_rest(id);
        self.bytes += outcome.text.len();
        let at_ms = self.updated_ms;
        let node = self.node_mut(id);
        (node.outcome, node.ended_ms, node.held, node.job) = (Some(outcome), Some(at_ms), None, None);
        for dependant in self.dependants.remove(&id).unwrap_or_default() {
            self.node_mut(dependant).blockers -= 1;
            self.agenda.push_back(dependant);
        }
        let Some(parent) = self.node(id).parent else { return };
        self.node_mut(parent).open_children -= 1;
        if self.node(parent).open_children == 0 {
            self.agenda.push_back(parent);
            if self.node(parent).kind == NodeKind::Agent {
                self.close_round(parent);
                self.close_fetch(parent);
            }
        }
    }

    /// The node has no attempt, timer or request any more.
    pub(super) fn come_to_rest(&mut self, id: NodeId) {
        if let Some(tries) = &mut self.node_mut(id).tries {
            tries.failure = None;
            self.set_phase(id, Phase::Idle);
        }
        self.set_timer(id, None);
        self.set_busy(id, false);
        self.waits.remove(&id);
        if let Some(request) = self.node_mut(id).request.take() {
            self.open_requests.remove(&request);
            let at_ms = self.updated_ms;
            self.node_mut(id).waits.last_mut().into_iter().for_each(|wait| wait.ended_ms = Some(at_ms));
        }
    }

    pub(super) fn review_beneath(&mut self, top: NodeId) {
        let mut rest = vec![top];
        while let Some(id) = rest.pop() {
            if self.node(id).outcome.is_none() {
                self.agenda.push_back(id);
                rest.extend(self.node(id).children.iter().rev());
            }
        }
    }
}
