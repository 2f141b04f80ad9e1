//! What a front can do with goals, in the API's own types.

use std::collections::BTreeSet;

use bytes::Bytes;
use muster_agent::text::{excerpt, from_value};
use muster_bus::{Bus, Shelf, StoreError, sha256, subjects};
use muster_proto::api::{self, Role, Status, TaskState};
use muster_proto::limits::{MAX_FILES_BYTES, is_file_name, is_name};
use muster_proto::{Accepted, Attachment, File, Limits, Messaged, Trace, Trigger};
use muster_telemetry::SpanRef;
use prost::Message;
use serde_json::Value;

use crate::access::{Caller, Reach};
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};
use crate::{Coordinator, liveness};

const MOST_FILES: usize = 10_000;
const MOST_CONSTRAINT_BYTES: usize = 64 << 10;
const MOST_VARIABLE_BYTES: usize = 1 << 20;
const LONGEST_USER_BYTES: usize = 320;
/// What all three model APIs take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Describes attachments, and gives their contents with the hashes to store them under.
pub(crate) fn shelve(attachments: Vec<Attachment>) -> (Vec<File>, Vec<(String, Bytes)>) {
    let shelve =
        |Attachment { name, content }| describe(if is_file_name(&name) { name } else { "file".to_owned() }, content);
    attachments.into_iter().map(shelve).unzip()
}

pub(crate) fn describe(name: String, content: Bytes) -> (File, (String, Bytes)) {
    let image_type = infer::get(&content).map(|kind| kind.mime_type()).filter(|kind| IMAGE_TYPES.contains(kind));
    let (hash, image_type) = (sha256(&content), image_type.unwrap_or_default().to_owned());
    (File { name, hash: hash.clone(), size: content.len() as u64, image_type }, (hash, content))
}

/// An upload's id is its shelf and its hash.
pub(crate) fn parse_upload(id: &str) -> Option<(&str, &str)> {
    id.split_once('-').filter(|(shelf, _)| is_name(shelf))
}

pub(crate) async fn collect_uploads(bus: &Bus, ids: &[String]) -> Result<Vec<Attachment>, Fault> {
    let too_much = || {
        FaultKind::TooLarge
            .because(format!("One request takes {MOST_FILES} files and {} MiB of them at most.", MAX_FILES_BYTES >> 20))
    };
    let (mut attachments, mut bytes) = (Vec::new(), 0);
    for id in ids.get(..).filter(|ids| ids.len() <= MOST_FILES).ok_or_else(too_much)? {
        let unknown = || {
            FaultKind::Invalid.because(format!(
                "There is no upload `{}`: `files` takes ids from POST /v1/files, for a day.",
                excerpt(id, 100)
            ))
        };
        let (upload, hash) = parse_upload(id).ok_or_else(unknown)?;
        let stored = match bus.get_blob(Shelf::Upload(upload), hash).await {
            Err(StoreError::Unreadable(_)) => return Err(unknown()),
            stored => stored?,
        };
        let attachment = Attachment::decode(stored).map_err(|_| unknown())?;
        bytes += attachment.content.len();
        if bytes > MAX_FILES_BYTES {
            return Err(too_much());
        }
        attachments.push(attachment);
    }
    Ok(attachments)
}

pub(crate) fn limits(limits: Option<api::Limits>) -> Result<Option<Limits>, Fault> {
    limits
        .as_ref()
        .map(Limits::try_from)
        .transpose()
        .map_err(|fault| FaultKind::Invalid.because(format!("In `limits`, {fault}.")))
}

fn text(input: Option<Value>) -> String {
    input.filter(|input| !input.is_null()).map(from_value).unwrap_or_default()
}

impl Coordinator {
    /// Returns once the goal is stored. `parent` is the caller's span, if it has one.
    pub async fn submit(
        &self,
        goal: api::NewGoal,
        caller: &Caller,
        parent: Option<SpanRef>,
    ) -> Result<api::Goal, Fault> {
        self.submit_for(None, goal, caller, parent).await
    }

