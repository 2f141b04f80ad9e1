//! The part of an agent's prompt that is the same at every turn.

use std::sync::Arc;

use muster_proto::{Accepted, Message, Role, ToolCall, ToolSpec};

use super::weight::{MESSAGE_OVERHEAD, Weight};
use crate::builtins;
use crate::definitions::{Definitions, Example, ModelAgent};

pub(super) const PROMPT_OVERHEAD: usize = 128;
const TOOL_USE_OVERHEAD: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Brief {
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) examples: Vec<Arc<Message>>,
    pub(crate) weight: Weight,
    /// The tokens that the smallest of the agent's models leaves for the history.
    pub(super) room: u64,
}

impl Brief {
    pub(super) fn new(definitions: &Definitions, name: &str, agent: &ModelAgent, goal: &Accepted) -> Self {
        let (system, tools) = (system(definitions, name, agent, goal), tools(definitions, agent));
        let examples: Vec<Message> = agent.examples.iter().enumerate().flat_map(exchange).collect();
        let tool = |spec: &ToolSpec| spec.name.len() + spec.description.len() + spec.parameters.len();
        let tool_bytes: usize = tools.iter().map(|spec| tool(spec) + 4 * MESSAGE_OVERHEAD).sum();
        let overhead = PROMPT_OVERHEAD + if tools.is_empty() { 0 } else { TOOL_USE_OVERHEAD };
        let weight = Weight::of_bytes(system.len() + tool_bytes + overhead) + examples.iter().map(Weight::of).sum();
        let models = agent.models().filter_map(|name| definitions.models.get(name));
        let input = models.map(|model| model.context_tokens.saturating_sub(model.max_output_tokens)).min();
        let input = input.unwrap_or_default();
        Self {
            system: system.trim_start().into(),
            tools,
            examples: examples.into_iter().map(Arc::new).collect(),
            weight,
            // The estimate errs on the high side, so a brief that seems to fill the window may well leave room.
            room: input.saturating_sub(weight.estimate).max(input / 4),
        }
    }
}

fn system(definitions: &Definitions, name: &str, agent: &ModelAgent, goal: &Accepted) -> String {
    let filled = goal.instructions.get(name).map(String::as_str);
    let mut system = filled.or(agent.instructions.literal()).unwrap_or_default().to_owned();
    if !goal.constraints.is_empty() {
        system.push_str("\n\nThe user set these constraints on all work for this goal:");
        goal.constraints.iter().for_each(|constraint| system.extend(["\n- ", constraint]));
    }
    if let Some(schema) = definitions.agents.get(name).and_then(|agent| agent.output_schema.as_ref()) {
        system += &format!("\n\nYour final answer is JSON alone, and fits this schema: {}", schema.source());
    }
    match agent.examples.len() {
        0 => {}
        1 => system.push_str("\n\nThe first exchange below is a made-up example."),
        count => system += &format!("\n\nThe first {count} exchanges below are made-up examples."),
    }
    system
}

fn tools(definitions: &Definitions, agent: &ModelAgent) -> Arc<[ToolSpec]> {
    let own = agent.tools.iter().filter_map(|name| {
        let tool = definitions.tools.get(name)?;
        let parameters = tool.parameters.source().to_string();
        Some(ToolSpec { name: name.clone(), description: tool.description.clone(), parameters })
    });
    let delegate = builtins::find(builtins::DELEGATE).filter(|_| !agent.agents.is_empty()).map(|builtin| {
        let mut spec = builtin.spec();
        for name in &agent.agents {
            let description = definitions.agents.get(name).map_or("", |agent| &agent.description);
            spec.description.extend(["\n- ", name, ": ", description]);
        }
        spec
    });
    let memory = builtins::MEMORY.into_iter().filter(|_| agent.memory.is_some());
    let chosen = agent.builtins.iter().map(String::as_str).chain(memory).filter_map(builtins::find);
    own.chain(delegate).chain(chosen.map(|builtin| builtin.spec())).collect()
}

fn exchange((number, example): (usize, &Example)) -> Vec<Message> {
    let said = |role: Role, text: &str| Message { role: role.into(), text: text.to_owned(), ..Message::default() };
    let calls = example.calls.iter().enumerate().flat_map(|(position, call)| {
        let id = format!("example{number}_{position}");
        let made = ToolCall { id: id.clone(), name: call.tool.clone(), arguments: call.arguments.to_string() };
        [
            Message { tool_calls: vec![made], ..said(Role::Assistant, "") },
            Message { tool_call_id: id, ..said(Role::Tool, &call.result) },
        ]
    });
    [said(Role::User, &example.user)].into_iter().chain(calls).chain([said(Role::Assistant, &example.answer)]).collect()
}
