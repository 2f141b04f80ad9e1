//! All of a project's tools, and the names by which the rest of the file refers to them.

use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use muster_agent::builtins;
use muster_agent::text::{excerpt, suggest};
use muster_agent::tools::{Source, Tool, family_of};
use muster_proto::EffectClass;

use super::overrides::{self, OWN_KEYS, SHARED_KEYS};
use super::{KINDS, Kit, ToolKind, ToolSettings, a2a, mcp};
use crate::document::{Node, Result, Section, Table};
use crate::pools::{self, Membership};
use crate::settings;

const FAMILY_KEYS: &[&str] = &["tools", "only", "except"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Toolbox {
    /// Those that the file tells all about.
    pub(crate) tools: IndexMap<String, Tool>,
    pub(crate) sources: IndexMap<String, Source>,
    pub(crate) settings: IndexMap<String, ToolSettings>,
}

impl Toolbox {
    pub(crate) fn read(tools: &Section<'_>, servers: &Section<'_>, pools: &Membership) -> Result<Self> {
        let mut toolbox = Self::default();
        for &node in &tools.entries {
            let kinds: Vec<&str> = KINDS.iter().map(|(key, ..)| *key).collect();
            let extras: Vec<&str> = KINDS.iter().flat_map(|(.., extras)| *extras).copied().collect();
            let table = node.table(&[&kinds, OWN_KEYS, SHARED_KEYS, &["timeout"], &extras, FAMILY_KEYS].concat())?;
            let kind = table.one_of(&kinds)?;
            let Some((_, read, own)) = KINDS.iter().find(|(key, ..)| *key == kind.key) else { continue };
            if !own.contains(&"env") {
                table.refuse(&["env"], "is for `command` tools. An `http` tool sends secrets with `headers_env`")?;
            }
            let foreign: Vec<&str> = extras.into_iter().filter(|key| !own.contains(key)).collect();
            table.refuse(&foreign, &format!("is not for a tool of the kind `{}`", kind.key))?;
            toolbox.add(&table, read(kind, &table)?, pools)?;
        }
        for &node in &servers.entries {
            let table = node.table(&[mcp::KEYS, SHARED_KEYS, &["timeout"], FAMILY_KEYS].concat())?;
            toolbox.add(&table, Kit { kind: ToolKind::Mcp(mcp::read(&table)?), members: Vec::new() }, pools)?;
        }
        for &node in tools.entries.iter().chain(&servers.entries) {
            let each = node.child("tools").map(Node::children).unwrap_or_default();
            let jobs = each.into_iter().chain([node]).filter_map(|tool| tool.child("job"));
            let mut polls = jobs.flat_map(|job| [job.child("poll"), job.child("cancel")]).flatten();
            polls.try_for_each(|poll| toolbox.harmless(poll, "would be called again and again").map(drop))?;
        }
        Ok(toolbox)
    }

    /// Adds the tool by which each remote agent is reached.
    pub(crate) fn with_remote_agents(mut self, agents: &Section<'_>, pools: &Membership) -> Result<Self> {
        for (agent, remote) in agents.entries.iter().filter_map(|agent| Some((agent, agent.child("a2a")?))) {
            self.add(&crate::agents::table(*agent)?, a2a::read(remote)?, pools)?;
        }
        Ok(self)
    }

    fn add(&mut self, table: &Table<'_>, Kit { kind, members }: Kit, pools: &Membership) -> Result<()> {
        let (node, name) = (table.node, table.node.key);
        if builtins::NAMES.contains(&name) {
            return Err(node.key_error(format!("`{name}` is a built-in tool. Choose another name.")));
        } else if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            return Err(node.key_error("a tool's name must start with a letter or `_`, or some providers refuse it."));
        } else if self.settings.contains_key(name) {
            return Err(node.key_error(format!("`{name}` is already the name of a tool.")));
        }
        let is_family =
            matches!(kind, ToolKind::Mcp(_)) || members.iter().any(|member| !member.offered.name.is_empty());
        if is_family {
            table.refuse(OWN_KEYS, "is for one tool, and this is a family: put it under `tools.MEMBER`")?;
        } else {
            table.refuse(FAMILY_KEYS, "is for a family of tools, and this is one tool")?;
        }
        let names = || members.iter().map(|member| member.offered.name.as_str());
        let member = |at: Node<'_>, member: &str| match members.is_empty() || names().any(|name| name == member) {
            true => Ok(member.to_owned()),
            false => {
                Err(at.error(format!("`{name}` has no tool `{}`. {}", excerpt(member, 100), suggest(member, names()))))
            }
        };
        let listed = |key| table.optional(key, |list| list.list(|item| member(item, item.text()?)));
        let own = |entry: Node<'_>| {
            Ok((member(entry, entry.key)?, overrides::read(&entry.table(&[OWN_KEYS, SHARED_KEYS].concat())?)?))
        };
        let source = Source {
            pool: if matches!(kind, ToolKind::External) {
                pools::of_external(node, "tool", pools)?
            } else {
                pools.pool_of(name)
            },
            fingerprint: if let ToolKind::Mcp(mcp) = &kind { mcp.fingerprint.clone() } else { String::new() },
            trusted: table.optional("trusted", Node::boolean)?.unwrap_or(!members.is_empty()),
            only: listed("only")?,
            except: listed("except")?.unwrap_or_default(),
            all: overrides::read(table)?,
            each: table
                .optional("tools", Node::entries)?
                .unwrap_or_default()
                .into_iter()
                .map(own)
                .collect::<Result<_>>()?,
            offered: false,
        };
        for member in members.iter().filter(|member| source.takes(&member.offered.name)) {
            let unfit = |fault| node.error(format!("the tool `{}` cannot be used: {fault}", member.offered.name));
            let (name, tool) = source.tool(name, &member.offered).map_err(unfit)?;
            let wait = member.wait.clone().or(tool.wait);
            self.tools.insert(name, Tool { workspace: member.workspace, wait, ..tool });
        }
        let timeout = table.optional("timeout", settings::duration)?.unwrap_or(DEFAULT_TIMEOUT);
        self.settings.insert(name.to_owned(), ToolSettings { kind, timeout, pool: source.pool.clone() });
        if members.is_empty() {
            self.sources.insert(name.to_owned(), source);
        }
        Ok(())
    }

    fn is_family(&self, name: &str) -> bool {
        let is_one =
            |settings: &ToolSettings| self.tools.contains_key(name) || matches!(settings.kind, ToolKind::External);
        self.settings.get(name).is_some_and(|settings| !is_one(settings))
    }

    /// The name in `node`, which must be that of one tool. A server's tools are taken on trust until it lists them.
    pub(crate) fn reference(&self, node: Node<'_>) -> Result<String> {
        let name = node.text()?;
        let (family, member) = name.split_once('.').unwrap_or((name, ""));
        let may_come =
            |source: &Source| self.is_family(family) != member.is_empty() && member != "*" && source.takes(member);
        if self.tools.contains_key(name) || self.sources.get(family).is_some_and(may_come) {
            return Ok(name.to_owned());
        }
        let advice = match self.settings.len() {
            0 => "Define it under `[tools.NAME]`.".to_owned(),
            _ if self.is_family(family) && (member.is_empty() || member == "*") => {
                format!("`{family}` is a family: name one of its tools, as `{family}.NAME`.")
            }
            _ => suggest(name, self.tools.keys().chain(self.sources.keys()).map(String::as_str)),
        };
        Err(node.error(format!("there is no tool `{}`. {advice}", excerpt(name, 100))))
    }

    /// As [`Self::reference`], but a family's name, or `NAME.*`, stands for all its tools.
    pub(crate) fn pattern(&self, node: Node<'_>) -> Result<String> {
        match node.text()?.trim_end_matches(".*") {
            family if self.is_family(family) => Ok(format!("{family}.*")),
            _ => self.reference(node),
        }
    }

    pub(crate) fn references(&self, node: Node<'_>) -> Result<Vec<String>> {
        let mut seen = IndexSet::new();
        node.list(|item| match self.pattern(item)? {
            name if seen.insert(name.clone()) => Ok(name),
            name => Err(item.error(format!("`{name}` is listed twice."))),
        })
    }

    /// As far as the file tells.
    pub(crate) fn effect_of(&self, tool: &str) -> EffectClass {
        let member = tool.split_once('.').map_or("", |(_, member)| member);
        let set = || self.sources.get(family_of(tool))?.setting(member, |set| set.effect);
        self.tools.get(tool).map(|tool| tool.effect).or_else(set).unwrap_or(EffectClass::Write)
    }

    /// The name of a tool that Muster calls unasked, for the reason `why`.
    pub(crate) fn harmless(&self, node: Node<'_>, why: &str) -> Result<String> {
        let name = self.reference(node)?;
        if self.effect_of(&name) == EffectClass::Write {
            return Err(node
                .error(format!("`{name}` {why}, so its `effect` must be \"read\" or \"idempotent\", not \"write\".")));
        } else if self.tools.get(&name).is_some_and(|tool| tool.wait.is_some()) {
            return Err(node.error(format!("`{name}` must answer at once here, so it cannot be a job or a sleep.")));
        }
        Ok(name)
    }
}
