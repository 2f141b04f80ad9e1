//! The dashboard's files, and the links that lead to them.

use muster_proto::api;

use super::*;

#[tokio::test]
async fn the_files_need_no_token_and_the_project_does() {
    let cluster = Cluster::sized(shop(&model(), &paying()), 1, 1, 0).await;
    let api = &cluster.api;
    let bare = |path: &str| api.client.get(format!("{}{path}", api.url));

    for (path, name, kind) in [
        ("/", "index.html", "text/html"),
        ("/app.js", "app.js", "text/javascript"),
        ("/app.css", "app.css", "text/css"),
        ("/icon.svg", "icon.svg", "image/svg+xml"),
    ] {
        let file = api.send(bare(path)).await;
        let header = |name: &str| file.headers[name].to_str().unwrap();
        assert!(file.body == std::fs::read(format!("{}/dashboard/dist/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap());
        assert!(header("content-type").starts_with(kind));
        assert!(
            header("content-security-policy").starts_with("default-src 'none'; script-src 'self'; style-src 'self';")
        );
        assert_eq!((header("x-content-type-options"), header("referrer-policy")), ("nosniff", "no-referrer"));
        assert_eq!(api.send(bare(path).header("if-none-match", header("etag"))).await.status, 304);
        assert_eq!(api.send(bare(path).header("if-none-match", "\"older\"")).await.status, 200);
    }

    api.send(bare("/v1/project")).await.problem(401);
    let project: api::Project = api.get("/v1/project").await.json();
    let agents: Vec<_> = project.agents.iter().map(|agent| (&*agent.name, &*agent.description)).collect();
    assert_eq!(agents, [("coordinator", "Talks"), ("payer", "")]);
    assert_eq!((project.default_agent.as_deref(), &*project.caller), (Some("coordinator"), "admin"));
    assert_eq!(project.trace_url.as_deref(), Some("https://traces.example/t/{trace_id}?view=tree"));
}

#[tokio::test]
async fn a_trace_link_is_http_and_names_the_trace() {
    for (link, advice) in [("javascript:open('{trace_id}')", "https://"), ("https://traces.example/", "{trace_id}")] {
        let project = Project::new(&format!("[dashboard]\ntrace_url = {link:?}"));
        let output = project.run(&["up"]).await;
        assert!(output.code == Some(2) && output.stderr.contains(advice), "{output:#?}");
    }
}

/// A client that is signed in by the link on the screen.
async fn follow_link(terminal: &Terminal) -> Api {
    let link = async || {
        let screen = terminal.screen();
        let (before, after) = screen.split_once("/#token=")?;
        let token = after.get(..48)?.to_owned();
        Some(Api { token, ..Api::new(before.rsplit_once("http://")?.1) })
    };
    eventually("a link", link).await
}

#[tokio::test]
async fn up_signs_in_on_a_terminal_with_a_token_that_ends_with_it_and_logs_none() {
    let project = shop(&model(), &paying()).with_env("MUSTER_TOKEN", TOKEN);
    let arguments = ["up", "--listen", &Host::LOCAL.free_address()];
    let mut terminal = Terminal::open(&project, &arguments);
    let api = follow_link(&terminal).await;
    assert_eq!(api.get("/v1/project").await.status, 200);
    terminal.press(Terminal::CTRL_C);
    assert!(!terminal.finish().await.1.contains(TOKEN));

    let mut service = project.spawn(project.muster(&arguments));
    service.printed("ready: ").await;
    api.get("/v1/project").await.problem(401);
    let log = service.terminate().await.stderr;
    assert!(log.contains(&format!("dashboard: {}/\n", api.url)) && !log.contains("token"), "{log}");
}

#[tokio::test]
async fn on_a_terminal_the_demo_stays_up_until_it_is_interrupted() {
    let project = Project::empty();
    let mut terminal = Terminal::open(&project, &["demo"]);

    let page: api::GoalPage = follow_link(&terminal).await.get("/v1/goals").await.json();

    assert_eq!(page.goals[0].status, Status::Completed);
    terminal.press(Terminal::CTRL_C);
    let (code, screen) = terminal.finish().await;
    assert!(code == Some(0) && screen.contains("Total"), "{screen}");
}
