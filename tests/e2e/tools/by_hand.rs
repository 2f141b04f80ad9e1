//! `muster tools` and `muster tools call`.

use crate::harness::*;

const PROJECT: &str = r#"
[agents.clerk]
steps = [{ id = "pay", tool = "pay", args = { usd = 1 } }]

[tools.pay]
command = ["sh", "-c", "tee -a paid"]
parameters = { type = "object", properties = { usd = { type = "number" } }, required = ["usd"] }
approval = "args.usd > 100"

[tools.look]
command = ["cat"]
effect = "read"

[tools.score]
external = true

[guards.ceiling]
when = "has(args.usd) && args.usd > 1000"
deny = "Too much."

[guards.clerks]
agents = ["clerk"]
when = "args.usd > 10"
deny = "Too much for a clerk."

[pools.payments]
tools = ["pay"]
"#;

#[tokio::test]
async fn the_list_has_each_tools_rules_and_the_workers_that_serve_it() {
    let mut cluster = Cluster::sized(Project::new(PROJECT), 1, 1, 0).await;
    cluster.add_worker(&["--pool", "payments"]);
    cluster.add_worker(&["--pool", "payments"]);

    let workers = eventually("two workers to answer", async || {
        let tools = cluster.run(&["tools", "--json"]).await.success().json();
        Some(tools[0]["workers"].as_array()?.iter().map(|id| id.as_str().unwrap().to_owned()).collect::<Vec<_>>())
            .filter(|workers| workers.len() == 2)
    })
    .await;
    let printed: String = cluster.workers.iter().map(Process::stderr).collect();
    assert!(workers.iter().all(|id| printed.contains(id)), "{workers:?}");

    let listed = cluster.run(&["tools"]).await.success();
    let rows: Vec<String> =
        listed.stdout.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(rows[1].starts_with("pay write when args.usd > 100 payments "), "{listed:?}");
    assert_eq!(rows[2..], ["look read never default none", "score ? ? tool-score none"]);
}

#[tokio::test]
async fn a_call_by_hand_passes_the_same_checks_guards_and_approval() {
    let project = Project::new(PROJECT);
    let call = async |arguments: &[&str]| project.run(&[&["tools", "call"], arguments].concat()).await;
    for (arguments, code, part) in [
        (&["pay", r#"{"usd": "5"}"#][..], 1, "do not fit `pay`"),
        (&["pay", r#"{"usd": 5000}"#], 1, "Too much."),
        (&["pay", r#"{"usd": 50}"#, "--agent", "clerk"], 1, "Too much for a clerk."),
        (&["look", "--agent", "clerk"], 2, "`clerk` does not have the tool `look`"),
        (&["pai"], 2, "Did you mean `pay`?"),
        (&["pay", "usd=5"], 2, "must be a JSON object"),
        (&["pay", r#"{"usd": 500}"#], 3, "muster approve"),
    ] {
        let output = call(arguments).await;
        assert!(output.code == Some(code) && output.stderr.contains(part), "{arguments:?}: {output:#?}");
    }
    assert_eq!(project.read("paid"), "");

    assert_eq!(call(&["pay", r#"{"usd": 50}"#]).await.success().stdout.trim(), r#"{"usd":50}"#);
    assert_eq!(project.read("paid").trim(), r#"{"usd":50}"#);
}
