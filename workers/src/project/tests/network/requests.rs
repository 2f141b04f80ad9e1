use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

fn tool(server: &Server, target: &str, more: &str) -> Project {
    Project::new(&format!("tools.t.http = {{ url = '{}{target}', {more} }}", server.url))
}

#[tokio::test]
async fn arguments_go_to_their_places_and_the_rest_goes_by_the_method() {
    let server = Server::agreeable().await;
    let headers = "headers = { X-Shop = 'eu-{shop}', X-Note = '{note}', Accept = 'text/csv' }";
    let arguments = r#"{"id": 123456789012345678901234567890, "shop": "é", "q": "a b", "tag": [1, "x"], "o": {"k":1}}"#;
    let (start, rest) =
        ("/orders/123456789012345678901234567890.json?v=2&find=a%20b", "tag=1&tag=x&o=%7B%22k%22%3A1%7D");
    for (method, more, effect, line, body) in [
        ("get", "", EffectClass::Read, format!("GET {start}&{rest}"), ""),
        ("DELETE", "", EffectClass::Write, format!("DELETE {start}&{rest}"), ""),
        ("PUT", "", EffectClass::Write, format!("PUT {start}"), r#"{"tag":[1, "x"],"o":{"k":1}}"#),
        ("POST", ", arguments = 'form'", EffectClass::Write, format!("POST {start}"), rest),
    ] {
        let target = "/orders/{id}.json?v=2&find={q}&page={page}";
        let project = tool(&server, target, &format!("method = '{method}', {headers}{more}"));
        assert_eq!(defaults(&project, "t"), (effect, false));
        project.call(arguments, Vec::new()).await.unwrap();
        let seen = server.last();
        assert_eq!((seen.line, &*seen.body), (line, body.as_bytes()));
        assert_eq!((seen.headers["x-shop"].as_bytes(), seen.headers.get("x-note")), ("eu-é".as_bytes(), None));
        assert_eq!(seen.headers["accept"], "text/csv");
    }
}

#[tokio::test]
async fn an_argument_that_would_change_the_request_is_refused_unsent() {
    let server = Server::agreeable().await;
    let project = tool(&server, "/users/{id}/notes?tenant=own", "method = 'GET', headers.X-Note = '{note}'");
    for id in ["..", ".", "", "../x", "a/../../x", "..\\x"] {
        assert_fails(call(&project, "t", json!({"id": id})).await, Permanent, "`id` is part of a path");
    }
    for note in ["a\r\nX-Admin: 1", "a\nb", "\0", "a\u{85}b"] {
        assert_fails(call(&project, "t", json!({"id": 1, "note": note})).await, Permanent, "cannot hold a line break");
    }
    for name in ["tenant", "Tenant", "tenant[]"] {
        assert_fails(call(&project, "t", json!({"id": 1, name: "other"})).await, Permanent, "sets `tenant");
    }
    assert_fails(call(&project, "t", json!({"id": "x".repeat(70_000)})).await, Permanent, "60 KiB");
    assert_eq!(server.count(), 0);
}

#[tokio::test]
async fn any_other_argument_arrives_as_the_text_that_it_was() {
    let server = Server::agreeable().await;
    let project = tool(&server, "/{id}/end?q={q}", "method = 'GET'");
    let mut runner = TestRunner::deterministic();
    let strategy = "([./\\\\?#&=%;:@+ \r\n\t{}é]|%2e|%2F|a){1,6}"
        .prop_filter("a dot segment", |text| !text.split(['/', '\\']).any(|part| matches!(part, "." | "..")));
    let random = std::iter::repeat_with(|| strategy.new_tree(&mut runner).unwrap().current()).take(200);
    let texts: Vec<String> =
        ["a?b#c", "%2e%2e", "a\r\nb", "{q}", "/a"].map(String::from).into_iter().chain(random).collect();
    for text in texts {
        call(&project, "t", json!({"id": text, "q": text, format!("k{text}"): text})).await.unwrap();
        let line = server.last().line;
        let parts: Vec<_> =
            line.split(['/', '?', '&', '=']).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        assert_eq!(parts, ["GET ", &text, "end", "q", &text, &format!("k{text}"), &text]);
    }
}

#[tokio::test]
async fn a_job_is_told_where_to_call_back_and_head_gives_the_headers() {
    let server = Server::start(|_| reply(200, &[("etag", "7"), ("set-cookie", "session=1")], "")).await;
    let project = tool(&server, "/start", "headers.X-Mode = 'fast'");
    let callback_url = format!("{}/callback/token", server.url);
    let work =
        ToolWork { tool: "t".into(), arguments: "{}".into(), callback_url: callback_url.clone(), ..Default::default() };
    project.executor.call_tool(work).await.unwrap();
    let headers = server.last().headers;
    assert!(headers["muster-callback-url"] == callback_url && headers["x-mode"] == "fast");
    project.output().await;
    assert!(!server.last().headers.contains_key("muster-callback-url"));

    let headers: Value = serde_json::from_str(&tool(&server, "/", "method = 'HEAD'").output().await.text).unwrap();
    assert_eq!((&headers["etag"], headers.get("set-cookie")), (&json!("7"), None));
}
