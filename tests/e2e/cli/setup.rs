//! From an empty folder to a first answer.

use muster_mock_model::Options;

use super::*;

const KEY: &str = "key-of-the-tests";

fn keyed(script: impl Fn(&muster_mock_model::Request) -> Reply + Send + Sync + 'static) -> MockModel {
    MockModel::start_with(Options { key: Some(KEY.to_owned()), ..Options::default() }, script)
}

#[tokio::test]
async fn init_writes_a_project_that_checks_and_runs_for_each_provider() {
    for (provider, api) in [("OPENAI", "openai-chat"), ("ANTHROPIC", "anthropic")] {
        let model = keyed(|request| match request.turns() {
            0 => Reply::call("today", json!({})),
            1 => Reply::call("save_note", json!({"text": request.last_result().trim()})),
            _ => Reply::text(request.last_result()),
        });
        let key = format!("{provider}_API_KEY");
        let project = Project::empty().with_env(&key, KEY).with_env(&format!("{provider}_BASE_URL"), model.url());

        let init = project.run(&["init"]).await.success();
        let written = project.read("muster.toml");
        assert!(written.contains(&key) && !written.contains(KEY), "{written}");
        assert_has(&project.run(&["check"]).await.success().stdout, &["coordinator", "helper", "save_note"]);
        let run = paste(&project, &init.stderr, "run").await;
        assert_eq!((run.code, &*run.stdout, &*project.read("notes.jsonl")), (Some(3), "", ""), "{run:#?}");

        assert_eq!(paste(&project, &run.stderr, "approve").await.success().stdout, "saved\n");
        assert_has(&project.read("notes.jsonl"), &[r#"{"text":""#, " 20"]);
        assert!(model.requests().iter().map(|request| request.api).eq([api; 3]));
        assert_eq!(project.run(&["init"]).await.code, Some(2));
        assert_eq!(project.read("muster.toml"), written);
    }
}

#[tokio::test]
async fn with_no_project_a_key_is_enough() {
    let model = keyed(|request| Reply::text(request.api));
    for (provider, api) in [("OPENAI", "openai-chat\n"), ("ANTHROPIC", "anthropic\n")] {
        let project = Project::empty().with_env(&format!("{provider}_API_KEY"), KEY);
        let project = project.with_env(&format!("{provider}_BASE_URL"), model.url());
        assert_eq!(project.run(&["run", "Hello"]).await.success().stdout, api);
    }
}

#[tokio::test]
async fn with_no_project_an_address_and_a_model_are_enough_and_get_no_providers_key() {
    let model = MockModel::start(|request| Reply::text(format!("{}: {}", request.model, request.first_user())));
    let project = Project::empty().with_env("OPENAI_API_KEY", KEY);

    let run = pipe(&project, &["run", "-", "--base-url", &model.url(), "--model", "small"], "\u{feff}Hello\r\n").await;

    assert_eq!(run.success().stdout, "small: Hello\n");
    assert!(!model.requests()[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn with_no_project_and_no_model_it_says_what_to_set() {
    let project = Project::empty();
    for arguments in [&["run", "Hello"][..], &["chat"], &["init"]] {
        let output = project.run(arguments).await;
        assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:#?}");
        assert_has(&output.stderr, &["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "--base-url", "--model"]);
    }
    assert_eq!(std::fs::read_dir(project.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_config_error_points_at_its_line_and_suggests_the_nearest_name() {
    let start = "[models.default]\nmodel = \"m\"\nbase_url = \"${MODEL_URL}\"\n[tools.search]\ncommand = [\"true\"]\n";
    let model = MockModel::start(|_| Reply::text("Unused"));
    for (fault, meant) in [("tools = [\"serach\"]", "`search`"), ("instrucions = \"Go\"", "`instructions`")] {
        let project = Project::new(&format!("{start}[agents.coordinator]\n{fault}\n")).with_model(&model);
        for arguments in [&["check"][..], &["run", "Hello"]] {
            let output = project.run(arguments).await;
            assert_eq!(output.code, Some(2));
            assert_has(&output.stderr, &["muster.toml:7", meant]);
        }
    }
}

#[tokio::test]
async fn an_example_overwrites_nothing() {
    let project = Project::empty();
    project.write("README.md", "Mine");
    let init = project.run(&["init", "--example", "inbox"]).await;
    assert_has(&init.stderr, &["README.md already exists"]);
    assert_eq!((init.code, std::fs::read_dir(project.path("")).unwrap().count()), (Some(2), 1));
}

#[tokio::test]
async fn bash_completes_commands_and_the_schema_is_json() {
    let project = Project::empty();
    project.write("completions", project.run(&["completions", "bash"]).await.success().stdout);
    let script = ". ./completions; COMP_WORDS=(muster repl); COMP_CWORD=1; _muster muster repl muster; echo $COMPREPLY";
    let completed = project.spawn(project.command(&Host::LOCAL, "bash", &["-c", script])).finish().await;
    assert_eq!(completed.success().stdout, "replay\n");
    assert_eq!(project.run(&["schema"]).await.success().json()["title"], "muster.toml");
}
