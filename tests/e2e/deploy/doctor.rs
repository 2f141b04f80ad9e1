//! Each fault that `doctor` finds, with its fix.

use super::*;

const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    tools = ["code"]

    [tools.code]
    sandbox = {}
"#;
const FAULTS: &str = r#"
    [models.absent]
    base_url = "${NOWHERE}"
    model = "mock"

    [agents.other]
    model = "absent"

    [tools]
    lisp = { sandbox = { languages = { lisp = ["/usr/bin/no-such-lisp"] } } }
    in_code = { external = true }

    [mcp.broken]
    command = ["false"]

    [pools.analysis]
    tools = ["lisp", "broken"]
"#;

/// Each finding as `VERDICT CHECK`.
fn verdicts(output: &Output) -> Vec<String> {
    let findings = output.json();
    assert!(items(&findings).all(|finding| (finding["verdict"] == "ok") == finding["fix"].is_null()), "{findings:#}");
    items(&findings).map(|finding| format!("{} {}", text(&finding["verdict"]), text(&finding["check"]))).collect()
}

#[tokio::test]
async fn a_sound_local_project_passes() {
    let (model, collector) = (MockModel::start(|_| Reply::text("OK")), ToolServer::start(|_| ToolReply::text("")));
    let project = Project::new(PROJECT).with_model(&model).with_env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    let found = verdicts(&project.run(&["doctor", "--json"]).await.success());
    assert!(found.iter().all(|finding| finding.starts_with("ok ")), "{found:#?}");
    assert!(found.contains(&"ok sandbox code in the pool default".to_owned()), "{found:#?}");
    assert_eq!((model.requests().len(), collector.calls_to("v1/traces").len()), (1, 1));
}

#[tokio::test]
async fn each_fault_is_found_where_it_is() {
    let (model, refuser) = (MockModel::start(|_| Reply::text("OK")), ToolServer::start(|_| ToolReply::error(404, "")));
    let project = Project::new(
        &format!("{PROJECT}{FAULTS}")
            .replace("[tools.code]\n    sandbox = {}", "")
            .replace("[tools]", "[tools]\ncode = { sandbox = {} }"),
    );
    let project = project.with_model(&model).with_env("NOWHERE", refuser.url());
    let [listen, monitor] = [(); 2].map(|()| Host::LOCAL.free_address());
    project.write("nats.conf", format!("listen: {listen:?}\nhttp: {monitor:?}\njetstream {{ store_dir: store }}"));
    let mut nats = project.spawn(project.command(&Host::LOCAL, nats_server(), &["-c", "nats.conf"]));
    nats.printed("Server is ready").await;
    let project = project.with_env("MUSTER_NATS", &listen);
    let worker = project.spawn(project.muster(&["worker"]));
    worker.printed("ready:").await;

    let project = project.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", refuser.url());
    let output = project.run(&["doctor", "--json", "--nats-monitor", &format!("http://{monitor}")]).await;
    let found = verdicts(&output);
    for expected in [
        "ok NATS version",
        "warning NATS TLS",
        "warning NATS replicas",
        "fault NATS fsync",
        "ok NATS space",
        "ok sandbox code in the pool default",
        "fault sandbox lisp in the pool analysis",
        "fault MCP server broken in the pool analysis",
        "warning pool tool-in_code",
        "ok model default",
        "fault model absent",
        "fault collector",
    ] {
        assert!(found.iter().any(|finding| finding == expected), "no `{expected}` in {}", output.stdout);
    }
    assert_eq!(output.code, Some(1));
    let as_worker = project.run(&["doctor", "--json", "--pool", "default"]).await;
    assert!(verdicts(&as_worker).contains(&"warning NATS permissions".to_owned()), "{as_worker:?}");

    nats.kill();
    assert_eq!(verdicts(&project.run(&["doctor", "--json"]).await)[0], "fault NATS");
}
