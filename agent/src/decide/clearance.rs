//! The checks on every call, in order: allow-list, schema, guards, approval. They change nothing, so they can be
//! repeated when a worker asks for a call that has waited in a queue.

use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, MAX_WORKSPACE_BYTES};
use muster_proto::{Decider, EffectClass, Outcome, Purpose, StopReason};
use serde_json::{Value, json};

use super::{CHECK, Stepper, error, failure, rule};
use crate::builtins;
use crate::expression::Scope;
use crate::state::NodeId;
use crate::text::{excerpt, suggest};
use crate::tools::{Condition, Tool};

const APPROVAL: &str = "approval";

/// Why a call cannot be made now.
pub(super) enum Objection {
    /// This is its result. If there is a reason to stop, its agent ends too.
    Refusal {
        outcome: Box<Outcome>,
        stop: Option<String>,
    },
    /// A guard that is a tool must be asked.
    Check {
        guard: String,
        tool: String,
        arguments: String,
    },
    Approval {
        reason: String,
        by: Decider,
    },
}

impl Objection {
    pub(super) fn refusal(outcome: Outcome, by: Decider, stop: Option<String>) -> Self {
        Self::Refusal { outcome: Box::new(Outcome { by: Some(by), ..outcome }), stop }
    }
}

/// A model that has no arguments to give often sends nothing at all.
pub(crate) fn parse_arguments(text: &str) -> Result<Value, String> {
    match text.trim() {
        "" => Ok(json!({})),
        _ if text.len() > MAX_VALUE_BYTES => Err(format!("The arguments are over {} MiB.", MAX_VALUE_BYTES >> 20)),
        text => match serde_json::from_str(text) {
            Ok(Value::Object(fields)) => Ok(fields.into()),
            Ok(_) => Err("The arguments must be a JSON object.".to_owned()),
            Err(fault) => Err(format!("The arguments are not valid JSON: {fault}.")),
        },
    }
}

