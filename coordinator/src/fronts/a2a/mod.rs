//! An A2A 1.0 server for one agent, behind the official SDK's JSON-RPC binding.

mod card;
mod messages;
mod tasks;

use a2a::{
    A2AError, ListTasksResponse, SendMessageRequest, SendMessageResponse, StreamResponse, Task, TaskState, error_code,
};
use a2a_server::{RequestHandler, ServiceParams};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_proto::api::{self, Status};
use muster_telemetry::SpanRef;

pub(crate) use card::card;

use super::Visit;
use crate::Filter;
use crate::directory::Glance;
use crate::protocol::{Fault, FaultKind};

const DEFAULT_PAGE: i32 = 50;
const LARGEST_PAGE: i32 = 100;

type Answered<T> = Result<T, A2AError>;
type Events = BoxStream<'static, Answered<StreamResponse>>;

#[derive(Clone)]
pub(crate) struct Front {
    pub(crate) visit: Visit,
    pub(crate) agent: String,
    /// Where the caller has reached the API.
    pub(crate) base: String,
    pub(crate) parent: Option<SpanRef>,
}

impl From<Fault> for A2AError {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::NotFound | FaultKind::Deleted => Self::new(error_code::TASK_NOT_FOUND, fault.detail),
            FaultKind::Conflict | FaultKind::Forbidden | FaultKind::Overloaded => {
                Self::unsupported_operation(fault.detail)
            }
            FaultKind::Internal | FaultKind::Unavailable => Self::internal(fault.detail),
            _ => Self::invalid_params(fault.detail),
        }
    }
}

impl Front {
    fn events(&self, goal: api::Goal) -> Events {
        let events =
            self.changes(goal).enumerate().map(|(number, task)| task.map(|task| tasks::as_events(number == 0, task)));
        events.map_ok(|events| stream::iter(events).map(Ok)).map_err(A2AError::from).try_flatten().boxed()
    }

    async fn settled(&self, goal: api::Goal) -> Answered<Task> {
        let first = self.task(&goal, None);
        Ok(self.changes(goal).try_fold(first, |_, task| std::future::ready(Ok(task))).await?)
    }
}

#[async_trait]
impl RequestHandler for Front {
    async fn send_message(&self, _: &ServiceParams, request: SendMessageRequest) -> Answered<SendMessageResponse> {
        let goal = self.take(request.message).await?;
        let at_once = request.configuration.is_some_and(|wishes| wishes.return_immediately == Some(true));
        Ok(SendMessageResponse::Task(if at_once { self.task(&goal, None) } else { self.settled(goal).await? }))
    }

    async fn send_streaming_message(&self, _: &ServiceParams, request: SendMessageRequest) -> Answered<Events> {
        Ok(self.events(self.take(request.message).await?))
    }

    async fn get_task(&self, _: &ServiceParams, request: a2a::GetTaskRequest) -> Answered<Task> {
        Ok(self.task(&self.run(&request.id).await?, None))
    }

    /// Each context's newest task.
    async fn list_tasks(&self, _: &ServiceParams, request: a2a::ListTasksRequest) -> Answered<ListTasksResponse> {
        let page_size = request.page_size.filter(|&size| size > 0).unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
        let state = request.status.filter(|state| *state != TaskState::Unspecified);
        let after_ms = request.status_timestamp_after.map_or(0, |after| after.timestamp_millis());
        let is_wanted = |id: &str, goal: &Glance| {
            let may_be = |state: &TaskState| {
                *state == tasks::state_of(goal.status)
                    || (*state == TaskState::InputRequired && goal.status == Status::Waiting)
            };
            *goal.agent == *self.agent
                && request.context_id.as_deref().is_none_or(|context| context.is_empty() || context == id)
                && goal.updated_ms as i64 >= after_ms
                && state.as_ref().is_none_or(may_be)
        };
        let (coordinator, cursor) = (&self.visit.coordinator, request.page_token.filter(|token| !token.is_empty()));
        let page = coordinator
            .list_where(Filter { limit: Some(page_size as usize), cursor, ..Filter::default() }, is_wanted)
            .await?;
        let mut tasks = Vec::new();
        for listed in page.goals {
            let task = self.task(&coordinator.view(&listed.id, &self.visit.caller).await.unwrap_or(listed), None);
            let artifacts = task.artifacts.clone().filter(|_| request.include_artifacts == Some(true));
            tasks.extend(
                state.as_ref().is_none_or(|state| *state == task.status.state).then_some(Task { artifacts, ..task }),
            );
        }
        let (loaded, directory) = coordinator.all_goals().await?;
        let total_size = directory.with(&loaded).filter(|(id, goal)| is_wanted(id, goal)).count() as i32;
        Ok(ListTasksResponse { tasks, next_page_token: page.next.unwrap_or_default(), page_size, total_size })
    }

    async fn cancel_task(&self, _: &ServiceParams, request: a2a::CancelTaskRequest) -> Answered<Task> {
        match self.run(&request.id).await? {
            goal if goal.status == Status::Cancelled => Ok(self.task(&goal, None)),
            goal if goal.status.has_ended() => Err(A2AError::task_not_cancelable(&request.id)),
            goal => {
                let stopping = self.visit.coordinator.cancel(&goal.id, &self.visit.caller).await?;
                Ok(self.task(&self.visit.coordinator.wait(stopping).await?, None))
            }
        }
    }

    async fn subscribe_to_task(&self, _: &ServiceParams, request: a2a::SubscribeToTaskRequest) -> Answered<Events> {
        let goal = self.run(&request.id).await?;
        if goal.status.has_ended() {
            Err(A2AError::unsupported_operation("The task has ended."))
        } else {
            Ok(self.events(goal))
        }
    }

    async fn create_push_config(
        &self,
        _: &ServiceParams,
        _: a2a::TaskPushNotificationConfig,
    ) -> Answered<a2a::TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_push_config(
        &self,
        _: &ServiceParams,
        _: a2a::GetTaskPushNotificationConfigRequest,
    ) -> Answered<a2a::TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn list_push_configs(
        &self,
        _: &ServiceParams,
        _: a2a::ListTaskPushNotificationConfigsRequest,
    ) -> Answered<a2a::ListTaskPushNotificationConfigsResponse> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn delete_push_config(
        &self,
        _: &ServiceParams,
        _: a2a::DeleteTaskPushNotificationConfigRequest,
    ) -> Answered<()> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_extended_agent_card(
        &self,
        _: &ServiceParams,
        _: a2a::GetExtendedAgentCardRequest,
    ) -> Answered<a2a::AgentCard> {
        Err(A2AError::unsupported_operation("There is no extended card."))
    }
}
