//! `[guards.NAME]` and `[hooks.NAME]`

use muster_agent::definitions::{Rule, RuleAction};
use muster_agent::{Pattern, builtins, variables};

use crate::document::{Node, Result};
use crate::expressions::{expression, sees, template};
use crate::project::Known;

pub(crate) fn guard(node: Node<'_>, known: &Known<'_>) -> Result<Rule> {
    rule(node, known, &["deny", "ask", "stop", "tool"], variables::GUARD)
}

pub(crate) fn hook(node: Node<'_>, known: &Known<'_>) -> Result<Rule> {
    rule(node, known, &["deny", "stop", "rewrite", "redact", "context", "tool"], variables::HOOK)
}

fn rule(node: Node<'_>, known: &Known<'_>, actions: &[&str], variables: &[&str]) -> Result<Rule> {
    let table = node.table(&[&["tools", "agents", "when"], actions].concat())?;
    let action = table.one_of(actions)?;
    let value = || template(action, &mut sees(variables));
    let reason = || action.text().map_err(|_| action.expected("the text to give, in quotes")).and_then(|_| value());
    let tool = |item: Node<'_>| match item.text()? {
        name if builtins::NAMES.contains(&name) => Ok(name.to_owned()),
        _ => known.tools.pattern(item),
    };
    Ok(Rule {
        tools: table.optional("tools", |node| covered(node, tool))?,
        agents: table.optional("agents", |node| covered(node, |item| known.agents.reference(item)))?,
        when: table.optional("when", |node| expression(node, &mut sees(variables)))?,
        action: match action.key {
            "deny" => RuleAction::Deny(reason()?),
            "ask" => RuleAction::Ask(reason()?),
            "stop" => RuleAction::Stop(reason()?),
            "context" => RuleAction::Context(reason()?),
            "rewrite" => RuleAction::Rewrite(value()?),
            "redact" if action.value().is_str() => RuleAction::Redact(vec![pattern(action)?]),
            "redact" => RuleAction::Redact(action.list(pattern)?),
            _ => RuleAction::Tool(known.checking_tool(action)?),
        },
    })
}

fn covered(node: Node<'_>, name: impl Fn(Node<'_>) -> Result<String>) -> Result<Vec<String>> {
    match node.list(name)? {
        names if names.is_empty() => Err(node.error("an empty list covers nothing. Leave it out to cover all.")),
        names => Ok(names),
    }
}

fn pattern(node: Node<'_>) -> Result<Pattern> {
    Pattern::try_from(node.text()?.to_owned()).map_err(|error| {
        // The library draws the pattern on the lines above its reason.
        let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        node.error(format!("not a valid regular expression: {reason}."))
    })
}
