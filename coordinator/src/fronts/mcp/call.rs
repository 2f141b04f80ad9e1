//! One `tools/call`: it starts or takes up a goal, and follows it for as long as the client's abilities need.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use muster_proto::RequestKind;
use muster_proto::api::{self, NewGoal, NewMessage, Status};
use muster_telemetry::SpanRef;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ProgressNotificationParam, ProtocolVersion};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{elicitation, result, task, typed};
use crate::fronts::{Progress, Visit, answer_to};
use crate::protocol::{Fault, FaultKind};

type Context = RequestContext<RoleServer>;

/// A goal that takes longer becomes a task, for a client that knows tasks.
const QUICK: Duration = Duration::from_secs(1);
/// Clients give up on a call that is silent for long.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    input: Value,
    goal: Option<String>,
}

impl Visit {
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.agents().any(|(name, _)| name == request.name) {
            return Err(ErrorData::invalid_params("There is no such tool, or you may not call it.", None));
        }
        let was_dismissed = request.input_responses.iter().flatten().any(|(_, reply)| reply["action"] == "cancel");
        let mut goal = match self.begin(request, context).await {
            Ok(goal) => goal,
            // As a result, so that the calling model can read it.
            Err(fault) => {
                return typed(json!({"content": [{"type": "text", "text": fault.detail}], "isError": true}))
                    .map(CallToolResponse::Complete);
            }
        };
        let abilities = context.client_capabilities().unwrap_or_default();
        let is_stateless = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let patience = if is_stateless && abilities.supports_tasks() { QUICK } else { Duration::MAX };
        loop {
            let id = goal.id.clone();
            let Some(followed) =
                context.ct.run_until_cancelled(timeout(patience, self.follow(&mut goal, context))).await
            else {
                // A coordinator that stops drops its connections too, which is not the caller's doing.
                if self.coordinator.is_ready() {
                    self.coordinator.cancel(&id, &self.caller).await?;
                }
                return Err(ErrorData::internal_error("The call was cancelled.", None));
            };
            followed.unwrap_or(Ok(()))?;
            match self.asked(&goal).filter(|_| abilities.elicitation.is_some() && !was_dismissed) {
                _ if patience == QUICK && !goal.status.has_ended() => {
                    return typed(task(&goal, "task")).map(CallToolResponse::Task);
                }
                Some(asked) if is_stateless => {
                    let needed = json!({"resultType": "input_required", "inputRequests": elicitation::input_requests(asked), "requestState": id});
                    return typed(needed).map(CallToolResponse::InputRequired);
                }
                Some(asked)
                    if let Ok(reply) = context.peer.create_elicitation(typed(elicitation::form(asked))?).await
                        && let Some(answer) = elicitation::answer(asked, &json!(reply)) =>
                {
                    goal = self.coordinator.answer(&id, &asked.id, answer, &self.caller).await?;
                }
                _ => return typed(result(&goal)).map(CallToolResponse::Complete),
            }
        }
    }

    async fn begin(&self, request: CallToolRequestParams, context: &Context) -> Result<api::Goal, Fault> {
        let (coordinator, caller, agent) = (&self.coordinator, &*self.caller, Some(&*request.name));
        if let Some(id) = &request.request_state {
            return self
                .take_replies(self.goal(id, agent).await?, &request.input_responses.clone().unwrap_or_default())
                .await;
        }
        let Arguments { input, goal } = serde_json::from_value(request.arguments.clone().unwrap_or_default().into())
            .map_err(|fault| FaultKind::Invalid.because(format!("The arguments do not fit: {fault}.")))?;
        let Some(id) = goal.filter(|id| !id.is_empty()) else {
            let parent = context.meta.get("traceparent").and_then(|value| SpanRef::parse(value.as_str()?));
            return coordinator
                .submit(NewGoal { input, agent: agent.map(str::to_owned), ..NewGoal::default() }, caller, parent)
                .await;
        };
        let goal = self.goal(&id, agent).await?;
        match goal.requests.iter().find(|request| request.kind == RequestKind::Question) {
            _ if input == "" => Ok(goal),
            Some(question) => coordinator.answer(&id, &question.id, answer_to(question, input), caller).await,
            None => coordinator.send(&id, NewMessage { input: Some(input), ..NewMessage::default() }, caller).await,
        }
    }

    /// Keeps `goal` up to date until it is no longer running.
    async fn follow(&self, goal: &mut api::Goal, context: &Context) -> Result<(), Fault> {
        let (mut changes, mut step) = (pin!(self.progress(goal.clone())), 0.0_f64);
        while goal.status == Status::Running {
            let doing = match timeout(LONGEST_SILENCE, changes.try_next()).await {
                Ok(change) => {
                    let Some(Progress { goal: now, doing }) = change? else { break };
                    *goal = now;
                    doing.or_else(|| (step == 0.0).then(|| format!("Working on the goal {}", goal.id)))
                }
                Err(_) => Some("Still working".to_owned()),
            };
            if let Some((token, doing)) = context.meta.get_progress_token().zip(doing) {
                step = (step + 1.0).max(goal.last_event as f64);
                let _ =
                    context.peer.notify_progress(ProgressNotificationParam::new(token, step).with_message(doing)).await;
            }
        }
        Ok(())
    }
}
