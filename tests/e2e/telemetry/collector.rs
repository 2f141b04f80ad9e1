//! An OTLP receiver, over HTTP or gRPC.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1 as wire;
use prost::Message;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

use crate::harness::{Project, ToolReply, ToolServer, Value, json};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) name: String,
    pub(crate) trace: String,
    pub(crate) id: String,
    pub(crate) parent: String,
    pub(crate) links: Vec<String>,
    pub(crate) nanos: (u64, u64),
    pub(crate) attributes: Value,
}

#[derive(Clone, Default)]
struct Received {
    /// With the process that sent each.
    spans: Arc<Mutex<Vec<(String, Span)>>>,
    metrics: Arc<Mutex<BTreeSet<String>>>,
}

fn to_json(pairs: Vec<KeyValue>) -> Value {
    let value = |pair: KeyValue| match pair.value.unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => (pair.key, json!(text)),
        any_value::Value::IntValue(number) => (pair.key, json!(number)),
        any_value::Value::DoubleValue(number) => (pair.key, json!(number)),
        other => (pair.key, json!(format!("{other:?}"))),
    };
    pairs.into_iter().map(value).collect()
}

impl Received {
    fn take_spans(&self, request: ExportTraceServiceRequest) {
        let read = |span: wire::Span| Span {
            name: span.name,
            trace: hex::encode(span.trace_id),
            id: hex::encode(span.span_id),
            parent: hex::encode(span.parent_span_id),
            links: span.links.iter().map(|link| hex::encode(&link.span_id)).collect(),
            nanos: (span.start_time_unix_nano, span.end_time_unix_nano),
            attributes: to_json(span.attributes),
        };
        for batch in request.resource_spans {
            let process = to_json(batch.resource.unwrap().attributes)["service.instance.id"].to_string();
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.spans.lock().unwrap().extend(spans.map(|span| (process.clone(), read(span))));
        }
    }

    fn take_metrics(&self, request: ExportMetricsServiceRequest) {
        let scopes = request.resource_metrics.into_iter().flat_map(|batch| batch.scope_metrics);
        self.metrics.lock().unwrap().extend(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name));
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.take_spans(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        self.take_metrics(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

pub(crate) struct Collector {
    url: String,
    received: Received,
    http: Option<ToolServer>,
}

impl Collector {
    pub(crate) fn http() -> Self {
        let received = Received::default();
        let sink = received.clone();
        let server = ToolServer::start(move |call| {
            match call.tool.as_str() {
                "v1/traces" => sink.take_spans(Message::decode(call.body.clone()).unwrap()),
                _ => sink.take_metrics(Message::decode(call.body.clone()).unwrap()),
            }
            ToolReply::text("")
        });
        Self { url: server.url(), received, http: Some(server) }
    }

    pub(crate) fn grpc() -> Self {
        let (received, incoming) = (Received::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let server = Server::builder().add_service(TraceServiceServer::new(received.clone()));
        tokio::spawn(server.add_service(MetricsServiceServer::new(received.clone())).serve_with_incoming(incoming));
        Self { url, received, http: None }
    }

    pub(crate) fn collect_from(&self, project: Project) -> Project {
        let protocol = if self.http.is_some() { "http/protobuf" } else { "grpc" };
        project.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).with_env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    }

    /// All that came, repeats too.
    pub(crate) fn spans(&self) -> Vec<Span> {
        self.received.spans.lock().unwrap().iter().map(|(_, span)| span.clone()).collect()
    }

    /// Each span once. A repeat must be the same in every way.
    pub(crate) fn distinct_spans(&self) -> Vec<Span> {
        let mut by_id = BTreeMap::new();
        for span in self.spans() {
            assert_eq!(by_id.entry(span.id.clone()).or_insert(span.clone()), &span);
        }
        by_id.into_values().collect()
    }

    pub(crate) fn processes(&self) -> usize {
        self.received.spans.lock().unwrap().iter().map(|(process, _)| process).collect::<BTreeSet<_>>().len()
    }

    pub(crate) fn metrics(&self) -> BTreeSet<String> {
        self.received.metrics.lock().unwrap().clone()
    }
}

/// The name of the span with this id.
pub(crate) fn name_of<'a>(spans: &'a [Span], id: &str) -> &'a str {
    &spans.iter().find(|span| span.id == id).unwrap_or_else(|| panic!("{id} is missing from {spans:#?}")).name
}

/// The name of the span that a sampled `traceparent` names.
pub(crate) fn named_in<'a>(spans: &'a [Span], traceparent: &str) -> &'a str {
    let ["00", trace, span, "01"] = traceparent.split('-').collect::<Vec<_>>()[..] else { panic!("{traceparent}") };
    assert_eq!(trace, spans[0].trace);
    name_of(spans, span)
}

/// Counts each `parent > child`, and each root. It fails on an orphan.
pub(crate) fn edges(spans: &[Span]) -> BTreeMap<String, usize> {
    let mut edges = BTreeMap::new();
    for span in spans {
        let above = if span.parent.is_empty() { String::new() } else { format!("{} > ", name_of(spans, &span.parent)) };
        *edges.entry(above + &span.name).or_default() += 1;
    }
    edges
}

/// Whether a quick `read` call is claimed, and so has a `queue` span, depends on the machine's speed.
pub(crate) fn assert_edges(spans: &[Span], expected: &[(&str, usize)]) {
    let mut edges = edges(spans);
    edges.retain(|edge, _| !(edge.starts_with("execute_tool look") && edge.contains("> queue")));
    assert_eq!(edges, expected.iter().map(|&(edge, count)| (edge.to_owned(), count)).collect());
}
