//! `muster demo`, on its samples and on exports as people have them.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tickets/exports");

/// Tickets and cost, by category.
type Sums = BTreeMap<String, (u64, f64)>;

/// Runs a script with Python's own SQLite, and gives what it prints.
fn python(script: &str, path: impl AsRef<std::ffi::OsStr>) -> String {
    let script = format!("import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n{script}");
    let output = std::process::Command::new("python3").args(["-c", &script]).arg(path).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Adds up the samples without any of Muster's code. Their costs are whole quarters, so the sums are exact.
pub(crate) fn sample_sums() -> Sums {
    let csv = |name| fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap().split_once('\n').unwrap().1.to_owned();
    let rows = csv("email.csv")
        + &csv("chat.csv").replace('$', "")
        + &csv("phone.csv").replace(',', ".").replace(';', ",")
        + &python(
            "for row in db.execute('select * from tickets'): print(*row, sep=',')",
            format!("{SAMPLES}/portal.sqlite"),
        );
    let mut sums = Sums::new();
    for row in rows.lines() {
        let [_, _, category, cost] = row.split(',').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (tickets, sum) = sums.entry(category.to_lowercase()).or_default();
        (*tickets, *sum) = (*tickets + 1, *sum + if cost.is_empty() { 0.0 } else { cost.parse().unwrap() });
    }
    sums
}

fn sums(output: &Output) -> Sums {
    let entry = |row: &Value| {
        (
            row["category"].as_str().unwrap().to_lowercase(),
            (row["tickets"].as_u64().unwrap(), row["cost"].as_f64().unwrap()),
        )
    };
    output.json()["categories"].as_array().unwrap().iter().map(entry).collect()
}

fn expect<const N: usize>(rows: [(&str, u64, f64); N]) -> Sums {
    rows.into_iter().map(|(category, tickets, cost)| (category.to_owned(), (tickets, cost))).collect()
}

fn exports(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    files.iter().for_each(|(name, contents)| project.write(name, contents));
    project
}

/// The files in the project's folder, home and temporary folder, and the processes that work in the last.
fn traces(project: &Project) -> Vec<std::path::PathBuf> {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let works_there = |process: &std::path::PathBuf| {
        fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(project.scratch("tmp")))
    };
    let files = ["project", "home", "tmp"].into_iter().flat_map(|name| entries(project.scratch(name)));
    files.chain(entries("/proc".into()).filter(works_there)).collect()
}

#[tokio::test]
async fn the_samples_add_up_with_no_model_and_nothing_is_left_behind() {
    let model = MockModel::start(|_| Reply::text("unwanted"));
    let project = Project::empty()
        .with_env("OPENAI_API_KEY", "not-to-be-spent")
        .with_env("OPENAI_BASE_URL", model.url())
        .with_env("MUSTER_MODEL", "mock")
        .with_env("MUSTER_URL", model.url())
        .with_env("MUSTER_POOL", "payments");

    let output = project.run(&["demo"]).await.success();

    let expected = sample_sums();
    let total = expected.values().fold((0, 0.0), |total, row| (total.0 + row.0, total.1 + row.1));
    let table = output.stdout.to_lowercase().replace(',', "").split_whitespace().collect::<Vec<_>>().join(" ");
    for (category, (tickets, cost)) in expected.into_iter().chain([("total".to_owned(), total)]) {
        let category = if category.is_empty() { "(no category)" } else { &category };
        let row = format!("{category} {tickets} {cost:.2} {:.1}%", 100.0 * cost / total.1);
        assert!(table.contains(&row), "no `{row}` in {}", output.stdout);
    }
    assert!(output.stdout.contains("1 ticket with no cost"), "{}", output.stdout);
    assert!(output.stderr.contains("no model is called") && output.stderr.contains("on 2 workers"), "{output:#?}");
    assert_eq!(model.connections(), 0);
    until("the demo's traces to go", async || traces(&project).is_empty()).await;
}

/// Plans an analyst for each of the handles that `choose` keeps, and the summary.
fn planner(choose: fn(&mut Vec<&str>)) -> MockModel {
    MockModel::start(move |request| {
        if request.turns() > 0 {
            return Reply::text("It all cost 7 dollars.");
        }
        let mut handles = request.first_user().split_whitespace().filter(|word| word.starts_with("file:")).collect();
        choose(&mut handles);
        let ids: Vec<_> = (0..handles.len()).map(|number| format!("file{number}")).collect();
        let analysts =
            ids.iter().zip(handles).map(|(id, handle)| json!({"id": id, "agent": "analyst", "task": handle}));
        let summary = json!({"id": "all", "agent": "summary", "task": "Merge them", "after": ids});
        Reply::call("delegate", json!({"tasks": analysts.chain([summary]).collect::<Value>()}))
    })
}

async fn planned_by(model: &MockModel) -> Output {
    let project = Project::empty().with_env("OPENAI_API_KEY", "not-for-this-server");
    project.run(&["demo", "--json", "--base-url", &model.url(), "--model", "mock"]).await
}

