//! The queue of finished spans, and the choice of traces to export.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanExporter,
    SpanProcessor,
};
use tokio::sync::watch;

use crate::otlp::{Exporter, span_exporter};
use crate::{InitError, SpanRef, variable};

/// Holds the spans of the widest plan, should they all end at once.
const QUEUE_SPANS: usize = 65_536;
const LONGEST_WAIT_FOR_EXPORT: Duration = Duration::from_secs(15);
const CAPTURE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

pub(crate) struct Pipeline {
    pub(crate) batches: BatchSpanProcessor,
    sampler: Box<dyn ShouldSample>,
    captures_content: bool,
    capacity: usize,
    /// How many spans have ever entered the queue, and how many have left it.
    queued: AtomicUsize,
    sent: watch::Receiver<usize>,
    has_overflowed: std::sync::Once,
}

impl Pipeline {
    /// A span that does not fit is dropped here rather than by the SDK, so that the two counts stay in step.
    pub(crate) fn queue(&self, span: SpanData) {
        let room = *self.sent.borrow() + self.capacity;
        match self.queued.try_update(Relaxed, Relaxed, |queued| (queued < room).then_some(queued + 1)) {
            Ok(_) => self.batches.on_end(span),
            Err(_) => self.has_overflowed.call_once(|| tracing::warn!("spans are being lost, as their queue is full")),
        }
    }
}

pub(crate) fn pipeline() -> Option<&'static Pipeline> {
    PIPELINE.get()
}

/// Starts the pipeline, if the environment asks for traces.
pub(crate) fn start(resource: &Resource) -> Result<(), InitError> {
    let Some(exporter) = span_exporter()? else { return Ok(()) };
    let captures_content = match variable(CAPTURE).map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("false" | "no_content" | "event_only") => false,
        Some("true" | "span_only" | "span_and_event") => true,
        Some(_) => return Err(InitError::Choice { variable: CAPTURE, choices: "`SPAN_ONLY` or `NO_CONTENT`" }),
    };
    let capacity = variable("OTEL_BSP_MAX_QUEUE_SIZE").and_then(|size| size.parse().ok()).unwrap_or(QUEUE_SPANS);
    let mut batching = BatchConfigBuilder::default().with_max_queue_size(capacity);
    if variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        batching = batching.with_scheduled_delay(Duration::from_secs(1));
    }
    if captures_content && variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").is_none() {
        // A gRPC collector takes 4 MiB a request.
        batching = batching.with_max_export_batch_size(32);
    }
    let (count, sent) = watch::channel(0);
    let mut batches = BatchSpanProcessor::builder(Counted(exporter, count)).with_batch_config(batching.build()).build();
    batches.set_resource(resource);
    let (sampler, queued, has_overflowed) = (Config::default().sampler, AtomicUsize::new(0), std::sync::Once::new());
    PIPELINE.get_or_init(|| Pipeline { batches, sampler, captures_content, capacity, queued, sent, has_overflowed });
    Ok(())
}

/// Whether this process exports spans.
pub fn is_tracing() -> bool {
    pipeline().is_some()
}

/// Whether spans are to hold prompts, answers, arguments and results.
pub fn captures_content() -> bool {
    pipeline().is_some_and(|pipeline| pipeline.captures_content)
}

/// Whether a new goal's trace is to be exported. It is asked once, and all processes follow the answer.
pub fn samples(trace: u128, caller: Option<SpanRef>) -> bool {
    let Some(pipeline) = pipeline() else { return caller.is_none_or(|caller| caller.sampled) };
    let parent = caller.map(|caller| Context::new().with_remote_span_context(caller.context(true)));
    let result = pipeline.sampler.should_sample(parent.as_ref(), trace.into(), "", &SpanKind::Internal, &[], &[]);
    result.decision == SamplingDecision::RecordAndSample
}

/// Ends when the spans that are queued now have been sent or given up, or after 15 seconds.
pub fn exported() -> Option<impl Future<Output = ()>> {
    let pipeline = pipeline()?;
    let (queued, mut sent) = (pipeline.queued.load(Relaxed), pipeline.sent.clone());
    Some(async move {
        let _ = tokio::time::timeout(LONGEST_WAIT_FOR_EXPORT, sent.wait_for(|&sent| sent >= queued)).await;
    })
}

#[derive(Debug)]
struct Counted(Exporter<opentelemetry_otlp::SpanExporter>, watch::Sender<usize>);

impl SpanExporter for Counted {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        let result = self.0.send(self.0.inner.export(batch)).await;
        self.1.send_modify(|sent| *sent += spans);
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.inner.set_resource(resource);
    }
}
