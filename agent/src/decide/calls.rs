//! What becomes of a call: it is refused, held for a guard or a person, served here, or sent to a worker.

use muster_proto::{
    Decider, DeciderKind, EffectClass, NodeKind, Opened, Outcome, Purpose, Scheduled, StopReason, event::Kind,
};
use serde_json::Value;

use super::clearance::Objection;
use super::{Stepper, child, error, success};
use crate::builtins::{ASK_USER, DELEGATE, FORGET, GIVE_UP, NOTE, READ_RESULT, RECALL, REMEMBER};
use crate::state::prompt::page;
use crate::state::{NodeId, ROOT};
use crate::text::excerpt;
use crate::tools::{Wait, family_of};

impl Stepper<'_> {
    /// The call has no attempt, request or check under way.
    pub(super) fn advance_call(&mut self, id: NodeId) {
        if self.conclude_call(id) {
            return;
        }
        if self.goal.node(id).job.is_some() {
            return self.advance_job(id);
        }
        let arguments = match self.clear(id) {
            Ok(arguments) => arguments,
            Err(Objection::Approval { reason, by }) => return self.ask_approval(id, reason, by),
            Err(Objection::Check { guard, tool, arguments }) => {
                return self.open_check(id, Purpose::Guard, &guard, &tool, arguments);
            }
            Err(Objection::Refusal { outcome, stop }) => {
                let by = outcome.by.clone().unwrap_or_default();
                self.finish(id, self.with_caveats(id, *outcome));
                if let Some(reason) = stop {
                    self.halt(self.goal.node(id).owner, StopReason::Guard, reason, by);
                }
                return;
            }
        };
        match self.goal.node(id).name.as_str() {
            DELEGATE => self.open_plan(id, arguments),
            ASK_USER => self.ask_question(id, &arguments),
            GIVE_UP => self.give_up(id, &arguments),
            READ_RESULT => self.finish(id, self.read_result(id, &arguments).unwrap_or_else(error)),
            NOTE => self.finish(id, self.weigh_note(id, &arguments)),
            name @ (REMEMBER | RECALL | FORGET) => {
                let effect = self.effect_of(name).into();
                self.run_here(Scheduled { node: id, effect, key_node: id, ..Scheduled::default() });
            }
            _ => match self.goal.wait_of(id) {
                Some(&Wait::Sleep { longest_ms }) => self.begin_sleep(id, &arguments, longest_ms),
                _ => self.schedule_call(id),
            },
        }
    }

    /// Goes on with a call whose work is done: a hook has answered, or its plan has finished. False for any other.
    pub(super) fn conclude_call(&mut self, id: NodeId) -> bool {
        let call = self.goal.node(id);
        if let Some(held) = call.held.as_deref().cloned() {
            self.run_hooks(id, held.outcome.unwrap_or_default(), held.hooks_done);
        } else if call.children.last().is_some_and(|&last| self.goal.node(last).kind == NodeKind::Agent) {
            self.report_plan(id);
        } else {
            return false;
        }
        true
    }

    fn schedule_call(&mut self, id: NodeId) {
        let call = self.goal.node(id);
        let (effect, doubts) = (self.effect_of_call(id), &self.goal.agent(call.owner).keys_in_doubt);
        let key_node = match &call.tries {
            Some(tries) if tries.in_doubt && effect == EffectClass::Write => {
                let text = "An attempt may have taken effect, and the tool has since become a `write`.";
                return self.ask_about_unknown_outcome(id, text.to_owned());
            }
            Some(tries) => tries.latest.key_node,
            None if doubts.is_empty() || effect != EffectClass::Idempotent => id,
            None => doubts.get(&call.signature()).copied().unwrap_or(id),
        };
        let sources =
            [self.current, &*self.goal.pinned].into_iter().filter_map(|all| all.sources.get(family_of(&call.name)));
        let mut pools = sources.map(|source| &source.pool).chain(self.versions_of(&call.name).map(|tool| &tool.pool));
        let pool = pools.next().cloned().unwrap_or_default();
        drop(pools);
        if self.is_admitted(id, self.goal.quotas_of_call(id, self.current)) {
            self.enqueue(Scheduled { node: id, pool, effect: effect.into(), key_node, ..Scheduled::default() });
        }
    }

    /// Calls a tool for a rule. Such a call passes no guards itself.
    pub(super) fn open_check(&mut self, parent: NodeId, purpose: Purpose, rule: &str, tool: &str, input: String) {
        let call = child(parent, NodeKind::Call, tool);
        self.open(Opened { purpose: purpose.into(), label: rule.to_owned(), input, ..call });
    }

    /// The tool has had its say, whether in a result or an error.
    pub(super) fn take_result(&mut self, id: NodeId, mut outcome: Outcome) {
        let call = self.goal.node(id);
        match (call.purpose, call.parent) {
            (Purpose::Discovery, _) => return self.finish_discovery(id, outcome),
            (Purpose::Job, Some(job)) if outcome.reason() != StopReason::Completed => {
                return self.finish(id, error(self.redact_failure(job, &outcome.text)));
            }
            (Purpose::Job, _) => return self.take_reply(id, outcome, None),
            _ if call.is_check() => return self.finish(id, outcome),
            _ => {}
        }
        let returns = self.goal.pinned.tools.get(&call.name).and_then(|tool| tool.returns.as_ref());
        if let Some(Err(fault)) = returns
            .filter(|_| outcome.reason() == StopReason::Completed)
            .map(|schema| schema.read(&outcome.text).map(drop))
        {
            // The model must not take this for a call that did nothing, and make it again.
            outcome.text = format!(
                "The call was made, but its result is not what the tool declares: {fault}. It was: {}",
                outcome.text
            );
            outcome.set_reason(StopReason::Error);
        }
        outcome.untrusted |= self.versions_of(&call.name).any(|tool| tool.untrusted);
        // An agent may have remembered what an outsider wrote.
        outcome.untrusted |= call.name == RECALL && self.current.tools.values().any(|tool| tool.untrusted);
        self.run_hooks(id, self.with_caveats(id, outcome), Vec::new());
    }

    /// Adds what the model would otherwise get wrong about its own call.
    pub(super) fn with_caveats(&self, id: NodeId, mut outcome: Outcome) -> Outcome {
        let call = self.goal.node(id);
        if call.edited {
            outcome.context.push(format!("a person changed the arguments to {}", excerpt(&call.input, 4000)));
        }
        let in_doubt = call.tries.as_ref().is_some_and(|t| t.in_doubt && t.latest.effect() == EffectClass::Idempotent);
        if in_doubt && outcome.reason() != StopReason::Completed {
            outcome.text.push_str(" (An attempt may have taken effect.)");
        }
        outcome
    }

    pub(super) fn hold(&mut self, id: NodeId, outcome: Outcome, hooks_done: Vec<String>) {
        self.emit(Kind::Held(muster_proto::Held { node: id, outcome: Some(outcome), hooks_done }));
    }

    fn give_up(&mut self, id: NodeId, arguments: &Value) {
        let agent = self.goal.node(id).owner;
        let named = serde_json::from_value(arguments["cause"].clone()).ok();
        let reason = named.or(self.goal.agent(agent).refused).unwrap_or(StopReason::Impossible);
        let model = self.goal.model_agent(agent).map(|agent| agent.model.clone()).unwrap_or_default();
        let detail = arguments["reason"].as_str().unwrap_or_default().to_owned();
        self.finish(id, success("You gave up."));
        self.halt(agent, reason, detail, Decider::new(DeciderKind::Model, model));
    }

    /// Notes survive every compaction, so they get a fixed share of the room.
    fn weigh_note(&self, id: NodeId, arguments: &Value) -> Outcome {
        let conversation = &self.goal.agent(self.goal.node(id).owner).conversation;
        let [key, text] = ["key", "text"].map(|field| arguments[field].as_str().unwrap_or_default());
        let others = conversation.notes.iter().filter(|(other, _)| *other != key);
        let bytes = others.map(|(key, text)| key.len() + text.len()).sum::<usize>() + key.len() + text.len();
        match conversation.share(2) {
            most if bytes <= most || text.is_empty() => success("Noted."),
            most => error(format!(
                "Your notes would come to {bytes} bytes, and the most is {most}. An empty `text` deletes one."
            )),
        }
    }

    /// An agent can read on only in what it was shown.
    fn read_result(&self, id: NodeId, arguments: &Value) -> Result<Outcome, String> {
        let (agent, handle) = (self.goal.node(id).owner, arguments["handle"].as_str().unwrap_or_default());
        let shown = handle.split_once(':').and_then(|(kind, number)| {
            let number: NodeId = number.parse().ok()?;
            if kind == "message" && agent == ROOT {
                return Some((self.goal.messages.get((number as usize).checked_sub(1)?)?.as_str(), kind, number));
            }
            let node = self.goal.nodes.get(number as usize)?;
            let is_own = node.owner == agent && (node.is_work() || node.purpose == Purpose::Context);
            match kind {
                "input" if number == agent => Some((node.input.as_str(), kind, number)),
                "result" if node.outcome.is_some() && (is_own || self.goal.node(agent).after.contains(&number)) => {
                    Some((node.text(), kind, number))
                }
                _ => None,
            }
        });
        let (text, kind, number) =
            shown.ok_or_else(|| format!("You were given no handle `{}`.", excerpt(handle, 100)))?;
        let offset = arguments["offset"].as_f64().unwrap_or_default() as usize;
        if offset > text.len() {
            return Err(format!("The offset is past the end, which is at {}.", text.len()));
        }
        let untrusted = kind == "result" && self.goal.node(number).is_untrusted();
        let size = self.goal.agent(agent).conversation.page_size();
        Ok(Outcome { untrusted, ..success(page(text, offset, size, kind, number)) })
    }
}
