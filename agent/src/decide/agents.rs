//! The agent loop: take a turn, make its calls, feed back the results, until there is an answer.

use muster_proto::limits::{MAX_DEPTH, MAX_FAN_OUT};
use muster_proto::{
    Decided, Decider, DeciderKind, Decision, Finish, NodeKind, Noted, Opened, Outcome, Purpose, Role, StopReason,
    event::Kind,
};

use super::{Stepper, child, error};
use crate::definitions::ContextCall;
use crate::state::conversation::Next;
use crate::state::{NodeId, ROOT};
use crate::text::excerpt;

impl Stepper<'_> {
    /// The agent has nothing under way.
    pub(super) fn advance_agent(&mut self, id: NodeId) {
        if self.goal.lineage(id).count() > MAX_DEPTH as usize + 1 {
            return self.finish(id, error(format!("Agents may be nested {MAX_DEPTH} deep, and no deeper.")));
        }
        if id == ROOT && self.discover_tools() {
            return;
        }
        let Some(definition) = self.goal.model_agent(id) else { return self.advance_workflow(id) };
        let conversation = &self.goal.agent(id).conversation;
        match conversation.next {
            Next::Failure(turn) => self.finish_agent(id, error(self.goal.node(turn).text())),
            Next::Answer if !conversation.has_news() => {
                let answer = conversation.last_words().unwrap_or_default().to_owned();
                self.offer_answer(id, answer);
            }
            _ if conversation.goes_in_circles() => {
                let detail = format!("`{}` kept doing the same thing with the same result.", self.goal.node(id).name);
                self.halt(id, StopReason::NoProgress, detail, Decider::default());
            }
            _ if conversation.needs_compaction() => self.compact(id),
            _ if !conversation.informed && !definition.context.is_empty() => self.fetch_facts(id),
            _ => {
                let turn = child(id, NodeKind::Turn, &definition.model);
                self.open(turn);
                self.deferrable_events += 1;
            }
        }
    }

    fn fetch_facts(&mut self, id: NodeId) {
        let mut scope = self.goal.agent_scope(id, self.now_ms);
        let call = |call: &ContextCall| {
            let (purpose, input) = (Purpose::Context.into(), call.arguments.render(&mut scope)?);
            Ok(Opened { purpose, label: "context".to_owned(), input, ..child(id, NodeKind::Call, &call.tool) })
        };
        let calls: Result<Vec<_>, String> =
            self.goal.model_agent(id).into_iter().flat_map(|agent| &agent.context).map(call).collect();
        drop(scope);
        match calls {
            Ok(calls) => calls.into_iter().for_each(|call| _ = self.open(call)),
            Err(fault) => self.finish_agent(id, error(format!("The arguments of a `context` tool failed: {fault}"))),
        }
    }

    pub(super) fn take_decision(&mut self, turn: NodeId, mut decision: Decision) {
        let (agent, finish) = (self.goal.node(turn).owner, decision.finish());
        let message = decision.message.get_or_insert_default();
        message.set_role(Role::Assistant);
        let too_many = message.tool_calls.len() > MAX_FAN_OUT;
        let is_summary = self.goal.node(turn).purpose == Purpose::Summary;
        if finish != Finish::Complete || too_many || is_summary {
            // The calls of such a turn may be half written. None is made, so none may stay in the history.
            (message.tool_calls, message.native) = (Vec::new(), None);
        }
        let (calls, words) = (message.tool_calls.clone(), excerpt(message.text.trim(), 500));
        let charged = Some(self.charge_for(turn, decision.tokens));
        self.emit(Kind::Decided(Decided { node: turn, decision: Some(decision), charged }));
        match finish {
            _ if is_summary => {}
            Finish::Refused => {
                let by = Decider::new(DeciderKind::Model, &self.goal.node(turn).name);
                self.halt(agent, StopReason::Impossible, format!("The model declined. {words}").trim().to_owned(), by);
            }
            Finish::CutOff => self
                .remind(agent, "Your reply hit the output limit, so nothing was done with it. Give it again, shorter."),
            Finish::Complete if too_many => {
                self.remind(agent, &format!("Make at most {MAX_FAN_OUT} calls in one turn."))
            }
            Finish::Complete if calls.is_empty() && words.is_empty() => {
                self.remind(agent, "Your reply was empty. Call a tool, or give your answer.");
            }
            Finish::Complete => {
                let brief = self.goal.agent(agent).conversation.brief.clone();
                for call in calls {
                    self.open(Opened {
                        label: call.id,
                        input: call.arguments,
                        ..child(agent, NodeKind::Call, brief.names.get(&call.name).unwrap_or(&call.name))
                    });
                }
            }
        }
    }

    fn remind(&mut self, agent: NodeId, text: &str) {
        self.emit(Kind::Noted(Noted { node: agent, text: text.to_owned(), by: None }));
    }

    pub(super) fn finish_agent(&mut self, id: NodeId, outcome: Outcome) {
        let agent = self.goal.agent(id);
        // The first agent has nobody to hand files to, and would list them all again after each run.
        let files =
            agent.files.iter().take_while(|_| id != ROOT).filter_map(|name| self.goal.file(name)).cloned().collect();
        self.finish(id, Outcome { files, untrusted: agent.untrusted, ..outcome });
    }
}
