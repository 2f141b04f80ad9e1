//! The agent loop: take a turn, make its calls, feed back the results, until there is an answer.

use muster_proto::limits::{MAX_DEPTH, MAX_FAN_OUT};
use muster_proto::{
    Decided, Decider, DeciderKind, Decision, Finish, NodeKind, Noted, Opened, Outcome, Purpose, Role, StopReason,
    event::Kind,
};
use serde_json::json;

use super::{Stepper, child, error, failure, rule, success};
use crate::definitions::DoneWhen;
use crate::state::conversation::Next;
use crate::state::{NodeId, ROOT};
use crate::text::{excerpt, to_value};

const DONE_WHEN: &str = "done_when";

impl Stepper<'_> {
    /// The agent has nothing under way.
    pub(super) fn advance_agent(&mut self, id: NodeId) {
        if self.goal.lineage(id).count() > MAX_DEPTH as usize + 1 {
            return self.finish(id, error(format!("Agents may be nested {MAX_DEPTH} deep, and no deeper.")));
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
            _ => {
                let turn = child(id, NodeKind::Turn, &definition.model);
                self.open(turn);
                self.deferrable_events += 1;
            }
        }
    }

    pub(super) fn take_decision(&mut self, turn: NodeId, mut decision: Decision) {
        let (agent, finish) = (self.goal.node(turn).owner, decision.finish());
        let message = decision.message.get_or_insert_default();
        message.set_role(Role::Assistant);
        let too_many = message.tool_calls.len() > MAX_FAN_OUT;
        if finish != Finish::Complete || too_many {
            // The calls of such a turn may be half written. None is made, so none may stay in the history.
            (message.tool_calls, message.native) = (Vec::new(), None);
        }
        let (calls, words) = (message.tool_calls.clone(), excerpt(message.text.trim(), 500));
        let charged = Some(self.charge_for(turn, decision.tokens));
        self.emit(Kind::Decided(Decided { node: turn, decision: Some(decision), charged }));
        match finish {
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
                for call in calls {
                    self.open(Opened {
                        label: call.id,
                        input: call.arguments,
                        ..child(agent, NodeKind::Call, &call.name)
                    });
                }
            }
        }
    }

    fn remind(&mut self, agent: NodeId, text: &str) {
        self.emit(Kind::Noted(Noted { node: agent, text: text.to_owned(), by: None }));
    }

    /// Ends the agent with `answer`, if its `done_when` agrees.
    pub(super) fn offer_answer(&mut self, id: NodeId, answer: String) {
        match self.check_done(id, &answer) {
            None => {}
            Some(Ok(())) => self.finish_agent(id, success(answer)),
            Some(Err(reason)) if self.goal.model_agent(id).is_some() => {
                let text = format!("The task is not done yet: {reason} Go on with it.");
                self.emit(Kind::Noted(Noted { node: id, text, by: Some(rule(DONE_WHEN)) }));
            }
            Some(Err(reason)) => {
                let outcome = failure(StopReason::Guard, format!("The output did not pass `done_when`: {reason}"));
                self.finish_agent(id, Outcome { by: Some(rule(DONE_WHEN)), ..outcome });
            }
        }
    }

    /// Gives nothing while a tool is checking.
    fn check_done(&mut self, id: NodeId, answer: &str) -> Option<Result<(), String>> {
        let node = self.goal.node(id);
        match &self.goal.definition(id).done_when {
            None => Some(Ok(())),
            Some(DoneWhen::Expression(expression)) => {
                let mut scope = self.goal.agent_scope(id, self.now_ms);
                scope.set("output", &to_value(answer));
                let unmet = || format!("this must hold, and does not: `{}`.", expression.source());
                Some(expression.holds(&mut scope).and_then(|holds| holds.then_some(()).ok_or_else(unmet)))
            }
            Some(DoneWhen::Tool(tool)) => {
                let last = node.children.last().map(|&last| self.goal.node(last));
                let Some(check) = last.filter(|last| last.purpose == Purpose::DoneCheck) else {
                    let input = json!({"agent": node.name, "input": to_value(&node.input), "output": to_value(answer)});
                    let (tool, input) = (tool.clone(), input.to_string());
                    self.open_check(id, Purpose::DoneCheck, DONE_WHEN, &tool, input);
                    return None;
                };
                let verdict = to_value(check.text());
                let reason = || excerpt(verdict["reason"].as_str().unwrap_or(check.text()), 4000);
                Some((check.succeeded() && verdict["done"] == true).then_some(()).ok_or_else(reason))
            }
        }
    }

    pub(super) fn finish_agent(&mut self, id: NodeId, outcome: Outcome) {
        let agent = self.goal.agent(id);
        // The first agent has nobody to hand files to, and would list them all again after each run.
        let files =
            agent.files.iter().take_while(|_| id != ROOT).filter_map(|name| self.goal.file(name)).cloned().collect();
        self.finish(id, Outcome { files, untrusted: agent.untrusted, ..outcome });
    }
}
