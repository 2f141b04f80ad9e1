//! Muster's metrics, for Prometheus and OTLP. Every label's value comes from the project or from a fixed list.

use std::sync::{Mutex, OnceLock};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};

use crate::otlp::metric_exporter;
use crate::{InitError, lock};

/// From a quick tool to a goal that waits for a day.
const SECONDS: [f64; 17] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 300., 1800., 7200., 86_400.];

static METRICS: OnceLock<Metrics> = OnceLock::new();
static LEVELS: Mutex<Levels> = Mutex::new(Levels { backlogs: Vec::new(), open_requests: None });

/// What holds for the whole cluster at one moment.
#[derive(Debug, Default)]
pub struct Levels {
    /// By pool.
    pub backlogs: Vec<(String, u64)>,
    pub open_requests: Option<u64>,
}

pub struct Metrics {
    pub(crate) provider: SdkMeterProvider,
    registry: Registry,
    is_pushed: bool,
    goals: Counter<u64>,
    runs: Histogram<f64>,
    queue_waits: Histogram<f64>,
    request_waits: Histogram<f64>,
    models: Histogram<f64>,
    tools: Histogram<f64>,
    tokens: Counter<u64>,
    cost: Counter<f64>,
}

/// Gives nothing in a process that has not called [`crate::init`].
pub fn metrics() -> Option<&'static Metrics> {
    METRICS.get()
}

pub(crate) fn start(resource: Resource) -> Result<(), InitError> {
    let (registry, pushed) = (Registry::new(), metric_exporter()?);
    let scraped = opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
    let provider = SdkMeterProvider::builder().with_resource(resource).with_reader(scraped.build()?);
    let is_pushed = pushed.is_some();
    let provider =
        pushed.into_iter().fold(provider, |provider, pushed| provider.with_periodic_exporter(pushed)).build();
    let meter = provider.meter("muster");
    observe_levels(&meter);
    let count = |name, about| meter.u64_counter(name).with_description(about).build();
    let time = |name, about| {
        meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(SECONDS.into()).build()
    };
    METRICS.get_or_init(|| Metrics {
        goals: count("muster.goals.accepted", "Goals accepted"),
        runs: time("muster.run.duration", "Runs of goals that have ended, by outcome"),
        queue_waits: time("muster.queue.wait", "From scheduling a task until it is claimed or withdrawn"),
        request_waits: time("muster.request.wait", "How long requests to people were open"),
        models: time("gen_ai.client.operation.duration", "Calls of models"),
        tools: time("gen_ai.execute_tool.duration", "Attempts at calls of tools"),
        tokens: count("muster.tokens", "Tokens charged to goals"),
        cost: meter.f64_counter("muster.cost.usd").with_description("US dollars charged to goals").build(),
        provider,
        registry,
        is_pushed,
    });
    Ok(())
}

fn observe_levels(meter: &Meter) {
    let gauge = |name: &'static str, about: &'static str| meter.u64_observable_gauge(name).with_description(about);
    gauge("muster.queue.depth", "Tasks in a pool's queue that no worker has taken")
        .with_callback(|gauge| {
            lock(&LEVELS).backlogs.iter().for_each(|(pool, tasks)| gauge.observe(*tasks, &[label("pool", pool)]))
        })
        .build();
    gauge("muster.requests.open", "Approvals, questions and unknown outcomes that wait for a person")
        .with_callback(|gauge| lock(&LEVELS).open_requests.into_iter().for_each(|open| gauge.observe(open, &[])))
        .build();
}

fn label(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(key, value.to_owned())
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.
}

fn record(histogram: &Histogram<f64>, ms: u64, subject: KeyValue, failure: Option<&str>) {
    match failure {
        Some(kind) => histogram.record(seconds(ms), &[label("error.type", kind), subject]),
        None => histogram.record(seconds(ms), &[subject]),
    }
}

impl Metrics {
    /// Whether they are sent by OTLP, and not only when someone asks.
    pub fn is_pushed(&self) -> bool {
        self.is_pushed
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    pub fn set_levels(&self, levels: Levels) {
        *lock(&LEVELS) = levels;
    }

    pub fn goal_accepted(&self, agent: &str) {
        self.goals.add(1, &[label("gen_ai.agent.name", agent)]);
    }

    pub fn run_ended(&self, agent: &str, outcome: &str, ms: u64) {
        self.runs.record(seconds(ms), &[label("gen_ai.agent.name", agent), label("outcome", outcome)]);
    }

    pub fn task_left_queue(&self, pool: &str, ms: u64) {
        record(&self.queue_waits, ms, label("pool", pool), None);
    }

    pub fn request_closed(&self, kind: &str, ms: u64) {
        record(&self.request_waits, ms, label("kind", kind), None);
    }

    pub fn tool_called(&self, tool: &str, failure: Option<&str>, ms: u64) {
        record(&self.tools, ms, label("gen_ai.tool.name", tool), failure);
    }

    pub fn model_called(&self, provider: &'static str, model: &str, failure: Option<&str>, ms: u64) {
        let labels = [
            KeyValue::new("gen_ai.operation.name", "chat"),
            KeyValue::new("gen_ai.provider.name", provider),
            label("gen_ai.request.model", model),
            label("error.type", failure.unwrap_or_default()),
        ];
        self.models.record(seconds(ms), &labels[..3 + usize::from(failure.is_some())]);
    }

    /// `tokens` are by their type.
    pub fn charged(&self, model: &str, tokens: [(&'static str, u64); 5], cost_nano_usd: u64) {
        let mut labels = [label("gen_ai.request.model", model), KeyValue::new("gen_ai.token.type", "")];
        if cost_nano_usd > 0 {
            self.cost.add(cost_nano_usd as f64 / 1e9, &labels[..1]);
        }
        for (kind, count) in tokens.into_iter().filter(|(_, count)| *count > 0) {
            labels[1].value = kind.into();
            // A provider can report any number, and the sum must not overflow.
            self.tokens.add(count.min(u32::MAX.into()), &labels);
        }
    }
}
