use std::collections::BTreeSet;

use futures_util::StreamExt;
use opentelemetry_proto::tonic::trace::v1::{Span, TracesData};
use prost::Message;

use super::*;

/// Each span, with a description of the process that sent it.
fn received(receiver: &ToolServer) -> Vec<(String, Span)> {
    let mut spans = Vec::new();
    for call in receiver.calls_to("v1/traces") {
        for batch in TracesData::decode(call.body.clone()).unwrap().resource_spans {
            let attributes = batch.resource.unwrap().attributes.into_iter();
            let process: BTreeSet<_> = attributes.map(|pair| format!("{pair:?}")).collect();
            let sent = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            spans.extend(sent.map(|span| (format!("{process:?}"), span)));
        }
    }
    spans
}

#[tokio::test]
async fn a_goal_is_one_connected_trace_over_three_processes() {
    let gate = Gate::new();
    let helpers = gate.clone();
    let model = MockModel::start(move |request| match (request.system.as_str(), request.turns()) {
        ("coordinator", 0) => plan(&[("left", &[]), ("right", &[])]),
        ("helper", 0) => Reply::call("lookup", json!({})).held(&helpers),
        _ => Reply::text("done"),
    });
    let (tools, receiver) =
        (ToolServer::start(|_| ToolReply::text("found")), ToolServer::start(|_| ToolReply::text("")));
    let project = team(&model, &tools).with_env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url());
    let mut cluster = Cluster::sized(project, 1, 1, 0).await;
    (0..2).for_each(|_| cluster.add_worker(&["--slots", "1"]));
    let nats = cluster.nats.client().await;
    let queued = nats.subscribe("muster.tasks.>").await.unwrap();
    // An answer shows that the server has the subscription too.
    nats.request("$JS.API.INFO", "".into()).await.unwrap();

    let id = cluster.api.submit("Go").await;
    model.wait_for_requests(3).await;
    gate.open();
    let goal = cluster.api.ended(&id).await;
    // A process sends its last spans as it stops.
    for worker in &mut cluster.workers {
        worker.terminate().await.success();
    }
    cluster.coordinators[0].terminate().await.success();

    let (processes, spans): (BTreeSet<_>, Vec<_>) = received(&receiver).into_iter().unzip();
    assert_eq!(processes.len(), 3, "{processes:#?}");
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) == goal.trace_id));
    let name_of = |id: &str| &spans.iter().find(|span| hex::encode(&span.span_id) == id).expect("an orphan").name;
    let edge = |span: &Span| match span.parent_span_id.is_empty() {
        true => span.name.clone(),
        false => format!("{} > {}", name_of(&hex::encode(&span.parent_span_id)), span.name),
    };
    let mut edges: Vec<_> = spans.iter().map(edge).collect();
    edges.sort();
    let expected = [
        ("invoke_agent coordinator", 1),
        ("invoke_agent coordinator > chat mock", 2),
        ("invoke_agent coordinator > invoke_agent helper", 2),
        ("invoke_agent helper > chat mock", 4),
        ("invoke_agent helper > execute_tool lookup", 2),
    ];
    assert_eq!(edges, expected.map(|(edge, count)| vec![edge; count]).concat());

    let named_in = |traceparent: &str| {
        let ["00", trace, span, "01"] = traceparent.split('-').collect::<Vec<_>>()[..] else { panic!("{traceparent}") };
        assert_eq!(trace, goal.trace_id);
        name_of(span)
    };
    for task in tokio::time::timeout(PATIENCE, queued.take(6).collect::<Vec<_>>()).await.unwrap() {
        assert_eq!(named_in(task.headers.unwrap().get("traceparent").unwrap().as_str()), "invoke_agent helper");
    }
    for call in tools.calls() {
        assert_eq!(named_in(call.headers["traceparent"].to_str().unwrap()), "execute_tool lookup");
    }
}
