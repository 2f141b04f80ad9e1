//! Secrets reach no stream, log or model.

use muster_mock_model::Options;

use super::*;

const PLANTED: &str = "planted-secret";

#[tokio::test]
async fn a_secret_is_in_no_stream_log_or_prompt_even_when_tools_and_models_echo_it() {
    let options = Options { key: Some(format!("{PLANTED}-of-the-model")), ..Options::default() };
    let model = MockModel::start_with(options, |request| match request.turns() {
        0 => Reply::calls(["echo", "complain", "print", "fail"].map(|tool| (tool, json!({})))),
        _ => Reply::text(request.results().join("\n")),
    });
    let tools = ToolServer::start(|call| {
        let status = if call.tool == "complain" { 403 } else { 200 };
        ToolReply::error(status, format!("you sent {:?}", call.headers.get("authorization")))
    });
    let mut project = Project::new(
        r#"
        [models]
        default = { base_url = "${MODEL_URL}", model = "mock", api_key_env = "MODEL_KEY" }
        locked = { base_url = "${MODEL_URL}", model = "mock", api_key_env = "WRONG_KEY" }

        [agents]
        coordinator = { tools = ["echo", "complain", "print", "fail"] }
        outsider = { model = "locked" }

        [tools]
        echo = { http = { url = "${TOOLS_URL}/echo", headers_env = { Authorization = "TOOL_KEY" } }, effect = "read" }
        complain = { http = { url = "${TOOLS_URL}/complain", headers_env = { Authorization = "TOOL_KEY" } }, effect = "read" }
        print = { command = ["sh", "-c", "env | tee $MUSTER_OUTPUT_DIR/env.txt"], env = ["COMMAND_KEY"], effect = "read" }
        fail = { command = ["sh", "-c", "echo $COMMAND_KEY >&2; exit 1"], env = ["COMMAND_KEY"], effect = "read" }

        [webhook]
        url = "${TOOLS_URL}/webhook"
        secret_env = "WEBHOOK_KEY"
        "#,
    );
    for name in ["WRONG_KEY", "TOOL_KEY", "COMMAND_KEY", "WEBHOOK_KEY"] {
        project.set_env(name, format!("{PLANTED}-in-{name}"));
    }
    let project = project.with_env("MODEL_KEY", format!("{PLANTED}-of-the-model")).with_env("MUSTER_LOG", "debug");
    let project = project.with_model(&model).with_tools(&tools);
    let users = format!("[{{user: muster, password: {PLANTED}-of-nats}}, {{user: tests, password: tests}}]");
    let settings = format!("authorization {{ users: {users} }}\nno_auth_user: tests");
    let mut nats = Nats::start_on(&project, &[Host::LOCAL], &settings).await;
    nats.urls[0] = nats.urls[0].replace("//", &format!("//muster:{PLANTED}-of-nats@"));
    let mut cluster = Cluster::on(nats, project);
    cluster.add_coordinator(&[]).await;
    cluster.add_worker(&[]);

    assert_eq!(cluster.api.run("go").await.output.unwrap().matches("[redacted]").count(), 4);
    assert_eq!(cluster.api.run(json!({"input": "go", "agent": "outsider"})).await.status, Status::Failed);
    tools.wait_for("webhook", 2).await;

    let streams = [cluster.nats.stored().await, cluster.nats.copied().await].concat();
    cluster.nats.restart().await;
    cluster.workers[0].terminate().await;
    cluster.coordinators[0].terminate().await;
    let logs = cluster.project.logs().into_iter().map(|(name, log)| (name, log.into_bytes()));
    let prompts = model.requests().into_iter().map(|request| ("a prompt".into(), request.body.clone().into()));
    let notices = tools.calls_to("webhook").into_iter().map(|call| ("a webhook".into(), call.body.to_vec()));
    for (place, bytes) in streams.into_iter().chain(logs).chain(prompts).chain(notices) {
        assert!(!contains(&bytes, PLANTED) && !contains(&bytes, TOKEN), "a secret is in {place}");
    }
}