impl Stepper<'_> {
    /// Gives the call's arguments, if it may be made.
    pub(super) fn clear(&self, id: NodeId) -> Result<Value, Objection> {
        let call = self.goal.node(id);
        let checked = self.check_allowed(id).and_then(|()| self.check_arguments(id, &call.input));
        let arguments = checked.map_err(|fault| Objection::refusal(error(fault), Decider::default(), None))?;
        if call.is_check() {
            return Ok(arguments);
        }
        let asked_by_guard = self.check_guards(id)?;
        if call.approved {
            return Ok(arguments);
        }
        let demand =
            asked_by_guard.map_or_else(|| self.approval_needed(id), |asked| Ok(Some(asked))).map_err(|fault| {
                let text = format!("The call was refused, since its approval rule {fault}");
                Objection::refusal(failure(StopReason::Guard, text), rule(APPROVAL), None)
            })?;
        demand.map_or(Ok(arguments), |(reason, by)| Err(Objection::Approval { reason, by }))
    }

    /// A tool as it is today, and as it was when the goal began. The stricter holds.
    pub(super) fn versions_of(&self, tool: &str) -> impl Iterator<Item = &Tool> {
        [self.current, &*self.goal.pinned].into_iter().filter_map(move |definitions| definitions.tools.get(tool))
    }

    pub(super) fn effect_of(&self, tool: &str) -> EffectClass {
        // The classes are numbered from the strictest.
        let of_builtin = match tool {
            builtins::REMEMBER | builtins::FORGET => EffectClass::Idempotent,
            _ => EffectClass::Read,
        };
        self.versions_of(tool).map(|tool| tool.effect).min().unwrap_or(of_builtin)
    }

    /// To ask how a job stands changes nothing, whatever the job does.
    pub(super) fn effect_of_call(&self, id: NodeId) -> EffectClass {
        let call = self.goal.node(id);
        match call.purpose {
            Purpose::Discovery => EffectClass::Read,
            Purpose::Job if call.label == CHECK => EffectClass::Read,
            _ if call.is_cancellation() => EffectClass::Idempotent,
            _ => self.effect_of(&call.name),
        }
    }

    pub(super) fn call_scope<'s>(&'s self, id: NodeId, result: Option<&'s Outcome>) -> Scope<'s> {
        self.goal.call_scope(id, self.effect_of(&self.goal.node(id).name), result, self.now_ms)
    }

    /// A call must be allowed both by the goal's own definitions and by today's.
    fn check_allowed(&self, id: NodeId) -> Result<(), String> {
        let call = self.goal.node(id);
        let (agent, tool) = (self.goal.node(call.owner), &call.name);
        let brief = &self.goal.agent(call.owner).conversation.brief;
        let by_model = call.purpose == Purpose::Work && self.goal.model_agent(call.owner).is_some();
        if by_model && !brief.offered.contains(tool) {
            let others = suggest(tool, brief.names.keys().map(String::as_str));
            return Err(format!("You have no tool named `{}`. {others}", excerpt(tool, 100)));
        }
        if call.purpose == Purpose::Discovery || builtins::find(tool).is_some() {
            return Ok(());
        }
        if self.versions_of(tool).next().is_none() {
            let known = self.goal.pinned.tools.keys().map(String::as_str);
            return Err(format!("No worker offers the tool `{tool}`. {}", suggest(tool, known)));
        }
        let is_allowed = match call.purpose {
            Purpose::Work => self.current.agents.get(&agent.name).is_none_or(|today| today.lists(tool)),
            // It goes on with a call that was cleared.
            Purpose::Job if call.parent.is_some_and(|job| self.goal.node(job).name == *tool) => true,
            _ => self.effect_of(tool) != EffectClass::Write,
        };
        if is_allowed && (self.current.tools.contains_key(tool) || self.current.awaits_offer(tool)) {
            return Ok(());
        }
        Err(format!(
            "`{}` may not call the tool `{tool}` under today's definitions: it has been withdrawn.",
            agent.name
        ))
    }

    pub(super) fn check_arguments(&self, id: NodeId, text: &str) -> Result<Value, String> {
        let (call, arguments) = (self.goal.node(id), parse_arguments(text)?);
        if call.is_check() {
            return Ok(arguments);
        }
        let schemas = self.versions_of(&call.name).map(|tool| &tool.parameters);
        for schema in schemas.chain(builtins::find(&call.name).map(|builtin| &builtin.parameters)) {
            schema.check(&arguments).map_err(|fault| format!("The arguments do not fit `{}`: {fault}.", call.name))?;
        }
        if self.goal.files_named(id, &arguments).iter().map(|file| file.size).sum::<u64>() > MAX_FILES_BYTES as u64 {
            return Err(format!("One call takes at most {} MiB of files.", MAX_FILES_BYTES >> 20));
        }
        if self.goal.workspace_for(id, &arguments).iter().map(|file| file.size).sum::<u64>()
            > MAX_WORKSPACE_BYTES as u64
        {
            return Err(format!(
                "The workspace is over {} MiB, which is too much for this tool.",
                MAX_WORKSPACE_BYTES >> 20
            ));
        }
        Ok(arguments)
    }

    /// Why a person must approve, if so.
    fn approval_needed(&self, id: NodeId) -> Result<Option<(String, Decider)>, String> {
        let name = &self.goal.node(id).name;
        if self.goal.restored && self.effect_of(name) == EffectClass::Write {
            return Ok(Some((String::new(), Decider::default())));
        }
        let changes_the_world = || self.versions_of(name).any(|tool| tool.effect != EffectClass::Read);
        if let Some(forked) = self.goal.forked.as_ref().filter(|forked| forked.cautious && changes_the_world()) {
            let reason = format!("This is a fork of `{}`, which may have done the same already.", forked.goal);
            return Ok(Some((reason, Decider::default())));
        }
        for tool in self.versions_of(name) {
            let reason = match &tool.approval {
                Condition::Fixed(needed) => needed.then(|| format!("`{name}` always needs approval.")),
                Condition::Expression(condition) => {
                    let needed = condition.holds(&mut self.call_scope(id, None))?;
                    needed.then(|| format!("`{name}` needs approval when `{}`.", condition.source()))
                }
            };
            if let Some(reason) = reason {
                return Ok(Some((reason, rule(APPROVAL))));
            }
        }
        Ok(None)
    }
}
