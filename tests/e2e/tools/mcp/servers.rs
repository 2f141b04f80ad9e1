//! Listing and calling the tools of real servers.

use muster_proto::EffectClass;
use muster_proto::api::Tool;

use super::*;

#[tokio::test]
async fn the_reference_servers_give_text_data_images_and_resources_over_stdio_and_http() {
    let port = free_port();
    let project = project(&format!(
        "[mcp.near]\ncommand = {:?}\ntrusted = true\napproval = false
         [mcp.far]\nurl = 'http://127.0.0.1:{port}/mcp'\napproval = false\nexcept = ['get-env']
         [mcp.time]\ncommand = {:?}\ntrusted = true\nonly = ['convert_time']",
        peers::everything("stdio"),
        [&peers::python(), "-m", "mcp_server_time"],
    ));
    let _server = serve(&project, &peers::everything("streamableHttp"), port).await;
    let rig = Rig::start(project).await;

    for server in ["near", "far"] {
        let call = async |tool: &str, arguments| rig.call(&format!("{server}.{tool}"), arguments).await;
        assert_eq!(call("echo", json!({"message": "grüß\n\"dich\""})).await, "Echo: grüß\n\"dich\"");
        let weather = call("get-structured-content", json!({"location": "Chicago"})).await;
        assert!(serde_json::from_str::<Value>(&weather).unwrap()["temperature"].is_number());
        assert_has(&call("get-resource-links", json!({"count": 1})).await, "[Link: demo://resource/");
        assert_has(&call("get-resource-reference", json!({"resourceType": "Text"})).await, "is a plaintext resource");

        let id = rig.submit(&format!("{server}.get-tiny-image"), json!({})).await;
        assert_has(&rig.result(&id).await, "image.png");
        assert!(rig.api.file(&id, "image.png").await.starts_with(b"\x89PNG"));
        assert_eq!(rig.task(&id).await.untrusted, server == "far");
    }
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Kolkata"});
    assert_has(&rig.call("time.convert_time", zones).await, "T17:30:00+05:30");
    let zones = json!({"source_timezone": "Nowhere", "time": "12:00", "target_timezone": "UTC"});
    let id = rig.submit("time.convert_time", zones).await;
    assert_has(&rig.result(&id).await, "Nowhere");
    let task = rig.task(&id).await;
    assert_eq!((task.stop_reason, task.attempts), (Some(StopReason::Error), 1));

    let tools: Vec<Tool> = rig.api.get("/v1/tools").await.json();
    let claims = |name| tools.iter().find(|tool| tool.name == name).map(|tool| (tool.effect.unwrap(), tool.untrusted));
    assert_eq!(claims("near.echo"), Some((EffectClass::Read, false)));
    assert_eq!(claims("near.gzip-file-as-resource"), Some((EffectClass::Idempotent, true)));
    assert_eq!(claims("near.toggle-simulated-logging"), Some((EffectClass::Write, false)));
    assert_eq!(claims("far.echo"), Some((EffectClass::Write, true)));
    assert_eq!((claims("far.get-env"), claims("time.get_current_time")), (None, None));
}

#[tokio::test]
async fn the_manuals_example_reads_freely_and_writes_only_when_approved() {
    let page = include_str!("../../../../docs/mcp.md");
    let project = project(
        page.split("```")
            .find_map(|block| block.strip_prefix("toml\n[mcp.files]"))
            .map(|rest| format!("[mcp.files]{rest}"))
            .unwrap()
            .as_str(),
    );
    // `npx` takes the pinned package from here, and fetches nothing.
    std::os::unix::fs::symlink(peers::node_modules(), project.path("node_modules")).unwrap();
    project.write(".npmrc", "offline=true\nupdate-notifier=false\n");
    project.write("docs/a.txt", "one\ntwo");
    let rig = Rig::start(project).await;
    let path = |name| rig.cluster.project.path(name).display().to_string();

    assert_eq!(rig.call("files.read_text_file", json!({"path": path("docs/a.txt")})).await, "one\ntwo");
    assert_has(&rig.call("files.read_text_file", json!({"path": path("muster.toml")})).await, "Access denied");
    assert_has(&rig.call("files.read_text_file", json!({"path": 7})).await, "The arguments do not fit");

    let id = rig.submit("files.write_file", json!({"path": path("docs/b.txt"), "content": "new"})).await;
    let approval = rig.request(&id, RequestKind::Approval).await;
    assert_eq!(rig.cluster.project.read("docs/b.txt"), "");
    rig.api.answer(&id, &approval.id, json!({"approve": true})).await;
    rig.result(&id).await;
    assert_eq!(rig.cluster.project.read("docs/b.txt"), "new");
}

