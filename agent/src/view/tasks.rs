//! A goal's tree, as the API shows it.

use muster_proto::api::{self, Action, TaskDecision, TaskState, timestamp};
use muster_proto::{DeciderKind, NodeKind, Purpose, StopReason};

use super::{unless_empty, usage};
use crate::state::{AttemptTimes, Goal, Node, NodeId, Phase, Wait, WaitTimes};
use crate::text::excerpt;
use crate::tools;

const EXCERPT_BYTES: usize = 300;

impl Goal {
    pub fn tasks(&self) -> Vec<api::Task> {
        self.tasks_after(0)
    }

    /// The tasks that may have changed since this event.
    pub fn tasks_after(&self, event: u64) -> Vec<api::Task> {
        // The state of a task between attempts also depends on the rest of the goal, and on what is not stored.
        let is_between = |node: &Node| {
            node.started_ms.is_some() && node.outcome.is_none() && node.phase() == Phase::Idle && node.request.is_none()
        };
        let changed = (0..).zip(&self.nodes).filter(|(_, node)| node.changed_at_event > event || is_between(node));
        changed.map(|(id, node)| self.task(id, node)).collect()
    }

    /// The whole input of a task.
    pub fn input_of(&self, task: NodeId) -> Option<&str> {
        self.nodes.get(task as usize).map(|node| node.input.as_str())
    }

    /// A task's newest attempts, oldest first.
    pub fn attempt_times(&self, task: NodeId) -> &[AttemptTimes] {
        self.nodes.get(task as usize).and_then(|node| node.tries.as_ref()).map_or(&[], |tries| &tries.history.0)
    }

    /// A task's waits for people, oldest first.
    pub fn wait_times(&self, task: NodeId) -> &[WaitTimes] {
        self.nodes.get(task as usize).map_or(&[], |node| &node.waits)
    }

    /// The whole result of a task that has finished.
    pub fn result(&self, task: NodeId) -> Option<&str> {
        self.nodes.get(task as usize).filter(|node| node.outcome.is_some()).map(Node::text)
    }

    fn task(&self, id: NodeId, node: &Node) -> api::Task {
        let tries = node.tries.as_deref();
        let holder =
            tries.and_then(|tries| tries.permit.as_ref()?.holder.as_ref()).map(|holder| holder.worker.as_str());
        let state = if self.waits.contains_key(&id) { TaskState::Blocked } else { self.state_of(node) };
        let note = match state {
            TaskState::Retrying => tries.and_then(|tries| tries.failure.as_ref()).map(|failed| {
                format!(
                    "{} The next attempt is at {}.",
                    excerpt(&failed.message, EXCERPT_BYTES),
                    timestamp(failed.retry_at_ms)
                )
            }),
            TaskState::Blocked => match (&self.paused, self.waits.get(&id)) {
                (Some(paused), _) => Some(paused.detail.clone()),
                (_, Some(Wait::Outage(note))) => Some(note.clone()),
                (_, Some(Wait::Quotas(quotas))) => {
                    let keys: Vec<_> = quotas.iter().map(|quota| format!("`{}`", quota.key)).collect();
                    Some(format!("It waits for its turn under {}.", keys.join(" and ")))
                }
                _ => (node.kind == NodeKind::Turn).then(|| "Other turns hold the budget that it needs.".to_owned()),
            },
            TaskState::Running => node.job.as_ref().and_then(|job| match self.wait_of(id) {
                Some(tools::Wait::Sleep { .. }) => Some(format!("It sleeps until {}.", timestamp(job.until_ms?))),
                Some(_) => Some(format!("It waits for its job: {}", excerpt(&job.state, EXCERPT_BYTES))),
                None => Some("It waits for its job.".to_owned()),
            }),
            _ => None,
        };
        let is_provider_id = node.kind == NodeKind::Call && node.is_work() && self.model_agent(node.owner).is_some();
        let recorded = node.decisions.iter().map(|verdict| TaskDecision {
            action: verdict.action,
            by: verdict.by.kind(),
            name: verdict.by.name.clone(),
            reason: unless_empty(&verdict.reason).map(str::to_owned),
            at: timestamp(verdict.at_ms),
        });
        api::Task {
            id,
            parent: node.parent,
            kind: node.kind,
            purpose: node.purpose,
            name: excerpt(
                tries.and_then(|tries| unless_empty(&tries.latest.model)).unwrap_or(&node.name),
                EXCERPT_BYTES,
            ),
            label: if is_provider_id { String::new() } else { excerpt(&node.label, EXCERPT_BYTES) },
            after: node.after.clone(),
            state,
            note,
            input: excerpt(&node.input, EXCERPT_BYTES),
            result: node.outcome.as_ref().map(|outcome| excerpt(&outcome.text, EXCERPT_BYTES)),
            stop_reason: node.outcome.as_ref().map(|outcome| outcome.reason()),
            untrusted: node.is_untrusted(),
            attempts: tries.map_or(0, |tries| tries.latest.attempt),
            pool: tries.and_then(|tries| unless_empty(&tries.latest.pool)).map(str::to_owned),
            worker: node
                .outcome
                .as_ref()
                .and_then(|outcome| unless_empty(&outcome.worker))
                .or(holder)
                .map(str::to_owned),
            usage: match &node.agent {
                Some(agent) => Some(usage(&agent.meter.spent, agent.meter.turns)),
                None => tries.filter(|_| node.kind == NodeKind::Turn).map(|tries| usage(&tries.charged, 1)),
            },
            decisions: self.chooser(node).into_iter().chain(recorded).collect(),
            started_at: node.started_ms.map(timestamp),
            ended_at: node.ended_ms.map(timestamp),
            history: self.history(id, node),
            waits: self.wait_times(id).iter().map(wait).collect(),
        }
    }