    pub(crate) async fn submit_for(
        &self,
        trigger: Option<Trigger>,
        goal: api::NewGoal,
        caller: &Caller,
        parent: Option<SpanRef>,
    ) -> Result<api::Goal, Fault> {
        if goal.constraints.iter().map(|constraint| constraint.len() + 1).sum::<usize>() > MOST_CONSTRAINT_BYTES {
            return Err(FaultKind::TooLarge
                .because(format!("`constraints` may be {} KiB at most.", MOST_CONSTRAINT_BYTES >> 10)));
        }
        let variables = if goal.variables.is_empty() { String::new() } else { Value::from(goal.variables).to_string() };
        if variables.len() > MOST_VARIABLE_BYTES {
            return Err(
                FaultKind::TooLarge.because(format!("`variables` may be {} MiB at most.", MOST_VARIABLE_BYTES >> 20))
            );
        }
        // An empty name must not fall back to memories that the caller's other users share.
        if goal.user.as_ref().is_some_and(|user| user.trim().is_empty() || user.len() > LONGEST_USER_BYTES) {
            return Err(FaultKind::Invalid.because(format!("`user` is a name of 1 to {LONGEST_USER_BYTES} bytes.")));
        }
        let agent = goal.agent.as_deref().filter(|agent| !agent.is_empty());
        let agent = agent
            .or(self.node.catalog.project.default_agent().filter(|_| goal.tool.is_none()))
            .unwrap_or_default()
            .to_owned();
        // A call by hand passes over the agent, whose instructions may be all that keeps its tools in check.
        let role = if goal.tool.is_some() { Role::Admin } else { Role::Submit };
        caller.require(role, Reach::Agent(&agent))?;
        let accepted = Accepted {
            agent: goal.agent.unwrap_or_default(),
            limits: limits(goal.limits)?,
            constraints: goal.constraints,
            caller: caller.name.clone(),
            trace: Some(self.new_trace(parent)),
            trigger,
            nonce: self.node.bus.new_id(),
            uploads: goal.files,
            user: goal.user.unwrap_or_default(),
            variables,
            fail_fast: goal.fail_fast,
            ..Accepted::default()
        };
        let request = Request::Submit { input: text(Some(goal.input)), accepted, tool: goal.tool };
        let is_new = goal.id.is_none();
        let stored =
            self.ask_seated(&agent, &goal.id.unwrap_or_else(|| self.node.bus.new_id()), request, is_new).await?;
        // The id may be that of another agent's goal.
        caller.require(Role::View, Reach::Agent(&stored.agent)).map(|()| stored)
    }

    pub(crate) fn new_trace(&self, parent: Option<SpanRef>) -> Trace {
        let trace = parent.map_or_else(|| self.node.bus.random().max(1), |parent| parent.trace);
        Trace {
            id: format!("{trace:032x}"),
            parent_span: parent.map(|parent| format!("{:016x}", parent.span)).unwrap_or_default(),
            unsampled: !muster_telemetry::samples(trace, parent),
        }
    }

    pub async fn send(&self, goal: &str, message: api::NewMessage, caller: &Caller) -> Result<api::Goal, Fault> {
        self.send_for(None, goal, message, caller).await
    }

    pub(crate) async fn send_for(
        &self,
        trigger: Option<Trigger>,
        goal: &str,
        message: api::NewMessage,
        caller: &Caller,
    ) -> Result<api::Goal, Fault> {
        self.permit(caller, Role::Submit, goal).await?;
        let id = message.id.unwrap_or_else(|| self.node.bus.new_id());
        if !is_name(&id) {
            return Err(FaultKind::Invalid.because("A message's id is 1 to 64 letters, digits, `_` and `-`."));
        }
        let (input, limits, caller) = (text(message.input), limits(message.limits)?, caller.name.clone());
        let request = Request::Message(Messaged {
            message_id: id,
            input,
            limits,
            caller,
            files: Vec::new(),
            uploads: message.files,
            trigger,
        });
        // A message can open an ended goal again.
        let agent =
            if self.has_caps() { self.ask(goal, Request::Summary).await?.into_goal()?.agent } else { String::new() };
        self.ask_seated(&agent, goal, request, false).await
    }

