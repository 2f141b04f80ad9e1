use super::*;

const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    instructions = "coordinator"
    agents = ["review"]

    [agents.review]
    output = { notes = "{{ steps.notes }}", alarm = "{{ steps.alarm }}" }

    [[agents.review.steps]]
    id = "orders"
    tool = "orders"
    args = { shop = "{{ input }}" }

    [[agents.review.steps]]
    id = "notes"
    agent = "writer"
    for_each = "steps.orders"
    when = "item.usd > 100"
    task = "{{ item.name }}"

    [[agents.review.steps]]
    id = "alarm"
    tool = "orders"
    when = "size(steps.orders) > 1000"

    [agents.writer]
    instructions = "writer"

    [tools.orders]
    http = { url = "${TOOLS_URL}/orders" }
    effect = "read"
"#;

#[tokio::test]
async fn a_model_calls_a_workflow_that_calls_models() {
    let model = MockModel::start(|request| match (request.system.as_str(), request.turns()) {
        ("coordinator", 0) => {
            let tasks = ["open", "shut"].map(|shop| json!({"id": shop, "agent": "review", "task": shop}));
            Reply::call("delegate", json!({"tasks": tasks}))
        }
        ("coordinator", _) => Reply::text(request.last_result()),
        _ => Reply::text(request.first_user().to_uppercase()),
    });
    let tools = ToolServer::start(|call| match call.arguments["shop"].as_str() {
        Some("open") => ToolReply::text(
            json!([{"name": "desk", "usd": 300}, {"name": "pen", "usd": 2}, {"name": "lamp {{ 1 + 1 }}", "usd": 100.5}]),
        ),
        _ => ToolReply::error(404, "no such shop"),
    });
    let cluster = Cluster::start(Project::new(PROJECT).with_model(&model).with_tools(&tools)).await;

    let report = parse(&cluster.api.output(&cluster.api.submit("Review both shops").await).await);

    let (open, shut) = (&report["tasks"][0], &report["tasks"][1]);
    assert_eq!(parse(open["result"].as_str().unwrap()), json!({"notes": ["DESK", "LAMP {{ 1 + 1 }}"], "alarm": null}));
    let error = shut["error"].as_str().unwrap();
    assert!(error.starts_with("Step `orders`") && error.contains("no such shop"), "{error}");
    // Two turns of the coordinator and one for each writer: a workflow takes none.
    assert_eq!((model.requests().len(), tools.calls().len()), (4, 2));
}
