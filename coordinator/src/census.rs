//! Which processes the cluster has, what they serve, and what waits for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use muster_agent::tools::Wait;
use muster_bus::{Presence, subjects};
use muster_proto::api;

use crate::protocol::Fault;
use crate::tenure::Tenure;
use crate::{Caller, Coordinator, listing, lock};

const ROLL_CALL_TIME: Duration = Duration::from_millis(300);
const MEMBER_TIMEOUT: Duration = Duration::from_secs(1);
const LOAD: &[u8] = b"load";

/// A tenure's answer to another coordinator, which asks for its load or for its goals.
pub(crate) fn answer(tenure: &Tenure, question: &[u8]) -> Bytes {
    if question != LOAD {
        return listing::glances(tenure);
    }
    let partitions = (0..subjects::PARTITIONS).filter(|&partition| tenure.goals.serves(partition)).count();
    serde_json::to_vec(&(partitions, tenure.goals.residents())).unwrap_or_default().into()
}

impl Coordinator {
    pub async fn fleet(&self) -> Result<api::Fleet, Fault> {
        let definitions = self.node.catalog.current();
        let (coordinators, present, backlogs) =
            tokio::join!(self.coordinators(), self.roll_call(definitions.pools().collect()), self.backlogs());
        let (mut present, mut pools) = (present?, Vec::new());
        let mut workers = BTreeMap::<String, api::FleetWorker>::new();
        for (name, backlog) in backlogs? {
            let known = definitions.tools.iter().filter(|(_, tool)| !matches!(tool.wait, Some(Wait::Sleep { .. })));
            let unlisted = definitions.sources.iter().filter(|(_, source)| !source.offered);
            let tools = known.map(|(id, tool)| (id, &tool.pool)).chain(unlisted.map(|(id, source)| (id, &source.pool)));
            // A workflow takes no turns, so no worker runs it.
            let agents = definitions.agents.iter().filter(|(_, agent)| agent.with_model().is_some());
            let held = |(id, pool): (&String, &String)| (*pool == name).then(|| id.clone());
            let tools: Vec<String> = tools.filter_map(held).collect();
            let agents: Vec<String> = agents.map(|(id, agent)| (id, &agent.pool)).filter_map(held).collect();
            let serving = present.remove(&name).unwrap_or_default();
            for (id, &Presence { slots, busy, .. }) in &serving {
                let new = || api::FleetWorker { id: id.clone(), slots, busy, ..api::FleetWorker::default() };
                let worker = workers.entry(id.clone()).or_insert_with(new);
                worker.pools.push(name.clone());
                worker.tools.extend_from_slice(&tools);
                worker.agents.extend_from_slice(&agents);
            }
            let unserved = backlog > 0 && serving.is_empty();
            let demand = backlog + serving.values().map(|worker| u64::from(worker.busy.unwrap_or(0))).sum::<u64>();
            let workers = serving.into_keys().collect();
            pools.push(api::Pool { name, tools, agents, workers, backlog, demand, unserved });
        }
        Ok(api::Fleet { coordinators, workers: workers.into_values().collect(), pools })
    }

    /// For each pool, how many tasks in its queue no worker has claimed.
    pub async fn backlogs(&self) -> Result<Vec<(String, u64)>, Fault> {
        let pools: BTreeSet<String> = self.node.catalog.current().pools().map(str::to_owned).collect();
        let backlog =
            |pool: String| async move { self.node.bus.queue_state(&pool).await.map(|queue| (pool, queue.backlog)) };
        Ok(try_join_all(pools.into_iter().map(backlog)).await?)
    }

    async fn coordinators(&self) -> Vec<api::FleetCoordinator> {
        let members = lock(&self.node.seat.members).clone();
        let ask = |id: String| async move {
            let answer = self.node.bus.request(&subjects::coordinator(&id), LOAD.into(), MEMBER_TIMEOUT).await;
            let load = answer.ok().and_then(|answer| serde_json::from_slice::<(u32, u64)>(&answer).ok());
            let (partitions, loaded_goals) = load.unwrap_or_default();
            api::FleetCoordinator { id, answering: load.is_some(), partitions, loaded_goals }
        };
        join_all(members.into_iter().map(ask)).await
    }

    /// The workers of each pool that answer in time.
    pub(crate) async fn roll_call(
        &self,
        pools: BTreeSet<&str>,
    ) -> Result<BTreeMap<String, BTreeMap<String, Presence>>, Fault> {
        let answers = self.node.bus.roll_call(pools, b"?").await?;
        let mut answers = std::pin::pin!(answers.take_until(tokio::time::sleep(ROLL_CALL_TIME)));
        let mut workers = BTreeMap::<_, BTreeMap<_, _>>::new();
        while let Some((pool, worker, presence)) = answers.next().await {
            workers.entry(pool).or_default().insert(worker, presence);
        }
        Ok(workers)
    }

    pub(crate) fn project(&self, caller: &Caller, trace_url: Option<String>) -> api::Project {
        let project = &self.node.catalog.project;
        let agents = project.agents.iter().filter(|(name, _)| caller.sees(name));
        api::Project {
            agents: agents
                .map(|(name, agent)| api::Agent {
                    name: name.clone(),
                    description: agent.description.clone(),
                    exposed: project.exposes(name),
                })
                .collect(),
            default_agent: project.default_agent().filter(|name| caller.sees(name)).map(str::to_owned),
            caller: caller.name.clone(),
            roles: caller.roles(),
            trace_url,
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }
}
