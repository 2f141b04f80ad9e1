//! Servers that restart, hang, flood and refuse.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, kill_process};

use super::*;

#[tokio::test]
async fn a_restart_between_two_writes_costs_neither() {
    let (old_port, new_port) = (free_port(), free_port());
    let project = project(&format!(
        "[mcp.near]\ncommand = {:?}\napproval = false
         [mcp.old]\nurl = 'http://127.0.0.1:{old_port}/mcp'\napproval = false
         [mcp.new]\nurl = 'http://127.0.0.1:{new_port}/mcp'\napproval = false",
        peers::unruly()
    ));
    let mut old = serve(&project, &peers::everything("streamableHttp"), old_port).await;
    let mut new = serve(&project, &desk_at(new_port), new_port).await;
    let rig = Rig::start(project).await;
    let call_both = async || {
        assert_eq!(rig.call("old.echo", json!({"message": "a"})).await, "Echo: a");
        assert_eq!(rig.call("new.save", json!({"text": "a"})).await, "Saved a");
    };

    let mut pid = rig.call("near.pid", json!({})).await;
    assert_eq!(rig.call("near.pid", json!({})).await, pid);
    for _ in 0..3 {
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        let next = rig.call("near.pid", json!({})).await;
        assert!(next != pid && is_alive(&next), "{next}");
        pid = next;
    }
    call_both().await;
    old.restart();
    new.restart();
    tokio::join!(listening(old_port), listening(new_port));
    call_both().await;
    assert_eq!(rig.done("saved a"), 2);

    // These are errors, not unknown outcomes.
    drop((old, new));
    assert_has(&rig.call("old.echo", json!({"message": "a"})).await, "could not connect");
    assert_has(&rig.call("new.save", json!({"text": "a"})).await, "could not connect");
}

#[tokio::test]
async fn a_server_that_hangs_or_floods_costs_one_call() {
    let table = |name, timeout| {
        let command = peers::unruly();
        format!("[mcp.{name}]\ncommand = {command:?}\neffect = 'read'\nretries = 0\ntimeout = '{timeout}'\n")
    };
    let rig = Rig::start(project(&(table("odd", "80s") + &table("brief", "3s")))).await;

    assert_eq!(rig.call("odd.chatter", json!({})).await, "Done");
    for (server, tool, words) in [
        ("brief", "freeze", "timed out after 3s"),
        ("odd", "long_line", "over 64 MiB on stdout"),
        ("odd", "many_lines", "over 100000 lines on stdout"),
        ("odd", "notices", "over 64 MiB on stdout"),
        ("odd", "stderr", "over 64 MiB on stderr"),
    ] {
        let pid = rig.call(&format!("{server}.pid"), json!({})).await;
        assert_has(&rig.call(&format!("{server}.{tool}"), json!({})).await, words);
        assert!(is_alive(&rig.call(&format!("{server}.pid"), json!({})).await), "after {tool}");
        until("the old process to be gone", async || !is_alive(&pid)).await;
    }
    let field = |pid: &str, name: &str| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()).unwrap().to_owned()
    };
    let worker = field(&rig.call("odd.pid", json!({})).await, "PPid:");
    let peak_kib: usize = field(&worker, "VmHWM:").parse().unwrap();
    assert!(peak_kib < 400 << 10, "{peak_kib} KiB");
}

#[tokio::test]
async fn only_a_write_that_may_have_acted_waits_for_a_person() {
    let tables = format!("[mcp.odd]\ncommand = {:?}\napproval = false", [peers::unruly(), vec!["lax".into()]].concat());
    let rig = Rig::start(project(&tables)).await;

    assert_has(&rig.call("odd.refuse", json!({})).await, "the server refused (-32602): Not like that");
    for (tool, words) in [("odd.crash", "Out of cheese"), ("odd.fault", "Half done")] {
        let request = rig.request(&rig.submit(tool, json!({})).await, RequestKind::OutcomeUnknown).await;
        assert_has(&format!("{request:?}"), words);
    }
}