#[tokio::test]
async fn a_model_plans_the_same_job_and_the_tools_still_do_the_sums() {
    let model = planner(|_| {});

    let output = planned_by(&model).await.success();

    assert_eq!(sums(&output), sample_sums());
    assert_eq!(output.json()["comment"], "It all cost 7 dollars.");
    assert!(output.stderr.contains("The model mock plans"), "{}", output.stderr);
    assert_eq!(model.requests().len(), 2);
    assert!(!model.requests()[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_plan_that_drops_or_repeats_a_file_is_caught() {
    let dropped = planned_by(&planner(|handles| handles.retain(|handle| *handle != "file:chat.csv"))).await;
    assert!(dropped.code == Some(1) && dropped.stderr.contains("Left out chat.csv"), "{dropped:#?}");

    let repeated = planned_by(&planner(|handles| handles.push("file:chat.csv"))).await;
    assert!(
        repeated.code == Some(1) && repeated.stdout.is_empty() && repeated.stderr.contains("twice"),
        "{repeated:#?}"
    );
}

#[tokio::test]
async fn nothing_is_left_behind_by_an_interrupt_or_a_kill() {
    for signal in [Signal::INT, Signal::KILL] {
        let (model, project) = (MockModel::start(|_| Reply::text("late").held(&Gate::new())), Project::empty());
        let mut demo = project.spawn(project.muster(&["demo", "--base-url", &model.url(), "--model", "mock"]));
        model.wait_for_requests(1).await;
        assert!(!traces(&project).is_empty());

        demo.signal(signal);

        assert_eq!(demo.finish().await.code, (signal == Signal::INT).then_some(130));
        until("the demo's traces to go", async || traces(&project).is_empty()).await;
    }
}

#[tokio::test]
async fn exports_with_other_names_spellings_and_blanks_add_up() {
    let project = exports(&[
        (
            "Q1 'final'.CSV",
            "\u{feff}Ticket Category,Cost Center,Cost (USD)\r\nLog in,7,\"$1,000.50\"\r\n LOG  IN ,7,$2\r\n,7,$4\r\n",
        ),
        ("b.tsv", "type\tamount\nlogin\t\nRückgabe\t8\nRÜCKGABE\t16\nLog in\t0.25\n"),
        ("c.csv", "category,subcategory,cost\nit's {{ 1 }}'); --,a,32\n"),
        ("none yet.csv", "category,cost\n"),
        ("notes.txt", "not an export"),
    ]);
    python(
        r#"db.executescript('''create table staff (name, cost); create table "a ""b" ("Issue Type", "Total Cost");
           insert into "a ""b" values ('Rückgabe', '64'), (null, ''), (' ', 128)''')"#,
        project.path("d.db"),
    );

    let output = project.run(&["demo", ".", "--json"]).await.success();

    let expected = [("log in", 4, 1002.75), ("", 3, 132.0), ("rückgabe", 3, 88.0), ("it's {{ 1 }}'); --", 1, 32.0)];
    assert_eq!(sums(&output), expect(expected));
    assert_eq!(output.json()["total"], json!({"tickets": 11, "without_cost": 2, "cost": 1254.75}));
    assert!(output.stderr.contains("notes.txt"), "{}", output.stderr);
}

#[tokio::test]
async fn each_bad_file_is_named_and_the_rest_are_added_up() {
    let project = exports(&[
        ("good.csv", "category,cost\nBilling,5\n"),
        ("ragged.csv", "category,cost\nBilling,1\nBilling,2\nBilling,3,4\nBilling,5\n"),
        ("unpriced.csv", "category,cost\nBilling,1\nBilling,TBD\n"),
        ("twice.csv", "category,cost,cost\nBilling,1,2\n"),
        ("other.csv", "team,fee\nBilling,1\n"),
        ("live.db", ""),
        ("live.db-wal", "rows"),
    ]);

    let output = project.run(&["demo", "."]).await;

    assert_eq!(output.code, Some(1));
    let total = output.stdout.lines().find(|line| line.starts_with("Total of 1 of 6 files"));
    assert!(total.is_some_and(|line| line.contains(" 5.00")), "{output:#?}");
    for words in [
        "ragged.csv, line 4",
        "unpriced.csv, line 3: \"TBD\"",
        "twice.csv: the cost could be any of cost, cost_2: choose with --cost",
        "--cost COLUMN. Its columns are team, fee.",
        "live.db: its newest rows",
    ] {
        assert!(output.stderr.contains(words), "no `{words}` in {}", output.stderr);
    }
}

#[tokio::test]
async fn flags_settle_what_is_unclear() {
    let project = exports(&[("a.csv", "Team;type;Fee (net);cost\nBilling;x;1.234;9\n")]);
    let table =
        |name, fee| format!("create table {name} (Team, Gebühr); insert into {name} values ('Billing', {fee});");
    python(&format!("db.executescript({:?})", table("new", 1) + &table("old", 2)), project.path("b.db"));
    let flags = ["demo", ".", "--json", "--category", "team", "--cost", "Fee (net)", "--cost", "GEBÜHR"];

    let unclear = project.run(&flags).await;
    assert!(unclear.stderr.contains("--decimal") && unclear.stderr.contains("--table"), "{unclear:#?}");

    let settled = project.run(&[&flags[..], &["--decimal", ",", "--table", "old"]].concat()).await.success();
    assert_eq!(sums(&settled), expect([("billing", 2, 1236.0)]));
}

#[tokio::test]
async fn different_currencies_are_not_added() {
    let project = exports(&[("a.csv", "category,cost_usd\nBilling,1\n"), ("b.csv", "category,cost\nBilling,€2\n")]);

    let output = project.run(&["demo", "."]).await;

    assert!(output.code == Some(1) && output.stdout.is_empty(), "{output:#?}");
    assert!(output.stderr.contains("$ in a.csv; € in b.csv"), "{}", output.stderr);
}
