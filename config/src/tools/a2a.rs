//! `[agents.NAME] a2a`: an agent elsewhere. It is a workflow whose one step calls a tool of the agent's own name, so
//! permits, guards, approval and polling are those of any other call.

use std::time::Duration;

use muster_agent::definitions::{Step, Target, Workflow};
use muster_agent::{Template, variables};
use muster_proto::EffectClass;
use serde_json::json;
use url::Url;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result};
use crate::secrets::{self, Header};
use crate::settings;

/// The keys of the agent that are about its tool.
pub(crate) const KEYS: &[&str] = &[
    "a2a",
    "effect",
    "approval",
    "approval_timeout",
    "approvers",
    "exclude_submitter",
    "retries",
    "trust",
    "rate",
    "timeout",
];
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct A2aSettings {
    /// Of the agent's card.
    pub card: Url,
    pub headers_env: Vec<Header>,
    /// The longest pause between polls.
    pub every: Duration,
}

pub(super) fn read(node: Node<'_>) -> Result<Kit> {
    let table = node.table(&["url", "headers_env", "every"])?;
    let mut card = settings::url(table.required("url")?)?;
    if !card.path().ends_with(".json") {
        card.set_path(&format!("{}/.well-known/agent-card.json", card.path().trim_end_matches('/')));
    }
    let settings = A2aSettings {
        card,
        headers_env: table.optional("headers_env", secrets::headers)?.unwrap_or_default(),
        every: table.optional("every", settings::duration)?.unwrap_or(DEFAULT_PAUSE),
    };
    let task = json!({"task": {"type": "string"}});
    let mut member = Member::built_in("", "Gives a task to a remote agent.", EffectClass::Write, task, &["task"]);
    member.offered.untrusted = true;
    Ok(Kit::of_one(ToolKind::A2a(settings), member))
}

pub(crate) fn workflow(agent: Node<'_>) -> Result<Workflow> {
    let input = Template::try_from(json!({"task": format!("{{{{ {} }}}}", variables::WHOLE_TASK)}));
    let step = Step {
        id: "a2a".to_owned(),
        target: Target::Tool(agent.key.to_owned()),
        input: input.map_err(|fault| agent.error(fault))?,
        after: Vec::new(),
        for_each: None,
        when: None,
    };
    Ok(Workflow { steps: vec![step], output: None })
}
