//! The usual mistakes each get one clear sentence.

use muster_mock_model::Options;

use super::*;

/// The last line, which must be the only one but for the goal's id and progress.
#[track_caller]
fn sentence(output: &Output, code: i32) -> &str {
    let is_progress = |line: &&str| line.starts_with('[') || *line == "Goal g";
    let lines: Vec<&str> = output.stderr.lines().filter(|line| !is_progress(line)).collect();
    assert_eq!((output.code, &*output.stdout, lines.len()), (Some(code), "", 1), "{output:#?}");
    lines[0]
}

#[tokio::test]
async fn a_wrong_key_is_named_and_not_shown() {
    let model = MockModel::start_with(Options { key: Some("right".to_owned()), ..Options::default() }, obey);
    let project = Project::empty().with_env("OPENAI_API_KEY", "the-wrong-key").with_env("OPENAI_BASE_URL", model.url());

    let output = project.run(&["run", "Hello", "--id", "g"]).await;

    assert_has(sentence(&output, 1), &["OPENAI_API_KEY"]);
    assert!(!output.stderr.contains("the-wrong-key"), "{output:#?}");
}

#[tokio::test]
async fn an_unreachable_model_fails_a_run_but_a_submitted_goal_waits_for_it() {
    let address = Host::LOCAL.free_address();
    let project = Project::new(LONE_AGENT).with_env("MODEL_URL", format!("http://{address}/v1"));
    let cluster = Cluster::start(project).await;
    cluster.run(&["submit", "Hello", "--id", "patient"]).await.success();

    let output = cluster.run(&["run", "Hello", "--id", "g"]).await;

    assert_has(sentence(&output, 1), &["failed", &address]);
    cluster.api.task_when("patient", |task| task.note.is_some()).await;
    assert_eq!(cluster.api.goal("patient").await.status, Status::Running);
}

#[tokio::test]
async fn no_nats_no_coordinator_a_port_in_use_and_an_empty_goal() {
    let shop = Shop::open(receipt);
    let project = shop.project("").with_env("MUSTER_TOKEN", TOKEN);
    let (vacant, listener) = (Host::LOCAL.free_address(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (nats, url) = (format!("nats://me:hush@{vacant}"), format!("http://{vacant}"));
    let taken = listener.local_addr().unwrap().to_string();
    let cases: [(&[&str], i32, &[&str]); 8] = [
        (&["run", "g", "--nats", &nats], 1, &["Cannot reach NATS", &vacant]),
        (&["worker", "--nats", &nats], 1, &["Cannot reach NATS", &vacant]),
        (&["goals", "--url", &url], 1, &["Cannot reach Muster", &vacant]),
        (&["up", "--listen", &taken], 1, &[&taken, "in use", "--listen"]),
        (&["run", " \n"], 2, &["The goal is empty"]),
        (&["run", "g", "--agent", "clerck"], 2, &["`clerk`"]),
        (&["run", "g", "--file", "absent.csv"], 2, &["absent.csv"]),
        (&["show", "absent"], 2, &["no goal `absent`"]),
    ];
    for (arguments, code, parts) in cases {
        let output = project.run(arguments).await;
        assert_has(sentence(&output, code), parts);
        assert!(!output.stderr.contains("hush"));
    }
    assert!(shop.model.requests().is_empty());
}
