//! The checks on every call, in order: allow-list, schema, guards, approval. Then the call is made.

use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, RESULT_PAGE_BYTES};
use muster_proto::{
    Decider, DeciderKind, EffectClass, NodeKind, Opened, Outcome, Purpose, Scheduled, StopReason, event::Kind,
};
use serde_json::{Value, json};

use super::{Stepper, child, error, failure, rule, success};
use crate::builtins::{self, ASK_USER, DELEGATE, GIVE_UP};
use crate::definitions::{Agent, Behaviour, Condition, Target};
use crate::state::NodeId;
use crate::state::conversation::page;
use crate::text::{excerpt, suggest};

const APPROVAL: &str = "approval";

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

fn lists_tool(agent: &Agent, tool: &str) -> bool {
    match &agent.behaviour {
        Behaviour::Model(agent) => agent.tools.iter().any(|name| name == tool),
        Behaviour::Workflow(workflow) => {
            workflow.steps.iter().any(|s| matches!(&s.target, Target::Tool(name) if name == tool))
        }
    }
}

impl Stepper<'_> {
    /// The call has no attempt, request or check under way.
    pub(super) fn advance_call(&mut self, id: NodeId) {
        let node = self.goal.node(id);
        if let Some(held) = node.held.as_deref().cloned() {
            return self.run_hooks(id, held.outcome.unwrap_or_default(), held.hooks_done);
        }
        if node.children.last().is_some_and(|&last| self.goal.node(last).kind == NodeKind::Agent) {
            return self.report_plan(id);
        }
        let arguments = match self.check_allowed(id).and_then(|()| self.check_arguments(id, &node.input)) {
            Ok(arguments) => arguments,
            Err(fault) => return self.finish(id, Outcome { by: Some(Decider::default()), ..error(fault) }),
        };
        if node.purpose != Purpose::Work {
            return self.schedule_call(id);
        }
        let Some(asked_by_guard) = self.run_guards(id) else { return };
        let node = self.goal.node(id);
        if !node.approved {
            match asked_by_guard.map_or_else(|| self.approval_needed(id), |asked| Ok(Some(asked))) {
                Ok(Some((reason, by))) => return self.ask_approval(id, reason, by),
                Ok(None) => {}
                Err(fault) => {
                    let outcome =
                        failure(StopReason::Guard, format!("The call was refused, since its approval rule {fault}"));
                    return self.finish(id, Outcome { by: Some(rule(APPROVAL)), ..outcome });
                }
            }
        }
        match node.name.as_str() {
            DELEGATE => self.open_plan(id, arguments),
            ASK_USER => self.ask_question(id, &arguments),
            GIVE_UP => self.give_up(id, &arguments),
            builtins::READ_RESULT => self.finish(id, self.read_result(id, &arguments).map_or_else(error, success)),
            _ => self.schedule_call(id),
        }
    }

    /// A call must be allowed both by the goal's own definitions and by today's.
    pub(super) fn check_allowed(&self, id: NodeId) -> Result<(), String> {
        let call = self.goal.node(id);
        let (agent, tool) = (self.goal.node(call.owner), &call.name);
        let offered = &self.goal.agent(call.owner).conversation.brief.tools;
        let by_model = call.purpose == Purpose::Work && self.goal.model_agent(call.owner).is_some();
        if by_model && !offered.iter().any(|spec| spec.name == *tool) {
            let others = suggest(tool, offered.iter().map(|spec| spec.name.as_str()));
            return Err(format!("You have no tool named `{}`. {others}", excerpt(tool, 100)));
        }
        let listed_today = self.current.agents.get(&agent.name).is_none_or(|today| lists_tool(today, tool));
        let allowed_today = self.current.tools.contains_key(tool) && (listed_today || call.purpose != Purpose::Work);
        if allowed_today || builtins::find(tool).is_some() {
            return Ok(());
        }
        Err(format!("The tool `{tool}` has been withdrawn from `{}` since this goal began.", agent.name))
    }

    pub(super) fn check_arguments(&self, id: NodeId, text: &str) -> Result<Value, String> {
        let (call, arguments) = (self.goal.node(id), parse_arguments(text)?);
        if call.purpose != Purpose::Work {
            return Ok(arguments);
        }
        let configured = [&*self.goal.pinned, self.current].map(|definitions| definitions.tools.get(&call.name));
        let schemas = configured.into_iter().flatten().map(|tool| &tool.parameters);
        for schema in schemas.chain(builtins::find(&call.name).map(|builtin| &builtin.parameters)) {
            schema.check(&arguments).map_err(|fault| format!("The arguments do not fit `{}`: {fault}.", call.name))?;
        }
        if self.goal.files_named(&arguments).iter().map(|file| file.size).sum::<u64>() > MAX_FILES_BYTES as u64 {
            return Err(format!("One call takes at most {} MiB of files.", MAX_FILES_BYTES >> 20));
        }
        Ok(arguments)
    }

    /// Why a person must approve, if so.
    fn approval_needed(&self, id: NodeId) -> Result<Option<(String, Decider)>, String> {
        let name = &self.goal.node(id).name;
        if self.goal.restored && self.effect_of(name) == Some(EffectClass::Write) {
            return Ok(Some((String::new(), Decider::default())));
        }
        for tool in [self.current, &*self.goal.pinned].into_iter().filter_map(|definitions| definitions.tools.get(name))
        {
            let reason = match &tool.approval {
                Condition::Fixed(needed) => needed.then(|| format!("`{name}` always needs approval.")),
                Condition::Expression(condition) => {
                    let needed = condition.holds(&mut self.goal.scope(id, self.now_ms))?;
                    needed.then(|| format!("`{name}` needs approval when `{}`.", condition.source()))
                }
            };
            if let Some(reason) = reason {
                return Ok(Some((reason, rule(APPROVAL))));
            }
        }
        Ok(None)
    }

    fn effect_of(&self, tool: &str) -> Option<EffectClass> {
        self.current.tools.get(tool).map(|tool| tool.effect)
    }

    fn schedule_call(&mut self, id: NodeId) {
        let call = self.goal.node(id);
        let Some(tool) = self.current.tools.get(&call.name) else { return self.finish(id, error("No such tool.")) };
        let same = |other: &&NodeId| {
            let other = self.goal.node(**other);
            other.name == call.name && parse_arguments(&other.input) == parse_arguments(&call.input)
        };
        let earlier = self.goal.agent(call.owner).calls_in_doubt.iter().rev().find(same);
        let first =
            earlier.filter(|_| tool.effect == EffectClass::Idempotent).map_or(call, |&other| self.goal.node(other));
        let key_node = first.tries.as_ref().map_or(id, |tries| tries.latest.key_node);
        self.enqueue(Scheduled {
            node: id,
            pool: tool.pool.clone(),
            effect: tool.effect.into(),
            key_node,
            ..Scheduled::default()
        });
    }

    /// Calls a tool for a rule. Such a call passes no guards itself.
    pub(super) fn open_check(&mut self, parent: NodeId, purpose: Purpose, rule: &str, tool: &str, input: String) {
        let call = child(parent, NodeKind::Call, tool);
        self.open(Opened { purpose: purpose.into(), label: rule.to_owned(), input, ..call });
    }

    /// The tool has had its say, whether in a result or an error.
    pub(super) fn take_result(&mut self, id: NodeId, mut outcome: Outcome) {
        let call = self.goal.node(id);
        if call.purpose != Purpose::Work {
            return self.finish(id, outcome);
        }
        let tools = [&*self.goal.pinned, self.current].map(|definitions| definitions.tools.get(&call.name));
        outcome.untrusted |= tools.into_iter().flatten().any(|tool| tool.untrusted);
        if call.edited {
            outcome.context.push(format!("a person changed the arguments to {}", excerpt(&call.input, 4000)));
        }
        self.run_hooks(id, outcome, Vec::new());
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

    /// An agent can read on only in what it was shown.
    fn read_result(&self, id: NodeId, arguments: &Value) -> Result<String, String> {
        let (agent, handle) = (self.goal.node(id).owner, arguments["handle"].as_str().unwrap_or_default());
        let shown = handle.split_once(':').and_then(|(kind, number)| {
            let number: NodeId = number.parse().ok()?;
            let node = self.goal.nodes.get(number as usize)?;
            let given = (node.owner == agent && node.is_work()) || self.goal.node(agent).after.contains(&number);
            match kind {
                "input" if number == agent => Some((node.input.as_str(), kind, number)),
                "result" if given && node.outcome.is_some() => Some((node.text(), kind, number)),
                _ => None,
            }
        });
        let (text, kind, number) =
            shown.ok_or_else(|| format!("You were given no handle `{}`.", excerpt(handle, 100)))?;
        let offset = arguments["offset"].as_f64().unwrap_or_default() as usize;
        if offset > text.len() {
            return Err(format!("The offset is past the end, which is at {}.", text.len()));
        }
        Ok(page(text, offset, RESULT_PAGE_BYTES, kind, number).into_owned())
    }
}
