//! Who may settle a request.

use muster_proto::RequestKind;
use serde::{Deserialize, Serialize};

use crate::tools::Tool;
use crate::view::request_number;
use crate::{Definitions, Goal};

/// Whoever answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub groups: Vec<String>,
    /// Without this, only questions may be answered.
    pub approves: bool,
}

impl Tool {
    pub fn lists_approver(&self, name: &str, groups: &[String]) -> bool {
        self.approvers.is_empty() || self.approvers.iter().any(|approver| approver == name || groups.contains(approver))
    }
}

impl Goal {
    /// Says why `actor` may not answer the request. A tool's rules of today hold, or else those that the goal began with.
    pub fn bars(&self, actor: &Actor, request: &str, today: &Definitions) -> Option<String> {
        let asked = self.open_requests.get(&request_number(request)?)?;
        let (name, tool) = (&actor.name, &self.node(asked.node).name);
        if asked.kind() == RequestKind::Question {
            return None;
        }
        if !actor.approves {
            return Some(format!("`{name}` lacks the role `approve` for the agent `{}`.", self.accepted.agent));
        }
        let rules = today.tools.get(tool).or_else(|| self.pinned.tools.get(tool))?;
        if !rules.lists_approver(name, &actor.groups) {
            return Some(format!("Only {} may decide on `{tool}`.", rules.approvers.join(" or ")));
        }
        (rules.exclude_submitter && self.submitters.contains(name))
            .then(|| format!("`{name}` gave this goal its instructions, so someone else must decide on `{tool}`."))
    }
}
