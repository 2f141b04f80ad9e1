//! Whether an event can follow those before it. A journal may come from an import, so nothing is taken on trust.

use muster_proto::limits::MAX_DEPTH;
use muster_proto::{NodeKind, Opened, Purpose, Role, event::Kind};

use super::{Goal, Node, NodeId, Phase, ROOT};

impl Goal {
    pub(super) fn fits(&self, event: &Kind) -> bool {
        let open = |id: NodeId| self.nodes.get(id as usize).filter(|node| node.outcome.is_none());
        let of_kind = |id, kind| open(id).filter(|node| node.kind == kind);
        let at_rest = |node: &Node| node.started_ms.is_some() && node.open_children == 0 && node.request.is_none();
        let attempt = |node: &Node| node.tries.as_ref().map_or(0, |tries| tries.latest.attempt);
        match event {
            Kind::Accepted(_) => self.events == 0,
            Kind::Opened(opened) => self.has_place_for(opened),
            Kind::Started(started) => {
                open(started.node).is_some_and(|node| node.blockers == 0 && node.started_ms.is_none())
            }
            Kind::Scheduled(scheduled) => open(scheduled.node).is_some_and(|node| {
                let has_attempts = matches!(node.kind, NodeKind::Turn | NodeKind::Call | NodeKind::Notice);
                has_attempts && at_rest(node) && node.phase() == Phase::Idle && scheduled.attempt == attempt(node) + 1
            }),
            Kind::Claimed(claimed) => {
                open(claimed.node).is_some_and(|node| node.phase() == Phase::Queued && claimed.attempt == attempt(node))
            }
            Kind::AttemptFailed(failed) => open(failed.node).is_some_and(|node| node.phase() != Phase::Idle),
            Kind::Decided(decided) => {
                of_kind(decided.node, NodeKind::Turn).is_some_and(|node| node.phase() == Phase::Running)
            }
            Kind::Held(held) => of_kind(held.node, NodeKind::Call).is_some(),
            Kind::Suspended(suspended) => {
                of_kind(suspended.node, NodeKind::Call).is_some_and(|node| node.open_children == 0)
            }
            Kind::Changed(changed) => of_kind(changed.node, NodeKind::Call).is_some(),
            Kind::Finished(finished) => open(finished.node).is_some_and(|node| node.open_children == 0),
            Kind::Asked(asked) => {
                of_kind(asked.node, NodeKind::Call).is_some_and(at_rest) && asked.request == self.requests_made + 1
            }
            Kind::Answered(answered) => {
                self.open_requests.get(&answered.request).is_some_and(|asked| asked.node == answered.node)
            }
            Kind::Noted(noted) => of_kind(noted.node, NodeKind::Agent).is_some(),
            Kind::Narrowed(narrowed) => of_kind(narrowed.node, NodeKind::Agent).is_some_and(at_rest),
            Kind::Summarising(summarising) => of_kind(summarising.node, NodeKind::Agent).is_some_and(at_rest),
            Kind::Compacted(compacted) => of_kind(compacted.node, NodeKind::Agent).is_some_and(|node| {
                let history = &self.agent(compacted.node).conversation.history;
                let kept = history.get(compacted.kept_from as usize..).filter(|_| compacted.kept_from > 0);
                at_rest(node) && kept.is_some_and(|kept| kept.first().is_none_or(|first| first.role() != Role::Tool))
            }),
            Kind::Reserved(reserved) => of_kind(reserved.node, NodeKind::Agent).is_some(),
            Kind::Released(released) => of_kind(released.node, NodeKind::Agent).is_some(),
            Kind::Halted(halted) => {
                of_kind(halted.node, NodeKind::Agent).is_some() && self.halt_over(halted.node).is_none()
            }
            Kind::Paused(paused) => {
                open(ROOT).is_some() && self.paused.as_ref().is_none_or(|before| before.reason != paused.reason)
            }
            Kind::Ended(_) => !self.nodes.is_empty() && self.ended.is_none(),
            Kind::Messaged(_) => open(ROOT).is_some() || self.ended.is_some(),
            Kind::Restored(_) | Kind::Forked(_) => open(ROOT).is_some(),
        }
    }

    fn has_place_for(&self, opened: &Opened) -> bool {
        let (kind, is_work) = (opened.kind(), opened.purpose() == Purpose::Work);
        let placed = match opened.parent {
            None if opened.node == ROOT => kind == NodeKind::Agent && self.events == 1 && !opened.planned,
            None => kind == NodeKind::Notice && !opened.planned,
            Some(id) => self.nodes.get(id as usize).is_some_and(|parent| {
                let is_under_way = parent.started_ms.is_some() && parent.outcome.is_none();
                let may_hold = match (parent.kind, kind) {
                    (NodeKind::Agent, NodeKind::Turn) => self.model_agent(id).is_some() && !opened.planned,
                    (NodeKind::Agent, NodeKind::Each | NodeKind::Call | NodeKind::Agent) => true,
                    (NodeKind::Each, NodeKind::Call | NodeKind::Agent) | (NodeKind::Call, NodeKind::Agent) => true,
                    (NodeKind::Call, NodeKind::Call) => !is_work,
                    _ => false,
                };
                // An agent one level too deep is opened, and fails at once.
                let has_room = self.lineage(id).count() <= MAX_DEPTH as usize + 1;
                is_under_way && !parent.is_check() && parent.phase() == Phase::Idle && may_hold && has_room
            }),
        };
        let known = kind != NodeKind::Agent || self.pinned.agents.contains_key(&opened.name);
        placed && known && opened.node as usize == self.nodes.len() && (opened.planned || opened.after.is_empty())
    }
}
