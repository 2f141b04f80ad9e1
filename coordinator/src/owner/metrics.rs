//! What each stretch of a goal's time adds to the metrics.

use muster_agent::tools::family_of;
use muster_proto::{NodeKind, name_of};
use muster_telemetry::Metrics;
use muster_workers::Executor;

use super::spans::model_of;
use super::timeline::{Spent, Stretch};

/// Only what is in the goal's definitions is ever attempted, so no label holds a name that a model invented.
pub(super) fn count(metrics: &Metrics, executor: &dyn Executor, stretch: &Stretch<'_>) {
    let &Stretch { node, start_ms, clock, .. } = stretch;
    let (ms, failure) = (clock.now_ms - start_ms, node.last_failure.as_deref());
    match stretch.spent {
        Spent::Accepting => metrics.goal_accepted(&node.name),
        Spent::Queued(attempt) => metrics.task_left_queue(&attempt.pool, ms),
        Spent::Trying { attempt, decision, charged } if node.kind == NodeKind::Turn => {
            let (provider, model) = model_of(executor, node, &attempt.model);
            metrics.model_called(provider, model, failure, ms);
            let reported = decision.and_then(|decision| decision.tokens).unwrap_or_default();
            let tokens = [
                ("input", charged.input_tokens),
                ("output", charged.output_tokens),
                ("cache_read", reported.cache_read),
                ("cache_write", reported.cache_write),
                ("reasoning", reported.reasoning),
            ];
            metrics.charged(model, tokens, charged.cost_nano_usd);
        }
        Spent::Trying { .. } => metrics.tool_called(family_of(&node.name), failure, ms),
        Spent::Asking { kind, is_closed: true, .. } => metrics.request_closed(&name_of(kind), ms),
        Spent::Whole { reason, .. } if node.parent.is_none() => {
            metrics.run_ended(&node.name, &name_of(reason), clock.now_ms - clock.run_started_ms)
        }
        Spent::Asking { .. } | Spent::Suspended(_) | Spent::Whole { .. } => {}
    }
}
