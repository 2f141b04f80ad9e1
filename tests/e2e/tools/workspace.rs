//! A goal's files follow it from worker to worker, and no other goal sees them.

use crate::harness::*;

const PROJECT: &str = r#"
    [models.default]
    base_url = "${MODEL_URL}"
    model = "mock"

    [agents.coordinator]
    tools = ["north", "south", "shell", "code"]

    [tools]
    north = { files = {} }
    south = { files = {} }
    shell = { command = ["sh", "-c", 'cd "$MUSTER_WORKSPACE" && find . -type f | sort && rm -f old'], effect = "read" }
    code = { sandbox = {} }

    [pools.north]
    tools = ["north"]
"#;

/// Makes each turn's calls, and then answers with all their results, as a JSON list.
pub(super) fn scripted(turns: impl Fn(&str) -> Vec<Vec<(&'static str, Value)>> + Send + Sync + 'static) -> MockModel {
    MockModel::start(move |request| match turns(request.first_user()).into_iter().nth(request.turns()) {
        Some(calls) => Reply::calls(calls),
        None => Reply::text(json!(request.results()).to_string()),
    })
}

/// Without the lists of files made.
pub(super) fn results(answer: &str) -> Vec<String> {
    let results: Vec<String> = serde_json::from_str(answer).unwrap();
    results.iter().map(|result| result.split("\n\nFiles made:").next().unwrap().trim_end().to_owned()).collect()
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("north__write", json!({"path": path, "content": content}))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_written_on_one_worker_is_read_on_another_and_by_no_other_goal() {
    let model = scripted(|input| {
        let reads = vec![
            ("south__read", json!({"path": "notes/a.txt"})),
            ("shell", json!({})),
            ("code", json!({"code": "cat notes/a.txt 2> /dev/null && echo coded > notes/b.txt", "language": "shell"})),
        ];
        let writes = vec![write("notes/a.txt", "mine"), write("old", "")];
        if input == "first" { vec![writes, reads, vec![("north__list", json!({}))]] } else { vec![reads] }
    });
    let cluster = Cluster::sized(Project::new(PROJECT).with_model(&model), 1, 1, 0).await;
    let _sites = ["north", "default"].map(|pool| {
        let site = Project::new(PROJECT).with_model(&model).with_env("MUSTER_NATS", cluster.nats.url());
        (site.spawn(site.muster(&["worker", "--pool", pool])), site)
    });

    let first = cluster.api.run("first").await;
    let expected = ["mine", "./notes/a.txt\n./old", "mine", "notes/a.txt (4 bytes)\nnotes/b.txt (6 bytes)"];
    assert_eq!(results(&first.output.unwrap())[2..], expected);
    let second = cluster.api.run("second").await;
    let expected = ["Error: There is no file `notes/a.txt`.", "", "Error: the code exited with status 1."];
    assert_eq!(results(&second.output.unwrap()), expected);

    for name in ["notes/b.txt", "notes%2Fb.txt"] {
        assert_eq!(cluster.api.file(&first.id, name).await, "coded\n");
        cluster.api.get(&format!("/v1/goals/{}/files/{name}", second.id)).await.problem(404);
    }
    cluster.api.get(&format!("/v1/goals/{}/files/old", first.id)).await.problem(404);
}

#[tokio::test]
async fn parallel_edits_lose_nothing_and_paths_survive_out_export_and_restore() {
    let lines = |mark: &str| (0..12).map(|number| format!("{mark}{number};\n")).collect::<String>();
    let model = scripted(move |_| {
        let edit =
            |n| ("south__edit", json!({"path": "a b/c/d.txt", "old": format!("old{n};"), "new": format!("new{n};")}));
        vec![vec![write("a b/c/d.txt", &lines("old"))], (0..12).map(edit).collect()]
    });
    let project = Project::new(PROJECT).with_model(&model);

    project.run(&["run", "Go", "--id", "g", "--out", "out"]).await.success();
    assert_eq!(project.read("out/a b/c/d.txt"), lines("new"));

    let export = project.run(&["export", "g"]).await.success().json();
    let cluster = Cluster::sized(Project::new(PROJECT).with_model(&model), 1, 1, 0).await;
    cluster.api.post("/v1/imports", export).await.bytes();
    assert_eq!(cluster.api.file("g", "a b/c/d.txt").await, lines("new"));
}

#[tokio::test]
async fn a_model_sees_an_image_that_it_reads() {
    // One pixel.
    const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let model =
        scripted(|_| ["north__read", "south__read"].map(|tool| vec![(tool, json!({"path": "dot.gif"}))]).into());
    let project = Project::new(&PROJECT.replace("north = { files = {} }", "north = { files.roots = ['pictures'] }"));
    project.write("pictures/dot.gif", GIF);

    project.with_model(&model).run(&["run", "Look"]).await.success();

    assert_eq!(model.requests().iter().map(|request| request.images().len()).collect::<Vec<_>>(), [0, 1, 2]);
}
