//! What goes into an agent's prompts: instructions, variables, examples, fresh facts, memory and compaction.

use muster_agent::definitions::{Compaction, ContextCall, Example, ExampleCall, Memory};
use muster_agent::text::{from_value, suggest};
use muster_agent::{Template, builtins, variables};
use muster_proto::EffectClass;
use serde_json::{Map, Value, json};

use crate::document::{Node, Result, Table};
use crate::expressions::{sees, template};
use crate::project::Known;
use crate::settings;

const BRACES: &str = "To write the braces themselves, use `{{ '{{' }}`.";

pub(crate) fn instructions(table: &Table<'_>) -> Result<Template> {
    let (node, text) = match (table.get("instructions"), table.get("instructions_file")) {
        (Some(_), Some(file)) => return Err(file.key_error("an agent has `instructions` or this, and not both.")),
        (Some(inline), None) => (inline, inline.text()?.to_owned()),
        (None, Some(file)) => {
            let text = crate::read_text(&settings::path(file)?);
            (file, text.map_err(|fault| file.error(format!("{}: {}", fault.path.display(), fault.message)))?)
        }
        (None, None) => (table.node, String::new()),
    };
    let compile = |text: &str| {
        let template = Template::try_from(Value::from(text))?;
        template.expressions().into_iter().try_for_each(sees(variables::INSTRUCTIONS)).map(|()| template)
    };
    compile(text.trim_end()).map_err(|fault: String| {
        let line = text.lines().position(|line| compile(line).is_err()).filter(|_| text.contains('\n'));
        let place = line.map(|line| format!("in line {} of the instructions, ", line + 1)).unwrap_or_default();
        node.error(format!("{place}{}. {BRACES}", fault.trim_end_matches('.')))
    })
}

pub(crate) fn variables(node: Node<'_>) -> Result<Map<String, Value>> {
    let value = |entry: Node<'_>| match entry.value().as_str() {
        Some(text) if text.contains("${") => settings::expanded(entry).map(Value::from),
        _ => entry.json(),
    };
    node.entries()?.into_iter().map(|entry| Ok((entry.key.to_owned(), value(entry)?))).collect()
}

/// `tools` are those that the agent has.
pub(crate) fn example(node: Node<'_>, tools: &[String], known: &Known<'_>) -> Result<Example> {
    let table = node.table(&["user", "calls", "answer"])?;
    let words = |key| {
        let node = table.required(key)?;
        Some(from_value(node.json()?)).filter(|text| !text.trim().is_empty()).ok_or_else(|| node.expected("some text"))
    };
    let calls = table.optional("calls", |calls| calls.list(|call| example_call(call, tools, known)))?;
    Ok(Example { user: words("user")?, calls: calls.unwrap_or_default(), answer: words("answer")? })
}

fn example_call(node: Node<'_>, tools: &[String], known: &Known<'_>) -> Result<ExampleCall> {
    let table = node.table(&["tool", "args", "result"])?;
    let (named, arguments) = (table.required("tool")?, table.optional("args", |args| args.entries().and(args.json()))?);
    let (tool, arguments) = (named.text()?.to_owned(), arguments.unwrap_or_else(|| json!({})));
    if !tools.iter().any(|item| muster_agent::tools::names_tool(item, &tool))
        && !builtins::NAMES.contains(&tool.as_str())
    {
        let advice = suggest(&tool, tools.iter().map(String::as_str));
        return Err(named.error(format!("the agent has no tool `{tool}`. {advice}")));
    }
    if let Some(Err(fault)) = known.tools.tools.get(&tool).map(|found| found.parameters.check(&arguments)) {
        return Err(table.get("args").unwrap_or(node).error(format!("the arguments do not fit `{tool}`: {fault}.")));
    }
    Ok(ExampleCall { tool, arguments, result: from_value(table.required("result")?.json()?) })
}

/// A tool's name, or `{ tool, args }`.
pub(crate) fn context_call(node: Node<'_>, known: &Known<'_>) -> Result<ContextCall> {
    let table = node.value().is_table().then(|| node.table(&["tool", "args"])).transpose()?;
    let named = table.as_ref().map_or(Ok(node), |table| table.required("tool"))?;
    let tool = known.tools.reference(named)?;
    if known.tools.effect_of(&tool) != EffectClass::Read {
        return Err(
            named.error(format!("`{tool}` would be called before every turn, so its `effect` must be \"read\"."))
        );
    }
    let arguments = match table.and_then(|table| table.get("args")) {
        Some(args) => args.entries().and_then(|_| template(args, &mut sees(variables::CONTEXT)))?,
        None => Template::try_from(json!({})).map_err(|fault| node.error(fault))?,
    };
    Ok(ContextCall { tool, arguments })
}

pub(crate) fn compaction(node: Node<'_>) -> Result<Compaction> {
    let (table, usual) = (node.table(&["summary", "keep_turns"])?, Compaction::default());
    Ok(Compaction {
        summarise: table.optional("summary", Node::boolean)?.unwrap_or(usual.summarise),
        keep_turns: table.optional("keep_turns", |node| node.count(1))?.unwrap_or(usual.keep_turns),
    })
}

/// `true`, `false`, or `{ embedding_model }`.
pub(crate) fn memory(node: Node<'_>, known: &Known<'_>) -> Result<Option<Memory>> {
    if !node.value().is_table() {
        return Ok(node.boolean()?.then(Memory::default));
    }
    let embedding_model =
        node.table(&["embedding_model"])?.optional("embedding_model", |name| known.models.reference(name))?;
    Ok(Some(Memory { embedding_model }))
}
