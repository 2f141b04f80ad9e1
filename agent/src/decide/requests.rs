//! What only a person can settle: approvals, questions and unknown outcomes.

use muster_proto::{
    Answered, Asked, Decider, DeciderKind, Outcome, RequestKind, StopReason, Verdict, api, event::Kind, name_of,
};
use serde_json::Value;

use super::{Refusal, Stepper, error, failure, success};
use crate::schema::Schema;
use crate::state::NodeId;
use crate::text::{excerpt, from_value};

impl Stepper<'_> {
    pub(super) fn ask(&mut self, kind: RequestKind, asked: Asked, timeout_ms: Option<u64>) {
        let (request, expires_at_ms) =
            (self.goal.requests_made + 1, timeout_ms.map(|ms| self.now_ms.saturating_add(ms)));
        self.emit(Kind::Asked(Asked { request, kind: kind.into(), expires_at_ms, ..asked }));
        self.announce_request(request);
    }

    pub(super) fn ask_approval(&mut self, node: NodeId, text: String, by: Decider) {
        let timeout_ms = self.current.tools.get(&self.goal.node(node).name).and_then(|tool| tool.approval_timeout_ms);
        self.ask(RequestKind::Approval, Asked { node, text, by: Some(by), ..Asked::default() }, timeout_ms);
    }

    pub(super) fn ask_about_unknown_outcome(&mut self, node: NodeId, text: String) {
        self.ask(RequestKind::OutcomeUnknown, Asked { node, text, ..Asked::default() }, None);
    }

    pub(super) fn ask_question(&mut self, node: NodeId, arguments: &Value) {
        let schema = arguments.get("schema");
        if let Some(Err(fault)) = schema.cloned().map(Schema::try_from) {
            return self.finish(node, error(format!("The question was not asked, since `schema` is {fault}.")));
        }
        let agent = self.goal.model_agent(self.goal.node(node).owner);
        let asked = Asked {
            node,
            text: arguments["question"].as_str().unwrap_or_default().to_owned(),
            schema: schema.map(Value::to_string).unwrap_or_default(),
            by: agent.map(|agent| Decider::new(DeciderKind::Model, &agent.model)),
            ..Asked::default()
        };
        self.ask(RequestKind::Question, asked, agent.and_then(|agent| agent.question_timeout_ms));
    }

    pub(super) fn expire_request_if_due(&mut self, node: NodeId) {
        let asked = self.goal.node(node).request.and_then(|request| self.goal.open_requests.get(&request));
        let Some(asked) = asked.filter(|asked| asked.expires_at_ms.is_some_and(|at| at <= self.now_ms)) else { return };
        let outcome = match asked.kind() {
            RequestKind::Question => failure(StopReason::MissingInformation, "Nobody answered in time."),
            _ => failure(StopReason::Denied, "Nobody approved the call in time, so it was not made."),
        };
        let expired =
            Answered { node, request: asked.request, verdict: Verdict::Expired.into(), ..Answered::default() };
        self.emit(Kind::Answered(expired));
        self.finish(node, outcome);
    }

    pub(super) fn answer(
        &mut self,
        request: &str,
        answer: api::Answer,
        caller: &str,
        operation: String,
    ) -> Result<(), Refusal> {
        if self.goal.operations.contains(&operation) {
            return Ok(());
        }
        let asked = self.open_request(request)?;
        let (node, kind) = (asked.node, asked.kind());
        let person = Decider::new(DeciderKind::Person, caller);
        let reason = answer.reason.unwrap_or_default();
        let because = if reason.is_empty() { ".".to_owned() } else { format!(": {reason}") };
        let mut answered = Answered {
            node,
            request: asked.request,
            reason,
            operation,
            by: Some(person.clone()),
            ..Answered::default()
        };
        let for_tool =
            (kind == RequestKind::Question && self.goal.node(node).job.is_some()).then(|| answer.value.clone());
        let (verdict, outcome) = match (kind, answer.approve, answer.arguments, answer.value, answer.retry) {
            (RequestKind::Approval, Some(true), arguments, None, None) => {
                let check =
                    |edited: Value| self.check_arguments(node, &edited.to_string()).map(|edited| edited.to_string());
                answered.arguments = arguments.map(check).transpose().map_err(Refusal::Invalid)?;
                (Verdict::Approved, None)
            }
            (RequestKind::Approval, Some(false), None, None, None) => {
                (Verdict::Denied, Some(failure(StopReason::Denied, format!("A person denied the call{because}"))))
            }
            (RequestKind::Question, Some(false), None, None, None) => (
                Verdict::Denied,
                Some(failure(StopReason::MissingInformation, format!("The user would not answer{because}"))),
            ),
            (RequestKind::Question | RequestKind::OutcomeUnknown, None, None, Some(value), None) => {
                let form = serde_json::from_str::<Schema>(&asked.schema).ok();
                form.map_or(Ok(()), |form| form.check(&value))
                    .map_err(|fault| Refusal::Invalid(format!("The answer does not fit the form: {fault}.")))?;
                (Verdict::Value, Some(success(from_value(value))))
            }
            (RequestKind::OutcomeUnknown, None, None, None, Some(true)) if self.goal.halt_over(node).is_some() => {
                let fault = "The call's agent was stopped, so nothing new may start. Say what happened with `value`.";
                return Err(Refusal::Conflict(fault.to_owned()));
            }
            (RequestKind::OutcomeUnknown, None, None, None, Some(true)) => (Verdict::Retry, None),
            _ => return Err(Refusal::Invalid(how_to_answer(kind))),
        };
        self.emit(Kind::Answered(Answered { verdict: verdict.into(), ..answered }));
        if let Some(answer) = for_tool {
            self.pass_answer_on(node, answer);
            return Ok(());
        }
        match outcome.map(|outcome| Outcome { by: Some(person), ..outcome }) {
            Some(outcome) if verdict == Verdict::Value => self.take_result(node, outcome),
            Some(outcome) => self.finish(node, outcome),
            None => {}
        }
        Ok(())
    }

    fn open_request(&self, id: &str) -> Result<&Asked, Refusal> {
        let number = crate::view::request_number(id).filter(|number| (1..=self.goal.requests_made).contains(number));
        let number =
            number.ok_or_else(|| Refusal::NotFound(format!("The goal has no request `{}`.", excerpt(id, 100))))?;
        let open =
            self.goal.open_requests.get(&number).filter(|asked| asked.expires_at_ms.is_none_or(|at| at > self.now_ms));
        open.ok_or_else(|| Refusal::Conflict(format!("The request `{id}` was already answered, or has lapsed.")))
    }
}

fn how_to_answer(kind: RequestKind) -> String {
    let forms = match kind {
        RequestKind::Approval => "`approve: true`, with new `arguments` if you wish, or `approve: false`",
        RequestKind::Question => "a `value`, or `approve: false` to decline",
        RequestKind::OutcomeUnknown => "the real result as `value`, or `retry: true`",
    };
    format!("A request of the kind `{}` takes {forms}.", name_of(kind))
}
