//! What lists of goals and of requests need from a goal.

use muster_proto::api::{self, timestamp};

use super::{TITLE_BYTES, usage};
use crate::state::{Goal, ROOT};
use crate::text::excerpt;

/// A page of requests ends once their texts come to this much.
const PAGE_BYTES: usize = 1 << 20;

impl Goal {
    /// The start of its input.
    pub fn title(&self) -> String {
        excerpt(&self.node(ROOT).input, TITLE_BYTES)
    }

    pub fn usage(&self) -> api::Usage {
        let meter = &self.agent(ROOT).meter;
        usage(&meter.spent, meter.turns)
    }

    pub fn open_request_count(&self) -> u32 {
        self.open_requests.len() as u32
    }

    /// Up to `most` open requests whose numbers are above `after`. If more follow, also the number to go on after.
    pub fn requests_after(&self, after: u32, most: usize) -> (Vec<api::OpenRequest>, Option<u32>) {
        let goal = api::GoalLabel { id: self.id.clone(), title: self.title(), agent: self.accepted.agent.clone() };
        let (mut page, mut bytes, mut last) = (Vec::new(), 0, after);
        for (&number, asked) in self.open_requests.range(after.saturating_add(1)..) {
            if page.len() >= most || bytes > PAGE_BYTES {
                return (page, Some(last));
            }
            let call = self.node(asked.node);
            let asked_at = timestamp(call.waits.last().map_or(self.updated_ms, |wait| wait.started_ms));
            page.push(api::OpenRequest { goal: goal.clone(), asked_at, request: self.request_view(asked) });
            (bytes, last) = (bytes + call.input.len() + asked.text.len(), number);
        }
        (page, None)
    }
}
