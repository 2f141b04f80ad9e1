//! OTLP exporters, as the standard `OTEL_*` variables describe them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use tokio::runtime::Runtime;

use crate::{InitError, variable};

/// How one signal is to be sent.
enum Transport {
    Http,
    Grpc { tls: bool },
}

/// Sends one signal from the SDK's own thread, and logs the first failure of each outage.
#[derive(Debug)]
pub(crate) struct Exporter<E> {
    pub(crate) inner: E,
    what: &'static str,
    /// gRPC needs one. It is never dropped, which would panic inside another runtime.
    runtime: Option<&'static Runtime>,
    failing: AtomicBool,
}

impl<E> Exporter<E> {
    fn start(
        signal: &str,
        what: &'static str,
        http: impl FnOnce() -> Result<E, ExporterBuildError>,
        grpc: impl FnOnce(Option<ClientTlsConfig>) -> Result<E, ExporterBuildError>,
    ) -> Result<Option<Self>, InitError> {
        let Some(transport) = transport(signal)? else { return Ok(None) };
        // The clients panic without a provider. An error means that one is already there.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (inner, runtime) = match transport {
            Transport::Http => (http(), None),
            Transport::Grpc { tls } => {
                let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
                let runtime = &*Box::leak(Box::new(runtime.map_err(InitError::Thread)?));
                let _inside = runtime.enter();
                (grpc(tls.then(|| ClientTlsConfig::new().with_native_roots())), Some(runtime))
            }
        };
        Ok(Some(Self { inner: inner.map_err(InitError::Settings)?, what, runtime, failing: AtomicBool::new(false) }))
    }

    pub(crate) async fn send(&self, export: impl Future<Output = OTelSdkResult>) -> OTelSdkResult {
        let result = match self.runtime {
            Some(runtime) => runtime.block_on(export),
            None => export.await,
        };
        let was_failing = self.failing.swap(result.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!("{} are being lost, as the OTLP collector did not take them: {error}", self.what);
        }
        result
    }
}

fn secured<B: WithTonicConfig>(builder: B, tls: Option<ClientTlsConfig>) -> B {
    tls.into_iter().fold(builder, B::with_tls_config)
}

pub(crate) fn span_exporter() -> Result<Option<Exporter<SpanExporter>>, InitError> {
    let grpc = |tls| secured(SpanExporter::builder().with_tonic(), tls).build();
    Exporter::start("TRACES", "spans", || SpanExporter::builder().with_http().build(), grpc)
}

/// Sends no spans, to see whether they would be taken. False if none are wanted. It blocks.
pub fn try_collector() -> Result<bool, String> {
    use opentelemetry_sdk::trace::SpanExporter;
    let attempt = || {
        let Some(exporter) = span_exporter().map_err(|fault| fault.to_string())? else { return Ok(false) };
        let export = std::pin::pin!(exporter.inner.export(Vec::new()));
        let sent = match exporter.runtime {
            Some(runtime) => runtime.block_on(export),
            None => futures_executor::block_on(export),
        };
        sent.map(|()| true).map_err(|fault| fault.to_string())
    };
    // The clients must not be made or dropped within a runtime.
    std::thread::spawn(attempt).join().unwrap_or_else(|_| Err("the exporter failed".to_owned()))
}

pub(crate) fn metric_exporter() -> Result<Option<Exporter<MetricExporter>>, InitError> {
    let grpc = |tls| secured(MetricExporter::builder().with_tonic(), tls).build();
    Exporter::start("METRICS", "metrics", || MetricExporter::builder().with_http().build(), grpc)
}

impl PushMetricExporter for Exporter<MetricExporter> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.send(self.inner.export(metrics)).await
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.inner.temporality()
    }
}

/// Gives nothing if the signal is not wanted.
fn transport(signal: &str) -> Result<Option<Transport>, InitError> {
    let setting = |setting: &str| {
        [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")]
            .into_iter()
            .find_map(|name| variable(&name).map(|value| (name, value)))
    };
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let (endpoint, choice) = (setting("ENDPOINT"), format!("OTEL_{signal}_EXPORTER"));
    match variable(&choice).map(|value| value.to_ascii_lowercase()) {
        None if endpoint.is_none() => return Ok(None),
        // `/metrics` is always served.
        Some(exporters) if exporters == "none" || (signal, &*exporters) == ("METRICS", "prometheus") => {
            return Ok(None);
        }
        Some(exporters) if !exporters.split(',').any(|name| name.trim() == "otlp") => {
            return Err(InitError::Exporter { variable: choice, exporters });
        }
        _ => {}
    }
    let tls = match endpoint.map(|(variable, url)| (variable, reqwest::Url::parse(&url))) {
        None => false,
        Some((_, Ok(url))) if matches!(url.scheme(), "http" | "https") => url.scheme() == "https",
        Some((variable, _)) => return Err(InitError::Endpoint { variable }),
    };
    match setting("PROTOCOL") {
        None => Ok(Some(Transport::Http)),
        Some((variable, protocol)) => match protocol.to_ascii_lowercase().as_str() {
            "http/protobuf" => Ok(Some(Transport::Http)),
            "grpc" => Ok(Some(Transport::Grpc { tls })),
            _ => Err(InitError::Protocol { variable, protocol }),
        },
    }
}

/// Later entries win, so the user's variables override Muster's defaults.
pub(crate) fn resource(service: &'static str) -> Resource {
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
