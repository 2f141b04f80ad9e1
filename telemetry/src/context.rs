//! Which goal a task works for, and how a span is named across processes: the W3C `traceparent`.

use std::sync::{Arc, Mutex, OnceLock};

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanContext, TraceFlags, TraceState};

use crate::{is_tracing, lock};

/// The ids of one span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanRef {
    pub trace: u128,
    pub span: u64,
    /// Whether its trace is exported.
    pub sampled: bool,
}

impl SpanRef {
    /// The value of a `traceparent` header.
    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.sampled))
    }

    /// Reads a `traceparent` header.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|field| field.len() == digits && !field.starts_with('+'))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // Only later versions may have more fields.
        let well_formed = version != 0xff && (version != 0 || fields.next().is_none());
        (well_formed && trace != 0 && span != 0).then_some(Self { trace, span: span as u64, sampled: flags & 1 == 1 })
    }

    pub(crate) fn context(self, is_remote: bool) -> SpanContext {
        let flags = TraceFlags::default().with_sampled(self.sampled);
        SpanContext::new(self.trace.into(), self.span.into(), flags, is_remote, TraceState::NONE)
    }
}

/// What a task is working on. Its log lines and its outgoing requests take their ids from here.
#[derive(Debug)]
pub struct Scope {
    pub(crate) goal: String,
    pub(crate) span: OnceLock<SpanRef>,
    pub(crate) notes: Mutex<Vec<KeyValue>>,
}

tokio::task_local! {
    static SCOPE: Option<Arc<Scope>>;
}

impl Scope {
    pub fn new(goal: &str, span: Option<SpanRef>) -> Arc<Self> {
        let span = span.map(OnceLock::from).unwrap_or_default();
        Arc::new(Self { goal: goal.to_owned(), span, notes: Mutex::default() })
    }

    pub fn around<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        SCOPE.scope(Some(self), work)
    }

    pub(crate) fn current() -> Option<Arc<Self>> {
        SCOPE.try_with(Clone::clone).ok().flatten()
    }
}

/// Keeps `work` in the caller's scope, wherever it is spawned.
pub fn in_current_scope<F: Future>(work: F) -> impl Future<Output = F::Output> {
    SCOPE.scope(Scope::current(), work)
}

/// For a scope that began before its trace was known.
pub fn join_trace(span: SpanRef) {
    if let Some(scope) = Scope::current() {
        scope.span.get_or_init(|| span);
    }
}

/// Sets an attribute of the span in which a worker processes the current task.
pub fn note(key: &'static str, value: impl ToString) {
    if let Some(scope) = Scope::current().filter(|_| is_tracing()) {
        let mut notes = lock(&scope.notes);
        notes.retain(|note| note.key.as_str() != key);
        notes.push(KeyValue::new(key, value.to_string()));
    }
}

/// The `traceparent` of the call or turn that the caller works on, if this process exports spans.
pub fn current_traceparent() -> Option<String> {
    Some(Scope::current().filter(|_| is_tracing())?.span.get()?.traceparent())
}
