//! An agent's `steps` and `output`.

use std::sync::LazyLock;

use indexmap::IndexSet;
use muster_agent::definitions::{Step, Target, Workflow};
use muster_agent::text::suggest;
use muster_agent::{Expression, Schema, Template, graph, variables};
use muster_proto::limits::MAX_FAN_OUT;
use regex::Regex;
use serde_json::{Value, json};

use crate::document::{Node, Result, Table, check_name};
use crate::expressions::{expression, template};
use crate::project::Known;

const STEP_KEYS: &[&str] = &["id", "tool", "args", "agent", "task", "after", "for_each", "when"];

pub(crate) fn read(steps: Node<'_>, output: Option<Node<'_>>, known: &Known<'_>) -> Result<Workflow> {
    if steps.value().is_table() {
        return Err(steps.expected("a list of tables: write `[[agents.NAME.steps]]`, with two brackets"));
    }
    let tables = steps.list(|step| step.table(STEP_KEYS))?;
    if !(1..=MAX_FAN_OUT).contains(&tables.len()) {
        return Err(steps.expected(&format!("a list of 1 to {MAX_FAN_OUT} steps")));
    }
    let mut ids = IndexSet::new();
    for table in &tables {
        let node = table.required("id")?;
        let id = node.text()?;
        check_name(id).map_err(|message| node.error(message))?;
        if !ids.insert(id) {
            return Err(node.error(format!("the id `{id}` is used twice.")));
        }
    }
    let steps = tables.iter().zip(&ids).map(|(table, id)| step(table, id, &ids, known)).collect::<Result<Vec<_>>>()?;
    let tasks: Vec<(&str, &[String])> = steps.iter().map(|step| (step.id.as_str(), step.after.as_slice())).collect();
    graph::resolve(&tasks).map_err(|error| {
        let table = &tables[error.task];
        table.get("after").or(table.get("id")).unwrap_or(table.node).error(error.message)
    })?;
    let mut check = |expression: &Expression| needed_steps(expression, variables::STEP, &ids).map(drop);
    Ok(Workflow { steps, output: output.map(|node| template(node, &mut check)).transpose()? })
}

fn step(table: &Table<'_>, id: &str, ids: &IndexSet<&str>, known: &Known<'_>) -> Result<Step> {
    let listed = |item: Node<'_>| known_step(item.text()?, ids).map_err(|message| item.error(message));
    let mut after: IndexSet<String> =
        table.optional("after", |node| node.list(listed))?.into_iter().flatten().collect();
    let mut check = |expression: &Expression, variables: &[&str]| {
        needed_steps(expression, variables, ids).map(|needed| after.extend(needed))
    };
    let for_each = table.optional("for_each", |node| expression(node, &mut |found| check(found, variables::STEP)))?;
    let variables = [variables::STEP, if for_each.is_some() { variables::ITEM } else { &[] }].concat();
    let mut check = |expression: &Expression| check(expression, &variables);
    let when = table.optional("when", |node| expression(node, &mut check))?;

    let callee = table.one_of(&["tool", "agent"])?;
    let (target, input) = if callee.key == "tool" {
        table.refuse(&["task"], "is for a step with an `agent`. A tool takes `args`")?;
        let tool = known.tools.reference(callee)?;
        let input = match table.get("args") {
            Some(args) => template(args, &mut check)?,
            None => Template::try_from(json!({})).map_err(|message| callee.error(message))?,
        };
        known.tools.tools.get(&tool).map_or(Ok(()), |found| check_arguments(&input, &found.parameters)).map_err(
            |fault| {
                table.get("args").unwrap_or(callee).error(format!("these `args` do not fit the tool `{tool}`: {fault}"))
            },
        )?;
        (Target::Tool(tool), input)
    } else {
        table.refuse(&["args"], "is for a step with a `tool`. An agent takes a `task`")?;
        (Target::Agent(known.agents.reference(callee)?), template(table.required("task")?, &mut check)?)
    };
    after.sort_by_key(|id| ids.get_index_of(id.as_str()));
    Ok(Step { id: id.to_owned(), target, input, after: after.into_iter().collect(), for_each, when })
}

/// Checks what can be known before the expressions have values.
fn check_arguments(input: &Template, parameters: &Schema) -> std::result::Result<(), String> {
    let (arguments, schema) = (Value::from(input.clone()), parameters.source());
    if input.expressions().is_empty() {
        return parameters.check(&arguments);
    }
    let Some(arguments) = arguments.as_object() else { return Ok(()) };
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.find(|name| !arguments.contains_key(*name)).map_or(Ok(()), |name| Err(format!("`{name}` is missing.")))
}

fn known_step(id: &str, ids: &IndexSet<&str>) -> std::result::Result<String, String> {
    if ids.contains(id) {
        return Ok(id.to_owned());
    }
    let hyphenated = ids.iter().find(|other| other.strip_prefix(id).is_some_and(|rest| rest.starts_with('-')));
    let advice = match hyphenated {
        Some(other) => format!("In CEL, `-` subtracts: write `steps['{other}']`."),
        None => suggest(id, ids.iter().copied()),
    };
    Err(format!("there is no step `{id}`. {advice}"))
}

/// Checks an expression, and gives the steps that it names.
fn needed_steps(
    expression: &Expression,
    variables: &[&str],
    ids: &IndexSet<&str>,
) -> std::result::Result<Vec<String>, String> {
    let needed =
        named_steps(expression.source()).map(|id| known_step(id, ids)).collect::<std::result::Result<_, _>>()?;
    expression.check_variables(variables).map(|()| needed)
}

/// Each `steps.ID` and `steps["ID"]`. Strings, comments and fields that are called `steps` are matched only to skip them.
fn named_steps(source: &str) -> impl Iterator<Item = &str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?sx)
            \bsteps \s* (?: \.\??\s* (?<field>\w+) (?<call>\s*\()? | \[\??\s* ["'] (?<key>[^"']*) ["'] \s*\] )
            | \b[rR] (?: "[^"]*" | '[^']*' )
            | """.*?""" | '''.*?''' | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
            | //[^\n]* | \.\??\s*\w+"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let tokens = TOKEN.captures_iter(source).filter(|token| token.name("call").is_none());
    tokens.filter_map(|token| Some(token.name("field").or(token.name("key"))?.as_str()))
}
