//! What the worker knows stays out of the sandbox, and out of all that a goal leaves behind.

use super::workspace::{results, scripted};
use crate::harness::*;

const PLANTED: &str = "planted-key";
const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    tools = ["code", "unlisted", "listed", "files"]

    [tools]
    code = { sandbox = {} }
    files = { files = {} }
    unlisted = { command = ["sh", "-c", "env | tee $MUSTER_WORKSPACE/unlisted"], effect = "read" }
    listed = { command = ["sh", "-c", "cd $MUSTER_WORKSPACE; echo $KEY > of-$KEY"], env = ["KEY"], effect = "read" }
"#;

#[tokio::test]
async fn a_key_of_the_worker_is_in_no_child_journal_log_span_or_prompt() {
    let model = scripted(|project| {
        let code = format!("env | tee own; cat /proc/$PPID/environ {project}key.txt; ls {project}../home");
        let children =
            vec![("code", json!({"code": code, "language": "shell"})), ("unlisted", json!({})), ("listed", json!({}))];
        vec![children, vec![("files__search", json!({"pattern": "."}))]]
    });
    let collector = ToolServer::start(|_| ToolReply::text(""));
    let project = Project::new(PROJECT).with_model(&model).with_env("KEY", PLANTED).with_env("MUSTER_LOG", "debug");
    project.write("key.txt", PLANTED);
    std::fs::write(project.scratch("home").join(PLANTED), "").unwrap();
    let mut cluster = Cluster::start(project.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())).await;

    let goal = cluster.api.run(cluster.project.path("").to_str().unwrap()).await;

    let results = results(&goal.output.unwrap());
    assert_eq!(results[0].matches("Permission denied").count(), 3, "{}", results[0]);
    for found in ["own:", "unlisted:", "of-[redacted]:1: [redacted]"] {
        assert!(results[3].contains(found), "{}", results[3]);
    }
    let streams = cluster.nats.stored().await;
    cluster.workers[0].terminate().await;
    cluster.coordinators[0].terminate().await;
    let spans: Vec<_> = collector.calls().into_iter().map(|call| ("a span".to_owned(), call.body.to_vec())).collect();
    assert!(spans.iter().any(|(_, batch)| String::from_utf8_lossy(batch).contains("execute_tool code")));
    let logs = cluster.project.logs().into_iter().map(|(name, log)| (name, log.into_bytes()));
    let prompts = model.requests().into_iter().map(|request| ("a prompt".into(), request.body.clone().into()));
    for (place, bytes) in streams.into_iter().chain(spans).chain(logs).chain(prompts) {
        assert!(!String::from_utf8_lossy(&bytes).contains(PLANTED), "the key is in {place}");
    }
}
