//! Roles, their scopes, approvers, other origins and limits.

use super::*;
use crate::harness::packages::python_of;

const ACCESS: &str = r#"
    approvers = ["approver", "both"]
    exclude_submitter = true

    [access]
    viewers = { members = ["viewer"], roles = ["view"] }
    submitters = { members = ["submitter", "both"], roles = ["submit"] }
    approvers = { members = ["approver", "both", "unlisted"], roles = ["approve"] }
    clerks = { members = ["scoped"], roles = ["submit", "approve"], agents = ["clerk"] }
"#;
const CALLERS: [&str; 7] = ["monitor", "viewer", "submitter", "approver", "both", "unlisted", "scoped"];

async fn office(shop: &Shop, nats_nodes: usize) -> Cluster {
    let add = |project: Project, name: &str| project.with_env(&format!("MUSTER_TOKEN_{}", name.to_uppercase()), name);
    Cluster::sized(CALLERS.into_iter().fold(shop.project(ACCESS), add), nats_nodes, 1, 1).await
}

/// Each route that takes a token, and those of four callers whom it lets in.
const ROUTES: &str = "
    POST /v1/goals submitter
    GET /v1/goals viewer submitter approver
    GET /v1/goals/{id} viewer submitter approver
    DELETE /v1/goals/{id}
    POST /v1/goals/{id}/requests/{request_id} submitter approver
    POST /v1/goals/{id}/messages submitter
    POST /v1/goals/{id}/cancel submitter
    GET /v1/goals/{id}/tasks viewer submitter approver
    GET /v1/goals/{id}/events viewer submitter approver
    GET /v1/goals/{id}/tasks/{task}/input viewer submitter approver
    GET /v1/goals/{id}/tasks/{task}/result viewer submitter approver
    GET /v1/goals/{id}/tasks/{task}/prompt viewer submitter approver
    GET /v1/goals/{id}/files/{name} viewer submitter approver
    GET /v1/goals/{id}/export viewer submitter approver
    POST /v1/goals/{id}/forks submitter
    POST /v1/triggers/{name} submitter
    POST /v1/files submitter
    POST /v1/imports
    GET /v1/memories
    POST /v1/memories
    DELETE /v1/memories
    GET /v1/tools viewer submitter approver
    GET /v1/requests viewer submitter approver
    GET /v1/fleet viewer submitter approver
    GET /v1/pools/{name} monitor viewer submitter approver
    GET /v1/stats viewer submitter approver
    GET /v1/project viewer submitter approver
    GET /metrics monitor viewer submitter approver";

#[tokio::test]
async fn each_route_refuses_a_missing_token_a_lesser_role_and_another_origin() {
    let shop = Shop::open(receipt);
    let Cluster { api, .. } = &office(&shop, 3).await;
    api.run(order("g look")).await;
    let description: Value = api.get("/openapi.json").await.json();
    let mut checked = 0;
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, _) in methods.as_object().unwrap().iter().filter(|(_, about)| about["security"].is_null()) {
            let method = method.to_uppercase();
            let rules = ROUTES.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
            let rule = rules.into_iter().find(|rule| rule.starts_with(&[&method, path])).expect(path);
            let url = path.replace("{id}", "g").replace("{task}", "1").replace(['{', '}'], "");
            let url = if path == "/v1/files" { format!("{url}?name=a") } else { url };
            let body = match path.as_str() {
                "/v1/goals" => json!({"id": "g", "input": "g look"}),
                "/v1/goals/{id}/forks" => json!({"at": 1}),
                _ => json!({}),
            };
            let request = |token| holding_token(api, token).request(method.parse().unwrap(), &url).json(&body);

            let bare = api.client.request(method.parse().unwrap(), format!("{}{url}", api.url));
            assert_eq!((api.send(bare).await.status, api.send(request("wrong")).await.status), (401, 401), "{rule:?}");
            for header in [("origin", "https://elsewhere.example"), ("sec-fetch-site", "same-site")] {
                let refusal = api.send(request(TOKEN).header(header.0, header.1)).await;
                assert!(
                    refusal.problem(403).contains("origins")
                        && !refusal.headers.contains_key("access-control-allow-origin")
                );
            }
            for caller in &CALLERS[..4] {
                let status = api.send(request(caller).header("origin", &api.url)).await.status;
                assert_eq!(status != 403 && status != 401, rule.contains(caller), "{caller} got {status} at {rule:?}");
            }
            if path.starts_with("/v1/goals/") {
                assert_eq!(api.send(request("scoped")).await.status, 403, "{rule:?}");
            }
            checked += 1;
        }
    }
    assert_eq!(checked, ROUTES.trim().lines().count());
}

