//! Log lines on stderr, as text or JSON, with the ids of the goal and trace that they are about.

use std::fmt;
use std::io::IsTerminal;
use std::time::SystemTime;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::fmt::format::{Format, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};

use crate::{InitError, Scope, variable};

/// These libraries log what servers say and which headers they send, secrets and all.
const NEVER_LOGGED: [&str; 4] = ["rmcp", "opentelemetry", "h2", "tonic"];
const FORMAT: &str = "MUSTER_LOG_FORMAT";

pub(crate) fn subscriber(default_filter: &str) -> Result<impl Subscriber + Send + Sync + use<>, InitError> {
    let filter = EnvFilter::try_new(variable("MUSTER_LOG").as_deref().unwrap_or(default_filter));
    let is_logged = filter_fn(|site| !NEVER_LOGGED.iter().any(|library| site.target().starts_with(library)))
        .with_max_level_hint(LevelFilter::TRACE);
    let lines = match variable(FORMAT).map(|format| format.to_ascii_lowercase()).as_deref() {
        None | Some("text") => {
            Lines::Text(Format::default().with_ansi(std::io::stderr().is_terminal() && variable("NO_COLOR").is_none()))
        }
        Some("json") => Lines::Json,
        Some(_) => return Err(InitError::Choice { variable: FORMAT, choices: "`text` or `json`" }),
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let layer = layer.with_ansi(false).event_format(lines);
    Ok(tracing_subscriber::registry().with(layer.with_filter(filter.map_err(InitError::LogFilter)?.and(is_logged))))
}

/// Whether whoever reads stderr expects nothing but JSON there.
pub fn logs_json() -> bool {
    variable(FORMAT).is_some_and(|format| format.eq_ignore_ascii_case("json"))
}

enum Lines {
    Text(Format),
    Json,
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let (site, scope) = (event.metadata(), Scope::current());
        let goal = scope.as_ref().filter(|_| site.fields().field("goal").is_none()).map(|scope| scope.goal.clone());
        let trace = scope.and_then(|scope| Some(format!("{:032x}", scope.span.get()?.trace)));
        let mut ids = [("goal", goal), ("trace_id", trace)].into_iter().filter_map(|(key, id)| Some((key, id?)));
        match self {
            Self::Text(format) => {
                let mut line = String::new();
                format.format_event(context, Writer::new(&mut line), event)?;
                out.write_str(line.trim_end())?;
                ids.try_for_each(|(key, id)| write!(out, " {key}={id:?}"))?;
                writeln!(out)
            }
            Self::Json => {
                let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
                let head = [("time", time), ("level", site.level().to_string()), ("target", site.target().to_owned())];
                let mut fields =
                    Fields(head.into_iter().chain(ids).map(|(key, text)| (key.into(), text.into())).collect());
                event.record(&mut fields);
                writeln!(out, "{}", Value::Object(fields.0))
            }
        }
    }
}

struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}
