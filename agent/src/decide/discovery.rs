//! A goal that could call tools that are not known yet first asks a worker for them. That is a task like any other,
//! so it waits in its pool's queue, where it counts as backlog.

use muster_proto::{Outcome, Purpose, StopReason};

use super::{Stepper, error};
use crate::state::{NodeId, ROOT};
use crate::tools::Offer;

impl Stepper<'_> {
    /// False if the first agent has all its tools, and can go on.
    pub(super) fn discover_tools(&mut self) -> bool {
        let needed = self.goal.pinned.offers_needed(&self.goal.node(ROOT).name);
        if needed.is_empty() {
            return false;
        }
        let mut asked = self.goal.node(ROOT).children.iter().map(|&id| self.goal.node(id));
        match asked.find(|call| !call.succeeded() && call.ended_ms >= Some(self.goal.run_started_ms)) {
            Some(call) => self
                .finish_agent(ROOT, error(format!("The tools of `{}` cannot be listed: {}", call.name, call.text()))),
            None => {
                needed.iter().for_each(|name| self.open_check(ROOT, Purpose::Discovery, "tools", name, String::new()))
            }
        }
        true
    }

    pub(super) fn finish_discovery(&mut self, id: NodeId, outcome: Outcome) {
        let read = (outcome.reason() == StopReason::Completed).then(|| Offer::read(outcome.text.as_bytes()));
        self.finish(id, read.and_then(Result::err).map_or(outcome, error));
    }
}
