use super::*;

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    let mut found: Vec<_> = spans.iter().filter(|span| span.name == name).collect();
    found.sort_by_key(|span| span.nanos);
    found
}

async fn stays_whole_through_kills(collector: Collector) {
    let tools = ToolServer::start(|call| match (call.tool.as_str(), call.earlier) {
        ("lookup", 0) => ToolReply::never(),
        _ => ToolReply::text("fine"),
    });
    let model = obedient();
    let mut cluster = Cluster::start(collector.collect_from(project(&model, &tools))).await;
    let id = cluster.api.submit("lookup nap pay").await;
    cluster.api.task_when(&id, |task| task.name == "lookup" && task.state == TaskState::Running).await;
    tools.wait_for("lookup", 1).await;
    cluster.workers[0].restart();
    cluster.api.requests(&id, 1).await;
    cluster.coordinators[0].restart().await;
    approve(&cluster.api, &id).await;
    cluster.api.ended(&id).await;
    cluster.api.message(&id, json!({"input": "Again"})).await;
    let goal = cluster.api.ended(&id).await;
    stop(&mut cluster).await;

    let spans = collector.distinct_spans();
    assert!(spans.iter().all(|span| span.trace == goal.trace_id && span.attributes["gen_ai.conversation.id"] == id));
    assert_edges(
        &spans,
        &[
            ("invoke_agent coordinator", 2),
            ("invoke_agent coordinator > chat mock", 5),
            ("invoke_agent coordinator > execute_tool lookup", 1),
            ("invoke_agent coordinator > execute_tool nap", 1),
            ("invoke_agent coordinator > execute_tool pay", 1),
            ("execute_tool lookup > failed attempt", 1),
            ("execute_tool lookup > process tasks.tool.lookup.default", 1),
            ("execute_tool nap > wait job", 1),
            ("execute_tool pay > wait approval", 1),
            ("execute_tool pay > queue default", 1),
            ("execute_tool pay > process tasks.tool.pay.default", 1),
        ],
    );
    for call in tools.calls() {
        assert_eq!(
            named_in(&spans, call.headers["traceparent"].to_str().unwrap()),
            format!("execute_tool {}", call.tool)
        );
    }
    assert_eq!(named(&spans, "failed attempt")[0].attributes["error.type"], "lost");
    assert_eq!(named(&spans, "wait approval")[0].attributes["muster.verdict"], "approved");
    let (runs, turns) = (named(&spans, "invoke_agent coordinator"), named(&spans, "chat mock"));
    assert_eq!((&runs[0].links, &runs[1].links), (&vec![], &vec![runs[0].id.clone()]));
    for spans in [runs, turns] {
        let sum = |key: &str| spans.iter().map(|span| span.attributes[key].as_f64().unwrap()).sum::<f64>();
        let bill = model.bill();
        assert_eq!(sum("gen_ai.usage.input_tokens"), bill.input_tokens as f64);
        assert!((sum("muster.cost.usd") * 1e6 - (bill.input_tokens + 10 * bill.output_tokens) as f64).abs() < 0.01);
    }
    assert!(collector.metrics().contains("muster.run.duration"), "{:?}", collector.metrics());
}

#[tokio::test]
async fn a_trace_over_http_stays_whole_when_a_worker_and_the_coordinator_are_killed() {
    stays_whole_through_kills(Collector::http()).await;
}

#[tokio::test]
async fn a_trace_over_grpc_stays_whole_when_a_worker_and_the_coordinator_are_killed() {
    stays_whole_through_kills(Collector::grpc()).await;
}

#[tokio::test]
async fn a_successor_sends_the_spans_that_a_coordinator_died_with_and_counts_nothing_again() {
    let (model, tools, collector) = (obedient(), telling_the_secret(), Collector::http());
    let project = collector.collect_from(project(&model, &tools)).with_env("OTEL_BSP_SCHEDULE_DELAY", 600_000);
    let mut cluster = Cluster::start(project).await;
    cluster.api.run("lookup").await;
    cluster.coordinators[0].kill();
    assert_eq!(collector.spans(), []);

    cluster.project.set_env("OTEL_BSP_SCHEDULE_DELAY", 50);
    let api = cluster.add_coordinator(&[]).await;
    until("the root", async || collector.spans().iter().any(|span| span.parent.is_empty())).await;
    let scraped = api.get("/metrics").await.text();
    stop(&mut cluster).await;

    assert!(!scraped.contains("muster_run_duration") && !scraped.contains("muster_tokens"), "{scraped}");
    assert_edges(
        &collector.spans(),
        &[
            ("invoke_agent coordinator", 1),
            ("invoke_agent coordinator > chat mock", 2),
            ("invoke_agent coordinator > execute_tool lookup", 1),
            ("execute_tool lookup > process tasks.tool.lookup.default", 1),
        ],
    );
}

