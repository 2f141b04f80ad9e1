//! The programs of `docs/sdks.md`, as they stand there, beside a local `muster up`.

use super::*;

/// The page's code block that holds `words`.
fn shown(words: &str) -> String {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/sdks.md")).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    blocks.find(|block| block.contains(words)).unwrap_or_else(|| panic!("no block has {words:?}")).to_owned()
}

async fn up(project: Project) -> (Project, Process) {
    let address = Host::LOCAL.free_address();
    let server = project.spawn(project.muster(&["up", "--listen", &address]));
    server.printed("ready").await;
    (project, server)
}

fn start_python(project: &Project, name: &str, words: &str) -> Process {
    project.write(name, shown(words));
    project.spawn(python(project, name))
}

#[tokio::test]
async fn the_rust_programs_run() {
    assert_eq!(shown("Tool::new("), include_str!("shown/tool.rs"));
    assert_eq!(shown("Agent::new("), include_str!("shown/agent.rs"));
    assert!(shown("Tool::new(").lines().count() < 20);
    let config = shown("[tools.count_words]") + &shown("[agents.editor]");
    let (project, _server) = up(Project::new(&config).with_env("MUSTER_NAMESPACE", "other")).await;
    let _workers = ["tool", "agent"].map(|program| project.spawn(rust(&project, program)));

    assert_eq!(project.run(&["run", "one two three"]).await.success().stdout.trim(), "Words: 3");
}

#[tokio::test]
async fn the_python_programs_run() {
    let config = shown("[tools.count_words]") + &shown("[agents.editor]");
    let (project, server) = up(Project::new(&config).with_env("MUSTER_NAMESPACE", "other")).await;
    let _workers =
        [start_python(&project, "tool.py", "def count_words"), start_python(&project, "agent.py", "def editor")];
    project.write("client.py", shown("Client("));
    let mut client = python(&project, "client.py");
    client.env("MUSTER_URL", url_of(&server));

    let printed = project.spawn(client).finish().await.success().stdout;

    assert!(printed.starts_with("accepted\n") && printed.ends_with("ended\nWords: 3\n"), "{printed}");
}

fn url_of(server: &Process) -> String {
    server.stderr().split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned()
}

#[tokio::test]
async fn an_agent_of_another_framework_joins_as_a_sub_agent() {
    let model = MockModel::start(|request| match (request.tool_names().contains(&"delegate"), request.turns()) {
        (true, 0) => Reply::call("delegate", json!({"tasks": [{"id": "a", "agent": "forecaster", "task": "Oslo?"}]})),
        (false, 0) => Reply::call("temperature", json!({"city": request.first_user()})),
        (true, _) => Reply::text(request.last_result()),
        (false, _) => Reply::text(format!("It is {} degrees.", request.last_result())),
    });
    let config = format!("models.default = {{ base_url = {:?}, model = \"mock\" }}\n", model.url());
    let project = Project::new(&(config + &shown("[agents.forecaster]")));
    let (project, _server) =
        up(project.with_env("OPENAI_BASE_URL", model.url()).with_env("OPENAI_API_KEY", "key")).await;
    let _worker = start_python(&project, "forecaster.py", "pydantic_ai");

    let answer = project.run(&["run", "How warm is it?"]).await.success().stdout;

    assert!(answer.contains("It is 21 degrees."), "{answer}");
}
