//! Logs on stderr, and one OTLP trace a goal across all of Muster's processes.

mod context;
mod export;
mod spans;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry_sdk::error::OTelSdkError;
use opentelemetry_sdk::trace::SpanProcessor;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{EnvFilter, Layer};

pub use context::{SpanRef, current_traceparent};
pub use spans::{AgentSpan, emit, model_span, record_failure, record_model, record_tokens, tool_span};

const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Why logs or traces could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("MUSTER_LOG is not a log filter such as `debug` or `warn,muster_bus=debug`: {0}")]
    LogFilter(tracing_subscriber::filter::ParseError),
    #[error("OTEL_TRACES_EXPORTER is {0:?}, but Muster supports only `otlp` and `none`")]
    Exporter(String),
    #[error(
        "{variable} is {protocol:?}, but Muster exports traces only as `http/protobuf`: \
         set that, and use the collector's HTTP port (usually 4318)"
    )]
    Protocol { variable: String, protocol: String },
    #[error("{variable} must be an http or https URL, such as http://localhost:4318")]
    Endpoint { variable: String },
    #[error("the OTEL_EXPORTER_OTLP_* variables cannot be used: {0}")]
    Settings(opentelemetry_otlp::ExporterBuildError),
    #[error("logging is already set up in this process")]
    AlreadySet,
}

/// Keep this until the process is about to exit, then call [`Telemetry::shutdown`].
#[derive(Debug)]
#[must_use = "call `shutdown` before exit, or the last spans are lost"]
pub struct Telemetry(());

impl Telemetry {
    /// Sends the queued spans, waiting 2 s at most. It may be called inside a tokio runtime.
    pub fn shutdown(self) {
        let flushed = export::pipeline().map(|pipeline| pipeline.queue.shutdown_with_timeout(FLUSH_TIME));
        // The exporter logs the other failures itself.
        if let Some(Err(OTelSdkError::Timeout(_))) = flushed {
            tracing::warn!("the last spans were lost, as the OTLP collector did not take them in time");
        }
    }
}

/// Sends logs to stderr, filtered by `MUSTER_LOG` or else `default_log_filter`, and exports traces over
/// OTLP/HTTP if the standard `OTEL_*` variables ask for them.
pub fn init(service: &'static str, default_log_filter: &str) -> Result<Telemetry, InitError> {
    let chosen = export::variable("MUSTER_LOG");
    let log_filter =
        EnvFilter::try_new(chosen.as_deref().unwrap_or(default_log_filter)).map_err(InitError::LogFilter)?;
    // The MCP library logs what servers say, secrets and all.
    let is_logged = filter_fn(|site| site.target() != spans::TARGET && !site.target().starts_with("rmcp"))
        .with_max_level_hint(LevelFilter::TRACE);
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_ansi(std::io::stderr().is_terminal() && export::variable("NO_COLOR").is_none())
        .with_filter(log_filter.and(is_logged));
    let traces = export::start(service)?.map(|pipeline| {
        tracing_opentelemetry::layer()
            .with_tracer(pipeline.tracer.clone())
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(filter_fn(|site| site.target() == spans::TARGET).with_max_level_hint(LevelFilter::INFO))
    });
    let subscriber = tracing_subscriber::registry().with(logs).with(traces);
    tracing::subscriber::set_global_default(subscriber).map_err(|_| InitError::AlreadySet)?;
    Ok(Telemetry(()))
}

/// Whether this process exports spans.
pub fn is_tracing() -> bool {
    export::pipeline().is_some()
}
