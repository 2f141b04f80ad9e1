//! Muster's spans, named by the OpenTelemetry GenAI conventions. None holds a prompt, argument or result.

use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanProcessor};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::export::{pipeline, scope};
use crate::{SpanRef, is_tracing};

/// Only spans with this target are exported.
pub(crate) const TARGET: &str = module_path!();

const OPERATION: &str = "gen_ai.operation.name";
const GOAL: &str = "gen_ai.conversation.id";
const ERROR_TYPE: &str = "error.type";

/// The span of one tool call: `execute_tool NAME`.
pub fn tool_span(parent: Option<SpanRef>, goal: &str, tool: &str, call_id: &str) -> Span {
    if !is_tracing() {
        return Span::none();
    }
    let span = tracing::info_span!(
        parent: None,
        "execute_tool",
        otel.name = format!("execute_tool {tool}"),
        { OPERATION } = "execute_tool",
        { GOAL } = goal,
        gen_ai.tool.name = tool,
        gen_ai.tool.call.id = call_id,
    );
    under(parent, span)
}

/// The span of one model call. [`record_model`] completes its name.
pub fn model_span(parent: Option<SpanRef>, goal: &str) -> Span {
    if !is_tracing() {
        return Span::none();
    }
    under(
        parent,
        tracing::info_span!(parent: None, "chat", otel.kind = "client", { OPERATION } = "chat", { GOAL } = goal),
    )
}

fn under(parent: Option<SpanRef>, span: Span) -> Span {
    let context =
        parent.map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent.context(true)));
    // This fails only for a span that is disabled or has been entered.
    let _ = span.set_parent(context);
    span
}

/// Names the model on the current span, which becomes `chat MODEL`.
pub fn record_model(provider: &str, model: &str) {
    if is_tracing() {
        Context::map_current(|current| {
            let span = current.span();
            span.update_name(format!("chat {model}"));
            span.set_attribute(KeyValue::new("gen_ai.provider.name", provider.to_owned()));
            span.set_attribute(KeyValue::new("gen_ai.request.model", model.to_owned()));
        });
    }
}

/// Records what a model call used.
pub fn record_tokens(span: &Span, input: u64, output: u64) {
    for count in usage(input, output) {
        span.set_attribute(count.key, count.value);
    }
}

/// Marks the span as failed. `kind` is a short class such as `timeout`, never a message.
pub fn record_failure(span: &Span, kind: &str) {
    if !span.is_none() {
        span.set_attribute(ERROR_TYPE, kind.to_owned());
        span.set_status(Status::error(""));
    }
}

fn usage(input: u64, output: u64) -> [KeyValue; 2] {
    [("gen_ai.usage.input_tokens", input), ("gen_ai.usage.output_tokens", output)]
        .map(|(key, tokens)| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX)))
}

/// An agent's whole run, which may have begun in another process.
#[derive(Clone, Copy, Debug)]
pub struct AgentSpan<'a> {
    pub id: SpanRef,
    /// The parent's span id, in the same trace.
    pub parent: Option<u64>,
    pub goal: &'a str,
    pub agent: &'a str,
    /// Milliseconds since the Unix epoch.
    pub start_ms: u64,
    pub end_ms: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// A short class, as for [`record_failure`].
    pub failure: Option<&'a str>,
}

/// Queues the finished span `invoke_agent NAME`. It never blocks.
pub fn emit(span: AgentSpan<'_>) {
    let Some(pipeline) = pipeline().filter(|pipeline| pipeline.keeps(span.id.trace)) else { return };
    let mut attributes = vec![
        KeyValue::new(OPERATION, "invoke_agent"),
        KeyValue::new(GOAL, span.goal.to_owned()),
        KeyValue::new("gen_ai.agent.name", span.agent.to_owned()),
    ];
    attributes.extend(usage(span.input_tokens, span.output_tokens));
    attributes.extend(span.failure.map(|kind| KeyValue::new(ERROR_TYPE, kind.to_owned())));
    pipeline.queue.on_end(SpanData {
        span_context: span.id.context(false),
        parent_span_id: span.parent.unwrap_or(0).into(),
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: format!("invoke_agent {}", span.agent).into(),
        start_time: UNIX_EPOCH + Duration::from_millis(span.start_ms),
        // The two times may come from different machines' clocks.
        end_time: UNIX_EPOCH + Duration::from_millis(span.end_ms.max(span.start_ms)),
        attributes,
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if span.failure.is_some() { Status::error("") } else { Status::Unset },
        instrumentation_scope: scope(),
    });
}
