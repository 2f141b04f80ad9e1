use super::*;

#[tokio::test]
async fn the_tutorial_goes_as_it_is_told() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("sql", json!({"query": "select invoice, usd from invoices where state = 'overdue'"})),
        1 => match parsed(request.last_result())["rows"].as_array().unwrap() {
            rows if rows.is_empty() => Reply::text("Nothing is overdue."),
            rows => Reply::calls(rows.iter().map(|row| ("pay", row.clone()))),
        },
        _ => Reply::text(request.results()[1..].concat()),
    });
    let mut walk = Walk::through("docs/tutorial.md", Some(&model));
    let page = walk.page.clone();
    let block = |kind: &str| page.split_once(&format!("```{kind}\n")).unwrap().1.split_once("```").unwrap().0;
    walk.run("muster init").await;
    let config = walk.project.read("muster.toml").split_once("# Goals go").unwrap().0.to_owned() + block("toml");
    walk.project.write("muster.toml", &config);
    walk.project.write("invoices.csv", block("csv"));
    assert!(walk.run("muster check").await.contains("large_payments"));

    let mut goal = walk.on_terminal("muster run");
    goal.answer(CHOICE, "l").await;
    assert_eq!(goal.finish().await.0, Some(3));
    assert!(walk.run("muster goals").await.contains("waiting"));
    assert!(walk.run("muster approve").await.contains("made by hand"));
    assert_eq!(parsed(&walk.run("cat").await), json!({"invoice": "N-1", "usd": 120}));

    assert!(walk.run("muster show").await.contains("[2] sql"));
    assert!(walk.run("muster show").await.contains("Pay each overdue"));
    assert_eq!(walk.run("muster fork").await, "Nothing is overdue.\n");
    walk.run("muster export").await;
    walk.run("muster replay").await;
    walk.project.write("muster.toml", config.replace("> 1000", "> 5000"));
    let replay = walk.project.run(&["replay", "march.json"]).await;
    assert!(replay.code == Some(1) && replay.stdout.contains("made by hand"), "{replay:#?}");
    walk.start("muster up").printed("http://127.0.0.1").await;
}
