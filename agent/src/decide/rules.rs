//! Guards before a call, and hooks after it. They are always today's. One that fails, denies.

use muster_proto::{Decider, NodeKind, Outcome, Purpose, StopReason};
use serde::Deserialize;
use serde_json::Value;

use super::clearance::Objection;
use super::{Stepper, failure, rule};
use crate::definitions::{Rule, RuleAction};
use crate::expression::Scope;
use crate::state::NodeId;
use crate::text::{excerpt, from_value, to_value};
use crate::{builtins, variables};

/// What a rule says, whether it is an expression or a tool.
#[derive(Deserialize)]
struct Ruling {
    action: Action,
    #[serde(default)]
    text: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Allow,
    Deny,
    Ask,
    Stop,
    Rewrite,
    Context,
}

enum Said {
    Now(Action, String),
    /// This tool must be asked, with these arguments.
    Later(String, String),
}

impl Stepper<'_> {
    fn rules_for<'r>(&self, id: NodeId, rules: &'r indexmap::IndexMap<String, Rule>) -> Vec<(&'r String, &'r Rule)> {
        let call = self.goal.node(id);
        let agent = &self.goal.node(call.owner).name;
        // A rule for every tool is written for a project's tools, and must not keep an agent from giving up.
        let named = |rule: &Rule| rule.tools.is_some() || builtins::find(&call.name).is_none();
        rules.iter().filter(|(_, rule)| named(rule) && rule.covers(agent, &call.name)).collect()
    }

    fn consult(&self, id: NodeId, name: &str, rule: &Rule, result: Option<&Outcome>) -> Said {
        let mut scope = self.call_scope(id, result);
        let said = self.evaluate(id, name, rule, result, &mut scope);
        said.unwrap_or_else(|fault| Said::Now(Action::Deny, format!("the rule could not be checked: {fault}")))
    }

    fn evaluate(
        &self,
        id: NodeId,
        name: &str,
        rule: &Rule,
        result: Option<&Outcome>,
        scope: &mut Scope<'_>,
    ) -> Result<Said, String> {
        if !rule.when.as_ref().map_or(Ok(true), |when| when.holds(scope))? {
            return Ok(Said::Now(Action::Allow, String::new()));
        }
        let (action, template) = match &rule.action {
            RuleAction::Deny(template) => (Action::Deny, template),
            RuleAction::Ask(template) => (Action::Ask, template),
            RuleAction::Stop(template) => (Action::Stop, template),
            RuleAction::Rewrite(template) => (Action::Rewrite, template),
            RuleAction::Context(template) => (Action::Context, template),
            RuleAction::Redact(patterns) => {
                let text = result.map(|result| result.text.clone()).unwrap_or_default();
                return Ok(Said::Now(
                    Action::Rewrite,
                    patterns.iter().fold(text, |text, pattern| pattern.redact(&text)),
                ));
            }
            RuleAction::Tool(tool) => {
                let (purpose, names) =
                    result.map_or((Purpose::Guard, variables::GUARD), |_| (Purpose::Hook, variables::HOOK));
                let call = self.goal.node(id);
                let mut checks = call.children[call.checks_from..].iter().map(|&check| self.goal.node(check));
                let Some(check) = checks.find(|check| check.purpose == purpose && check.label == name) else {
                    // Each call would otherwise store the whole history once more.
                    let mut arguments = scope.to_json(names.iter().copied().filter(|name| *name != "observations"));
                    arguments["observations"] = self.goal.recent_provenance(call.owner);
                    return Ok(Said::Later(tool.clone(), arguments.to_string()));
                };
                if !check.succeeded() {
                    return Err(excerpt(check.text(), 500));
                }
                let ruling: Ruling = serde_json::from_value(to_value(check.text()))
                    .map_err(|_| format!("`{tool}` did not answer with a known `action`"))?;
                return Ok(Said::Now(
                    ruling.action,
                    if ruling.text.is_null() { String::new() } else { from_value(ruling.text) },
                ));
            }
        };
        Ok(Said::Now(action, template.render(scope)?))
    }

    /// Gives a guard's demand for approval, if any.
    pub(super) fn check_guards(&self, id: NodeId) -> Result<Option<(String, Decider)>, Objection> {
        let mut demand = None;
        for (name, guard) in self.rules_for(id, &self.current.guards) {
            match self.consult(id, name, guard, None) {
                Said::Now(Action::Allow, _) => {}
                // Later guards still run, so that nobody is asked to approve what would be refused.
                Said::Now(Action::Ask, reason) => demand = demand.or(Some((reason, rule(name)))),
                Said::Now(action, reason) => {
                    let outcome = failure(StopReason::Guard, format!("The guard `{name}` refused the call: {reason}"));
                    return Err(Objection::refusal(outcome, rule(name), (action == Action::Stop).then_some(reason)));
                }
                Said::Later(tool, arguments) => return Err(Objection::Check { guard: name.clone(), tool, arguments }),
            }
        }
        Ok(demand)
    }

    /// A failed attempt's message is stored before any hook has run, so it gets every redaction that could apply.
    pub(super) fn redact_failure(&self, id: NodeId, message: &str) -> String {
        excerpt(&self.redact(id, message), 2000)
    }

    pub(super) fn redact(&self, id: NodeId, text: &str) -> String {
        let patterns = self.rules_for(id, &self.current.hooks).into_iter().flat_map(|(_, hook)| match &hook.action {
            RuleAction::Redact(patterns) if self.goal.node(id).kind == NodeKind::Call => patterns.as_slice(),
            _ => &[],
        });
        patterns.fold(text.to_owned(), |text, pattern| pattern.redact(&text))
    }

    /// Finishes the call with what the hooks make of `outcome`. What expressions redact is never stored.
    pub(super) fn run_hooks(&mut self, id: NodeId, mut outcome: Outcome, mut done: Vec<String>) {
        let mut stop = None;
        for (name, hook) in self.rules_for(id, &self.current.hooks) {
            if done.contains(name) {
                continue;
            }
            let said = match self.consult(id, name, hook, Some(&outcome)) {
                Said::Later(..) if stop.is_some() || self.goal.halt_over(id).is_some() => {
                    Said::Now(Action::Deny, "the agent was stopped before the hook could see it".to_owned())
                }
                said => said,
            };
            match said {
                Said::Now(Action::Allow, _) => {}
                Said::Now(Action::Rewrite, text) if text == outcome.text => {}
                Said::Now(Action::Rewrite, text) => (outcome.text, outcome.by) = (text, Some(rule(name))),
                Said::Now(Action::Context, text) => outcome.context.push(text),
                // Later hooks still run, since one of them may redact.
                Said::Now(Action::Stop, reason) => stop = stop.or(Some((reason, rule(name)))),
                Said::Now(Action::Deny | Action::Ask, reason) => {
                    // The model must not take this for a call that failed, and make it again.
                    let ran = if outcome.reason() == StopReason::Completed { "succeeded" } else { "failed" };
                    let text = format!("The call {ran}, but the hook `{name}` withheld its result: {reason}");
                    let (by, Outcome { worker, untrusted, .. }) = (Some(rule(name)), outcome);
                    outcome = Outcome { by, worker, untrusted, ..failure(StopReason::Guard, text) };
                    break;
                }
                Said::Later(tool, arguments) => {
                    self.hold(id, outcome, done);
                    return self.open_check(id, Purpose::Hook, name, &tool, arguments);
                }
            }
            done.push(name.clone());
        }
        self.finish(id, outcome);
        if let Some((reason, by)) = stop {
            self.halt(self.goal.node(id).owner, StopReason::Guard, reason, by);
        }
    }
}
