//! Agents in code, and the trace that joins them to their goal.

use super::*;
use crate::telemetry::collector::{Collector, edges, named_in};

conformance!(an_agent_answers_at_once_or_calls_tools_under_all_rules, a_sub_agent_and_its_call_are_in_the_goals_trace,);

fn script(rounds: Value) -> Value {
    json!({"agent": "scripted", "input": rounds})
}

async fn an_agent_answers_at_once_or_calls_tools_under_all_rules(language: Language) {
    let server = echoing();
    let cluster = language.serve(&server).await;
    let api = &cluster.api;
    let seen = async |id: &str| serde_json::from_str::<Value>(&api.output(id).await).unwrap();

    let at_once = api.submit(script(json!([]))).await;
    let brief = json!({"instructions": "Be exact.", "tools": ["add", "look", "doubted"], "results": []});
    assert_eq!(seen(&at_once).await, brief);

    let last =
        json!([["add", {"a": 1, "b": 2}], ["withheld", {"a": 1}], ["pay", {"path": "pay"}], ["doubted", {"a": 7}]]);
    let id = api.submit(script(json!([[["look", {"path": "first"}]], last]))).await;
    let approval = api.requests(&id, 1).await.remove(0);
    assert_eq!((approval.kind, approval.tool.as_deref()), (RequestKind::Approval, Some("doubted")));
    api.answer(&id, &approval.id, json!({"approve": true})).await;
    let results: Vec<(String, bool)> = serde_json::from_value(seen(&id).await["results"].take()).unwrap();
    let [(sum, false), (withheld, true), (_, true), (approved, false)] = &results[..] else { panic!("{results:?}") };
    assert_eq!([sum, approved], [r#"{"sum":3}"#, r#"{"sum":7}"#]);
    assert!(withheld.contains("`withheld`"), "{withheld}");
    assert_eq!(server.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["first"]);

    let endless = json!({"agent": "scripted", "input": vec![json!([["add", {"a": 1}]]); 5], "limits": {"turns": 2}});
    assert_eq!(api.run(endless).await.stop_reason, Some(StopReason::TurnLimit));
    let failed = api.run(script(json!("fail"))).await;
    assert_failed(&failed, "`scripted` failed unexpectedly");
    assert!(api.tasks(&failed.id).await.iter().all(|task| task.attempts <= 1));
}

async fn a_sub_agent_and_its_call_are_in_the_goals_trace(language: Language) {
    let task = json!([[["look", {"path": "found"}]]]).to_string();
    let model = MockModel::start(move |request| match request.turns() {
        0 => Reply::call("delegate", json!({"tasks": [{"id": "one", "agent": "scripted", "task": task}]})),
        _ => Reply::text(request.last_result()),
    });
    let (server, collector) = (echoing(), Collector::http());
    let project = collector.collect_from(project(&server).with_model(&model));
    let mut cluster = language.serve_project(project).await;
    until("the tools to be announced", async || {
        let tools: Vec<muster_proto::api::Tool> = cluster.api.get("/v1/tools").await.json();
        tools.iter().all(|tool| tool.effect.is_some())
    })
    .await;

    let goal = cluster.api.run("Go").await;
    // A process sends its last spans as it stops.
    cluster.workers[0].terminate().await.success();
    cluster.coordinators[0].terminate().await.success();

    assert!(goal.output.as_ref().unwrap().contains("found"), "{goal:#?}");
    let mut spans = collector.spans();
    assert!(spans.iter().all(|span| span.trace == goal.trace_id));
    // Their names end in the pool's.
    for span in spans.iter_mut().filter(|span| span.attributes["messaging.system"] == "nats") {
        span.name.truncate(span.name.rfind('.').unwrap());
    }
    let edges = edges(&spans);
    for (edge, count) in [
        ("invoke_agent coordinator", 1),
        ("execute_tool delegate > invoke_agent scripted", 1),
        ("invoke_agent scripted > chat scripted", 2),
        ("chat scripted > process tasks.agent.scripted", 2),
        ("invoke_agent scripted > execute_tool look", 1),
        ("execute_tool look > process tasks.tool.look", 1),
    ] {
        assert_eq!(edges.get(edge), Some(&count), "{edge} in {edges:#?}");
    }
    assert_eq!(named_in(&spans, server.calls()[0].headers["traceparent"].to_str().unwrap()), "execute_tool look");
}
