//! The Python package, installed with pip in the target folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::*;
use crate::harness::packages::{installed, run};

pub(super) const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk/python");

pub(crate) static INTERPRETER: LazyLock<PathBuf> = LazyLock::new(install);

/// `python SCRIPT` in the project's folder.
pub(crate) fn python(project: &Project, script: &str) -> Command {
    project.command(&Host::LOCAL, &*INTERPRETER, &[script])
}

/// From a wheel, as users install it.
fn install() -> PathBuf {
    let (package, pins) = (Path::new(PACKAGE), Path::new(PACKAGE).join("tests/constraints.txt"));
    let mut files: Vec<_> =
        fs::read_dir(package.join("src/muster")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files.extend([package.join("pyproject.toml"), pins.clone()]);
    let folder = installed("python-sdk", &files, |folder| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder));
        let install = ["install", "--quiet", "--no-compile", PACKAGE, "pydantic-ai-slim[openai]"];
        run(Command::new(folder.join("bin/pip")).args(install).arg("--constraint").arg(pins));
    });
    folder.join("bin/python")
}

#[tokio::test]
async fn the_decorators_read_annotations_and_refuse_mistakes() {
    let project = Project::empty();
    let tested = project.spawn(python(&project, &format!("{PACKAGE}/tests/test_declarations.py"))).finish().await;
    assert!(tested.success().stderr.contains("Ran 3 tests"));
}

#[tokio::test]
async fn the_client_takes_a_goal_through_its_life_and_through_an_outage() {
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::call("ask_user", json!({"question": "How many?", "schema": {"type": "integer"}})),
        1 => Reply::call("pay", json!({"count": request.last_result().parse::<u64>().unwrap()})),
        2 => Reply::text(request.last_result()),
        _ => Reply::text("never").held(&Gate::new()),
    });
    let tools = ToolServer::start(|_| ToolReply::text("paid"));
    let project = Project::new(
        r#"
        models.default = { base_url = "${MODEL_URL}", model = "mock" }
        agents.coordinator = { tools = ["pay"] }
        tools.pay = { http = { url = "${TOOLS_URL}/pay" } }
        "#,
    );
    let mut cluster = Cluster::start(project.with_model(&model).with_tools(&tools)).await;
    let mut command = python(&cluster.project, &format!("{PACKAGE}/tests/client_steps.py"));
    command.stdin(std::process::Stdio::piped());
    let mut client = cluster.project.spawn(command);
    until("the client to follow", async || client.stdout().contains("following") || !client.is_running()).await;
    assert!(client.is_running());

    cluster.coordinators[0].kill();
    client.type_in("\n");
    cluster.coordinators[0].restart().await;

    client.finish().await.success();
    assert_eq!(tools.calls().len(), 1);
}
