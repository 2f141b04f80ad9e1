use futures_util::StreamExt;

use super::*;
use crate::telemetry::collector::{Collector, assert_edges, named_in};

#[tokio::test]
async fn a_goal_is_one_connected_trace_over_three_processes() {
    let gate = Gate::new();
    let helpers = gate.clone();
    let model = MockModel::start(move |request| match (request.system.as_str(), request.turns()) {
        ("coordinator", 0) => plan(&[("left", &[]), ("right", &[])]),
        ("helper", 0) => Reply::call("lookup", json!({})).held(&helpers),
        _ => Reply::text("done"),
    });
    let (tools, collector) = (ToolServer::start(|_| ToolReply::text("found")), Collector::http());
    let project = collector.collect_from(team(&model, &tools));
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

    let spans = collector.spans();
    assert_eq!(collector.processes(), 3);
    assert!(spans.iter().all(|span| span.trace == goal.trace_id));
    assert_edges(
        &spans,
        &[
            ("invoke_agent coordinator", 1),
            ("invoke_agent coordinator > chat mock", 2),
            ("invoke_agent coordinator > execute_tool delegate", 1),
            ("execute_tool delegate > invoke_agent helper", 2),
            ("invoke_agent helper > queue default", 4),
            ("invoke_agent helper > chat mock", 4),
            ("chat mock > process tasks.agent.helper.default", 4),
            ("invoke_agent helper > execute_tool lookup", 2),
            ("execute_tool lookup > process tasks.tool.lookup.default", 2),
        ],
    );
    for task in tokio::time::timeout(PATIENCE, queued.take(6).collect::<Vec<_>>()).await.unwrap() {
        let expected = if task.subject.contains(".agent.") { "chat mock" } else { "execute_tool lookup" };
        assert_eq!(named_in(&spans, task.headers.unwrap().get("traceparent").unwrap().as_str()), expected);
    }
    for call in tools.calls() {
        assert_eq!(named_in(&spans, call.headers["traceparent"].to_str().unwrap()), "execute_tool lookup");
    }
}
