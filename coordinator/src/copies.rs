//! Whole goals: exported, imported and forked.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_agent::{Context, Fork, ForkOrder, Goal};
use muster_bus::{Shelf, sha256};
use muster_proto::api::{self, Role};
use muster_proto::{Entry, FORMAT_VERSION, File};
use serde_json::Value;

use crate::Coordinator;
use crate::access::{Caller, Reach};
use crate::operations::limits;
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};

impl Coordinator {
    /// It comes from the owner, so it includes what is still only in a log.
    async fn journal(&self, goal: &str) -> Result<(Value, Vec<Entry>, Vec<File>), Fault> {
        match self.ask(goal, Request::Journal).await? {
            Response::Journal { definitions, entries, files } => Ok((definitions, entries, files)),
            _ => Err(mismatch()),
        }
    }

    async fn contents(&self, goal: &str, files: Vec<File>) -> Result<BTreeMap<String, String>, Fault> {
        let mut contents = BTreeMap::new();
        for file in files {
            let content = self.node.bus.get_blob(Shelf::Goal(goal), &file.hash).await?;
            contents.insert(file.hash, BASE64_STANDARD.encode(content));
        }
        Ok(contents)
    }

    pub async fn export(&self, goal: &str, caller: &Caller) -> Result<api::Export, Fault> {
        // It holds the definitions of the whole project.
        caller.require(Role::View, Reach::AllAgents)?;
        let (definitions, entries, files) = self.journal(goal).await?;
        let files = self.contents(goal, files).await?;
        Ok(api::Export { format: FORMAT_VERSION, id: goal.to_owned(), definitions, entries, files })
    }

    pub async fn import(&self, export: api::Export) -> Result<api::Goal, Fault> {
        self.ask(&export.id.clone(), Request::Import { export: Box::new(export), is_fork: false }).await?.into_goal()
    }

    pub async fn fork(&self, goal: &str, changes: api::NewFork, caller: &Caller) -> Result<api::Goal, Fault> {
        // These go round what the project says, and what its tools answer.
        let overrides = changes.model.is_some() || changes.instructions.is_some() || changes.result.is_some();
        self.permit(caller, if overrides { Role::Admin } else { Role::Submit }, goal).await?;
        let (definitions, entries, _) = self.journal(goal).await?;
        let (id, bus) = (changes.id.clone().unwrap_or_else(|| self.node.bus.new_id()), &self.node.bus);
        let unreadable = |fault: String| FaultKind::Internal.because(format!("The goal cannot be read: {fault}."));
        let definitions = serde_json::from_value(definitions).map_err(|fault| unreadable(fault.to_string()))?;
        let original = Goal::replay(goal.to_owned(), Arc::new(definitions), &entries)
            .map_err(|fault| unreadable(fault.to_string()))?;
        // By this a repeat of the request is told from another goal of the same id.
        let nonce = sha256(format!("{} {id} {changes:?}", original.nonce()).as_bytes())[..20].to_owned();
        let (limits, trace) = (limits(changes.limits.clone())?, self.new_trace(None));
        let order = ForkOrder { id: id.clone(), changes, limits, caller: caller.name.clone(), nonce, trace };
        let context = Context {
            now_ms: bus.now_ms(),
            current: self.node.catalog.current(),
            local: None,
            outages: Default::default(),
        };
        let forked = catch_unwind(AssertUnwindSafe(|| original.fork(&entries, order, context)));
        let Fork { goal: fork, entries } =
            forked.map_err(|_| FaultKind::Conflict.because("The goal cannot be forked at that step."))??;

        let (definitions, files) =
            (serde_json::to_value(fork.definitions()).unwrap_or_default(), fork.files().cloned().collect());
        let files = self.contents(goal, files).await?;
        let export = Box::new(api::Export { format: FORMAT_VERSION, id: id.clone(), definitions, entries, files });
        self.ask_seated(fork.agent_name(), &id, Request::Import { export, is_fork: true }, false).await
    }
}
