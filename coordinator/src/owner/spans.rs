//! The spans of agents. They outlive processes, so their ids follow from the journal and no span is held open.

use muster_agent::{Goal, NodeId};
use muster_proto::{Entry, StopReason, event::Kind, name_of};
use muster_telemetry::{AgentSpan, SpanRef};

use super::{Action, Owner};

/// The span of an agent in the goal's current run.
pub(super) fn agent_span(goal: &Goal, agent: NodeId) -> Option<SpanRef> {
    let trace = u128::from_str_radix(&goal.trace().id, 16).ok()?;
    let nonce = u128::from_str_radix(goal.nonce(), 16).ok()?;
    // Multiplying by an odd number keeps distinct places distinct, and spreads them out.
    let place = (u64::from(goal.run()) << 32 | u64::from(agent)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Some(SpanRef { trace, span: (place ^ nonce as u64).max(1) })
}

impl Owner {
    /// Emits the spans of the agents that `entry` ends, once it is stored.
    pub(super) fn trace(&mut self, entry: &Entry) {
        let (true, Ok(goal)) = (muster_telemetry::is_tracing(), &self.goal) else { return };
        let run_ends = entry.events.iter().any(|event| matches!(event.kind, Some(Kind::Ended(_))));
        let finished = entry.events.iter().filter_map(|event| match &event.kind {
            Some(Kind::Finished(finished)) if finished.node != 0 && (run_ends || !goal.has_ended()) => {
                Some(finished.node)
            }
            _ => None,
        });
        let cut_short = run_ends.then(|| goal.open_sub_agents().chain([0])).into_iter().flatten();
        let (mut emits, end_ms) = (Vec::new(), entry.at_ms);
        for agent in finished.chain(cut_short) {
            let Some((run, id)) = goal.agent_run(agent).zip(agent_span(goal, agent)) else { continue };
            let parent = run.parent.and_then(|parent| agent_span(goal, parent)).map(|parent| parent.span);
            let parent = parent.or_else(|| u64::from_str_radix(&goal.trace().parent_span, 16).ok());
            let failure = run.reason.filter(|&reason| reason != StopReason::Completed).map(name_of);
            let (goal, name) = (self.id.clone(), run.name.to_owned());
            let (start_ms, input_tokens, output_tokens) = (run.started_ms, run.input_tokens, run.output_tokens);
            emits.push(Action::Run(Box::new(move || {
                let (goal, agent, failure) = (&goal, &name, failure.as_deref());
                muster_telemetry::emit(AgentSpan {
                    id,
                    parent,
                    goal,
                    agent,
                    start_ms,
                    end_ms,
                    input_tokens,
                    output_tokens,
                    failure,
                });
            })));
        }
        emits.into_iter().for_each(|emit| self.after_storing(emit));
    }
}
