//! A goal's spans. Their ids and times follow from the journal, so none is held open, and none depends on the life
//! of the process that did the work.

use muster_agent::tools::family_of;
use muster_agent::{Attempt, AttemptKey, Goal, NodeId, builtins, text::excerpt};
use muster_proto::{Charge, Decision, Finish, NodeKind, Prompt, Purpose, Role, StopReason, name_of};
use muster_telemetry::{Span, SpanRef};
use muster_workers::Executor;

use super::content;
use super::timeline::{Node, Spent, Stretch};

const OPERATION: &str = "gen_ai.operation.name";
const ATTEMPT: &str = "muster.attempt";
const LONGEST_LABEL: usize = 128;

/// Which of a node's spans is meant.
#[derive(Clone, Copy)]
enum Part {
    Whole,
    Queued(u32),
    Attempt(u32),
    Request(u32),
    Job(u32),
}

/// SplitMix64's finaliser, which keeps distinct numbers distinct.
fn mix(mut number: u64) -> u64 {
    number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

fn span_of(goal: &Goal, run: u32, node: NodeId, part: Part) -> Option<SpanRef> {
    let trace = u128::from_str_radix(&goal.trace().id, 16).ok()?;
    let nonce = u128::from_str_radix(goal.nonce(), 16).ok()? as u64;
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let part = match part {
        Part::Whole => 0,
        Part::Queued(attempt) => pair(1, attempt),
        Part::Attempt(attempt) => pair(2, attempt),
        Part::Request(request) => pair(3, request),
        Part::Job(job) => pair(4, job),
    };
    Some(SpanRef { trace, span: mix(mix(nonce ^ pair(run, node)) ^ part).max(1), sampled: !goal.trace().unsampled })
}

pub(super) fn root_span(goal: &Goal) -> Option<SpanRef> {
    span_of(goal, goal.run(), 0, Part::Whole)
}

/// What a worker, and all that it calls, reports under: the call's span, or that of this attempt at a turn.
pub(super) fn task_span(goal: &Goal, attempt: Attempt<'_>) -> Option<SpanRef> {
    let AttemptKey { node, attempt: number } = attempt.key;
    match attempt.kind {
        NodeKind::Turn => span_of(goal, goal.run(), node, Part::Attempt(number)),
        NodeKind::Call => span_of(goal, goal.run(), node, Part::Whole),
        _ => root_span(goal),
    }
}

/// The provider and the provider's name for the model of a turn. An agent in code goes by its own name.
pub(super) fn model_of<'a>(executor: &'a dyn Executor, turn: &'a Node, model: &'a str) -> (&'static str, &'a str) {
    match model {
        "" => ("external", &turn.name),
        model => executor.provider_of(model).unwrap_or(("unknown", model)),
    }
}