#[tokio::test]
async fn unknown_tools_are_backlog_until_a_worker_lists_them_and_then_outlive_every_process() {
    let tables = format!("[mcp.odd]\ncommand = {:?}\neffect = 'read'\n[pools.far]\ntools = ['odd']", peers::unruly());
    let mut rig = Rig::with_workers(project(&tables), 0).await;

    let id = rig.submit("odd.pid", json!({})).await;
    until("backlog", async || {
        rig.cluster.nats.jetstream("CONSUMER.INFO.muster_tasks.far", Value::Null).await["num_pending"] == 1
    })
    .await;
    assert_eq!((rig.api.goal(&id).await.status, rig.model.requests().len()), (Status::Running, 0));
    rig.cluster.add_worker(&["--pool", "far"]);
    let pid = rig.result(&id).await;
    assert!(is_alive(&pid));

    until("the offer to be stored", async || {
        rig.cluster.nats.stored().await.iter().any(|(subject, _)| subject.contains("offer") && subject.contains("odd"))
    })
    .await;
    rig.cluster.workers.clear();
    until("the server to die with its worker", async || !is_alive(&pid)).await;
    rig.cluster.restart_everything().await;
    rig.api.output(&rig.api.submit("[]").await).await;
    // The server gives one tool a page.
    let request = rig.model.requests().pop().unwrap();
    assert_eq!(request.tool_names().iter().filter(|name| name.starts_with("odd__")).count(), 11);
}

#[tokio::test]
async fn a_server_gets_its_own_secrets_and_the_trace_and_no_secret_is_kept_anywhere() {
    const PLANTED: &str = "planted-secret";
    let (port, receiver) = (free_port(), ToolServer::start(|_| ToolReply::text("")));
    let mut project = project(&format!(
        "[mcp.near]\ncommand = {:?}\nenv = ['DESK_KEY']\ntrusted = true
         [mcp.far]\nurl = 'http://127.0.0.1:{port}/mcp'\nheaders_env = {{ Authorization = 'FAR_KEY' }}\ntrusted = true
         [mcp.odd]\ncommand = {:?}\nenv = ['DESK_KEY']\neffect = 'read'\nretries = 0",
        peers::desk(),
        peers::unruly(),
    ));
    let _server = serve(&project, &desk_at(port), port).await;
    for name in ["DESK_KEY", "FAR_KEY", "OTHER_KEY"] {
        project.set_env(name, format!("{PLANTED}-in-{name}"));
    }
    let project =
        project.with_env("MUSTER_LOG", "debug,rmcp=trace").with_env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url());
    let mut rig = Rig::start(project).await;

    for server in ["near", "far"] {
        let id = rig.submit(&format!("{server}.about"), json!({})).await;
        let about: Value = serde_json::from_str(&rig.result(&id).await).unwrap();
        assert_eq!(about["revision"], "2026-07-28");
        let trace = serde_json::to_value(rig.api.goal(&id).await.trace_id).unwrap();
        assert_has(about["meta"]["traceparent"].as_str().unwrap(), trace.as_str().unwrap());
        let seen = if server == "near" { &about["environment"]["DESK_KEY"] } else { &about["authorization"] };
        assert_eq!(seen, "[redacted]");
    }
    assert_has(&rig.call("near.complain", json!({})).await, "The key [redacted] is wrong.");
    assert_has(&rig.call("odd.crash", json!({})).await, "Out of cheese, with [redacted]");
    let about: Value = serde_json::from_str(&rig.call("near.about", json!({})).await).unwrap();
    let environment = std::fs::read_to_string(format!("/proc/{}/environ", about["pid"])).unwrap();
    let mut names: Vec<&str> = environment.split('\0').filter_map(|pair| Some(pair.split_once('=')?.0)).collect();
    names.sort();
    assert_eq!(names, ["DESK_KEY", "HOME", "PATH"]);

    let streams = rig.cluster.nats.stored().await;
    rig.cluster.workers[0].terminate().await.success();
    rig.cluster.coordinators[0].terminate().await.success();
    let spans: Vec<_> = receiver.calls().iter().map(|call| ("a span".to_owned(), call.body.to_vec())).collect();
    assert!(spans.iter().any(|(_, batch)| String::from_utf8_lossy(batch).contains("execute_tool near.about")));
    let logs = rig.cluster.project.logs().into_iter().map(|(name, log)| (name, log.into_bytes()));
    let prompts = rig.model.requests().into_iter().map(|request| ("a prompt".into(), request.body.clone().into()));
    for (place, bytes) in streams.into_iter().chain(logs).chain(prompts).chain(spans) {
        assert!(!String::from_utf8_lossy(&bytes).contains(PLANTED), "a secret is in {place}");
    }
}
