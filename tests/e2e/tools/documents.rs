//! `documents`, as a model uses it.

use crate::harness::*;

const PROJECT: &str = r#"
[models.default]
base_url = "${MODEL_URL}"
model = "mock"

[agents.coordinator]
tools = ["handbook"]

[tools.handbook]
documents = { folder = "handbook" }
"#;

#[tokio::test]
async fn a_model_gets_cited_passages_from_the_folder_as_it_is_now() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("handbook__rag_search", json!({"query": request.first_user()})),
        _ => Reply::text(request.last_result()),
    });
    let project = Project::new(PROJECT).with_model(&model);
    project.write("handbook/returns.md", "# Returns\n\nRefunds take 14 days.\n");
    project.write("handbook/damaged.pdf", "%PDF-1.7 refund");
    let cluster = Cluster::start(project).await;

    let seen = cluster.api.run("How long does a refund take?").await.output.unwrap();
    assert!(seen.contains("returns.md, lines 1-3 (Returns)") && seen.contains("14 days"), "{seen}");

    cluster.project.write("handbook/returns.md", "Refunds take 30 days.\n");
    let seen = cluster.api.run("refund").await.output.unwrap();
    assert!(seen.contains("30 days") && !seen.contains("14 days"), "{seen}");
    let status = cluster.run(&["tools", "call", "handbook.document_status"]).await.success().json();
    assert_eq!((&status["searchable"], &status["problems"][0]["path"]), (&json!(1), &json!("damaged.pdf")));
}
