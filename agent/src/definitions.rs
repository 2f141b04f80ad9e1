//! What `muster.toml` says about agents and tools, as far as the core needs it. It holds no address and no secret.
//!
//! A goal stores the definitions it started with, so their JSON form is a stored format.

use indexmap::{IndexMap, IndexSet};
use muster_proto::Limits;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::expression::Expression;
use crate::schema::Schema;
use crate::template::Template;
use crate::tools::{Source, Tool, names_tool};

pub const DEFAULT_POOL: &str = "default";
pub const DEFAULT_AGENT: &str = "coordinator";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    pub models: IndexMap<String, Model>,
    pub agents: IndexMap<String, Agent>,
    pub tools: IndexMap<String, Tool>,
    /// What goes by each name whose tools only a worker knows.
    #[serde(default)]
    pub sources: IndexMap<String, Source>,
    /// Checked in this order before each call.
    pub guards: IndexMap<String, Rule>,
    /// Run in this order after each result.
    pub hooks: IndexMap<String, Rule>,
    /// Whether requests and endings are announced.
    pub webhook: bool,
    /// What expressions see as `variables`, under those that a goal brings.
    #[serde(default)]
    pub variables: Map<String, Value>,
}

impl Definitions {
    /// The agent of a goal that names none.
    pub fn default_agent(&self) -> Option<&str> {
        let only = self.agents.keys().next().filter(|_| self.agents.len() == 1);
        self.agents.get_key_value(DEFAULT_AGENT).map(|(name, _)| name).or(only).map(String::as_str)
    }

    pub fn exposes(&self, name: &str) -> bool {
        self.agents.get(name).is_some_and(|agent| agent.expose.unwrap_or(self.default_agent() == Some(name)))
    }

    /// The pool of each tool and agent, with repeats.
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        let agents = self.agents.values().map(|agent| agent.pool.as_str());
        let sources = self.sources.values().map(|source| source.pool.as_str());
        self.tools.values().map(|tool| tool.pool.as_str()).chain(sources).chain(agents)
    }

    /// `agent` and all that it can reach.
    pub(crate) fn agents_from<'a>(&'a self, agent: &'a str) -> Vec<(&'a str, &'a Agent)> {
        let mut reached = IndexSet::from([agent]);
        let mut next = 0;
        while let Some(&name) = reached.get_index(next) {
            next += 1;
            match self.agents.get(name).map(|agent| &agent.behaviour) {
                Some(Behaviour::Model(agent)) => reached.extend(agent.agents.iter().map(String::as_str)),
                Some(Behaviour::Workflow(workflow)) => reached.extend(workflow.steps.iter().filter_map(Step::agent)),
                None => {}
            }
        }
        reached.into_iter().filter_map(|name| Some((name, self.agents.get(name)?))).collect()
    }

    pub(crate) fn model_agents_from<'a>(&'a self, agent: &'a str) -> Vec<(&'a str, &'a ModelAgent)> {
        self.agents_from(agent).into_iter().filter_map(|(name, agent)| Some((name, agent.with_model()?))).collect()
    }

    /// A model without a price that `agent`, or any agent that it can reach, uses.
    pub fn unpriced_model<'a>(&'a self, agent: &'a str) -> Option<&'a str> {
        let mut models = self.model_agents_from(agent).into_iter().flat_map(|(_, agent)| agent.models());
        models.find(|name| self.models.get(*name).is_none_or(|model| model.price.is_none()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    pub price: Option<Price>,
    #[serde(default)]
    pub rate: Rate,
    /// It is told of images, but not shown them.
    #[serde(default)]
    pub text_only: bool,
}

/// Limits on a model or a tool, for the whole cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub requests_per_second: Option<u64>,
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
    pub concurrent: Option<u64>,
}

/// Limits on an agent across goals, for the whole cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caps {
    /// Goals that start with it and have not ended.
    pub open_goals: Option<u64>,
    /// What it and all beneath it spend in any 24 hours.
    pub daily_cost_nano_usd: Option<u64>,
}

/// US dollars a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub description: String,
    pub pool: String,
    /// Each covers the agent and all beneath it. The core has defaults for what is left out.
    pub limits: Limits,
    #[serde(default)]
    pub caps: Caps,
    /// Its answer must be JSON that fits.
    pub output_schema: Option<Schema>,
    pub done_when: Option<DoneWhen>,
    /// Whether other agents may call it over MCP and A2A. If unset, only if it is the default agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expose: Option<bool>,
    pub behaviour: Behaviour,
}

impl Agent {
    /// With nothing else set.
    pub fn of(behaviour: Behaviour) -> Self {
        let (description, limits, caps) = Default::default();
        Self {
            description,
            pool: DEFAULT_POOL.to_owned(),
            limits,
            caps,
            output_schema: None,
            done_when: None,
            expose: None,
            behaviour,
        }
    }

    /// The tools that it may call for its own work. `NAME.*` stands for a whole family.
    pub fn tools(&self) -> Vec<&str> {
        match &self.behaviour {
            Behaviour::Model(agent) => agent.tools.iter().map(String::as_str).collect(),
            Behaviour::Workflow(workflow) => workflow.steps.iter().filter_map(Step::tool).collect(),
        }
    }

