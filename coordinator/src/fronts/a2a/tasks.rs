//! Goals as A2A shows them. A context is a goal, and a task is one run of it.

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_config::Url;
use muster_proto::api::{self, Status};
use muster_proto::{RequestKind, StopReason, event::Kind};
use serde_json::json;

use super::Front;
use crate::fronts::{Progress, hindrance, question};
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};

pub(super) fn state_of(status: Status) -> TaskState {
    match status {
        // A wait for someone else is, to the caller, part of the work.
        Status::Running | Status::Waiting => TaskState::Working,
        Status::Completed => TaskState::Completed,
        Status::Stopped | Status::Failed => TaskState::Failed,
        Status::Cancelled => TaskState::Canceled,
    }
}

impl Front {
    /// The goal as it was at the end of the task's run, or as it is.
    pub(super) async fn run(&self, task: &str) -> Result<api::Goal, Fault> {
        let missing = || FaultKind::NotFound.because("There is no such task.");
        let (id, run) =
            task.split_once('.').and_then(|(id, run)| Some((id, run.parse::<u32>().ok()?))).ok_or_else(missing)?;
        let goal = self.visit.goal(id, Some(&self.agent)).await?;
        if run == goal.run || !(1..goal.run).contains(&run) {
            return (run == goal.run).then_some(goal).ok_or_else(missing);
        }
        let (mut after, mut runs) = (0, 0);
        while after < goal.last_event {
            let Response::Events { events, .. } = self.visit.coordinator.ask(id, Request::Events { after }).await?
            else {
                return Err(mismatch());
            };
            for event in events {
                after = event.id;
                let Kind::Ended(ended) = event.kind else { continue };
                runs += 1;
                if runs == run {
                    let status = match ended.reason() {
                        StopReason::Completed => Status::Completed,
                        StopReason::Cancelled => Status::Cancelled,
                        _ => Status::Failed,
                    };
                    let (stop_reason, detail, output) = (Some(ended.reason()), Some(ended.detail), Some(ended.output));
                    return Ok(api::Goal {
                        status,
                        stop_reason,
                        detail,
                        output,
                        run,
                        updated_at: event.at,
                        files: Vec::new(),
                        ..goal
                    });
                }
            }
        }
        Err(missing())
    }

    pub(super) fn task(&self, goal: &api::Goal, doing: Option<String>) -> Task {
        let (id, asked) = (format!("{}.{}", goal.id, goal.run), self.visit.asked(goal));
        let parts = match asked {
            Some(request) if request.kind == RequestKind::Approval => {
                Some(vec![Part::text(format!("{} Answer `approve` or `deny`.", question(request)))])
            }
            Some(request) => {
                let form = request.schema.as_ref().map(|schema| Part::data(json!({"schema": schema})));
                Some([Part::text(question(request))].into_iter().chain(form).collect())
            }
            None => hindrance(goal).or(doing).map(|text| vec![Part::text(text)]),
        };
        let message = parts.map(|parts| Message {
            message_id: format!("{id}.{}", goal.last_event),
            task_id: Some(id.clone()),
            context_id: Some(goal.id.clone()),
            ..Message::new(Role::Agent, parts)
        });
        let state = if asked.is_some() { TaskState::InputRequired } else { state_of(goal.status) };
        let status = TaskStatus { state, message, timestamp: goal.updated_at.parse().ok() };
        let artifacts = (goal.status == Status::Completed).then(|| self.artifacts(goal));
        Task { id, context_id: goal.id.clone(), status, artifacts, history: None, metadata: None }
    }

    fn artifacts(&self, goal: &api::Goal) -> Vec<Artifact> {
        let artifact = |id: String, name: &str, part| Artifact {
            artifact_id: id,
            name: Some(name.to_owned()),
            description: None,
            parts: vec![part],
            metadata: None,
            extensions: None,
        };
        let files = goal.files.iter().filter(|file| file.produced).filter_map(|file| {
            let mut url = Url::parse(&self.base).ok()?;
            url.path_segments_mut().ok()?.pop_if_empty().extend(["v1", "goals", &goal.id, "files", &file.name]);
            Some(artifact(
                format!("file:{}", file.name),
                &file.name,
                Part { filename: Some(file.name.clone()), ..Part::url(url) },
            ))
        });
        [artifact("answer".to_owned(), "answer", Part::text(goal.output.clone().unwrap_or_default()))]
            .into_iter()
            .chain(files)
            .collect()
    }

    /// The task as it is, and at each change, until it has ended or needs the caller.
    pub(super) fn changes(&self, goal: api::Goal) -> BoxStream<'static, Result<Task, Fault>> {
        let (front, id) = (self.clone(), format!("{}.{}", goal.id, goal.run));
        let next = move |changes: Option<BoxStream<'static, Result<Progress, Fault>>>| {
            let (front, id) = (front.clone(), id.clone());
            async move {
                let Some(mut changes) = changes else { return Ok(None) };
                let Some(Progress { goal, doing }) = changes.try_next().await? else { return Ok(None) };
                let mut task = front.task(&goal, doing);
                if task.id != id {
                    task = front.task(&front.run(&id).await?, None);
                }
                let rest = (task.status.state == TaskState::Working).then_some(changes);
                Ok(Some((task, rest)))
            }
        };
        stream::try_unfold(Some(self.visit.progress(goal).boxed()), next).boxed()
    }
}

/// A stream begins with the whole task, and goes on with what has changed.
pub(super) fn as_events(is_first: bool, task: Task) -> Vec<StreamResponse> {
    if is_first {
        return vec![StreamResponse::Task(task)];
    }
    let Task { id: task_id, context_id, status, artifacts, .. } = task;
    let update = |artifact| {
        let (task_id, context_id) = (task_id.clone(), context_id.clone());
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact,
            append: None,
            last_chunk: Some(true),
            metadata: None,
        })
    };
    let mut events: Vec<_> = artifacts.into_iter().flatten().map(update).collect();
    if status.message.is_some() || status.state != TaskState::Working {
        events.push(StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata: None,
        }));
    }
    events
}