#[tokio::test]
async fn a_run_that_a_limit_or_a_cancel_cuts_short_has_no_orphan() {
    let (model, tools, collector) = (obedient(), telling_the_secret(), Collector::http());
    let mut cluster = Cluster::start(collector.collect_from(project(&model, &tools))).await;
    let id = cluster.api.run(json!({"input": "lookup pay", "limits": {"turns": 1}})).await.id;
    cluster.api.message(&id, json!({"limits": {"turns": 9}})).await;
    cluster.api.requests(&id, 1).await;
    cluster.api.cancel(&id).await;
    cluster.api.ended(&id).await;
    stop(&mut cluster).await;

    let spans = collector.spans();
    assert_eq!(spans.len(), collector.distinct_spans().len());
    assert_eq!(edges(&spans)["execute_tool pay > wait approval"], 1);
    let runs = named(&spans, "invoke_agent coordinator");
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run.attributes["error.type"])), ["turn_limit", "cancelled"]);
}

#[tokio::test]
async fn a_callers_trace_is_continued_with_its_sampled_flag() {
    let (model, tools, collector) = (obedient(), telling_the_secret(), Collector::http());
    let mut cluster = Cluster::start(collector.collect_from(project(&model, &tools))).await;
    let (kept, dropped, caller) = ("a".repeat(32), "b".repeat(32), "c".repeat(16));
    for (trace, flags) in [(&kept, "01"), (&dropped, "00")] {
        let request = cluster.api.request(Method::POST, "/v1/goals").json(&json!({"input": "lookup"}));
        let sent = cluster.api.send(request.header("traceparent", format!("00-{trace}-{caller}-{flags}"))).await;
        cluster.api.ended(&sent.json::<Goal>().id).await;
        let passed_on = tools.calls().pop().unwrap().headers["traceparent"].to_str().unwrap().to_owned();
        assert!(passed_on.contains(trace) && passed_on.ends_with(flags), "{passed_on}");
    }
    stop(&mut cluster).await;

    let spans = collector.spans();
    assert!(spans.iter().all(|span| span.trace == kept), "{spans:#?}");
    assert_eq!(named(&spans, "invoke_agent coordinator")[0].parent, caller);
}

#[tokio::test]
async fn content_is_captured_only_when_asked_for_and_secrets_never() {
    for (setting, is_captured) in [("", false), ("SPAN_ONLY", true)] {
        let (model, tools, collector) = (obedient(), telling_the_secret(), Collector::http());
        let project = project(&model, &tools).with_env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", setting);
        let mut cluster = Cluster::start(collector.collect_from(project)).await;
        cluster.api.run("lookup private_invention").await;
        stop(&mut cluster).await;

        let spans = collector.spans();
        let all = format!("{spans:?}");
        assert!(all.contains("private") == is_captured && !all.contains(SECRET), "{spans:#?}");
        assert_eq!(named(&spans, "execute_tool _OTHER").len(), 1);
        if is_captured {
            let (call, turn) = (named(&spans, "execute_tool lookup")[0], named(&spans, "chat mock")[2]);
            assert_eq!(call.attributes["gen_ai.tool.call.result"], "private result for [redacted]");
            let messages = |key: &str| serde_json::from_str::<Value>(turn.attributes[key].as_str().unwrap()).unwrap();
            assert_eq!(messages("gen_ai.input.messages")[1]["parts"][0]["arguments"]["about"], "private arguments");
            assert_eq!(messages("gen_ai.output.messages")[0]["parts"][0]["content"], "private answer");
        }
    }
}

#[tokio::test]
async fn a_dead_or_hanging_collector_holds_up_neither_goals_nor_an_exit() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (model, tools) = (obedient(), telling_the_secret());
    let (hanging, dead) = (mute.local_addr().unwrap().port(), free_port());
    let case = async |protocol: &str, port: u16| {
        // Longer than the test's patience, so that any wait for the collector fails it.
        let project = project(&model, &tools)
            .with_env("OTEL_EXPORTER_OTLP_TIMEOUT", 600_000)
            .with_env("OTEL_BSP_SCHEDULE_DELAY", 1)
            .with_env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"));
        let mut cluster = Cluster::start(project).await;
        assert_eq!(cluster.api.run("lookup lookup").await.status, Status::Completed);
        stop(&mut cluster).await;
        let log = cluster.coordinators[0].stderr();
        assert!(log.contains("spans were lost") || log.contains("spans are being lost"), "{log}");
    };
    tokio::join!(
        case("http/protobuf", hanging),
        case("grpc", hanging),
        case("http/protobuf", dead),
        case("grpc", dead)
    );
}

#[tokio::test]
async fn json_logs_name_the_goal_and_its_trace() {
    let (model, tools) = (obedient(), telling_the_secret());
    let project = project(&model, &tools).with_env("MUSTER_LOG_FORMAT", "json").with_env("MUSTER_LOG", "muster=debug");
    let mut cluster = Cluster::start(project).await;
    let goal = cluster.api.run("lookup").await;
    stop(&mut cluster).await;

    let log = cluster.coordinators[0].stderr();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let ending = lines.iter().find(|line| line["message"] == "a run has ended").unwrap();
    assert_eq!((&ending["goal"], &ending["trace_id"]), (&json!(goal.id), &json!(goal.trace_id)));
}