    fn history(&self, id: NodeId, node: &Node) -> Vec<api::TaskAttempt> {
        let attempt = |times: &AttemptTimes| api::TaskAttempt {
            number: times.number,
            worker: times.claim.as_ref().map(|(_, worker)| worker.clone()),
            queued_at: timestamp(times.queued_ms),
            started_at: times.claim.as_ref().map(|&(at_ms, _)| timestamp(at_ms)),
            ended_at: times.ended_ms.map(timestamp),
            failure: times.failure.as_ref().map(|failure| failure.0),
            error: times.failure.as_ref().map(|failure| failure.1.clone()),
        };
        let mut history: Vec<_> = self.attempt_times(id).iter().map(attempt).collect();
        // Only its result says who ran an attempt that was never claimed.
        if let Some(last) = history.last_mut().filter(|last| last.worker.is_none() && last.failure.is_none()) {
            last.worker = node.outcome.as_ref().and_then(|outcome| unless_empty(&outcome.worker)).map(str::to_owned);
        }
        history
    }

    fn state_of(&self, node: &Node) -> TaskState {
        let failure = node.tries.as_ref().and_then(|tries| tries.failure.as_ref());
        let will_retry = failure.is_some_and(|failed| failed.retry_at_ms > self.updated_ms)
            && (node.kind == NodeKind::Notice || !self.has_ended());
        match (&node.outcome, node.phase()) {
            (Some(outcome), _) if outcome.skipped => TaskState::Skipped,
            (Some(_), _) if node.succeeded() => TaskState::Done,
            (Some(outcome), _) if outcome.reason() == StopReason::Cancelled => TaskState::Cancelled,
            (Some(_), _) => TaskState::Failed,
            (None, Phase::Queued) => TaskState::Queued,
            (None, Phase::Running) => TaskState::Running,
            _ if node.started_ms.is_none() => TaskState::Planned,
            _ if node.request.is_some() => TaskState::Waiting,
            _ if node.job.is_some() && !self.has_ended() => TaskState::Running,
            _ if will_retry => TaskState::Retrying,
            _ if node.open_children == 0 || self.has_ended() => TaskState::Blocked,
            _ if node.agent.as_ref().is_some_and(|agent| agent.meter.busy == 0) && !self.open_requests.is_empty() => {
                TaskState::Waiting
            }
            _ => TaskState::Running,
        }
    }

    /// Who wanted the task done.
    fn chooser(&self, node: &Node) -> Option<TaskDecision> {
        let (by, name) = match (node.kind, node.parent, self.model_agent(node.owner)) {
            (NodeKind::Turn | NodeKind::Notice, ..) => return None,
            (_, None, _) => (DeciderKind::Person, &self.accepted.caller),
            _ if node.purpose != Purpose::Work => (DeciderKind::Rule, &node.label),
            (.., Some(agent)) => (DeciderKind::Model, &agent.model),
            (.., None) => (DeciderKind::Rule, &self.node(node.owner).name),
        };
        Some(TaskDecision {
            action: Action::Chosen,
            by,
            name: name.clone(),
            reason: None,
            at: timestamp(node.started_ms?),
        })
    }
}

fn wait(times: &WaitTimes) -> api::TaskWait {
    api::TaskWait {
        request: format!("r{}", times.request),
        kind: times.kind,
        started_at: timestamp(times.started_ms),
        ended_at: times.ended_ms.map(timestamp),
    }
}
