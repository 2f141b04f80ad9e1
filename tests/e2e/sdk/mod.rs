//! Workers in code. Each test of the conformance suite is written once, and runs for Rust and for Python.

mod agents;
mod calls;
mod crashes;
mod manual;
mod python;
mod rust_worker;

use std::process::Command;

use crate::harness::*;
use python::PACKAGE;
pub(crate) use python::{INTERPRETER, python};

/// Makes the tests `NAME::rust` and `NAME::python` of each function.
macro_rules! conformance {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn rust() {
                super::$test(super::Language::Rust).await;
            }

            #[tokio::test]
            async fn python() {
                super::$test(super::Language::Python).await;
            }
        }
    )*};
}
use conformance;

const PROJECT: &str = r#"
[models.default]
base_url = "${MODEL_URL}"
model = "mock"

[agents.coordinator]
agents = ["scripted"]

[agents.scripted]
external = true
description = "Follows a script"
instructions = "Be exact."
tools = ["add", "look", "doubted"]
builtins = []

[tools]
add = { external = true, trusted = true }
doubted = { external = true }
withheld = { external = true, effect = "read" }
look = { external = true, effect = "read" }
pay = { external = true, approval = false }
start = { external = true, approval = false, job = { callback = true } }
hasty = { external = true, approval = false }
pair = { external = true, approval = false }
block = { external = true, effect = "read" }
hog = { external = true, approval = false }
shout = { external = true, effect = "read" }
"#;

#[derive(Clone, Copy)]
enum Language {
    Rust,
    Python,
}

fn rust(project: &Project, program: &str) -> Command {
    let arguments = ["sdk::rust_worker::program", "--exact", "--ignored", "--nocapture"];
    // `current_exe` names a deleted file once cargo has linked the tests again.
    let own_binary = std::path::absolute(std::env::args().next().unwrap()).unwrap();
    let mut command = project.command(&Host::LOCAL, own_binary, &arguments);
    command.env(rust_worker::PROGRAM, program);
    command
}

impl Language {
    fn worker(self, project: &Project) -> Command {
        match self {
            Self::Rust => rust(project, "conformance"),
            Self::Python => python(project, &format!("{PACKAGE}/tests/conformance_worker.py")),
        }
    }

    fn join(self, cluster: &mut Cluster) {
        let mut command = self.worker(&cluster.project);
        command.env("MUSTER_NATS", cluster.nats.url());
        cluster.workers.push(cluster.project.spawn(command));
    }

    /// A cluster whose only worker is in this language, and whose relaying tools call `server`.
    async fn serve(self, server: &ToolServer) -> Cluster {
        self.serve_project(project(server)).await
    }

    async fn serve_project(self, project: Project) -> Cluster {
        let mut cluster = Cluster::sized(project, 1, 1, 0).await;
        self.join(&mut cluster);
        cluster
    }
}

/// A test that calls the model adds one.
fn project(server: &ToolServer) -> Project {
    Project::new(PROJECT).with_tools(server).with_env("MODEL_URL", server.url())
}

/// Answers each call with its path.
fn echoing() -> ToolServer {
    ToolServer::start(|call| ToolReply::text(&call.tool))
}

/// The same, once the gate is open.
fn holding(gate: &ToolGate) -> ToolServer {
    let gate = gate.clone();
    ToolServer::start(move |call| ToolReply::text(&call.tool).held(&gate))
}

/// A goal that is one call.
fn call(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "input": arguments})
}

/// A goal in which `tool` calls the test's server at `path`.
fn relay(tool: &str, path: &str) -> Value {
    call(tool, json!({"path": path}))
}

/// Why the goal's one request says that an outcome is unknown.
#[track_caller]
fn unknown_outcome(goal: &Goal) -> String {
    let [request] = &goal.requests[..] else { panic!("{goal:#?}") };
    assert_eq!((goal.status, request.kind), (Status::Waiting, RequestKind::OutcomeUnknown));
    request.reason.clone().unwrap()
}

#[track_caller]
fn assert_failed(goal: &Goal, words: &str) {
    assert!(goal.status == Status::Failed && goal.detail.as_ref().unwrap().contains(words), "{goal:#?}");
}
