//! Logs on stderr, metrics, and one OTLP trace a goal across all of Muster's processes.

mod context;
mod export;
mod logs;
mod metrics;
mod otlp;
mod spans;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::trace::SpanProcessor;

pub use context::{Scope, SpanRef, current_traceparent, in_current_scope, join_trace, note};
pub use export::{captures_content, exported, is_tracing, samples};
pub use logs::logs_json;
pub use metrics::{Levels, Metrics, metrics};
pub use otlp::try_collector;
pub use spans::Span;

const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Why logs, traces or metrics could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("MUSTER_LOG is not a log filter such as `debug` or `warn,muster_bus=debug`: {0}")]
    LogFilter(tracing_subscriber::filter::ParseError),
    #[error("{variable} must be {choices}")]
    Choice { variable: &'static str, choices: &'static str },
    #[error("{variable} is {exporters:?}, but Muster supports only `otlp` and `none`")]
    Exporter { variable: String, exporters: String },
    #[error("{variable} is {protocol:?}, but Muster exports only as `http/protobuf` or `grpc`")]
    Protocol { variable: String, protocol: String },
    #[error("{variable} must be an http or https URL, such as http://localhost:4318")]
    Endpoint { variable: String },
    #[error("the OTEL_EXPORTER_OTLP_* variables cannot be used: {0}")]
    Settings(opentelemetry_otlp::ExporterBuildError),
    #[error("the OTLP exporter cannot start: {0}")]
    Thread(std::io::Error),
    #[error("metrics cannot be set up: {0}")]
    Metrics(#[from] OTelSdkError),
    #[error("logging is already set up in this process")]
    AlreadySet,
}

/// Keep this until the process is about to exit, then call [`Telemetry::shutdown`].
#[derive(Debug)]
#[must_use = "call `shutdown` before exit, or the last spans are lost"]
pub struct Telemetry(());

impl Telemetry {
    /// Sends the queued spans and the last metrics, waiting 2 s at most. It may be called inside a tokio runtime.
    pub fn shutdown(self) {
        let (began, (done, metrics_sent)) = (Instant::now(), mpsc::channel());
        // The SDK takes no time limit for metrics.
        let last_push = metrics()
            .filter(|metrics| metrics.is_pushed())
            .map(|metrics| std::thread::Builder::new().spawn(move || drop(done.send(metrics.provider.shutdown()))));
        let flushed = export::pipeline().map(|pipeline| pipeline.batches.shutdown_with_timeout(FLUSH_TIME));
        // The exporter logs the other failures itself.
        if let Some(Err(OTelSdkError::Timeout(_))) = flushed {
            tracing::warn!("the last spans were lost, as the OTLP collector did not take them in time");
        }
        if last_push.is_some() {
            let _ = metrics_sent.recv_timeout(FLUSH_TIME.saturating_sub(began.elapsed()));
        }
    }
}

/// Sends logs to stderr, filtered by `MUSTER_LOG` or else `default_log_filter`, and exports traces and metrics over
/// OTLP if the standard `OTEL_*` variables ask for them.
pub fn init(service: &'static str, default_log_filter: &str) -> Result<Telemetry, InitError> {
    let (logs, resource) = (logs::subscriber(default_log_filter)?, otlp::resource(service));
    export::start(&resource)?;
    metrics::start(resource)?;
    tracing::subscriber::set_global_default(logs).map_err(|_| InitError::AlreadySet)?;
    Ok(Telemetry(()))
}

/// By the OpenTelemetry specification, an empty variable is an unset one.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
