//! When a node's attempts and waits began and ended. Only views read this.

use muster_proto::{AttemptFailed, Claimed, FailureKind, RequestKind};

use crate::text::excerpt;

/// A turn can be tried for days while its model is down.
const MOST_ATTEMPTS_KEPT: usize = 100;
const MESSAGE_BYTES: usize = 300;

#[derive(Clone, Debug, Default)]
pub struct AttemptTimes {
    pub number: u32,
    pub queued_ms: u64,
    /// When it was claimed, and by which worker. A quick call that is safe to repeat never is.
    pub claim: Option<(u64, String)>,
    pub ended_ms: Option<u64>,
    /// With the start of its message.
    pub failure: Option<Box<(FailureKind, String)>>,
}

/// A wait for a person.
#[derive(Clone, Debug)]
pub struct WaitTimes {
    pub request: u32,
    pub kind: RequestKind,
    pub started_ms: u64,
    pub ended_ms: Option<u64>,
}

/// The newest attempts at a node, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct History(pub(crate) Vec<AttemptTimes>);

impl History {
    pub(super) fn queue(&mut self, number: u32, at_ms: u64) {
        self.end(at_ms);
        if self.0.len() == MOST_ATTEMPTS_KEPT {
            self.0.remove(0);
        }
        // Most nodes have one attempt, and a list would make room for four.
        self.0.reserve_exact(1);
        self.0.push(AttemptTimes { number, queued_ms: at_ms, ..AttemptTimes::default() });
    }

    pub(super) fn claim(&mut self, claimed: &Claimed, at_ms: u64) {
        if let Some((attempt, holder)) = self.0.last_mut().zip(claimed.holder.as_ref()) {
            attempt.claim = Some((at_ms, holder.worker.clone()));
        }
    }

    pub(super) fn fail(&mut self, failed: &AttemptFailed) {
        if let Some(attempt) = self.0.last_mut() {
            attempt.failure = Some(Box::new((failed.kind(), excerpt(&failed.message, MESSAGE_BYTES))));
        }
    }

    pub(super) fn end(&mut self, at_ms: u64) {
        if let Some(attempt) = self.0.last_mut() {
            attempt.ended_ms.get_or_insert(at_ms);
        }
    }
}
