//! The OTLP pipeline, as the standard `OTEL_*` variables describe it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use opentelemetry::trace::{Link, SpanKind, TraceId, TracerProvider};
use opentelemetry::{Context, InstrumentationScope, Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, SamplingResult, SdkTracer, SdkTracerProvider,
    ShouldSample, Span, SpanData, SpanExporter, SpanProcessor,
};

use crate::InitError;

/// Holds the spans of the widest plan, should they all end at once.
const QUEUE_SPANS: usize = 32_768;

static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

pub(crate) struct Pipeline {
    pub(crate) queue: Queue,
    pub(crate) tracer: SdkTracer,
    sampler: WholeTraces,
}

impl Pipeline {
    pub(crate) fn keeps(&self, trace: u128) -> bool {
        let result = self.sampler.should_sample(None, trace.into(), "", &SpanKind::Internal, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }
}

pub(crate) fn pipeline() -> Option<&'static Pipeline> {
    PIPELINE.get()
}

pub(crate) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("muster").with_version(env!("CARGO_PKG_VERSION")).build()
}

/// Starts the pipeline, if the environment asks for traces.
pub(crate) fn start(service: &'static str) -> Result<Option<&'static Pipeline>, InitError> {
    if !traces_are_wanted()? {
        return Ok(None);
    }
    // The exporter's HTTP client panics without a provider. An error means that one is already there.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that Muster links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(InitError::Settings)?;

    let mut batching = BatchConfigBuilder::default();
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batching = batching.with_max_queue_size(QUEUE_SPANS);
    }
    if variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        // A crash loses what is queued.
        batching = batching.with_scheduled_delay(Duration::from_secs(1));
    }
    let mut batches = BatchSpanProcessor::builder(WarnOfOutages { exporter, failing: AtomicBool::new(false) })
        .with_batch_config(batching.build())
        .build();
    batches.set_resource(&resource(service));

    let queue = Queue(Arc::new(batches));
    let sampler = WholeTraces(Config::default().sampler);
    let provider = SdkTracerProvider::builder().with_span_processor(queue.clone()).with_sampler(sampler.clone());
    let tracer = provider.build().tracer_with_scope(scope());
    Ok(Some(PIPELINE.get_or_init(|| Pipeline { queue, tracer, sampler })))
}

/// By the OpenTelemetry specification, an empty variable is an unset one.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An exporter setting, and the variable that it came from.
fn otlp_setting(setting: &str) -> Option<(String, String)> {
    [format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")]
        .into_iter()
        .find_map(|name| variable(&name).map(|value| (name, value)))
}

fn traces_are_wanted() -> Result<bool, InitError> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let endpoint = otlp_setting("ENDPOINT");
    match variable("OTEL_TRACES_EXPORTER").map(|value| value.to_ascii_lowercase()) {
        None if endpoint.is_none() => return Ok(false),
        Some(exporters) if exporters == "none" => return Ok(false),
        Some(exporters) if !exporters.split(',').any(|name| name.trim() == "otlp") => {
            return Err(InitError::Exporter(exporters));
        }
        _ => {}
    }
    if let Some((variable, protocol)) = otlp_setting("PROTOCOL")
        && !protocol.eq_ignore_ascii_case("http/protobuf")
    {
        return Err(InitError::Protocol { variable, protocol });
    }
    if let Some((variable, url)) = endpoint
        && !reqwest::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    {
        return Err(InitError::Endpoint { variable });
    }
    Ok(true)
}

/// Later entries win, so the user's variables override Muster's defaults.
fn resource(service: &'static str) -> Resource {
    let name = Key::from_static_str("service.name");
    Resource::builder_empty()
        .with_attributes([
            KeyValue::new(name.clone(), service),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("service.instance.id", format!("{:032x}", rand::random::<u128>())),
        ])
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|chosen| KeyValue::new(name, chosen)))
        .build()
}

/// Asks the configured sampler as if every span were a root, so that all processes agree on a trace.
#[derive(Clone, Debug)]
struct WholeTraces(Box<dyn ShouldSample>);

impl ShouldSample for WholeTraces {
    fn should_sample(
        &self,
        _parent: Option<&Context>,
        trace: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        self.0.should_sample(None, trace, name, kind, attributes, links)
    }
}

/// One queue for live spans and for those that are emitted whole.
#[derive(Clone, Debug)]
pub(crate) struct Queue(Arc<BatchSpanProcessor>);

impl SpanProcessor for Queue {
    fn on_start(&self, _span: &mut Span, _parent: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            self.0.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }
}

/// Logs the first failed export of each outage.
#[derive(Debug)]
struct WarnOfOutages {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for WarnOfOutages {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        let was_failing = self.failing.swap(result.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!("spans are being lost, as the OTLP collector did not take them: {error}");
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
