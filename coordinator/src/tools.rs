//! The project's tools as a whole: who serves each, and a call of one by hand.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use muster_agent::Definitions;
use muster_agent::definitions::{Agent, Behaviour, Step, Target, Workflow};
use muster_agent::text::{excerpt, suggest};
use muster_agent::tools::{Condition, Wait};
use muster_proto::api;
use serde_json::Value;

use crate::Coordinator;
use crate::protocol::{Fault, FaultKind};

/// The agent of a call that is made for no agent of the project. No name in `muster.toml` can clash with it.
const BY_HAND: &str = "(by hand)";

impl Coordinator {
    pub async fn tools(&self) -> Result<Vec<api::Tool>, Fault> {
        let faults = if self.node.passive { self.list_sources_here().await } else { BTreeMap::new() };
        let definitions = self.node.catalog.current();
        let workers = self.roll_call(definitions.pools().collect()).await?;
        let served = |pool: &String| workers.get(pool).into_iter().flat_map(BTreeMap::keys).cloned().collect();
        let agents = |tool: &str| {
            let callers = definitions.agents.iter().filter(|(_, agent)| agent.lists(tool));
            callers.map(|(name, _)| name.clone()).collect()
        };
        let known = definitions.tools.iter().map(|(name, tool)| {
            let pool = (!matches!(tool.wait, Some(Wait::Sleep { .. }))).then(|| tool.pool.clone());
            api::Tool {
                name: name.clone(),
                description: tool.description.clone(),
                parameters: tool.parameters.source().clone(),
                returns: tool.returns.as_ref().map(|schema| schema.source().clone()),
                effect: Some(tool.effect),
                approval: match &tool.approval {
                    Condition::Fixed(needed) => (*needed).into(),
                    Condition::Expression(condition) => condition.source().into(),
                },
                untrusted: tool.untrusted,
                agents: agents(name),
                workers: pool.as_ref().map(served).unwrap_or_default(),
                pool,
            }
        });
        let unlisted =
            definitions.sources.iter().filter(|(_, source)| !source.offered).map(|(name, source)| api::Tool {
                name: name.clone(),
                description: faults.get(name).cloned().unwrap_or_default(),
                agents: agents(name),
                pool: Some(source.pool.clone()),
                workers: served(&source.pool),
                ..api::Tool::default()
            });
        Ok(known.chain(unlisted).collect())
    }

    /// A passive coordinator serves one command, most likely with no worker anywhere. Gives why a source is not listed.
    async fn list_sources_here(&self) -> BTreeMap<String, String> {
        let list = async |name: &String| {
            let fault = match self.node.executor.list_tools(name).await {
                Ok(offer) => self.node.catalog.take_offer(name, offer.into()).await.err()?.to_string(),
                Err(failure) => failure.message,
            };
            Some((name.clone(), fault))
        };
        join_all(self.node.catalog.project.sources.keys().map(list)).await.into_iter().flatten().collect()
    }
}

/// Definitions in which the agent that comes with them makes one call, with the goal's input as its arguments.
/// A real agent lends it its name, so that its list of tools and the guards on it apply.
pub(crate) fn with_call(today: &Definitions, tool: &str, agent: &str) -> Result<(Definitions, String), Fault> {
    if !today.tools.contains_key(tool) && !today.awaits_offer(tool) {
        let advice = suggest(tool, today.tools.keys().map(String::as_str));
        return Err(FaultKind::Invalid.because(format!("There is no tool `{}`. {advice}", excerpt(tool, 100))));
    }
    let invalid = |fault: String| FaultKind::Invalid.because(fault);
    let step = Step {
        id: "call".to_owned(),
        target: Target::Tool(tool.to_owned()),
        input: Value::from("{{ input }}").try_into().map_err(invalid)?,
        after: Vec::new(),
        for_each: None,
        when: None,
    };
    let caller = Agent::of(Behaviour::Workflow(Workflow { steps: vec![step], output: None }));
    let mut definitions = today.clone();
    match definitions.agents.get_mut(agent) {
        Some(own) if !own.lists(tool) => {
            return Err(invalid(format!("The agent `{agent}` does not have the tool `{tool}`.")));
        }
        Some(own) => *own = caller,
        None if agent.is_empty() => drop(definitions.agents.insert(BY_HAND.to_owned(), caller)),
        // The core refuses it, with the nearest name.
        None => {}
    }
    Ok((definitions, if agent.is_empty() { BY_HAND } else { agent }.to_owned()))
}