    /// Whether [`Self::tools`] covers `tool`.
    pub fn lists(&self, tool: &str) -> bool {
        let covers = |item: &str| names_tool(item, tool);
        match &self.behaviour {
            Behaviour::Model(agent) => agent.tools.iter().any(|item| covers(item)),
            Behaviour::Workflow(workflow) => workflow.steps.iter().filter_map(Step::tool).any(covers),
        }
    }

    pub fn with_model(&self) -> Option<&ModelAgent> {
        match &self.behaviour {
            Behaviour::Model(agent) => Some(agent),
            Behaviour::Workflow(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a project has few agents")]
pub enum Behaviour {
    Model(ModelAgent),
    Workflow(Workflow),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelAgent {
    /// For an external agent, its own name.
    pub model: String,
    /// Its turns are taken by a worker in code, and not by a model that Muster calls.
    #[serde(default)]
    pub external: bool,
    /// Tried in this order when `model` fails.
    #[serde(default)]
    pub fallbacks: Vec<String>,
    /// Sees [`crate::variables::INSTRUCTIONS`].
    pub instructions: Template,
    #[serde(default)]
    pub examples: Vec<Example>,
    /// Made before each turn.
    #[serde(default)]
    pub context: Vec<ContextCall>,
    #[serde(default)]
    pub compaction: Compaction,
    pub memory: Option<Memory>,
    pub tools: Vec<String>,
    /// Whom it may delegate to.
    pub agents: Vec<String>,
    /// Which of [`crate::builtins::OPTIONAL`] it is offered.
    pub builtins: Vec<String>,
    /// Whether each result's source, time and trust follow it in the conversation. If unset, they do when
    /// they can matter: when a result is untrusted, or a guard covers the agent.
    pub provenance: Option<bool>,
    /// How long a question stays open.
    pub question_timeout_ms: Option<u64>,
}

impl ModelAgent {
    /// In order of preference.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.model).chain(&self.fallbacks).map(String::as_str).filter(|_| !self.external)
    }
}

/// A made-up exchange that the model is shown ahead of its task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub user: String,
    pub calls: Vec<ExampleCall>,
    pub answer: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExampleCall {
    pub tool: String,
    pub arguments: Value,
    pub result: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextCall {
    pub tool: String,
    /// Sees [`crate::variables::CONTEXT`].
    pub arguments: Template,
}

/// How a history is shortened when it nears the model's window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Compaction {
    /// Whether a summary stands in for what is dropped.
    pub summarise: bool,
    /// The newest turns stay as they are, as far as they fit.
    pub keep_turns: usize,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { summarise: true, keep_turns: 4 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub embedding_model: Option<String>,
}

/// Its expressions see [`crate::variables::STEP`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workflow {
    /// Their ids differ, and their `after` lists form no cycle.
    pub steps: Vec<Step>,
    /// If unset, the result of the last step.
    pub output: Option<Template>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub target: Target,
    /// A tool's arguments, or an agent's task.
    pub input: Template,
    /// The steps that it waits for. Their results are what `steps` holds.
    pub after: Vec<String>,
    pub for_each: Option<Expression>,
    /// With `for_each`, it is tested for each item.
    pub when: Option<Expression>,
}

impl Step {
    fn tool(&self) -> Option<&str> {
        match &self.target {
            Target::Tool(name) => Some(name),
            Target::Agent(_) => None,
        }
    }

    pub fn agent(&self) -> Option<&str> {
        match &self.target {
            Target::Agent(name) => Some(name),
            Target::Tool(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Tool(String),
    Agent(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DoneWhen {
    /// Sees [`crate::variables::DONE_WHEN`].
    Expression(Expression),
    /// Gets `{agent, input, output}`, and answers `{"done": BOOL, "reason": TEXT}`.
    Tool(String),
}

/// A guard or a hook. Its expressions see [`crate::variables::GUARD`] or [`crate::variables::HOOK`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// The tools whose calls it covers; all if unset.
    pub tools: Option<Vec<String>>,
    /// The agents whose calls it covers; all if unset.
    pub agents: Option<Vec<String>>,
    pub when: Option<Expression>,
    pub action: RuleAction,
}

impl Rule {
    pub fn covers_agent(&self, agent: &str) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.iter().any(|name| name == agent))
    }

    pub fn covers(&self, agent: &str, tool: &str) -> bool {
        self.covers_agent(agent)
            && self.tools.as_ref().is_none_or(|tools| tools.iter().any(|name| names_tool(name, tool)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleAction {
    /// Refuses the call, or withholds the result, with this reason.
    Deny(Template),
    /// Guards only: a person must approve, for this reason.
    Ask(Template),
    /// Ends the agent, for this reason.
    Stop(Template),
    /// Hooks only: this is the result instead.
    Rewrite(Template),
    /// Hooks only: what these regular expressions match is replaced by `[redacted]`.
    Redact(Vec<crate::pattern::Pattern>),
    /// Hooks only: the model reads this after the result.
    Context(Template),
    /// This tool decides. It gets the rule's variables as JSON, and answers `{"action": NAME, "text": TEXT}`,
    /// where NAME is `allow`, `deny`, `ask`, `stop`, `rewrite` or `context`.
    Tool(String),
}