/// `prompt` is what a turn sent, if content is captured.
pub(super) fn span(
    goal: &Goal,
    executor: &dyn Executor,
    stretch: &Stretch<'_>,
    prompt: Option<Prompt>,
) -> Option<Span> {
    let &Stretch { id, node, ref spent, start_ms, clock } = stretch;
    let is_turn = node.kind == NodeKind::Turn;
    let begin = |part, name: String| {
        let above = if is_turn || matches!(part, Part::Whole) { node.parent } else { Some(id) };
        let parent = match above {
            Some(above) => Some(span_of(goal, clock.run, above, Part::Whole)?.span),
            None => u64::from_str_radix(&goal.trace().parent_span, 16).ok(),
        };
        let (own, start_ms) = (span_of(goal, clock.run, id, part)?, start_ms.max(clock.run_started_ms));
        Some(Span::new(own, parent, goal.id(), name, start_ms, clock.now_ms).count("muster.task", id.into()))
    };
    let purpose = if node.purpose == Purpose::Work { String::new() } else { name_of(node.purpose) };
    Some(match *spent {
        Spent::Accepting => return None,
        Spent::Queued(attempt) => begin(Part::Queued(attempt.number), format!("queue {}", attempt.pool))?
            .text("muster.pool", &attempt.pool)
            .count(ATTEMPT, attempt.number.into()),
        Spent::Trying { attempt, decision, charged } if is_turn => {
            let (provider, model) = model_of(executor, node, &attempt.model);
            let span = begin(Part::Attempt(attempt.number), format!("chat {model}"))?.client().with(OPERATION, "chat");
            let span = span.with("gen_ai.provider.name", provider).text("gen_ai.request.model", model);
            let span = span.text("muster.purpose", &purpose).count(ATTEMPT, attempt.number.into());
            chat(with_cost(span, charged), decision, prompt).failed(node.last_failure.as_deref())
        }
        Spent::Trying { attempt, .. } => {
            let failure = node.last_failure.as_deref()?;
            let span = begin(Part::Attempt(attempt.number), "failed attempt".to_owned())?;
            span.count(ATTEMPT, attempt.number.into()).failed(Some(failure))
        }
        Spent::Asking { request, kind, verdict, .. } => {
            begin(Part::Request(request), format!("wait {}", name_of(kind)))?
                .text("muster.verdict", &verdict.map(name_of).unwrap_or_default())
        }
        Spent::Suspended(job) => begin(Part::Job(job), "wait job".to_owned())?,
        Spent::Whole { reason, output } => {
            let label = excerpt(&node.label, LONGEST_LABEL);
            let span = match node.kind {
                NodeKind::Agent => {
                    let is_workflow = goal.definitions().agents.get(&node.name)?.with_model().is_none();
                    let (operation, key) = match is_workflow {
                        true => ("invoke_workflow", "gen_ai.workflow.name"),
                        false => ("invoke_agent", "gen_ai.agent.name"),
                    };
                    let run_before = (node.parent.is_none() && clock.run > 1).then(|| clock.run - 1);
                    let span = begin(Part::Whole, format!("{operation} {}", node.name))?
                        .with(OPERATION, operation)
                        .text(key, &node.name)
                        .text("muster.label", &label)
                        .count("muster.run", clock.run.into())
                        .linked_to(run_before.and_then(|run| span_of(goal, run, id, Part::Whole)));
                    agent(span, node, output)
                }
                NodeKind::Call => {
                    // A model can invent any name.
                    let is_known = node.attempts > 0
                        || builtins::NAMES.contains(&node.name.as_str())
                        || goal.definitions().tools.contains_key(&node.name);
                    let name = if is_known { &node.name } else { "_OTHER" };
                    let span = begin(Part::Whole, format!("execute_tool {name}"))?
                        .with(OPERATION, "execute_tool")
                        .text("gen_ai.tool.name", name)
                        .text("gen_ai.tool.call.id", &label)
                        .text("muster.purpose", &purpose);
                    call(span, node, output, node.purpose != Purpose::Discovery && executor.is_mcp(family_of(name)))
                }
                NodeKind::Each => begin(Part::Whole, format!("for_each {label}"))?,
                NodeKind::Turn | NodeKind::Notice => return None,
            };
            let failure = match reason {
                StopReason::Completed => None,
                StopReason::Error if node.last_failure.is_some() => node.last_failure.clone(),
                reason => Some(name_of(reason)),
            };
            span.failed(failure.as_deref())
        }
    })
}

fn with_cost(span: Span, charged: Charge) -> Span {
    if charged.unpriced { span } else { span.with("muster.cost.usd", charged.cost_nano_usd as f64 / 1e9) }
}

fn with_tokens(span: Span, input: u64, output: u64) -> Span {
    span.count("gen_ai.usage.input_tokens", input).count("gen_ai.usage.output_tokens", output)
}

fn agent(span: Span, node: &Node, output: &str) -> Span {
    let span = with_tokens(with_cost(span, node.charged), node.charged.input_tokens, node.charged.output_tokens);
    if !muster_telemetry::captures_content() {
        return span;
    }
    span.with("gen_ai.input.messages", content::words(Role::User, &node.input))
        .with("gen_ai.output.messages", content::words(Role::Assistant, output))
}

fn call(span: Span, node: &Node, output: &str, is_mcp: bool) -> Span {
    let span = span.count("muster.attempts", node.attempts.into());
    let span = if is_mcp { span.with("mcp.method.name", "tools/call") } else { span };
    // A hook is shown a result before it is redacted.
    if !muster_telemetry::captures_content() || !matches!(node.purpose, Purpose::Work | Purpose::Context) {
        return span;
    }
    span.text("gen_ai.tool.call.arguments", &node.input).text("gen_ai.tool.call.result", &content::cut(output))
}

fn chat(mut span: Span, decision: Option<&Decision>, prompt: Option<Prompt>) -> Span {
    if let Some(prompt) = prompt {
        span = span
            .with("gen_ai.system_instructions", content::instructions(&prompt))
            .with("gen_ai.input.messages", content::history(&prompt));
    }
    let Some(decision) = decision else { return span };
    if let Some(tokens) = decision.tokens {
        span = with_tokens(span, tokens.input, tokens.output)
            .count("gen_ai.usage.cache_read.input_tokens", tokens.cache_read)
            .count("gen_ai.usage.cache_write.input_tokens", tokens.cache_write)
            .count("gen_ai.usage.reasoning.output_tokens", tokens.reasoning);
    }
    let finish = match decision.finish() {
        Finish::CutOff => "length",
        Finish::Refused => "content_filter",
        Finish::Complete if decision.message.as_ref().is_some_and(|said| !said.tool_calls.is_empty()) => "tool_call",
        Finish::Complete => "stop",
    };
    if let Some(said) = decision.message.as_ref().filter(|_| muster_telemetry::captures_content()) {
        span = span.with("gen_ai.output.messages", content::answer(said, finish));
    }
    span.list("gen_ai.response.finish_reasons", finish)
}
