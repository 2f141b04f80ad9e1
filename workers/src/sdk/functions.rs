//! The runtime's executor for a program's own functions.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use muster_agent::tools::Offer;
use muster_proto::limits::is_name;
use muster_proto::{Decision, Failure, FailureKind, Prompt, ToolOutput, ToolWork};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::settings::SLOTS;
use super::{Call, Error, Result, Service, StartError, Turn, Worker};
use crate::{Executor, OnText};

pub(super) struct Functions {
    worker: Worker,
    runtime: Handle,
}

impl Functions {
    pub(super) fn new(worker: Worker, runtime: Handle) -> Result<Self, StartError> {
        let functions = Self { worker, runtime };
        let mut pools = BTreeSet::new();
        for Service { name, pool, slots, .. } in functions.services() {
            let fault = if name.is_empty() || !is_name(pool) {
                "is not a name: use up to 58 letters, digits, `_` and `-`"
            } else if !pools.insert(pool) {
                "is added twice"
            } else if slots.is_some_and(|slots| !SLOTS.contains(&slots)) {
                "must have 1 to 65536 slots"
            } else {
                continue;
            };
            return Err(StartError(format!("`{}` {fault}.", name.escape_debug())));
        }
        if pools.is_empty() {
            return Err(StartError::of("The worker has no tool or agent."));
        }
        match functions.worker.tools.iter().find(|tool| tool.offered.parameters["type"] != "object") {
            Some(tool) => Err(StartError(format!("The arguments of `{}` must be a struct.", tool.service.name))),
            None => Ok(functions),
        }
    }

    pub(super) fn services(&self) -> impl Iterator<Item = &Service> {
        let Worker { tools, agents } = &self.worker;
        tools.iter().map(|tool| &tool.service).chain(agents.iter().map(|agent| &agent.service))
    }

    async fn run<T: Send + 'static>(&self, service: &Service, work: BoxFuture<'static, Result<T>>) -> Result<T> {
        let task = AbortOnDropHandle::new(self.runtime.spawn(muster_telemetry::in_current_scope(work)));
        match tokio::time::timeout(service.timeout, task).await {
            Ok(ended) => ended?,
            Err(_) => Err(Error::uncertain(format!("`{}` timed out after {:?}.", service.name, service.timeout))),
        }
    }
}

fn not_served(name: &str) -> Failure {
    Failure::permanent(format!("this worker does not serve `{name}`"))
}

#[async_trait]
impl Executor for Functions {
    async fn call_tool(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let tool = self.worker.tools.iter().find(|tool| tool.service.name == work.tool);
        let tool = tool.ok_or_else(|| not_served(&work.tool))?;
        if work.discover {
            let offer = Offer { tools: vec![tool.offered.clone()], ..Offer::default() };
            return Ok(ToolOutput { text: serde_json::json!(offer).to_string(), ..ToolOutput::default() });
        }
        let cancelled = CancellationToken::new();
        let (call, _cancel_at_the_end) = (Call::new(work, cancelled.clone()), cancelled.drop_guard());
        let result = self.run(&tool.service, (tool.function)(call.clone())).await;
        result.map_err(|error| error.into_failure(&tool.service.name, |text| call.redact(text)))
    }

    fn sources(&self) -> Vec<(String, String)> {
        self.worker.tools.iter().map(|tool| (tool.service.name.clone(), tool.service.pool.clone())).collect()
    }

    async fn take_turn(&self, prompt: Prompt, _: &OnText<'_>) -> Result<Decision, Failure> {
        let agent = self.worker.agents.iter().find(|agent| agent.service.name == prompt.model);
        let agent = agent.ok_or_else(|| not_served(&prompt.model))?;
        let result = self.run(&agent.service, (agent.function)(Turn::new(prompt))).await;
        result.map_err(|error| match error.into_failure(&agent.service.name, str::to_owned) {
            // Such a turn would be taken again and again, with all that the agent does out of Muster's sight.
            failure if failure.kind() == FailureKind::Uncertain => Failure::permanent(failure.message),
            failure => failure,
        })
    }

    async fn announce(&self, _: &str, _: &str) -> Result<(), Failure> {
        Err(not_served("[webhook]"))
    }
}
