//! Real processes, set up by their environment, export to a real OTLP receiver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span as SentSpan, TracesData};
use prost::Message;

use super::*;

fn root(goal: u64) -> SpanRef {
    let trace = u128::from((goal + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    SpanRef { trace, span: 7, sampled: samples(trace, None) }
}

/// Stands in for Muster: it makes three spans for each of `TEST_GOALS` goals.
#[tokio::test]
#[ignore = "the other tests run this as a child process"]
async fn traced_process() {
    let Ok(goals) = std::env::var("TEST_GOALS") else { return };
    let telemetry = match init("muster-test", "info") {
        Ok(telemetry) => telemetry,
        Err(error) => return eprintln!("refused: {error}"),
    };
    eprintln!("tracing: {}", is_tracing());
    for goal in 0..goals.parse().unwrap() {
        let id = root(goal);
        let scope = Scope::new("g", Some(id));
        let work = async {
            note("jsonrpc.request.id", 3);
            if goal == 0 {
                tracing::error!("private words");
                tracing::debug!("fine detail");
                eprintln!("traceparent: {}", current_traceparent().unwrap_or_default());
            }
        };
        scope.clone().around(work).await;
        scope.process_span("tasks", std::time::SystemTime::now()).unwrap().emit();
        Span::new(SpanRef { span: 8, ..id }, Some(7), "g", "chat small".to_owned(), 2_000, 1_000).client().emit();
        Span::new(id, None, "g", "invoke_agent planner".to_owned(), 1_000, 5_000).failed(Some("turn_limit")).emit();
    }
    telemetry.shutdown();
}

/// Runs the child to its end, and gives its stderr.
async fn run(goals: usize, variables: &[(&str, &str)]) -> String {
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "tests::traced_process", "--ignored", "--nocapture"]).kill_on_drop(true);
    child.env_clear().env("TEST_GOALS", goals.to_string()).envs(variables.iter().copied());
    let output = tokio::time::timeout(Duration::from_secs(60), child.output()).await.unwrap().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

struct Receiver {
    url: String,
    received: Arc<Mutex<Vec<ResourceSpans>>>,
}

impl Receiver {
    async fn start() -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let sink = received.clone();
        // An export request has the same fields as `TracesData`.
        let accept =
            async move |body: Bytes| sink.lock().unwrap().extend(TracesData::decode(body).unwrap().resource_spans);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/v1/traces", axum::routing::post(accept))).into_future(),
        );
        Self { url, received }
    }

    fn spans(&self) -> Vec<SentSpan> {
        let received = self.received.lock().unwrap();
        received.iter().flat_map(|batch| &batch.scope_spans).flat_map(|scope| scope.spans.clone()).collect()
    }

    fn resource_values(&self, key: &str) -> BTreeSet<String> {
        let received = self.received.lock().unwrap();
        received.iter().map(|batch| texts(&batch.resource.as_ref().unwrap().attributes)[key].clone()).collect()
    }
}

fn texts(attributes: &[KeyValue]) -> BTreeMap<String, String> {
    let text = |attribute: &KeyValue| match attribute.value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        other => panic!("{other:?}"),
    };
    attributes.iter().map(|attribute| (attribute.key.clone(), text(attribute))).collect()
}

#[tokio::test]
async fn a_goal_is_one_trace_that_holds_no_content() {
    let receiver = Receiver::start().await;
    let stderr = run(1, &[(ENDPOINT, &receiver.url)]).await;
    let mut spans = receiver.spans();
    spans.sort_by_key(|span| span.name.clone());
    let described: Vec<String> = spans
        .iter()
        .map(|span| {
            let pairs: Vec<_> = texts(&span.attributes).iter().map(|(key, value)| format!("{key}={value}")).collect();
            let status = span.status.as_ref().map_or(0, |status| status.code);
            format!("{}, kind {}, status {status}: {}", span.name, span.kind, pairs.join(" ").replace("gen_ai.", ""))
        })
        .collect();
    assert_eq!(
        described,
        [
            "chat small, kind 3, status 0: conversation.id=g",
            "invoke_agent planner, kind 1, status 2: error.type=turn_limit conversation.id=g",
            "process tasks, kind 5, status 0: conversation.id=g jsonrpc.request.id=3 messaging.destination.name=tasks \
             messaging.operation.name=process messaging.operation.type=process messaging.system=nats",
        ]
    );
    let [model, agent, tool] = &spans[..] else { unreachable!() };
    assert!(spans.iter().all(|span| span.trace_id == root(0).trace.to_be_bytes() && span.events.is_empty()));
    assert_eq!([&model.parent_span_id, &tool.parent_span_id, &agent.span_id], [&7u64.to_be_bytes(); 3]);
    assert!(agent.parent_span_id.is_empty());
    assert_eq!((agent.start_time_unix_nano, agent.end_time_unix_nano), (1_000_000_000, 5_000_000_000));
    assert_eq!(model.start_time_unix_nano, model.end_time_unix_nano, "a span must not end before it starts");
    assert!(stderr.contains(&root(0).traceparent()), "{stderr}");
    let line = format!("private words goal=\"g\" trace_id=\"{:032x}\"\n", root(0).trace);
    assert!(stderr.contains(&line) && !stderr.contains("fine detail"), "{stderr}");
}

