//! Looking at goals, and moving them and their files about.

use super::*;

#[tokio::test]
async fn goals_lists_and_show_tells_the_whole_state() {
    let shop = Shop::open(receipt);
    let project = shop.project("");
    assert_eq!(project.run(&["goals", "--json"]).await.success().json(), json!([]));
    project.run(&["run", "done clerks:look", "--id", "done"]).await.success();
    assert_eq!(project.run(&["run", "open refund", "--id", "open"]).await.code, Some(3));
    // Reading needs no project.
    project.write("muster.toml", "broken");

    let table = project.run(&["goals"]).await.success().stdout;
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().take(2).collect()).collect();
    assert_eq!(rows, [["ID", "STATUS"], ["open", "waiting"], ["done", "completed"]]);
    assert_eq!(project.run(&["goals", "--status", "completed"]).await.stdout.lines().count(), 2);
    let done = project.run(&["show", "done"]).await.success().stdout;
    assert_has(&done, &["completed", "Budget left", "a: clerk", "result: look(done.0a.0)", "chosen by model"]);
    let open = project.run(&["show", "open"]).await.success().stdout;
    assert_has(&open, &["waiting", "r1: coordinator wants to call refund", "muster approve open r1"]);
    assert_eq!(project.run(&["show", "open", "--json"]).await.json()["tasks"][2]["state"], "waiting");
}

#[tokio::test]
async fn show_prints_exactly_what_each_turn_sent() {
    let shop = Shop::open(receipt);
    let project = shop.project("");
    project.run(&["run", "g clerks:look", "--id", "g"]).await.success();
    let prompt = async |task: &[&str]| project.run(&[&["show", "g", "--prompt"], task].concat()).await;
    let mut sent: Vec<String> = shop.model.requests().iter().map(|request| request.body.clone()).collect();

    assert_eq!(prompt(&[]).await.success().stdout, *sent.last().unwrap());
    assert_eq!(prompt(&["0"]).await.success().stdout, *sent.last().unwrap());
    let mut shown = Vec::new();
    for row in project.run(&["show", "g"]).await.stdout.lines() {
        if let Some((start, _)) = row.split_once("] model ") {
            shown.push(prompt(&[start.rsplit('[').next().unwrap()]).await.success().stdout);
        }
    }
    shown.sort();
    sent.sort();
    assert_eq!(shown, sent);
    assert_eq!(prompt(&["999"]).await.code, Some(2));
}

#[tokio::test]
async fn a_user_variables_and_constraints_go_with_a_goal() {
    let model = MockModel::start(|request| Reply::text(&request.system));
    let project =
        Project::new(&LONE_AGENT.replace("Answer.", "Plan for {{ user }} in {{ variables.city }}.")).with_model(&model);
    let flags = ["--user", "ada", "--var", "city=Rome", "--var", "city=a=b", "--constraint", "No flights"];

    let run = project.run(&[&["run", "Go", "--id", "g"], &flags[..]].concat()).await.success();

    assert_has(&run.stdout, &["Plan for ada in a=b.", "No flights"]);
    let missing = project.run(&["run", "Go"]).await;
    assert_eq!((missing.code, model.requests().len()), (Some(2), 1));
    assert_has(&missing.stderr, &["city"]);
    assert_eq!(project.run(&["run", "Go", "--var", "city"]).await.code, Some(2));
}

const SHOUTING: &str = r#"
    [agents.coordinator]
    steps = [{ id = "shout", tool = "shout", args = { file = "{{ files[0].handle }}" } }]
    output = "Shouted"

    [tools.shout]
    command = ["sh", "-c", 'tr a-z A-Z < "$(cut -d\" -f4)" > "$MUSTER_OUTPUT_DIR/loud.txt"']
    effect = "read"
"#;

#[tokio::test]
async fn files_go_in_and_come_out_and_an_export_outlasts_a_delete() {
    let project = Project::new(SHOUTING);
    project.write("my notes.txt", "quiet\r\n");

    project.run(&["run", "Go", "--id", "g", "--file", "my notes.txt", "--out", "out/new"]).await.success();
    assert_eq!(project.read("out/new/loud.txt"), "QUIET\r\n");
    project.write("g.json", format!("{:#}", project.run(&["export", "g"]).await.success().json()));
    project.run(&["delete", "g"]).await.success();
    assert_has(&project.run(&["show", "g"]).await.stderr, &["deleted"]);

    project.run(&["restore", "g.json", "--data-dir", "other"]).await.success();
    let watch = project.run(&["watch", "g", "--data-dir", "other"]).await.success();
    assert_eq!(watch.stdout, "Shouted\n");
    paste(&project, &watch.stderr, "show").await.success();
    assert_eq!(project.read("loud.txt"), "QUIET\r\n");
}

#[tokio::test]
async fn a_backup_carries_goals_and_pages_of_memories_into_an_empty_store() {
    const MEMORIES: usize = 1001;
    let shop = Shop::open(receipt);
    let old = Cluster::start(shop.project("")).await;
    let memory = |number| {
        let (id, text) = (format!("m{number}"), format!("Fact {number}"));
        json!({"id": id, "agent": "clerk", "user": "ada", "text": text, "created_at": "2027-01-01T00:00:00.000Z"})
    };
    old.api.post("/v1/memories", json!({"memories": Vec::from_iter((0..MEMORIES).map(memory))})).await.bytes();
    old.api.run(order("done look")).await;
    old.api.run(order("open refund")).await;
    assert_has(&old.run(&["backup", "saved"]).await.success().stderr, &["2 goals and 1001 memories"]);

    let new = shop.project("");
    new.write("saved", format!("\u{feff}{}\r\nnot a goal\r\n", old.project.read("saved").replace('\n', "\r\n")));
    for _ in 0..2 {
        let restore = new.run(&["restore", "saved"]).await;
        assert_eq!(restore.code, Some(1));
        assert_has(&restore.stderr, &["saved:6: ", "Restored 2 goals and 1001 memories; 1 line could not be."]);
    }

    new.run(&["backup", "again"]).await.success();
    let again = new.read("again");
    let pages = again.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["memories"].take());
    let kept: Vec<Value> = pages.filter_map(|page| page.as_array().cloned()).flatten().collect();
    assert!(kept.len() == MEMORIES && (0..MEMORIES).all(|number| kept.contains(&memory(number))));
    assert_eq!(new.run(&["watch", "done"]).await.success().stdout, "look(done.0)\n");
    assert_eq!(new.run(&["approve", "open", "r1"]).await.success().stdout, "refund(open.0)\n");
    shop.assert_nothing_repeated();
}