    pub async fn answer(
        &self,
        goal: &str,
        request: &str,
        answer: api::Answer,
        caller: &Caller,
    ) -> Result<api::Goal, Fault> {
        let (request, actor, operation) = (request.to_owned(), self.actor(caller, goal).await?, self.node.bus.new_id());
        self.ask(goal, Request::Answer { request, answer, actor, operation }).await?.into_goal()
    }

    pub async fn view(&self, goal: &str, caller: &Caller) -> Result<api::Goal, Fault> {
        self.ask_for(caller, goal, Request::View).await?.into_goal()
    }

    pub async fn cancel(&self, goal: &str, caller: &Caller) -> Result<api::Goal, Fault> {
        self.ask_for(caller, goal, Request::Cancel { caller: caller.name.clone() }).await?.into_goal()
    }

    /// Returns when the goal has ended or waits for a person. It outlasts any outage, since the goal is stored.
    pub async fn wait(&self, mut goal: api::Goal) -> Result<api::Goal, Fault> {
        while goal.status == Status::Running {
            match self.ask(&goal.id, Request::Rest).await {
                Err(fault) if fault.kind == FaultKind::Unavailable => {}
                answer => goal = answer?.into_goal()?,
            }
        }
        Ok(goal)
    }

    /// The goal's tree, or what of it may have changed since an event. A queued task that no worker serves says so.
    pub async fn tasks(&self, goal: &str, after_event: u64, caller: &Caller) -> Result<Vec<api::Task>, Fault> {
        let Response::Tasks(mut tasks) = self.ask_for(caller, goal, Request::Tasks { after_event }).await? else {
            return Err(mismatch());
        };
        let queued_in = |task: &api::Task| task.pool.clone().filter(|_| task.state == TaskState::Queued);
        for pool in tasks.iter().filter_map(queued_in).collect::<BTreeSet<_>>() {
            if !liveness::is_anyone_on(&self.node.bus, &subjects::pool(&pool)).await {
                let note = match pool.split_once('-') {
                    Some((kind @ ("tool" | "agent"), name)) => {
                        format!("No worker in code serves the {kind} `{name}`. Start one.")
                    }
                    _ => format!("No worker serves the pool `{pool}`. Start one with: muster worker --pool {pool}"),
                };
                let unserved = tasks.iter_mut().filter(|task| queued_in(task).as_ref() == Some(&pool));
                unserved.for_each(|task| task.note = Some(note.clone()));
            }
        }
        Ok(tasks)
    }

    pub async fn upload(&self, name: String, content: Bytes, caller: &Caller) -> Result<api::Upload, Fault> {
        caller.require(Role::Submit, Reach::AnyAgent)?;
        if !is_file_name(&name) {
            return Err(
                FaultKind::Invalid.because("A file's `name` is 1 to 255 bytes, with no slash or control character.")
            );
        }
        let (upload, size) = (self.node.bus.new_id(), content.len() as u64);
        let stored = Bytes::from(Attachment { name: name.clone(), content }.encode_to_vec());
        let hash = sha256(&stored);
        self.node.bus.put_blob(Shelf::Upload(&upload), &hash, &stored).await?;
        Ok(api::Upload { id: format!("{upload}-{hash}"), name, size })
    }

    pub async fn file(&self, goal: &str, name: String, caller: &Caller) -> Result<Bytes, Fault> {
        let Response::File(file) = self.ask_for(caller, goal, Request::File { name }).await? else {
            return Err(mismatch());
        };
        Ok(self.node.bus.get_blob(Shelf::Goal(goal), &file.hash).await?)
    }
}
