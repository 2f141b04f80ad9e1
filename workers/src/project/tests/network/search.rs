use super::*;

async fn engine(api: &str, status: u16, answer: Value) -> (Server, Project) {
    let server = Server::start(move |_| reply(status, &[], answer.to_string())).await;
    let key = if api == "brave" { "api_key_env = 'KEY'" } else { "" };
    let settings = format!("api = '{api}'\nbase_url = '{}/under/'\nmax_results = 2\n{key}", server.url);
    (server, Project::new(&format!("[tools.t.search]\n{settings}")))
}

#[tokio::test]
async fn both_engines_give_the_same_results() {
    let found =
        |snippet: &str| ["a", "b", "c"].map(|name| json!({"title": name, "url": name, snippet: SECRET, "x": 1}));
    for (api, answer, line, key) in [
        ("searxng", json!({"results": found("content")}), "search?q=a%26b%3Dc&format=json&time_range=week", None),
        (
            "brave",
            json!({"type": "search", "web": {"results": found("description")}}),
            "res/v1/web/search?q=a%26b%3Dc&count=2&freshness=pw&result_filter=web&text_decorations=false",
            Some(SECRET),
        ),
    ] {
        let (server, project) = engine(api, 200, answer).await;
        assert_eq!(defaults(&project, "t"), (EffectClass::Read, true));
        let text = call(&project, "t", json!({"query": "a&b=c", "within": "week"})).await.unwrap();
        let snippet = if key.is_some() { "[redacted]" } else { SECRET };
        assert_eq!(
            text,
            json!(["a", "b"].map(|name| json!({"title": name, "url": name, "snippet": snippet}))).to_string()
        );
        let seen = server.last();
        assert_eq!(seen.line, format!("GET /under/{line}"));
        assert_eq!(seen.headers.get("x-subscription-token").map(|value| value.to_str().unwrap()), key);
    }
}

#[tokio::test]
async fn a_failed_search_is_not_taken_for_an_empty_one() {
    let search =
        async |api, status, answer| call(&engine(api, status, answer).await.1, "t", json!({"query": "a"})).await;
    assert_eq!(search("brave", 200, json!({"type": "search"})).await.unwrap(), "[]");
    assert_eq!(search("searxng", 200, json!({"results": [], "unresponsive_engines": []})).await.unwrap(), "[]");
    let failed = json!({"results": [], "unresponsive_engines": [["one", "timeout"]]});
    assert_fails(search("searxng", 200, failed).await, Unavailable, "timeout");
    assert_fails(search("searxng", 403, json!("")).await, Permanent, "`search.formats`");
    assert_fails(search("brave", 200, json!("<html>")).await, Permanent, "no search result");
    assert_fails(search("brave", 429, json!("")).await, Unavailable, "429");
}