#[tokio::test]
async fn only_a_listed_approver_who_did_not_submit_decides_and_is_journaled() {
    let shop = Shop::open(receipt);
    let Cluster { api, .. } = &office(&shop, 1).await;
    let by = |caller| holding_token(api, caller);
    let approve = async |caller, id: &str| {
        by(caller).post(&format!("/v1/goals/{id}/requests/r1"), json!({"approve": true})).await
    };
    by("both").run(order("own refund")).await;
    by("submitter").run(order("steered refund")).await;
    by("both").message("steered", json!({"input": "Make it large"})).await;

    for (caller, id, why) in [
        ("submitter", "own", "lacks the role `approve`"),
        ("unlisted", "own", "Only approver or both"),
        (TOKEN, "own", "Only approver or both"),
        ("both", "own", "someone else must decide"),
        ("both", "steered", "someone else must decide"),
    ] {
        assert!(approve(caller, id).await.problem(403).contains(why), "{caller}");
    }
    let by_hand = json!({"tool": "pay", "input": {"step": "x"}});
    assert!(by("submitter").post("/v1/goals", by_hand).await.problem(403).contains("`admin`"));
    assert!(shop.tools.calls().is_empty());

    approve("approver", "own").await.bytes();
    assert_answered(api, "own refund").await;
    let journal = serde_json::to_string(&api.events("own").await).unwrap();
    assert!(journal.contains(r#""caller":"both""#) && journal.contains(r#""name":"approver""#), "{journal}");
}

#[tokio::test]
async fn a_scoped_role_reaches_only_its_agents_goals() {
    let shop = Shop::open(receipt);
    let Cluster { api, .. } = &office(&shop, 1).await;
    let scoped = holding_token(api, "scoped");
    api.run(order("others refund")).await;
    scoped.run(json!({"id": "own", "agent": "clerk", "input": "own refund"})).await;

    scoped.post("/v1/goals", order("new look")).await.problem(403);
    scoped.post("/v1/goals", json!({"id": "others", "agent": "clerk", "input": "x"})).await.problem(403);
    for path in ["/v1/fleet", "/v1/tools", "/metrics", "/v1/goals/own/export"] {
        scoped.get(path).await.problem(403);
    }
    for path in ["/v1/goals", "/v1/requests"] {
        let page = scoped.get(path).await.text();
        assert!(page.contains("own refund") && !page.contains("others"), "{page}");
    }
    assert_eq!(scoped.get("/v1/stats").await.json::<Value>()["waiting"], 1);
    let project: Value = scoped.get("/v1/project").await.json();
    assert_eq!(
        (project["agents"].as_array().unwrap().len(), &project["roles"]),
        (1, &json!(["view", "submit", "approve"]))
    );
    scoped.cancel("own").await;
}

#[tokio::test]
async fn a_server_refuses_to_start_with_a_token_that_has_no_role_or_can_be_guessed() {
    let shop = Shop::open(receipt);
    let roleless = shop.project("").with_env("MUSTER_TOKEN_ALICE", "a").run(&["up", "--listen", "127.0.0.1:0"]).await;
    assert!(roleless.code == Some(2) && roleless.stderr.contains("MUSTER_TOKEN_ALICE has no role"), "{roleless:?}");
    let short = shop.project("").with_env("MUSTER_TOKEN", "secret").run(&["up", "--listen", "0.0.0.0:0"]).await;
    assert!(short.code == Some(2) && short.stderr.contains("too short"), "{short:?}");
}

#[tokio::test]
async fn one_caller_over_the_rate_does_not_slow_another_and_deep_bodies_are_refused() {
    let shop = Shop::open(receipt);
    let project = shop.project("[api]\nrequests_per_second = 2").with_env("MUSTER_TOKEN_MONITOR", "monitor");
    let Cluster { api, .. } = &Cluster::sized(project, 1, 1, 0).await;
    let monitor = holding_token(api, "monitor");
    let replies = futures_util::future::join_all((0..100).map(|_| monitor.get("/v1/pools/default"))).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status == 429).collect();
    assert!((50..=96).contains(&refused.len()) && refused[0].headers["retry-after"] == "1", "{}", refused.len());

    let deep = format!(r#"{{"input": {}1{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert!(api.send(api.request(Method::POST, "/v1/goals").body(deep)).await.problem(400).contains("recursion limit"));
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_mismatch() {
    let model =
        MockModel::start(
            |request| if request.turns() == 0 { Reply::call("look", json!({})) } else { Reply::text("Done") },
        );
    let tools = ToolServer::start(|_| ToolReply::text("seen"));
    let cluster = Cluster::start(Project::new(CONFIG).with_model(&model).with_tools(&tools)).await;
    let examples = std::env::var("SCHEMATHESIS_EXAMPLES").unwrap_or_else(|_| "10".to_owned());
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,\
                  response_headers_conformance,ignored_auth";
    let (url, token) = (format!("{}/openapi.json", cluster.api.url), format!("Authorization: Bearer {TOKEN}"));
    let arguments = ["run", &url, "-H", &token, "--checks", checks, "--max-examples", &examples, "--seed", "1"];
    let mut command =
        cluster.project.command(&Host::LOCAL, python_of("fronts").with_file_name("schemathesis"), &arguments);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
