//! What the core knows of a tool, and how that is made from what the tool says of itself and what the project says.
//!
//! A tool is called `NAME`, or `NAME.MEMBER` if it is one of a family, such as those of an MCP server.

use indexmap::{IndexMap, IndexSet};
use muster_proto::EffectClass;
use muster_proto::limits::{MAX_NAME_BYTES, MAX_OFFER_BYTES, is_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definitions::{Definitions, DoneWhen, Rate, RuleAction};
use crate::{Expression, Schema, Template};

const DEFAULT_RETRIES: u32 = 2;
const LONGEST_MEMBER_BYTES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub description: String,
    pub parameters: Schema,
    pub returns: Option<Schema>,
    pub effect: EffectClass,
    /// Whether a call needs a person's approval. Sees [`crate::variables::GUARD`].
    pub approval: Condition,
    /// How long an approval stays open.
    pub approval_timeout_ms: Option<u64>,
    /// Who may settle its approvals and unknown outcomes; if empty, anyone with the role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// Whether those who gave the goal its instructions may not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclude_submitter: bool,
    /// Further attempts after a passing fault, if the effect class allows any.
    pub retries: u32,
    /// Whether its results may hold text from outsiders.
    pub untrusted: bool,
    #[serde(default)]
    pub rate: Rate,
    #[serde(default)]
    pub workspace: Workspace,
    pub wait: Option<Wait>,
    pub pool: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Condition {
    Fixed(bool),
    Expression(Expression),
}

/// Whether a tool is sent the goal's workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workspace {
    #[default]
    Unseen,
    Seen,
    UnlessFilesAreNamed,
    /// It does nothing else, so if another call has changed a file meanwhile, it is simply made again.
    Edited,
}

/// How a call waits for its result without a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// It calls nothing, and ends at the time that its arguments name.
    Sleep {
        longest_ms: u64,
    },
    /// The call starts a job, whose result is POSTed to Muster.
    Callback {
        timeout_ms: u64,
    },
    Poll {
        timeout_ms: u64,
        poll: Box<Poll>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Poll {
    pub tool: String,
    /// Sees [`crate::variables::POLL`].
    pub arguments: Template,
    pub every_ms: u64,
    /// These two see [`crate::variables::POLLED`].
    pub done: Expression,
    pub failed: Option<Expression>,
    /// The tool that stops the job. It gets the same arguments as a poll.
    pub cancel: Option<String>,
}

/// What a tool says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offered {
    /// Its name in its family. Empty if it is the only one.
    pub name: String,
    pub description: String,
    /// A JSON Schema. Null for any object.
    pub parameters: Value,
    pub returns: Option<Value>,
    pub effect: Option<EffectClass>,
    pub untrusted: bool,
}

/// What a worker answers when it is asked for its tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// That of the [`Source`], so that an offer from before a change of server is not taken.
    pub fingerprint: String,
    pub tools: Vec<Offered>,
}

impl Offer {
    pub fn read(json: &[u8]) -> Result<Self, String> {
        if json.len() > MAX_OFFER_BYTES {
            return Err(format!("the list is over {} MiB", MAX_OFFER_BYTES >> 20));
        }
        serde_json::from_slice(json).map_err(|fault| format!("the worker's answer is not a list of tools: {fault}"))
    }
}

/// What the project says of a tool. It beats what the tool says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub description: Option<String>,
    pub parameters: Option<Schema>,
    pub returns: Option<Schema>,
    pub effect: Option<EffectClass>,
    pub approval: Option<Condition>,
    pub approval_timeout_ms: Option<u64>,
    pub approvers: Option<Vec<String>>,
    pub exclude_submitter: Option<bool>,
    pub retries: Option<u32>,
    pub untrusted: Option<bool>,
    pub rate: Option<Rate>,
    pub wait: Option<Wait>,
}

/// All that the project says under one name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub pool: String,
    pub fingerprint: String,
    /// Whether a tool is believed about its effect, and about the trust in its results.
    pub trusted: bool,
    /// The members that are taken; all if unset.
    pub only: Option<Vec<String>>,
    pub except: Vec<String>,
    pub all: Overrides,
    pub each: IndexMap<String, Overrides>,
    /// Whether an offer has been taken. Until then, none of its tools is known.
    pub offered: bool,
}

/// The name of a tool's family, or of the tool itself if it has none.
pub fn family_of(tool: &str) -> &str {
    tool.split_once('.').map_or(tool, |(family, _)| family)
}

/// Whether an item of a list of tools, which may be `NAME.*`, covers `tool`.
pub fn names_tool(item: &str, tool: &str) -> bool {
    item == tool || item.strip_suffix(".*") == Some(family_of(tool))
}

/// What a model calls the tool. Providers take no dots, and 64 characters at most.
pub fn name_for_models(tool: &str) -> String {
    let plain = tool.replacen('.', "__", 1);
    if is_name(&plain) {
        return plain;
    }
    // FNV-1a, which unlike the standard library's hashes never changes.
    let hash = tool.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let legal = plain.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    format!("{}_{hash:08x}", legal.take(MAX_NAME_BYTES - 9).collect::<String>())
}

