//! How a span is named across processes: the W3C `traceparent`.

use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};

/// The ids of one span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanRef {
    pub trace: u128,
    pub span: u64,
}

impl SpanRef {
    /// The value of a `traceparent` header. It is flagged as sampled if this process exports the trace.
    pub fn traceparent(&self) -> String {
        let sampled = crate::export::pipeline().is_none_or(|pipeline| pipeline.keeps(self.trace));
        format!("00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(sampled))
    }

    /// Reads a `traceparent` header. Its flags are ignored, as each process samples by the trace id.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|field| field.len() == digits && !field.starts_with('+'))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, span, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only later versions may have more fields.
        let well_formed = version != 0xff && (version != 0 || fields.next().is_none());
        (well_formed && trace != 0 && span != 0).then_some(Self { trace, span: span as u64 })
    }

    pub(crate) fn context(self, is_remote: bool) -> SpanContext {
        SpanContext::new(self.trace.into(), self.span.into(), TraceFlags::SAMPLED, is_remote, TraceState::NONE)
    }
}

/// The `traceparent` of the tool or model span that the caller is in.
pub fn current_traceparent() -> Option<String> {
    crate::export::pipeline()?;
    let ids = opentelemetry::Context::map_current(|current| current.span().span_context().clone());
    let trace = u128::from_be_bytes(ids.trace_id().to_bytes());
    let span = u64::from_be_bytes(ids.span_id().to_bytes());
    ids.is_valid().then(|| SpanRef { trace, span }.traceparent())
}
