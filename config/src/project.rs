//! Reads the whole file, section by section.

use std::path::Path;

use indexmap::IndexMap;
use muster_agent::Definitions;
use muster_agent::definitions::Tool;
use muster_proto::EffectClass;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::document::{Environment, Node, Result, Section, Source, Table};
use crate::pools::{self, Membership};
use crate::{Config, ConfigError, WebhookSettings, agents, models, prompts, rules, secrets, settings, tools};

const KEYS: &[&str] = &["models", "agents", "tools", "guards", "hooks", "pools", "webhook", "retention", "variables"];

/// What agents and rules may refer to.
pub(crate) struct Known<'a> {
    pub(crate) models: Section<'a>,
    pub(crate) agents: Section<'a>,
    pub(crate) tools: Section<'a>,
    pub(crate) tool_definitions: IndexMap<String, Tool>,
}

impl Known<'_> {
    /// The name of a tool that serves as a guard, a hook or `done_when`.
    pub(crate) fn checking_tool(&self, node: Node<'_>) -> Result<String> {
        let name = self.tools.reference(node)?;
        if self.tool_definitions[&name].effect == EffectClass::Write {
            return Err(node.error(format!(
                "`{name}` would be called here without approval or guards, so its `effect` must be \"read\" or \
                 \"idempotent\", not \"write\"."
            )));
        }
        Ok(name)
    }
}

pub(crate) fn read(text: &str, path: &Path, environment: &Environment<'_>) -> Result<Config> {
    let absolute = std::path::absolute(path).map_err(|error| ConfigError::of_file(path, error.to_string()))?;
    let text = crate::normalise(text);
    let source = Source { path, root: absolute.parent().unwrap_or(&absolute), text: &text, environment };
    let document = DeTable::parse(&text).map_err(|error| syntax_error(&source, &error))?;
    let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
    read_sections(&Node::root(&source, &document).table(KEYS)?)
}

/// What comes along with pasted text is hard to see, so it is named.
fn syntax_error(source: &Source<'_>, error: &toml::de::Error) -> ConfigError {
    let span = error.span().unwrap_or_default();
    let line = source.text[..source.text.floor_char_boundary(span.start)].matches('\n').count();
    let advice = match source.text.split('\n').nth(line).unwrap_or_default() {
        line if line.contains('\u{a0}') => " This line has a no-break space: type a plain one.",
        line if line.contains(['“', '‘']) => " This line has curly quotes: type straight ones.",
        line if line.starts_with("```") => " Remove the Markdown fence.",
        _ => "",
    };
    source.error(span, format!("not valid TOML: {}.{advice}", error.message()))
}

fn read_sections(file: &Table<'_>) -> Result<Config> {
    let mut known = Known {
        models: file.section("models", "model")?,
        agents: file.section("agents", "agent")?,
        tools: file.section("tools", "tool")?,
        tool_definitions: IndexMap::new(),
    };
    let pools = file.section("pools", "pool")?;
    let tool_pools = Membership::read(&pools, "tools", &known.tools)?;
    let agent_pools = Membership::read(&pools, "agents", &known.agents)?;

    let (model_definitions, models) = split(each(&known.models, models::read)?);
    let (tool_definitions, tools) = split(each(&known.tools, |node| tools::read(node, tool_pools.pool_of(node.key)))?);
    known.tool_definitions = tool_definitions;
    let webhook = file.optional("webhook", webhook)?;
    let definitions = Definitions {
        models: model_definitions,
        agents: each(&known.agents, |node| agents::read(node, &known, agent_pools.pool_of(node.key)))?,
        guards: each(&file.section("guards", "guard")?, |node| rules::guard(node, &known))?,
        hooks: each(&file.section("hooks", "hook")?, |node| rules::hook(node, &known))?,
        tools: known.tool_definitions,
        webhook: webhook.is_some(),
        variables: file.optional("variables", prompts::variables)?.unwrap_or_default(),
    };
    known.agents.entries.iter().try_for_each(|node| agents::check_cost_limit(*node, &definitions))?;
    let retention =
        file.optional("retention", |node| settings::duration(node.table(&["ended"])?.required("ended")?))?;
    if definitions.agents.is_empty() && tools.is_empty() && models.is_empty() {
        return Err(file
            .node
            .error("the file defines nothing. Start with `[agents.coordinator]`, or run `muster init`."));
    }
    let root = file.node.source.root.to_owned();
    Ok(Config { root, definitions, models, tools, webhook, retention, pools: pools::names(&pools) })
}

fn each<'a, T>(section: &Section<'a>, read: impl Fn(Node<'a>) -> Result<T>) -> Result<IndexMap<String, T>> {
    section.entries.iter().map(|node| Ok((node.key.to_owned(), read(*node)?))).collect()
}

fn split<A, B>(pairs: IndexMap<String, (A, B)>) -> (IndexMap<String, A>, IndexMap<String, B>) {
    pairs.into_iter().map(|(name, (first, second))| ((name.clone(), first), (name, second))).unzip()
}

fn webhook(node: Node<'_>) -> Result<WebhookSettings> {
    let table = node.table(&["url", "secret_env"])?;
    Ok(WebhookSettings {
        url: settings::url(table.required("url")?)?,
        secret_env: secrets::variable(table.required("secret_env")?)?,
    })
}
