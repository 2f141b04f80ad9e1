//! Reads the whole file, section by section.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use muster_agent::Definitions;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::document::{Environment, Node, Result, Section, Source, Table};
use crate::pools::{self, Membership};
use crate::tools::Toolbox;
use crate::{
    Config, ConfigError, Retention, WebhookSettings, access, agents, models, prompts, rules, secrets, settings,
    triggers,
};

const KEYS: &[&str] = &[
    "models",
    "agents",
    "tools",
    "mcp",
    "callbacks",
    "guards",
    "hooks",
    "pools",
    "webhook",
    "retention",
    "variables",
    "dashboard",
    "access",
    "oidc",
    "api",
    "triggers",
];

/// What agents and rules may refer to.
pub(crate) struct Known<'a> {
    pub(crate) models: Section<'a>,
    pub(crate) agents: Section<'a>,
    pub(crate) tools: Toolbox,
}

impl Known<'_> {
    /// The name of a tool that serves as a guard, a hook or `done_when`.
    pub(crate) fn checking_tool(&self, node: Node<'_>) -> Result<String> {
        self.tools.harmless(node, "would be called here without approval or guards")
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
    let (models, agents) = (file.section("models", "model")?, file.section("agents", "agent")?);
    let (tools, servers) = (file.section("tools", "tool")?, file.section("mcp", "server")?);
    let pools = file.section("pools", "pool")?;
    let tool_pools = Membership::read(&pools, "tools", &tools.and(&servers))?;
    let agent_pools = Membership::read(&pools, "agents", &agents)?;

    let (model_definitions, model_settings) = split(each(&models, models::read)?);
    let tools = Toolbox::read(&tools, &servers, &tool_pools)?.with_remote_agents(&agents, &agent_pools)?;
    let known = Known { models, agents, tools };
    let webhook = file.optional("webhook", webhook)?;
    let definitions = Definitions {
        models: model_definitions,
        agents: each(&known.agents, |node| agents::read(node, &known, &agent_pools))?,
        guards: each(&file.section("guards", "guard")?, |node| rules::guard(node, &known))?,
        hooks: each(&file.section("hooks", "hook")?, |node| rules::hook(node, &known))?,
        tools: known.tools.tools,
        sources: known.tools.sources,
        webhook: webhook.is_some(),
        variables: file.optional("variables", prompts::variables)?.unwrap_or_default(),
    };
    known.agents.entries.iter().try_for_each(|node| agents::check_cost_limit(*node, &definitions))?;
    let retention = file.optional("retention", retention)?;
    let triggers =
        each(&file.section("triggers", "trigger")?, |node| triggers::read(node, &known.agents, &definitions))?;
    let callbacks = file.optional("callbacks", |node| settings::url(node.table(&["url"])?.required("url")?))?;
    let trace_url = file.optional("dashboard", |node| trace_url(node.table(&["trace_url"])?.required("trace_url")?))?;
    let access = access::read(file, &known.agents)?;
    let (models, tools) = (model_settings, known.tools.settings);
    if definitions.agents.is_empty() && tools.is_empty() && models.is_empty() {
        return Err(file
            .node
            .error("the file defines nothing. Start with `[agents.coordinator]`, or run `muster init`."));
    }
    let root = file.node.source.root.to_owned();
    Ok(Config {
        root,
        definitions,
        models,
        tools,
        webhook,
        callbacks,
        retention,
        trace_url,
        access,
        triggers,
        pools: pools::names(&pools),
    })
}

fn each<'a, T>(section: &Section<'a>, read: impl Fn(Node<'a>) -> Result<T>) -> Result<IndexMap<String, T>> {
    section.entries.iter().map(|node| Ok((node.key.to_owned(), read(*node)?))).collect()
}

fn split<A, B>(pairs: IndexMap<String, (A, B)>) -> (IndexMap<String, A>, IndexMap<String, B>) {
    pairs.into_iter().map(|(name, (first, second))| ((name.clone(), first), (name, second))).unzip()
}

/// As it was written, since a parsed URL would have its braces escaped.
fn trace_url(node: Node<'_>) -> Result<String> {
    settings::url(node)?;
    let template = settings::expanded(node)?.trim().to_owned();
    if template.contains("{trace_id}") { Ok(template) } else { Err(node.expected("a URL with `{trace_id}` in it")) }
}

fn retention(node: Node<'_>) -> Result<Retention> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let table = node.table(&["ended", "ids"])?;
    let ended = settings::duration(table.required("ended")?)?;
    Ok(Retention { ended, ids: table.optional("ids", settings::duration)?.unwrap_or(ended.max(DAY)) })
}

fn webhook(node: Node<'_>) -> Result<WebhookSettings> {
    let table = node.table(&["url", "secret_env"])?;
    Ok(WebhookSettings {
        url: settings::url(table.required("url")?)?,
        secret_env: secrets::variable(table.required("secret_env")?)?,
    })
}
