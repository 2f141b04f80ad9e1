//! What an A2A message does: it starts a goal, answers its request, steers it, or begins its next run.

use a2a::{A2AError, Message, PartContent};
use muster_agent::text::{excerpt, from_value};
use muster_bus::sha256;
use muster_proto::api::{self, NewGoal, NewMessage};
use muster_proto::{RequestKind, Trigger};
use serde_json::Value;

use super::Front;
use crate::fronts::answer_to;
use crate::protocol::{Fault, FaultKind};

const ORIGIN: &str = "a2a";

impl Front {
    /// The same message again starts nothing more.
    pub(super) async fn take(&self, message: Message) -> Result<api::Goal, A2AError> {
        let (coordinator, caller) = (&self.visit.coordinator, &*self.visit.caller);
        if message.message_id.is_empty() {
            return Err(A2AError::invalid_params("A message needs a `messageId`."));
        }
        let own_id =
            sha256(format!("{} {} {}", caller.name, self.agent, message.message_id).as_bytes())[..24].to_owned();
        let (input, files) = self.unpack(message.parts).await?;
        let context = message.context_id.filter(|id| !id.is_empty());
        let goal = match message.task_id.filter(|id| !id.is_empty()) {
            Some(task) => match self.run(&task).await? {
                goal if context.is_some_and(|context| context != goal.id) => {
                    return Err(A2AError::invalid_params("The task is in another context."));
                }
                goal if goal.status.has_ended() => {
                    return Err(A2AError::unsupported_operation(
                        "The task has ended. To follow it up, give only its `contextId`.",
                    ));
                }
                goal => goal,
            },
            None => {
                let origin = Trigger { name: ORIGIN.to_owned(), event: own_id.clone(), untrusted: false };
                let (id, agent) = (context.or_else(|| Some(own_id.clone())), Some(self.agent.clone()));
                let new = NewGoal { input: input.clone(), agent, id, files: files.clone(), ..NewGoal::default() };
                let goal = coordinator.submit_for(Some(origin), new, caller, self.parent).await?;
                if goal.trigger.as_ref().is_some_and(|origin| origin.event == own_id) {
                    return Ok(goal);
                }
                self.visit.goal(&goal.id, Some(&self.agent)).await?
            }
        };
        let verdict =
            input["approve"].as_bool().or(match input.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
                Some("approve") => Some(true),
                Some("deny") => Some(false),
                _ => None,
            });
        // A verdict from a caller who may not give one is refused, and not passed to the model as a message.
        let approval =
            || goal.requests.iter().find(|request| request.kind == RequestKind::Approval && verdict.is_some());
        let (request, answer) = match self.visit.asked(&goal).or_else(approval) {
            Some(request) if request.kind == RequestKind::Question && files.is_empty() => {
                (request, answer_to(request, input))
            }
            Some(request) if request.kind == RequestKind::Question => {
                return Err(A2AError::invalid_params("An answer takes no files."));
            }
            Some(request) if verdict.is_some() => (request, api::Answer { approve: verdict, ..api::Answer::default() }),
            Some(_) => return Err(A2AError::invalid_params("The task waits for `approve` or `deny`.")),
            None => {
                let message = NewMessage { input: Some(input), id: Some(own_id), limits: None, files };
                return Ok(coordinator.send(&goal.id, message, caller).await?);
            }
        };
        Ok(coordinator.answer(&goal.id, &request.id, answer, caller).await?)
    }

    /// Its words, or its one piece of data; and the uploads that its files became.
    async fn unpack(&self, parts: Vec<a2a::Part>) -> Result<(Value, Vec<String>), Fault> {
        let (mut said, mut files) = (Vec::new(), Vec::new());
        for part in parts {
            match part.content {
                PartContent::Text(text) => said.push(text.into()),
                PartContent::Data(data) => said.push(data),
                PartContent::Url(url) => said.push(format!("[Link: {}]", excerpt(&url, 8 << 10)).into()),
                PartContent::Raw(content) => {
                    let name = part.filename.filter(|name| !name.is_empty()).unwrap_or_else(|| "file".to_owned());
                    files.push(self.visit.coordinator.upload(name, content.into(), &self.visit.caller).await?.id);
                }
            }
        }
        match said.len() {
            0 => Err(FaultKind::Invalid.because("The message needs a part with text or data.")),
            1 => Ok((said.remove(0), files)),
            _ => Ok((said.into_iter().map(from_value).collect::<Vec<_>>().join("\n").into(), files)),
        }
    }
}