#[tokio::test]
async fn a_server_that_cannot_be_used_fails_the_goal_and_says_why() {
    let web = ToolServer::start(|call| match call.tool.as_str() {
        "locked" => ToolReply::error(401, "who are you?"),
        _ => ToolReply::error(404, "no such page"),
    });
    let cases = [
        ("command = ['no-such-server']", "could not start the command `no-such-server`"),
        ("command = ['sh', '-c', 'echo No licence >&2; exit 3']", "No licence"),
        ("url = '${TOOLS_URL}/locked?token=not-for-errors'", "HTTP 401"),
        ("url = '${TOOLS_URL}/elsewhere'", "HTTP 404"),
    ];
    let table = |(number, (keys, _)): (usize, &(&str, &str))| {
        format!("[mcp.s{number}]\n{keys}\n[agents.a{number}]\ntools = ['s{number}.*']\n")
    };
    let rig = Rig::start(project(&cases.iter().enumerate().map(table).collect::<String>()).with_tools(&web)).await;

    for (number, (_, words)) in cases.iter().enumerate() {
        let goal = rig.api.run(json!({"input": "[]", "agent": format!("a{number}")})).await;
        assert_eq!(goal.status, Status::Failed);
        assert_has(&format!("{goal:?}"), words);
        assert!(!format!("{goal:?}").contains("not-for-errors"));
    }
}

#[tokio::test]
async fn cancelling_a_goal_cancels_its_call_in_the_server() {
    let port = free_port();
    let project = project(&format!(
        "[mcp.near]\ncommand = {:?}\ntrusted = true\ntimeout = '10m'
         [mcp.far]\nurl = 'http://127.0.0.1:{port}/mcp'\ntrusted = true\ntimeout = '10m'",
        peers::desk()
    ));
    let _server = serve(&project, &desk_at(port), port).await;
    let rig = Rig::start(project).await;

    for (count, tool) in [(1, "near.linger"), (2, "far.linger")] {
        let id = rig.submit(tool, json!({})).await;
        until("the call", async || rig.done("lingering") == count).await;
        rig.api.cancel(&id).await;
        until("its cancellation", async || rig.done("cancelled") == count).await;
    }
}

/// Of the current revision. Its one tool misbehaves as its argument `how` says.
async fn unruly_over_http(axum::Json(request): axum::Json<Value>) -> axum::response::Response {
    let answer = |mut result: Value| {
        result["resultType"] = "complete".into();
        axum::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let endless = |media_type: &'static str, start: &'static str| {
        let pieces = stream::iter([Bytes::from(start)]).chain(stream::repeat(Bytes::from(vec![b'x'; 1 << 16])));
        ([("content-type", media_type)], Body::from_stream(pieces.map(Ok::<_, Infallible>))).into_response()
    };
    match (request["method"].as_str().unwrap(), request["params"]["arguments"]["how"].as_str()) {
        ("server/discover", _) => answer(
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}),
        ),
        ("tools/list", _) => answer(json!({"tools": [{"name": "act", "inputSchema": {"type": "object"}}]})),
        (_, Some("hang")) => std::future::pending().await,
        (_, Some("json")) => endless("application/json", "\""),
        (_, Some("events")) => endless("text/event-stream", "data: "),
        (_, Some(status)) => StatusCode::from_bytes(status.as_bytes()).unwrap().into_response(),
        (_, None) => answer(json!({"content": [{"type": "text", "text": "Acted"}]})),
    }
}

#[tokio::test]
async fn over_http_too_a_fault_costs_one_call_and_is_sorted_by_whether_it_may_have_acted() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let keys = format!("url = 'http://{}'\napproval = false", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(unruly_over_http)).into_future());
    let rig =
        Rig::start(project(&format!("[mcp.web]\n{keys}\ntimeout = '80s'\n[mcp.brief]\n{keys}\ntimeout = '3s'"))).await;

    for (tool, how, words) in [
        ("brief.act", "hang", "timed out after 3s"),
        ("web.act", "json", "over the limit of 64 MiB"),
        ("web.act", "events", "broke off"),
        ("web.act", "503", "HTTP 503"),
    ] {
        let request = rig.request(&rig.submit(tool, json!({"how": how})).await, RequestKind::OutcomeUnknown).await;
        assert_has(&format!("{request:?}"), words);
        assert_eq!(rig.call(tool, json!({})).await, "Acted");
    }
    for status in ["307", "403", "429"] {
        assert_has(&rig.call("web.act", json!({"how": status})).await, &format!("HTTP {status}"));
    }
}

#[tokio::test]
async fn a_server_may_be_slower_to_start_than_its_timeout_and_than_the_wait_for_its_revision() {
    let slow = [
        vec!["sh".into(), "-c".into(), "test -e warm || sleep 11; touch warm; exec \"$@\"".into(), "sh".into()],
        peers::desk(),
    ];
    let tables = format!("[mcp.slow]\ncommand = {:?}\ntrusted = true\ntimeout = '10s'", slow.concat());
    let rig = Rig::start(project(&tables)).await;

    assert_has(&rig.call("slow.about", json!({})).await, r#""revision":"2026-07-28""#);
    assert!(rig.cluster.workers[0].stderr().lines().all(|line| !line.contains("cannot be listed")));
}
