//! The part of an agent's prompt that is the same at every turn.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use muster_proto::{Accepted, Message, Role, ToolCall, ToolSpec};

use super::weight::{MESSAGE_OVERHEAD, Weight};
use crate::builtins;
use crate::definitions::{Definitions, Example, ModelAgent};
use crate::tools::{name_for_models, names_tool};

pub(super) const PROMPT_OVERHEAD: usize = 128;
const TOOL_USE_OVERHEAD: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Brief {
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    /// Each tool's own name, by what the model calls it.
    pub(crate) names: IndexMap<String, String>,
    /// The same tools, by their own names.
    pub(crate) offered: IndexSet<String>,
    pub(crate) examples: Vec<Arc<Message>>,
    pub(crate) weight: Weight,
    /// The tokens that the smallest of the agent's models leaves for the history.
    pub(super) room: u64,
}

impl Brief {
    pub(super) fn new(definitions: &Definitions, name: &str, agent: &ModelAgent, goal: &Accepted) -> Self {
        let (system, mut tools) = (system(definitions, name, agent, goal), tools(definitions, agent));
        let mut names = IndexMap::new();
        for spec in &mut tools {
            let own = std::mem::take(&mut spec.name);
            spec.name = name_for_models(&own);
            while names.contains_key(&spec.name) {
                spec.name = name_for_models(&format!("{}_", spec.name));
            }
            names.insert(spec.name.clone(), own);
        }
        let examples: Vec<Message> = agent.examples.iter().enumerate().flat_map(exchange).collect();
        let tool = |spec: &ToolSpec| spec.name.len() + spec.description.len() + spec.parameters.len();
        let tool_bytes: usize = tools.iter().map(|spec| tool(spec) + 4 * MESSAGE_OVERHEAD).sum();
        let overhead = PROMPT_OVERHEAD + if tools.is_empty() { 0 } else { TOOL_USE_OVERHEAD };
        let weight = Weight::of_bytes(system.len() + tool_bytes + overhead) + examples.iter().map(Weight::of).sum();
        let models = agent.models().filter_map(|name| definitions.models.get(name));
        let input = models.map(|model| model.context_tokens.saturating_sub(model.max_output_tokens)).min();
        // An external agent minds its own window.
        let input = input.unwrap_or(u64::from(u32::MAX));
        Self {
            system: system.trim_start().into(),
            tools: tools.into(),
            offered: names.values().cloned().collect(),
            names,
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

fn tools(definitions: &Definitions, agent: &ModelAgent) -> Vec<ToolSpec> {
    let named = |item: &String| -> Vec<_> {
        match definitions.tools.get_key_value(item) {
            Some(found) => vec![found],
            None => definitions.tools.iter().filter(|(name, _)| names_tool(item, name)).collect(),
        }
    };
    let own = agent.tools.iter().flat_map(named).collect::<IndexMap<_, _>>().into_iter().map(|(name, tool)| {
        let returns = tool.returns.as_ref().map(|schema| format!("\nIts result fits this schema: {}", schema.source()));
        let description = format!("{}{}", tool.description, returns.unwrap_or_default()).trim_start().to_owned();
        ToolSpec { name: name.clone(), description, parameters: tool.parameters.source().to_string() }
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
        let made =
            ToolCall { id: id.clone(), name: name_for_models(&call.tool), arguments: call.arguments.to_string() };
        [
            Message { tool_calls: vec![made], ..said(Role::Assistant, "") },
            Message { tool_call_id: id, ..said(Role::Tool, &call.result) },
        ]
    });
    [said(Role::User, &example.user)].into_iter().chain(calls).chain([said(Role::Assistant, &example.answer)]).collect()
}
