use super::*;

fn api(server: &Server, mut document: Value, more: &str) -> Project {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("api.json");
    document["openapi"] = json!("3.1.0");
    document["servers"] =
        json!([{"url": "http://127.0.0.1:{port}/v1/", "variables": {"port": {"default": server.port}}}]);
    std::fs::write(&path, document.to_string()).unwrap();
    Project::new(&format!("[tools.t.openapi]\ndocument = '{}'\n{more}", path.display()))
}

#[tokio::test]
async fn each_style_writes_texts_lists_and_objects() {
    let server = Server::agreeable().await;
    let values = [json!("a,b"), json!(["a", "b c"]), json!({"x": 1, "y": "&"})];
    for (place, style, explode, expected) in [
        ("path", "simple", false, ["a%2Cb", "a,b%20c", "x,1,y,%26"]),
        ("path", "simple", true, ["a%2Cb", "a,b%20c", "x=1,y=%26"]),
        ("path", "label", false, [".a%2Cb", ".a,b%20c", ".x,1,y,%26"]),
        ("path", "label", true, [".a%2Cb", ".a.b%20c", ".x=1.y=%26"]),
        ("path", "matrix", false, [";p=a%2Cb", ";p=a,b%20c", ";p=x,1,y,%26"]),
        ("path", "matrix", true, [";p=a%2Cb", ";p=a;p=b%20c", ";x=1;y=%26"]),
        ("query", "form", false, ["?p=a%2Cb", "?p=a,b%20c", "?p=x,1,y,%26"]),
        ("query", "form", true, ["?p=a%2Cb", "?p=a&p=b%20c", "?x=1&y=%26"]),
        ("query", "spaceDelimited", false, ["?p=a%2Cb", "?p=a%20b%20c", "?p=x%201%20y%20%26"]),
        ("query", "pipeDelimited", false, ["?p=a%2Cb", "?p=a%7Cb%20c", "?p=x%7C1%7Cy%7C%26"]),
        ("query", "deepObject", true, ["?p=a%2Cb", "?p%5B0%5D=a&p%5B1%5D=b%20c", "?p%5Bx%5D=1&p%5By%5D=%26"]),
        ("header", "simple", true, ["a,b", "a,b c", "x=1,y=&"]),
        ("cookie", "form", true, ["p=a%2Cb", "p=a; p=b%20c", "x=1; y=%26"]),
    ] {
        let parameters = json!([{"name": "p", "in": place, "style": style, "explode": explode}]);
        let path = if place == "path" { "/{p}" } else { "/" };
        let project =
            api(&server, json!({"paths": {path: {"get": {"operationId": "a", "parameters": parameters}}}}), "");
        for (value, expected) in values.iter().zip(expected) {
            call(&project, "t.a", json!({"p": value})).await.unwrap();
            let seen = server.last();
            let header = seen.headers.get("p").or(seen.headers.get("cookie")).map(|value| value.to_str().unwrap());
            assert_eq!(header.unwrap_or(&seen.line["GET /v1/".len()..]), expected, "{place} {style} {explode}");
        }
    }
}

#[tokio::test]
async fn bodies_go_as_json_as_a_form_or_as_they_are() {
    let server = Server::agreeable().await;
    let form = json!({"encoding": {"card": {"style": "deepObject"}}});
    for (media_type, media, body, expected) in [
        ("application/merge-patch+json", json!({}), json!([{"a": null}, "file:f"]), &br#"[{"a":null},"/wA="]"#[..]),
        (
            "application/x-www-form-urlencoded",
            form,
            json!({"n": "a&b=c", "t": [1, 2], "card": {"a": [{"b": true}]}, "o": {}}),
            b"n=a%26b%3Dc&t=1&t=2&card%5Ba%5D%5B0%5D%5Bb%5D=true&o=%7B%7D",
        ),
        ("text/plain", json!({}), json!("a\nb"), b"a\nb"),
        ("image/png", json!({}), json!("file:f"), b"\xff\0"),
    ] {
        let post = json!({"requestBody": {"content": {media_type: media}}});
        let project = api(&server, json!({"paths": {"/a": {"post": post}}}), "");
        call_with(&project, "t.post_a", json!({"body": body}), vec![file("f", b"\xff\0")]).await.unwrap();
        let seen = server.last();
        assert_eq!((seen.headers["content-type"].to_str().unwrap(), &*seen.body), (media_type, expected));
        call(&project, "t.post_a", json!({})).await.unwrap();
        assert_eq!(server.last().headers["content-length"], "0");
    }
}

#[tokio::test]
async fn each_operation_gets_only_its_own_secrets_and_none_comes_back() {
    let server = Server::start(|uri| reply(200, &[], format!("{uri} {SECRET} YW5uOm9wZW4gc2VzYW1l open sesame"))).await;
    let key = |place| json!({"type": "apiKey", "in": place, "name": "key"});
    let schemes = json!({
        "bearer": {"type": "http", "scheme": "Bearer"}, "basic": {"type": "http", "scheme": "basic"},
        "header": key("header"), "query": key("query"), "cookie": key("cookie"), "unset": {"type": "oauth2"},
    });
    let filter = json!([{"name": "filter", "in": "query"}]);
    let paths = json!({
        "/usual": {"get": {}},
        "/open": {"get": {"security": []}},
        "/basic": {"get": {"security": [{}, {"unset": [], "bearer": []}, {"basic": []}]}},
        "/keys": {"get": {"security": [{"header": [], "query": [], "cookie": []}], "parameters": filter}},
    });
    let document = json!({"security": [{"bearer": []}], "components": {"securitySchemes": schemes}, "paths": paths});
    let auth = "auth_env = { bearer = 'KEY', basic = 'LOGIN', header = 'KEY', query = 'KEY', cookie = 'SHORT' }";
    let project = api(&server, document, auth);
    let bearer = format!("Bearer {SECRET}");
    for (name, expected) in [("usual", Some(&*bearer)), ("open", None), ("basic", Some("Basic YW5uOm9wZW4gc2VzYW1l"))] {
        call(&project, &format!("t.get_{name}"), json!({})).await.unwrap();
        assert_eq!(server.last().headers.get("authorization").map(|value| value.to_str().unwrap()), expected);
    }
    let text = call(&project, "t.get_keys", json!({})).await.unwrap();
    assert_eq!(text, "/v1/keys?key=[redacted] [redacted] [redacted] [redacted]");
    let seen = server.last();
    assert_eq!(seen.line, "GET /v1/keys?key=s3cr%22et%2F%2Bkey");
    assert!(seen.headers["key"] == SECRET && seen.headers["cookie"] == "key=1");
    assert_fails(
        call(&project, "t.get_keys", json!({"filter": {"key": "mine"}})).await,
        Permanent,
        "sets `key` itself",
    );
}
