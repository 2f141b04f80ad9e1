//! Webhook deliveries. Each is a node of its own, so it is retried durably, also after the goal has ended.

use muster_proto::{NodeKind, Opened, Scheduled, api};
use serde_json::{Value, json};

use super::{Stepper, error};
use crate::state::{NodeId, Phase};

impl Stepper<'_> {
    pub(super) fn announce_request(&mut self, request: u32) {
        if self.current.webhook {
            let request = self.goal.open_requests.get(&request).map(|asked| self.goal.request_view(asked));
            self.announce("request.opened", json!({"goal": self.goal.id, "request": request}));
        }
    }

    pub(super) fn announce_ending(&mut self) {
        if self.current.webhook {
            let goal = self.goal.summary(self.now_ms);
            let data = json!({
                "goal": goal.id, "run": goal.run, "agent": goal.agent, "status": goal.status,
                "stop_reason": goal.stop_reason, "detail": goal.detail, "usage": goal.usage,
            });
            self.announce("goal.ended", data);
        }
    }

    fn announce(&mut self, kind: &str, data: Value) {
        let input = json!({"type": kind, "timestamp": api::timestamp(self.now_ms), "data": data}).to_string();
        self.open(Opened { kind: NodeKind::Notice.into(), name: kind.to_owned(), input, ..Opened::default() });
    }

    pub(super) fn advance_notice(&mut self, id: NodeId) {
        if self.goal.node(id).phase() != Phase::Idle || self.awaits_retry(id) {
            return;
        }
        if self.current.webhook {
            self.run_here(Scheduled { node: id, key_node: id, ..Scheduled::default() });
        } else {
            self.finish(id, error("The project has no webhook any more."));
        }
    }
}