impl Source {
    pub fn takes(&self, member: &str) -> bool {
        let is_listed = |names: &Vec<String>| names.iter().any(|name| name == member);
        self.only.as_ref().is_none_or(is_listed) && !is_listed(&self.except)
    }

    /// What the project says of one member, or else of all.
    pub fn setting<T>(&self, member: &str, read: impl Fn(&Overrides) -> Option<T>) -> Option<T> {
        self.each.get(member).and_then(&read).or_else(|| read(&self.all))
    }

    /// The tool's whole name, and the tool.
    pub fn tool(&self, family: &str, offered: &Offered) -> Result<(String, Tool), String> {
        let member = offered.name.as_str();
        if member.len() > LONGEST_MEMBER_BYTES || member == "*" || member.contains(char::is_control) {
            return Err("its name is not valid".to_owned());
        }
        let claimed = offered.effect.filter(|_| self.trusted);
        let effect = self.setting(member, |set| set.effect).or(claimed).unwrap_or(EffectClass::Write);
        let parameters = match (self.setting(member, |set| set.parameters.clone()), &offered.parameters) {
            (Some(schema), _) => schema,
            (None, Value::Null) => serde_json::json!({"type": "object", "properties": {}}).try_into()?,
            (None, schema) if schema["type"] == "object" => schema.clone().try_into()?,
            (None, _) => return Err("its parameters are not an object".to_owned()),
        };
        let returns = self.setting(member, |set| set.returns.clone()).map(Ok);
        let tool = Tool {
            description: self
                .setting(member, |set| set.description.clone())
                .unwrap_or_else(|| offered.description.clone()),
            parameters,
            returns: returns.or_else(|| offered.returns.clone().map(Schema::try_from)).transpose()?,
            effect,
            approval: self
                .setting(member, |set| set.approval.clone())
                .unwrap_or(Condition::Fixed(effect != EffectClass::Read)),
            approval_timeout_ms: self.setting(member, |set| set.approval_timeout_ms),
            approvers: self.setting(member, |set| set.approvers.clone()).unwrap_or_default(),
            exclude_submitter: self.setting(member, |set| set.exclude_submitter).unwrap_or_default(),
            retries: self.setting(member, |set| set.retries).unwrap_or(DEFAULT_RETRIES),
            untrusted: self.setting(member, |set| set.untrusted).unwrap_or(offered.untrusted),
            rate: self.setting(member, |set| set.rate).unwrap_or_default(),
            workspace: Workspace::Unseen,
            wait: self.setting(member, |set| set.wait.clone()),
            pool: self.pool.clone(),
        };
        Ok((if member.is_empty() { family.to_owned() } else { format!("{family}.{member}") }, tool))
    }
}

impl Definitions {
    /// Adds the tools of a source that has none yet. Gives why any was left out.
    pub fn take_offer(&mut self, name: &str, offer: &Offer) -> Vec<String> {
        let Some(source) = self.sources.get_mut(name).filter(|source| !source.offered) else { return Vec::new() };
        source.offered = true;
        let mut faults = Vec::new();
        for offered in offer.tools.iter().filter(|offered| source.takes(&offered.name)) {
            match source.tool(name, offered) {
                Ok((name, tool)) => drop(self.tools.insert(name, tool)),
                Err(fault) => faults.push(format!("the tool {:?} of `{name}` is left out: {fault}", offered.name)),
            }
        }
        faults
    }

    /// Whether `tool` may exist although it is not known.
    pub fn awaits_offer(&self, tool: &str) -> bool {
        self.sources.get(family_of(tool)).is_some_and(|source| !source.offered)
    }

    /// The sources without an offer whose tools a goal of `agent` could call.
    pub(crate) fn offers_needed(&self, agent: &str) -> IndexSet<String> {
        if self.sources.values().all(|source| source.offered) {
            return IndexSet::new();
        }
        let mut tools = Vec::new();
        for (_, agent) in self.agents_from(agent) {
            tools.extend(agent.tools());
            tools
                .extend(agent.with_model().into_iter().flat_map(|agent| &agent.context).map(|call| call.tool.as_str()));
            if let Some(DoneWhen::Tool(tool)) = &agent.done_when {
                tools.push(tool);
            }
        }
        for rule in self.guards.values().chain(self.hooks.values()) {
            if let RuleAction::Tool(tool) = &rule.action {
                tools.push(tool);
            }
        }
        let waits = tools.iter().filter_map(|tool| self.tools.get(*tool)?.wait.as_ref());
        let polls = waits.filter_map(|wait| if let Wait::Poll { poll, .. } = wait { Some(poll) } else { None });
        let polls = polls.flat_map(|poll| [Some(poll.tool.as_str()), poll.cancel.as_deref()]).flatten();
        let all = tools.iter().copied().chain(polls);
        all.filter(|tool| self.awaits_offer(tool)).map(|tool| family_of(tool).to_owned()).collect()
    }
}
