//! `search`, `fetch` and `clock`, as a model uses them.

use crate::harness::*;

const PROJECT: &str = r#"
    models.default = { base_url = "${MODEL_URL}", model = "mock" }
    agents.coordinator.tools = ["search", "fetch", "clock.*"]

    [tools]
    search.search = { api = "searxng", base_url = "${TOOLS_URL}" }
    fetch.fetch.hosts = ["${SITE}"]
    clock.clock = {}
"#;

#[tokio::test]
async fn a_model_searches_and_reads_a_page_and_reaches_no_other_server() {
    let outside = ToolServer::start(|_| ToolReply::text("private"));
    let page = "<h1>Launch</h1><p>2026-07-01T12:00</p><a href='/away'>More</a>";
    let away = outside.url();
    let site = ToolServer::start(move |call| match call.tool.as_str() {
        "away" => ToolReply::error(302, "").header("location", &away),
        _ => ToolReply::text(page).header("content-type", "text/html"),
    });
    let found = json!({"results": [{"url": format!("{}/launch", site.url()), "title": "Launch"}]});
    let engine = ToolServer::start(move |_| ToolReply::text(&found));
    let model = MockModel::start(|request| {
        let between = |start, end| request.last_result().split_once(start).unwrap().1.split_once(end).unwrap().0;
        match request.turns() {
            0 => Reply::call("search", json!({"query": "launch"})),
            1 => Reply::call("fetch", json!({"url": between("\"url\":\"", "\"")})),
            2 => Reply::call("fetch", json!({"url": between("[More](", ")")}))
                .and_call("clock__convert", json!({"time": between("# Launch\n\n", "\n"), "to": "Asia/Tokyo"})),
            _ => Reply::text(between("\"time\":\"", "\"")),
        }
    });
    let project = Project::new(PROJECT).with_model(&model).with_tools(&engine);
    let project =
        project.with_env("SITE", site.url().trim_start_matches("http://")).with_env("HTTP_PROXY", outside.url());
    let cluster = Cluster::start(project).await;

    let goal = cluster.api.run("When is the launch in Tokyo?").await;

    assert_eq!(goal.output.as_deref(), Some("2026-07-01T21:00:00+09:00"));
    assert!(model.requests().last().unwrap().json().to_string().contains("a redirect is refused"));
    assert_eq!((site.calls().len(), outside.calls().len()), (2, 0));
}