#[tokio::test]
async fn processes_have_their_own_ids_and_sample_the_same_whole_traces() {
    let receiver = Receiver::start().await;
    for (sampler, name) in [("traceidratio", ""), ("parentbased_traceidratio", "chosen")] {
        let ratio = ("OTEL_TRACES_SAMPLER_ARG", "0.5");
        run(100, &[(ENDPOINT, &receiver.url), ("OTEL_TRACES_SAMPLER", sampler), ratio, ("OTEL_SERVICE_NAME", name)])
            .await;
    }
    let mut sizes = BTreeMap::new();
    for span in receiver.spans() {
        *sizes.entry(span.trace_id).or_insert(0) += 1;
    }
    assert!((40..=60).contains(&sizes.len()) && sizes.values().all(|&spans| spans == 6), "{sizes:?}");
    assert_eq!(receiver.resource_values("service.instance.id").len(), 2);
    assert_eq!(receiver.resource_values("service.name"), ["chosen".to_owned(), "muster-test".to_owned()].into());
}

#[tokio::test]
async fn a_burst_is_not_dropped() {
    let receiver = Receiver::start().await;
    run(3_400, &[(ENDPOINT, &receiver.url)]).await;
    assert_eq!(receiver.spans().len(), 10_200);
}

#[tokio::test]
async fn nothing_is_exported_unless_asked_for() {
    let receiver = Receiver::start().await;
    let endpoint = (ENDPOINT, receiver.url.as_str());
    for variables in [
        [(ENDPOINT, ""), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")],
        [endpoint, ("OTEL_SDK_DISABLED", "TRUE")],
        [endpoint, ("OTEL_TRACES_EXPORTER", "none")],
    ] {
        assert!(run(1, &variables).await.contains("tracing: false"));
    }
    assert_eq!(receiver.spans(), []);
    assert!(run(1, &[("MUSTER_LOG", "debug")]).await.contains("fine detail"));
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let receiver = Receiver::start().await;
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "udp"),
        ("OTEL_METRICS_EXPORTER", "console"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "yes please"),
        ("MUSTER_LOG_FORMAT", "xml"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("MUSTER_LOG", "muster=loud"),
    ] {
        let stderr = run(0, &[(ENDPOINT, &receiver.url), (name, value)]).await;
        assert!(stderr.starts_with(&format!("refused: {name} ")), "{stderr}");
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_blocks_nobody() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mute.local_addr().unwrap());
    // More spans than the queue holds, and a timeout longer than the test's.
    let stderr = run(22_000, &[(ENDPOINT, &url), ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")]).await;
    assert!(stderr.contains("spans were lost"), "{stderr}");
}

#[tokio::test]
async fn a_collector_that_refuses_is_reported_once() {
    let receiver = Receiver::start().await;
    let stderr = run(1_000, &[(ENDPOINT, &format!("{}/wrong", receiver.url))]).await;
    assert_eq!(stderr.matches("404").count(), 1, "{stderr}");
}

#[test]
fn a_traceparent_is_read_strictly() {
    let id = SpanRef { trace: 0xab, span: 0xcd, sampled: true };
    let header = id.traceparent();
    assert_eq!(header, "00-000000000000000000000000000000ab-00000000000000cd-01");
    assert_eq!(SpanRef::parse(&header), Some(id));
    assert_eq!(SpanRef::parse(&header.replace("-01", "-02")), Some(SpanRef { sampled: false, ..id }));
    assert_eq!(SpanRef::parse(&format!("01{}-more", &header[2..])), Some(id));
    for (from, to) in
        [("ab", "00"), ("cd", "00"), ("ab", "b"), ("cd", "cg"), ("-01", ""), ("-01", "-01-x"), ("-01", "-+1")]
    {
        assert_eq!(SpanRef::parse(&header.replace(from, to)), None, "{from} as {to}");
    }
}
