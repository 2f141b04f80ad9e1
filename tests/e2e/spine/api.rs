use futures_util::StreamExt;
use muster_proto::api::GoalPage;
use sse_stream::SseStream;

use super::*;

/// One call, whose result is the answer. It is held at the gate if the input is `hold`.
async fn echo_service() -> (Cluster, ToolServer, ToolGate) {
    const PROJECT: &str = r#"
        [agents.coordinator]
        steps = [{ id = "echo", tool = "echo", args = { text = "{{ input }}" } }]

        [agents.other]
        steps = [{ id = "echo", tool = "echo", args = { text = "other" } }]

        [tools.echo]
        http = { url = "${TOOLS_URL}/echo" }
        effect = "read"
    "#;
    let gate = ToolGate::new();
    let held = gate.clone();
    let tools = ToolServer::start(move |call| match call.arguments["text"].as_str().unwrap() {
        "hold" => ToolReply::text("let go").held(&held),
        text => ToolReply::text(text),
    });
    (Cluster::start(Project::new(PROJECT).with_tools(&tools)).await, tools, gate)
}

#[tokio::test]
async fn every_route_needs_the_token_and_every_refusal_is_a_problem_document() {
    let (cluster, _tools, _) = echo_service().await;
    let api = &cluster.api;
    let id = api.submit("hold").await;
    let bare = |method: Method, path: &str| api.client.request(method, format!("{}{path}", api.url));

    let description: Value = api.send(bare(Method::GET, "/openapi.json")).await.json();
    let mut guarded = 0;
    for (path, operations) in description["paths"].as_object().unwrap() {
        let path = path.replace("{id}", &id).replace("{task}", "0").replace("{request_id}", "1").replace("{name}", "a");
        for method in operations.as_object().unwrap().keys() {
            let request = || bare(method.to_uppercase().parse().unwrap(), &path);
            if ["/healthz", "/readyz"].contains(&path.as_str()) {
                assert_eq!(api.send(request()).await.status, 200);
                continue;
            }
            if path.starts_with("/v1/callbacks/") {
                // Its address is its credential, and the API's token is no substitute.
                assert!(api.send(request().bearer_auth(TOKEN)).await.problem(404).contains("no such callback"));
                continue;
            }
            for request in [request(), request().bearer_auth(format!("{TOKEN}x")), request().bearer_auth("")] {
                assert!(api.send(request).await.problem(401).contains("token"), "{method} {path}");
            }
            guarded += 1;
        }
    }
    assert!(guarded >= 14, "{description}");
    assert_eq!(api.goal(&id).await.status, Status::Running);

    let post = |body: &str| api.request(Method::POST, "/v1/goals").body(body.to_owned());
    let get = |path: &str| api.request(Method::GET, path);
    for (request, status, cause) in [
        (post("{"), 400, "not JSON"),
        (post(r#"{"input": " "}"#), 422, "empty"),
        (post(r#"{"input": "a", "agnet": "other"}"#), 422, "agnet"),
        (post(r#"{"input": "a", "agent": "othr"}"#), 422, "`other`"),
        (post(r#"{"input": "a", "id": "a.b"}"#), 422, "id"),
        (post(r#"{"input": "a", "limits": {"time": "soon"}}"#), 422, "`time`"),
        (post(r#"{"input": "a", "files": ["lost"]}"#), 422, "lost"),
        (get("/v1/goals/absent"), 404, "absent"),
        (get("/v1/goals/absent/events"), 404, "absent"),
        (get(&format!("/v1/goals/{id}/events")).header("last-event-id", "x"), 400, "Last-Event-ID"),
        (get("/v1/goals?status=done"), 400, "done"),
        (get("/v1/goals?cursor=x"), 422, "cursor"),
        (get("/v2"), 404, "route"),
        (api.request(Method::PUT, "/v1/goals"), 405, "method"),
        (api.request(Method::DELETE, &format!("/v1/goals/{id}")), 409, "not ended"),
    ] {
        let response = api.send(request).await;
        assert!(response.problem(status).contains(cause), "{}", response.text());
        assert_eq!(response.headers["content-type"], "application/problem+json");
    }
    assert_eq!(api.get("/v1/goals").await.json::<GoalPage>().goals.len(), 1);
}

#[tokio::test]
async fn the_same_id_is_the_same_goal() {
    let (mut cluster, tools, _) = echo_service().await;
    let api = cluster.api.clone();
    let submit =
        async || api.post("/v1/goals?wait=true", json!({"id": "order-1", "input": "once"})).await.json::<Goal>();

    let mut replies = futures_util::future::join_all((0..8).map(|_| submit())).await;
    cluster.coordinators[0].restart().await;
    replies.push(submit().await);

    for goal in &replies {
        assert_eq!((goal.output.as_deref(), goal.run, &goal.trace_id), (Some("once"), 1, &replies[0].trace_id));
    }
    assert_eq!(tools.calls().len(), 1);
}

#[tokio::test]
async fn the_event_stream_is_live_and_resumes_without_gap_or_repeat() {
    let (mut cluster, tools, gate) = echo_service().await;
    let api = cluster.api.clone();
    let id = api.submit("hold").await;
    let events_after = async |last: usize| {
        let request = api.request(Method::GET, &format!("/v1/goals/{id}/events")).header("last-event-id", last);
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        SseStream::from_bytes_stream(response.bytes_stream()).filter_map(async |frame| {
            let frame = frame.unwrap();
            Some((frame.id?.parse::<u64>().unwrap(), parse(&frame.data?)))
        })
    };
    tools.wait_for("echo", 1).await;

    let mut seen: Vec<_> = events_after(0).await.take(3).collect().await;
    cluster.coordinators[0].restart().await;
    let rest = events_after(seen.len()).await;
    gate.open();
    seen.extend(rest.collect::<Vec<_>>().await);

    let last = api.goal(&id).await.last_event;
    let (ids, events): (Vec<_>, Vec<_>) = seen.into_iter().unzip();
    assert_eq!(ids, (1..=last).collect::<Vec<_>>());
    assert_eq!(json!(events), json!(api.events(&id).await));
    assert_eq!((&events[0]["type"], &events[ids.len() - 1]["output"]), (&json!("accepted"), &json!("let go")));
    assert_eq!(events_after(ids.len()).await.count().await, 0);
}

#[tokio::test]
async fn the_list_is_paged_and_filtered() {
    let (cluster, _tools, _) = echo_service().await;
    let api = &cluster.api;
    let mut ended = Vec::new();
    for number in 0..7 {
        ended.insert(
            0,
            api.run(json!({"input": "a", "agent": if number < 2 { "other" } else { "coordinator" }})).await.id,
        );
    }
    let running = vec![api.submit("hold").await];
    let pages = async |filter: &str| {
        let (mut pages, mut cursor) = (Vec::new(), None);
        loop {
            let request = api.request(Method::GET, &format!("/v1/goals?limit=3{filter}"));
            let page: GoalPage = api.send(request.query(&[("cursor", cursor)])).await.json();
            pages.push(page.goals.into_iter().map(|goal| goal.id).collect::<Vec<_>>());
            cursor = page.next;
            if cursor.is_none() {
                return pages;
            }
        }
    };

    assert_eq!(pages("").await, [&running[..], &ended].concat().chunks(3).collect::<Vec<_>>());
    assert_eq!(pages("&status=completed").await, ended.chunks(3).collect::<Vec<_>>());
    assert_eq!(pages("&status=running").await, [running]);
    assert_eq!(pages("&agent=other").await, [&ended[5..]]);
}
