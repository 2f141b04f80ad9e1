//! `[agents.NAME]`

use muster_agent::definitions::{Agent, Behaviour, DoneWhen, ModelAgent};
use muster_agent::{Definitions, builtins, variables};
use muster_proto::Limits;

use crate::document::{Node, Result, Table};
use crate::expressions::{expression, sees};
use crate::pools::{self, Membership};
use crate::project::Known;
use crate::tools::a2a;
use crate::{prompts, rates, schemas, settings, workflow};

const COMMON_KEYS: &[&str] = &["description", "limits", "caps", "output_schema", "done_when", "expose"];
const MODEL_KEYS: &[&str] = &[
    "instructions",
    "instructions_file",
    "external",
    "examples",
    "context",
    "compaction",
    "memory",
    "model",
    "tools",
    "agents",
    "builtins",
    "provenance",
    "question_timeout",
];
const WORKFLOW_KEYS: &[&str] = &["steps", "output"];
const DEFAULT_MODEL: &str = "default";

pub(crate) fn table(node: Node<'_>) -> Result<Table<'_>> {
    let table = node.table(&[COMMON_KEYS, MODEL_KEYS, WORKFLOW_KEYS, a2a::KEYS].concat())?;
    match table.get("a2a") {
        Some(_) => table.refuse(&[MODEL_KEYS, WORKFLOW_KEYS].concat(), "is not for a remote agent")?,
        None => table.refuse(a2a::KEYS, "is for a tool or a remote agent, and this agent has no `a2a`")?,
    }
    Ok(table)
}

pub(crate) fn read(node: Node<'_>, known: &Known<'_>, pools: &Membership) -> Result<Agent> {
    let table = table(node)?;
    let behaviour = if table.get("a2a").is_some() {
        Behaviour::Workflow(a2a::workflow(node)?)
    } else if let Some(steps) = table.get("steps") {
        table.refuse(MODEL_KEYS, "is for an agent with a model, and this one has `steps`")?;
        Behaviour::Workflow(workflow::read(steps, table.get("output"), known)?)
    } else {
        table.refuse(WORKFLOW_KEYS, "is for a workflow, and this agent has no `steps`")?;
        Behaviour::Model(model_agent(&table, known)?)
    };
    let is_external = matches!(&behaviour, Behaviour::Model(agent) if agent.external);
    let pool = if is_external { pools::of_external(node, "agent", pools)? } else { pools.pool_of(node.key) };
    Ok(Agent {
        description: table.optional("description", Node::text)?.unwrap_or_default().to_owned(),
        pool,
        limits: table.optional("limits", limits)?.unwrap_or_default(),
        caps: table.optional("caps", rates::caps)?.unwrap_or_default(),
        output_schema: table.optional("output_schema", schemas::schema)?,
        done_when: table.optional("done_when", |node| done_when(node, known))?,
        expose: table.optional("expose", Node::boolean)?,
        behaviour,
    })
}

fn model_agent(table: &Table<'_>, known: &Known<'_>) -> Result<ModelAgent> {
    let offered = builtins::OPTIONAL.map(|name| (name, name));
    let chosen = table.optional("builtins", |node| node.list(|item| item.choice(&offered)))?;
    let is_chosen = |name: &&str| chosen.as_ref().is_none_or(|chosen| chosen.contains(name));
    let listed_tools = table.get("tools").map(Node::children).unwrap_or_default();
    if let Some(item) = listed_tools.iter().find(|item| item.text().is_ok_and(|name| builtins::NAMES.contains(&name))) {
        return Err(
            item.error("a built-in tool is not listed here: `agents` gives `delegate`, `memory` its three, and `builtins` the rest.")
        );
    }
    let tools = table.optional("tools", |node| known.tools.references(node))?.unwrap_or_default();
    let examples = table.optional("examples", |node| node.list(|example| prompts::example(example, &tools, known)))?;
    let context = table.optional("context", |node| node.list(|call| prompts::context_call(call, known)))?;
    let external = table.optional("external", Node::boolean)? == Some(true);
    let (model, fallbacks) = match table.get("model").filter(|node| node.value().is_array()) {
        _ if external => {
            let for_models = ["model", "compaction", "examples"];
            table.refuse(&for_models, "is not for an external agent, which calls its own models")?;
            (table.node.key.to_owned(), Vec::new())
        }
        Some(list) => match known.models.references(list)?.split_first() {
            Some((first, rest)) => (first.clone(), rest.to_vec()),
            None => return Err(list.expected("a model's name, or a list of them")),
        },
        None => (model(table, known)?, Vec::new()),
    };
    Ok(ModelAgent {
        model,
        external,
        fallbacks,
        instructions: prompts::instructions(table)?,
        examples: examples.unwrap_or_default(),
        context: context.unwrap_or_default(),
        compaction: table.optional("compaction", prompts::compaction)?.unwrap_or_default(),
        memory: table.optional("memory", |node| prompts::memory(node, known))?.flatten(),
        tools,
        agents: table.optional("agents", |node| known.agents.references(node))?.unwrap_or_default(),
        builtins: builtins::OPTIONAL.into_iter().filter(is_chosen).map(str::to_owned).collect(),
        provenance: table.optional("provenance", Node::boolean)?,
        question_timeout_ms: table.optional("question_timeout", settings::milliseconds)?,
    })
}

fn model(table: &Table<'_>, known: &Known<'_>) -> Result<String> {
    let agent = table.node.key;
    match (table.get("model"), known.models.entries.as_slice()) {
        (Some(node), _) => known.models.reference(node),
        (None, [only]) => Ok(only.key.to_owned()),
        _ if known.models.has(DEFAULT_MODEL) => Ok(DEFAULT_MODEL.to_owned()),
        (None, []) => {
            Err(table.node.error(format!("`{agent}` needs a model. Add `[models.default]`, or give it `steps`.")))
        }
        (None, _) => {
            Err(table.node.error(format!("`{agent}` needs `model = \"NAME\"`: no model is called `default`.")))
        }
    }
}

fn limits(node: Node<'_>) -> Result<Limits> {
    let table = node.table(&["turns", "tokens", "cost_usd", "time"])?;
    Ok(Limits {
        turns: table.optional("turns", |node| node.count(1))?,
        tokens: table.optional("tokens", |node| node.count(1))?,
        cost_nano_usd: table.optional("cost_usd", Node::nano_usd)?,
        time_ms: table.optional("time", settings::milliseconds)?,
    })
}

fn done_when(node: Node<'_>, known: &Known<'_>) -> Result<DoneWhen> {
    if node.value().is_table() {
        known.checking_tool(node.table(&["tool"])?.required("tool")?).map(DoneWhen::Tool)
    } else {
        expression(node, &mut sees(variables::DONE_WHEN)).map(DoneWhen::Expression)
    }
}

pub(crate) fn check_cost_limit(agent: Node<'_>, definitions: &Definitions) -> Result<()> {
    let limit = agent.child("limits").and_then(|limits| limits.child("cost_usd"));
    let limit = limit.or_else(|| agent.child("caps")?.child("daily_cost_usd"));
    match limit.and_then(|limit| Some((limit, definitions.unpriced_model(agent.key)?))) {
        Some((limit, model)) => Err(limit.error(format!(
            "this limit cannot be kept: `{}` can reach the model `{model}`, which has no price. Add \
             `price = {{ input = …, output = … }}` to `[models.{model}]`.",
            agent.key
        ))),
        None => Ok(()),
    }
}
