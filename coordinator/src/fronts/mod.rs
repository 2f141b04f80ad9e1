//! Muster as other agents see it. Each front only translates its protocol to the coordinator's operations.

pub(crate) mod a2a;
pub(crate) mod mcp;

use futures_util::{Stream, StreamExt, stream};
use muster_agent::text::{excerpt, from_value};
use muster_proto::api::{self, Role, Status};
use muster_proto::{NodeKind, Purpose, RequestKind, event::Kind, name_of};
use serde_json::Value;

use crate::access::Reach;
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};
use crate::{Caller, Coordinator};

/// An agent that calls, and the coordinator that it has reached.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) coordinator: Coordinator,
    pub(crate) caller: std::sync::Arc<Caller>,
}

/// A goal as it is now, and what it has last begun, in words.
struct Progress {
    goal: api::Goal,
    doing: Option<String>,
}

impl Visit {
    /// The names and descriptions of the agents that it may give goals to.
    fn agents(&self) -> impl Iterator<Item = (&str, &str)> {
        let project = &self.coordinator.node.catalog.project;
        let is_open = |name: &str| project.exposes(name) && self.caller.may(Role::Submit, Reach::Agent(name));
        project
            .agents
            .iter()
            .filter(move |(name, _)| is_open(name))
            .map(|(name, agent)| (name.as_str(), describe(agent)))
    }

    /// A goal that started with `agent`, or with any that is exposed.
    async fn goal(&self, id: &str, agent: Option<&str>) -> Result<api::Goal, Fault> {
        let goal = self.coordinator.view(id, &self.caller).await?;
        let is_here =
            agent.is_none_or(|agent| agent == goal.agent) && self.coordinator.node.catalog.project.exposes(&goal.agent);
        is_here
            .then_some(goal)
            .ok_or_else(|| FaultKind::NotFound.because(format!("The goal `{id}` is another agent's.")))
    }

    /// What the goal waits for, if this caller can give it.
    fn asked<'g>(&self, goal: &'g api::Goal) -> Option<&'g api::Request> {
        let today = self.coordinator.node.catalog.current();
        goal.requests
            .iter()
            .find(|request| goal.status == Status::Waiting && self.caller.may_answer(goal, request, &today))
    }

    /// `goal` as it is, and then at each change, until it ends. It outlasts any outage.
    fn progress(&self, goal: api::Goal) -> impl Stream<Item = Result<Progress, Fault>> + use<> {
        let (coordinator, first) = (self.coordinator.clone(), Progress { goal: goal.clone(), doing: None });
        let later = stream::try_unfold(goal, move |known| {
            let coordinator = coordinator.clone();
            async move {
                while !known.status.has_ended() {
                    match next_change(&coordinator, &known).await {
                        Ok(Some(progress)) => {
                            let goal = progress.goal.clone();
                            return Ok(Some((progress, goal)));
                        }
                        Err(fault) if fault.kind != FaultKind::Unavailable => return Err(fault),
                        _ => {}
                    }
                }
                Ok(None)
            }
        });
        stream::iter([Ok(first)]).chain(later)
    }
}

async fn next_change(coordinator: &Coordinator, known: &api::Goal) -> Result<Option<Progress>, Fault> {
    let Response::Events { events, .. } =
        coordinator.ask(&known.id, Request::Events { after: known.last_event }).await?
    else {
        return Err(mismatch());
    };
    let doing = events.iter().rev().find_map(|event| match &event.kind {
        Kind::Opened(opened) if opened.purpose() != Purpose::Work => None,
        Kind::Opened(opened) if opened.kind() == NodeKind::Call => {
            Some(format!("Calling {}", excerpt(&opened.name, 100)))
        }
        Kind::Opened(opened) if opened.kind() == NodeKind::Agent => Some(format!("Asking {}", opened.name)),
        _ => None,
    });
    match events.is_empty() {
        true => Ok(None),
        false => Ok(Some(Progress { goal: coordinator.ask(&known.id, Request::View).await?.into_goal()?, doing })),
    }
}

pub(crate) fn describe(agent: &muster_agent::definitions::Agent) -> &str {
    if agent.description.is_empty() {
        "Works on a goal that is given in plain words, and answers."
    } else {
        &agent.description
    }
}

/// A request in words.
fn question(request: &api::Request) -> String {
    let (tool, arguments) =
        (request.tool.as_deref().unwrap_or_default(), request.arguments.clone().unwrap_or_default());
    match request.kind {
        RequestKind::Question => request.question.clone().unwrap_or_default(),
        RequestKind::Approval => {
            format!("May `{tool}` be called with {arguments}? {}", request.reason.as_deref().unwrap_or_default())
        }
        RequestKind::OutcomeUnknown => format!("Did the call of `{tool}` take effect?"),
    }
}

/// Why a goal has no answer, if it is not simply at work.
fn hindrance(goal: &api::Goal) -> Option<String> {
    match (goal.status, goal.requests.first(), goal.stop_reason) {
        (Status::Running | Status::Completed, ..) => None,
        (Status::Waiting, Some(request), _) => {
            Some(format!("The goal waits for a person to decide: {}", question(request)))
        }
        (_, _, reason) => {
            let [detail, found] = [&goal.detail, &goal.output].map(|text| text.as_deref().unwrap_or_default());
            Some(format!("The goal ended ({}). {detail}\n\n{found}", name_of(reason?)).trim_end().to_owned())
        }
    }
}

/// What was said, as the answer to a question. One with a form may be answered in JSON text.
fn answer_to(question: &api::Request, said: Value) -> api::Answer {
    let wants_json = question.schema.as_ref().is_some_and(|schema| schema["type"] != "string");
    let parsed = serde_json::from_str(&from_value(said.clone())).ok().filter(|_| wants_json);
    api::Answer { value: parsed.or(Some(said)), ..api::Answer::default() }
}
