//! An MCP server whose tools are agents. A task's id, and the state of a call that needs input, are the goal's id.

mod call;
mod elicitation;

use std::sync::Arc;

use axum::http::request::Parts;
use muster_proto::api::{self, Status};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, GetTaskParams, GetTaskResult, Implementation,
    InputResponses, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Visit, hindrance};
use crate::protocol::{Fault, FaultKind};

const POLL_INTERVAL_MS: u64 = 500;

pub(crate) struct Server;
pub(crate) type Service = StreamableHttpService<Server, LocalSessionManager>;

/// Each request must come with a [`Visit`] among its extensions.
pub(crate) fn service() -> Service {
    // A page that rebinds a name to this address has no token.
    StreamableHttpService::new(
        || Ok(Server),
        Arc::default(),
        StreamableHttpServerConfig::default().disable_allowed_hosts(),
    )
}

impl From<Fault> for ErrorData {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::Internal | FaultKind::Unavailable | FaultKind::Overloaded => {
                Self::internal_error(fault.detail, None)
            }
            _ => Self::invalid_params(fault.detail, None),
        }
    }
}

fn visit(context: &RequestContext<RoleServer>) -> Result<&Visit, ErrorData> {
    let visit = context.extensions.get::<Parts>().and_then(|request| request.extensions.get());
    visit.ok_or_else(|| ErrorData::internal_error("The request has no caller.", None))
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|fault| ErrorData::internal_error(fault.to_string(), None))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tasks().build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new("muster", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let properties = json!({
            "input": {"type": "string", "description": "What you want done, in plain words"},
            "goal": {"type": "string", "description": "Only to go on with an earlier call: its goal's id. `input` then answers its question or follows up, and \"\" only waits"},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["input"]});
        let tool = |(name, about)| typed(json!({"name": name, "description": about, "inputSchema": schema}));
        Ok(ListToolsResult::with_all_items(visit(&context)?.agents().map(tool).collect::<Result<_, _>>()?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Box::pin(visit(&context)?.call(request, &context)).await
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let visit = visit(&context)?;
        let goal = visit.goal(&request.task_id, None).await?;
        let mut task = task(&goal, "complete");
        match (goal.status, visit.asked(&goal)) {
            (_, Some(asked)) => {
                (task["status"], task["inputRequests"]) = ("input_required".into(), elicitation::input_requests(asked))
            }
            (Status::Running | Status::Waiting, None) => {}
            (Status::Cancelled, _) => task["status"] = "cancelled".into(),
            _ => (task["status"], task["result"]) = ("completed".into(), result(&goal)),
        }
        typed(task)
    }

    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let visit = visit(&context)?;
        Ok(visit.take_replies(visit.goal(&request.task_id, None).await?, &request.input_responses).await.map(drop)?)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let visit = visit(&context)?;
        Ok(visit.coordinator.cancel(&visit.goal(&request.task_id, None).await?.id, &visit.caller).await.map(drop)?)
    }
}

impl Visit {
    /// A reply to what is no longer open is passed over.
    async fn take_replies(&self, mut goal: api::Goal, replies: &InputResponses) -> Result<api::Goal, Fault> {
        for request in goal.requests.clone() {
            if let Some(answer) = replies.get(&request.id).and_then(|reply| elicitation::answer(&request, reply)) {
                goal = self.coordinator.answer(&goal.id, &request.id, answer, &self.caller).await?;
            }
        }
        Ok(goal)
    }
}

fn task(goal: &api::Goal, result_type: &str) -> Value {
    json!({
        "resultType": result_type, "taskId": goal.id, "status": "working", "statusMessage": hindrance(goal),
        "createdAt": goal.created_at, "lastUpdatedAt": goal.updated_at, "ttlMs": null, "pollIntervalMs": POLL_INTERVAL_MS,
    })
}

fn result(goal: &api::Goal) -> Value {
    let mut text = hindrance(goal).or_else(|| goal.output.clone()).unwrap_or_default();
    if !goal.status.has_ended() {
        text += &format!(
            "\n\nIt goes on once that is settled. To answer a question or to wait, call again with `goal` set to \"{}\".",
            goal.id
        );
    }
    json!({
        "resultType": "complete",
        "content": [{"type": "text", "text": text}],
        "structuredContent": {"goal": goal.id, "status": goal.status, "output": text},
        "isError": goal.status.has_ended() && goal.status != Status::Completed,
    })
}
