//! The checks on an agent's answer.

use muster_proto::{Noted, Outcome, Purpose, StopReason, event::Kind};
use serde_json::json;

use super::{Stepper, error, failure, rule, success};
use crate::definitions::DoneWhen;
use crate::state::NodeId;
use crate::text::{excerpt, to_value};

pub(crate) const OUTPUT_SCHEMA: &str = "output_schema";
const DONE_WHEN: &str = "done_when";
const MOST_REPAIRS: u32 = 3;

/// Without the Markdown fence that models like to add.
fn unfenced(answer: &str) -> &str {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let is_tagged = |inside: &str| inside.get(..4).is_some_and(|tag| tag.eq_ignore_ascii_case("json"));
    fenced.map_or(answer, |inside| if is_tagged(inside) { &inside[4..] } else { inside }).trim()
}

impl Stepper<'_> {
    /// Ends the agent with `answer`, if its `output_schema` and its `done_when` agree.
    pub(super) fn offer_answer(&mut self, id: NodeId, answer: String) {
        let answer = match &self.goal.definition(id).output_schema {
            Some(schema) => match schema.read(unfenced(&answer)) {
                Ok(answer) => answer.into_owned(),
                Err(fault) => return self.ask_for_repair(id, &fault),
            },
            None => answer,
        };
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

    fn ask_for_repair(&mut self, id: NodeId, fault: &str) {
        let by = Some(rule(OUTPUT_SCHEMA));
        if self.goal.model_agent(id).is_some() && self.goal.agent(id).conversation.repairs < MOST_REPAIRS {
            let text = format!("Your answer does not fit the schema: {fault}. Give it again, as JSON alone.");
            self.emit(Kind::Noted(Noted { node: id, text, by }));
        } else {
            self.finish_agent(
                id,
                Outcome { by, ..error(format!("The answer does not fit `output_schema`: {fault}.")) },
            );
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
}
