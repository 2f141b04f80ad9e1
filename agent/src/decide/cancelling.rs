//! Stops the jobs of a halted agent. It is the one call that is made under a halt, and it holds the halt up only briefly.

use muster_proto::{Purpose, Suspended, event::Kind};

use super::{CANCEL, Stepper, error};
use crate::state::{NodeId, Phase};

const PATIENCE_MS: u64 = 10_000;

impl Stepper<'_> {
    /// False if the call has no job that can still be stopped.
    pub(super) fn cancel_job(&mut self, id: NodeId) -> bool {
        let call = self.goal.node(id);
        let Some(job) = call.job.as_deref().filter(|job| job.cancellable) else { return false };
        let (tool, arguments) = match self.poll_of(id).and_then(|poll| Some((poll.cancel.clone()?, &poll.arguments))) {
            Some((tool, arguments)) => (tool, arguments.render(&mut self.job_scope(id))),
            None => (call.name.clone(), Ok(String::new())),
        };
        let Ok(arguments) = arguments else { return false };
        // This closes the job's question, and records that it is cancelled only once.
        self.emit(Kind::Suspended(Suspended { node: id, state: job.state.clone(), ..Suspended::default() }));
        self.open_check(id, Purpose::Job, CANCEL, &tool, arguments);
        true
    }

    pub(super) fn advance_cancellation(&mut self, id: NodeId) {
        if self.goal.node(id).phase() == Phase::Idle && !self.awaits_retry(id) {
            self.advance_call(id);
        }
    }

    /// Gives up the cancellation beneath a call if its time is over.
    pub(super) fn limit_cancellation(&mut self, call: NodeId) {
        let Some(id) = self.cancellation_of(call).filter(|&id| self.goal.node(id).outcome.is_none()) else { return };
        let from_now_ms = self.now_ms.saturating_add(PATIENCE_MS);
        let by_ms = *self.goal.nodes[id as usize].cancel_by_ms.get_or_insert(from_now_ms);
        if self.now_ms < by_ms {
            return self.goal.set_timer(call, Some(by_ms));
        }
        self.withdraw(id);
        self.finish(id, error("No answer came in time."));
    }

    pub(super) fn has_cancelled_job(&self, call: NodeId) -> bool {
        self.cancellation_of(call).is_some_and(|id| self.goal.node(id).succeeded())
    }

    pub(super) fn is_cancelling_jobs(&self) -> bool {
        self.goal.open_nodes().any(|id| self.goal.node(id).is_cancellation())
    }

    fn cancellation_of(&self, call: NodeId) -> Option<NodeId> {
        self.goal.node(call).children.last().copied().filter(|&last| self.goal.node(last).is_cancellation())
    }
}
