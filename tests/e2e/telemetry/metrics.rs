use super::*;

/// Adds up the samples that contain all of `parts`, over all coordinators.
async fn total(cluster: &Cluster, parts: &[&str]) -> f64 {
    let mut sum = 0.;
    for coordinator in &cluster.coordinators {
        let text = coordinator.api.get("/metrics").await.text();
        assert!(!text.contains("invention"), "{text}");
        let samples =
            text.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        sum += samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>();
    }
    sum
}

#[tokio::test]
async fn the_metrics_of_two_coordinators_add_up_to_what_happened() {
    let tools = ToolServer::start(|call| match (call.tool.as_str(), call.earlier) {
        ("lookup", 0) => ToolReply::error(503, "Not now"),
        _ => ToolReply::text("fine"),
    });
    let model = obedient();
    let mut cluster = Cluster::sized(project(&model, &tools), 1, 2, 0).await;
    let stranger = Api { token: "wrong".to_owned(), ..cluster.api.clone() };
    assert_eq!(stranger.get("/metrics").await.status, 401);

    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(cluster.api.submit("lookup invention pay").await);
    }
    until("a backlog", async || total(&cluster, &["muster_queue_depth{pool=\"default\""]).await == 4.).await;
    cluster.add_worker(&[]);
    until("four requests", async || total(&cluster, &["muster_requests_open"]).await == 4.).await;
    cluster.api.cancel(&ids[0]).await;
    for id in &ids[1..] {
        approve(&cluster.api, id).await;
    }
    for id in &ids {
        cluster.api.ended(id).await;
    }

    let bill = model.bill();
    for (parts, expected) in [
        (&["muster_goals_accepted_total"][..], 4),
        (&["muster_run_duration_seconds_count", "completed"], 3),
        (&["muster_run_duration_seconds_count", "cancelled"], 1),
        (&["muster_requests_open"], 0),
        (&["muster_request_wait_seconds_count", "approval"], 4),
        (&["gen_ai_client_operation_duration_seconds_count", "mock"], model.requests().len() as u64),
        (&["gen_ai_execute_tool_duration_seconds_count", "lookup"], 5),
        (&["gen_ai_execute_tool_duration_seconds_count", "lookup", "error_type"], 1),
        (&["muster_tokens_total", "input"], bill.input_tokens),
        (&["muster_tokens_total", "output"], bill.output_tokens),
    ] {
        assert_eq!(total(&cluster, parts).await, expected as f64, "{parts:?}");
    }
    assert!(total(&cluster, &["muster_queue_wait_seconds_count"]).await >= 4.);
    let cost = total(&cluster, &["muster_cost_usd_total"]).await;
    assert!((cost * 1e6 - (bill.input_tokens + 10 * bill.output_tokens) as f64).abs() < 0.01, "{cost}");
}
