//! The shortest way through every part.

use crate::harness::*;

#[tokio::test]
async fn a_goal_goes_through_the_model_and_a_tool_on_a_worker() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("weather", json!({"city": request.first_user()})),
        _ => Reply::text(format!("It is {}.", request.last_result())),
    });
    let tools = ToolServer::start(|_| ToolReply::text("sunny"));
    let project = Project::new(
        r#"
        [models.default]
        base_url = "${MODEL_URL}"
        model = "mock"

        [agents.coordinator]
        tools = ["weather"]

        [tools.weather]
        http = { url = "${TOOLS_URL}/weather" }
        effect = "read"
        "#,
    );
    let cluster = Cluster::start(project.with_model(&model).with_tools(&tools)).await;

    let goal = cluster.api.run("Oslo").await;

    assert_eq!((goal.status, goal.output.as_deref()), (Status::Completed, Some("It is sunny.")));
    assert_eq!(tools.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [&json!({"city": "Oslo"})]);
    assert!(cluster.api.tasks(&goal.id).await.iter().any(|task| task.name == "weather" && task.worker.is_some()));
}
