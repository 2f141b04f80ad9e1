//! Timers, and the meters of the agents above a node.

use crate::state::{Goal, Meter, NodeId};

impl Goal {
    pub(crate) fn set_timer(&mut self, id: NodeId, at_ms: Option<u64>) {
        if let Some(before) = std::mem::replace(&mut self.node_mut(id).timer, at_ms) {
            self.timers.remove(&(before, id));
        }
        self.timers.extend(at_ms.map(|at| (at, id)));
    }

    pub(super) fn set_busy(&mut self, id: NodeId, busy: bool) {
        if std::mem::replace(&mut self.node_mut(id).busy, busy) != busy {
            self.each_agent(id, |goal, agent| {
                let meter = &mut goal.agent_mut(agent).meter;
                meter.busy = if busy { meter.busy + 1 } else { meter.busy - 1 };
                goal.sync_clock(agent);
            });
        }
    }

    pub(super) fn sync_clock(&mut self, agent: NodeId) {
        let (now_ms, ended) = (self.updated_ms, self.ended.is_some());
        let meter = &mut self.agent_mut(agent).meter;
        meter.run_clock(meter.busy > 0 && !ended, now_ms);
        let deadline = meter.deadline();
        self.set_timer(agent, deadline);
    }

    pub(super) fn sync_clocks(&mut self) {
        for agent in self.open_nodes().filter(|&id| self.node(id).agent.is_some()).collect::<Vec<_>>() {
            self.sync_clock(agent);
        }
    }

    pub(super) fn each_meter(&mut self, id: NodeId, change: impl Fn(&mut Meter)) {
        self.each_agent(id, |goal, agent| change(&mut goal.agent_mut(agent).meter));
    }

    pub(in crate::state) fn each_agent(&mut self, id: NodeId, visit: impl Fn(&mut Self, NodeId)) {
        let mut next = self.lineage(id).next();
        while let Some(agent) = next {
            visit(self, agent);
            next = self.lineage(agent).nth(1);
        }
    }
}
