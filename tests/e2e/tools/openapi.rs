use crate::harness::*;

const PROJECT: &str = r#"
    models.default = { base_url = "${MODEL_URL}", model = "mock" }
    agents.coordinator.tools = ["shop.*"]
    tools.shop.openapi = { document = "shop.yaml", base_url = "${TOOLS_URL}/v1", auth_env.token = "SHOP_TOKEN" }
"#;

const DOCUMENT: &str = r"
openapi: 3.1.0
security: [token: []]
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, schema: {type: integer}}]
    get: {operationId: order}
    patch:
      operationId: change
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {count: {type: integer}}}
";

#[tokio::test]
async fn operations_are_checked_and_a_write_waits_for_approval() {
    let shop = ToolServer::start(|call| ToolReply::text(format!("for {:?}", call.headers["authorization"])));
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("shop__order", json!({"id": "seven"})).and_call("shop__order", json!({"id": 7})),
        1 => Reply::call("shop__change", json!({"id": 7, "body": {"count": 2}})),
        _ => Reply::text(request.last_result()),
    });
    let project = Project::new(PROJECT).with_model(&model).with_tools(&shop).with_env("SHOP_TOKEN", "planted-token");
    project.write("shop.yaml", DOCUMENT);
    let cluster = Cluster::start(project).await;

    let id = cluster.api.submit("Make it two").await;
    let request = cluster.api.requests(&id, 1).await.remove(0);
    assert_eq!((request.tool.as_deref(), shop.calls().len()), (Some("shop.change"), 1));
    cluster.api.answer(&id, &request.id, json!({"approve": true})).await;

    assert_eq!(cluster.api.output(&id).await, "for \"[redacted]\"");
    let calls = shop.calls_to("v1/orders/7");
    assert!(calls[1].arguments == json!({"count": 2}) && calls[1].headers["authorization"] == "Bearer planted-token");
    assert!(model.requests().iter().all(|request| !request.json().to_string().contains("planted-token")));
}
