//! Spans that are made whole when they end. None is held open, since most outlive the process that saw them begin.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use opentelemetry::trace::{Link, SpanKind, Status};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;

use crate::export::pipeline;
use crate::{Scope, SpanRef, lock};

/// A finished span, which is sent by [`Span::emit`].
#[derive(Debug)]
#[must_use]
pub struct Span(SpanData);

impl Span {
    /// The times are milliseconds since the Unix epoch.
    pub fn new(id: SpanRef, parent: Option<u64>, goal: &str, name: String, start_ms: u64, end_ms: u64) -> Self {
        let time = |ms| UNIX_EPOCH + Duration::from_millis(ms);
        Self(SpanData {
            span_context: id.context(false),
            parent_span_id: parent.unwrap_or(0).into(),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: time(start_ms),
            // The two times may come from different machines' clocks.
            end_time: time(end_ms.max(start_ms)),
            attributes: vec![KeyValue::new("gen_ai.conversation.id", goal.to_owned())],
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("muster")
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
        })
    }

    /// Empty text is left out.
    pub fn text(self, key: &'static str, text: &str) -> Self {
        if text.is_empty() { self } else { self.with(key, text.to_owned()) }
    }

    pub fn list(self, key: &'static str, only_item: &'static str) -> Self {
        self.with(key, Value::Array(Array::String(vec![only_item.into()])))
    }

    pub fn count(self, key: &'static str, count: u64) -> Self {
        self.with(key, i64::try_from(count).unwrap_or(i64::MAX))
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        self.0.attributes.push(KeyValue::new(key, value));
        self
    }

    pub fn client(mut self) -> Self {
        self.0.span_kind = SpanKind::Client;
        self
    }

    pub fn linked_to(mut self, other: Option<SpanRef>) -> Self {
        self.0.links.links.extend(other.map(|other| Link::with_context(other.context(false))));
        self
    }

    /// `kind` is a short class such as `timeout`, never a message.
    pub fn failed(mut self, kind: Option<&str>) -> Self {
        let Some(kind) = kind else { return self };
        self.0.status = Status::error("");
        self.text("error.type", kind)
    }

    /// It never blocks.
    pub fn emit(self) {
        if let Some(pipeline) = pipeline().filter(|_| self.0.span_context.is_sampled()) {
            pipeline.queue(self.0);
        }
    }
}

impl Scope {
    /// A worker's span for a task that it took from `destination` at `began`. A killed worker loses it, so nothing
    /// may hang beneath it.
    pub fn process_span(&self, destination: &str, began: SystemTime) -> Option<Span> {
        let task = *self.span.get()?;
        let id = SpanRef { span: rand::random::<u64>().max(1), ..task };
        let mut span = Span::new(id, Some(task.span), &self.goal, format!("process {destination}"), 0, 0);
        (span.0.start_time, span.0.end_time) = (began, SystemTime::now().max(began));
        (span.0.span_kind, span.0.parent_span_is_remote) = (SpanKind::Consumer, true);
        span.0.attributes.append(&mut lock(&self.notes));
        let span = span.with("messaging.system", "nats").text("messaging.destination.name", destination);
        Some(span.with("messaging.operation.type", "process").with("messaging.operation.name", "process"))
    }
}
