//! What may be repeated, and what waits for a person.

use super::*;

/// Goal `g` has made its payment once, and its worker was killed before the reply.
async fn lose_a_payment() -> (Shop, Cluster, String) {
    let shop =
        Shop::open(|call| if call.tool == "pay" && call.earlier == 0 { ToolReply::never() } else { receipt(call) });
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g pay look")).await;
    shop.tools.wait_for("pay", 1).await;
    cluster.workers[0].restart();
    let request = unknown_outcome(&cluster.api).await;
    assert_eq!((shop.tools.calls().len(), shop.model.requests().len()), (1, 1));
    (shop, cluster, request)
}

async fn unknown_outcome(api: &Api) -> String {
    let goal = api.wait("g").await;
    let [request] = &goal.requests[..] else { panic!("{goal:#?}") };
    assert_eq!((goal.status, request.kind), (Status::Waiting, RequestKind::OutcomeUnknown));
    assert_eq!((request.tool.as_deref(), &request.arguments), (Some("pay"), &Some(json!({"step": "g.0"}))));
    request.id.clone()
}

#[tokio::test]
async fn a_payment_whose_worker_died_is_made_once_and_a_person_gives_its_result() {
    let (shop, mut cluster, request) = lose_a_payment().await;
    cluster.restart_everything().await;
    assert_eq!(unknown_outcome(&cluster.api).await, request);

    cluster.run(&["answer", "g", &request, "--value", "found in the books"]).await.success();

    assert_eq!(cluster.api.output("g").await, "found in the books,look(g.1)");
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_persons_retry_makes_one_more_attempt() {
    let (shop, cluster, request) = lose_a_payment().await;

    cluster.run(&["answer", "g", &request, "--retry"]).await.success();
    cluster.api.post(&format!("/v1/goals/g/requests/{request}"), json!({"retry": true})).await.problem(409);

    assert_answered(&cluster.api, "g pay look").await;
    assert_eq!(shop.tools.calls_to("pay").len(), 2);
}

#[tokio::test]
async fn a_late_result_closes_an_unknown_outcome() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let mut cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g pay look")).await;
    shop.tools.wait_for("pay", 1).await;
    cluster.workers[0].freeze();
    gate.open();
    let request = unknown_outcome(&cluster.api).await;

    cluster.workers[0].thaw();

    assert_answered(&cluster.api, "g pay look").await;
    cluster.api.post(&format!("/v1/goals/g/requests/{request}"), json!({"retry": true})).await.problem(409);
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_server_error_is_retried_only_where_that_is_safe() {
    let shop = Shop::open(|call| match (step_of(call), call.earlier) {
        ("refused.0", _) => ToolReply::error(402, "no funds"),
        (_, 0) => ToolReply::error(500, "down"),
        _ => receipt(call),
    });
    let cluster = Cluster::start(shop.project("")).await;

    cluster.api.submit(order("safe look reserve reserve")).await;
    assert_answered(&cluster.api, "safe look reserve reserve").await;
    let keys: Vec<String> = shop.tools.calls_to("reserve").iter().map(|call| call.key.clone()).collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");

    cluster.api.submit(order("g pay")).await;
    unknown_outcome(&cluster.api).await;

    cluster.api.submit(order("refused pay")).await;
    assert!(cluster.api.output("refused").await.contains("no funds"));
    assert_eq!(shop.tools.calls_to("pay").len(), 2);
}

#[tokio::test]
async fn a_command_gets_the_same_key_on_each_repeat() {
    let project = Project::new(
        r#"
        [agents.coordinator]
        steps = [{ id = "first", tool = "reserve" }, { id = "second", tool = "reserve", after = ["first"] }]

        [tools.reserve]
        command = ["./reserve.sh"]
        effect = "idempotent"
        approval = false
        "#,
    );
    let script = "#!/bin/sh\necho $MUSTER_IDEMPOTENCY_KEY >> keys\n[ $(wc -l < keys) -gt 1 ] || sleep 600\necho ok\n";
    project.write("reserve.sh", script);
    let mut cluster = Cluster::start(project).await;
    let id = cluster.api.submit("go").await;
    until("the first call", async || !cluster.project.read("keys").is_empty()).await;

    cluster.workers[0].restart();

    assert_eq!(cluster.api.output(&id).await.trim(), "ok");
    let keys = cluster.project.read("keys");
    let keys: Vec<&str> = keys.split_whitespace().collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}
