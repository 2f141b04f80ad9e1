//! Who is calling, and what they may do. Every front gets its [`Caller`] from the [`Gate`], and every operation checks it.

mod gate;
mod oidc;

use muster_agent::tools::Tool;
use muster_agent::{Actor, Definitions};
use muster_config::access::Grant;
use muster_proto::RequestKind;
use muster_proto::api::{self, Role};

pub use gate::Gate;

use crate::Coordinator;
use crate::protocol::{Fault, FaultKind, Request, Response};

const ROLES: [Role; 4] = [Role::View, Role::Submit, Role::Approve, Role::Admin];

#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) name: String,
    groups: Vec<String>,
    grants: Vec<Grant>,
}

impl Caller {
    pub fn admin(name: &str) -> Self {
        let grant = Grant { members: Vec::new(), roles: vec![Role::Admin], agents: None };
        Self { name: name.to_owned(), groups: Vec::new(), grants: vec![grant] }
    }

    fn among(name: String, groups: Vec<String>, grants: &[Grant]) -> Self {
        let is_member = |grant: &&Grant| grant.members.iter().any(|member| *member == name || groups.contains(member));
        Self { grants: grants.iter().filter(is_member).cloned().collect(), name, groups }
    }

    fn grants_of(&self, wanted: Role) -> impl Iterator<Item = &Grant> {
        let includes = move |role: &Role| [*role, Role::View].contains(&wanted) || *role == Role::Admin;
        self.grants.iter().filter(move |grant| grant.roles.iter().any(includes))
    }

    pub(crate) fn roles(&self) -> Vec<Role> {
        ROLES.into_iter().filter(|&role| self.may(role, Reach::AnyAgent)).collect()
    }

    pub(crate) fn may(&self, role: Role, reach: Reach<'_>) -> bool {
        self.grants_of(role).any(|grant| match (&grant.agents, reach) {
            (None, _) | (_, Reach::AnyAgent) => true,
            (Some(agents), Reach::Agent(wanted)) => agents.iter().any(|agent| agent == wanted),
            (Some(_), Reach::AllAgents) => false,
        })
    }

    /// Whether it is worth showing them a request to answer. The goal's owner has the last word.
    pub(crate) fn may_answer(&self, goal: &api::Goal, request: &api::Request, today: &Definitions) -> bool {
        let is_open_to_them = |tool: &Tool| !tool.exclude_submitter && tool.lists_approver(&self.name, &self.groups);
        let rules = request.tool.as_ref().and_then(|tool| today.tools.get(tool));
        match request.kind {
            RequestKind::Question => true,
            RequestKind::Approval => {
                self.may(Role::Approve, Reach::Agent(&goal.agent)) && rules.is_none_or(is_open_to_them)
            }
            RequestKind::OutcomeUnknown => false,
        }
    }

    pub(crate) fn sees(&self, agent: &str) -> bool {
        self.may(Role::View, Reach::Agent(agent))
    }

    pub(crate) fn require(&self, role: Role, reach: Reach<'_>) -> Result<(), Fault> {
        if self.may(role, reach) {
            return Ok(());
        }
        let scope = match reach {
            _ if !self.may(role, Reach::AnyAgent) => "",
            Reach::AllAgents => " for all agents",
            _ => " for that agent",
        };
        let role = format!("{role:?}").to_lowercase();
        Err(FaultKind::Forbidden.because(format!("`{}` lacks the role `{role}`{scope}.", self.name)))
    }
}

/// For which agents a role is needed.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    AnyAgent,
    Agent(&'a str),
    AllAgents,
}

impl Coordinator {
    /// Makes a request of a goal that exists, if the caller may.
    pub(crate) async fn ask_for(&self, caller: &Caller, goal: &str, request: Request) -> Result<Response, Fault> {
        let role = match request {
            Request::Cancel { .. } => Role::Submit,
            _ if request.changes_goal() => Role::Admin,
            _ => Role::View,
        };
        self.permit(caller, role, goal).await?;
        self.ask(goal, request).await
    }

    pub(crate) async fn permit(&self, caller: &Caller, role: Role, goal: &str) -> Result<(), Fault> {
        if caller.may(role, Reach::AllAgents) {
            return Ok(());
        }
        caller.require(role, Reach::AnyAgent)?;
        caller.require(role, Reach::Agent(&self.ask(goal, Request::Summary).await?.into_goal()?.agent))
    }

    /// Only the goal's owner knows what kind of request is being answered, so it makes the last check.
    pub(crate) async fn actor(&self, caller: &Caller, goal: &str) -> Result<Actor, Fault> {
        let approves = match self.permit(caller, Role::Approve, goal).await {
            Err(fault) if fault.kind == FaultKind::Forbidden => {
                let lesser = self.permit(caller, Role::Submit, goal).await;
                lesser.map(|()| false).map_err(|other| if other.kind == fault.kind { fault } else { other })?
            }
            permitted => permitted.map(|()| true)?,
        };
        Ok(Actor { name: caller.name.clone(), groups: caller.groups.clone(), approves })
    }
}
