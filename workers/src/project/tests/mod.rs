//! The executor against real processes and real local servers.

mod command;
mod file_tools;
mod http;
mod network;
#[cfg(target_os = "linux")]
mod sandbox;
mod workspace;

use std::sync::Arc;
use std::time::Duration;

use muster_config::Config;
use muster_proto::{Attachment, Failure, FailureKind, ToolOutput, ToolWork};
use tempfile::TempDir;

use crate::{Executor, ProjectExecutor};

const SECRET: &str = "s3cr\"et/+key";

struct Project {
    folder: TempDir,
    executor: ProjectExecutor,
}

impl Project {
    fn new(toml: &str) -> Self {
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = tempfile::tempdir().unwrap();
        let config = Config::parse(toml, folder.path().join("muster.toml")).unwrap_or_else(|error| panic!("{error}"));
        let lookup = |name: &str| match name {
            "KEY" => Some(SECRET.to_owned()),
            "AUTH" => Some(format!("Bearer {SECRET}\n")),
            "LOGIN" => Some("ann:open sesame".to_owned()),
            "SHORT" => Some("1".to_owned()),
            "WEBHOOK" => Some("whsec_c2lnbmluZyBrZXk=".to_owned()),
            _ => None,
        };
        Self { folder, executor: ProjectExecutor::with_secrets(Arc::new(config), Box::new(lookup)).unwrap() }
    }

    async fn call(&self, arguments: &str, files: Vec<Attachment>) -> Result<ToolOutput, Failure> {
        let (tool, idempotency_key) = ("t".to_owned(), "goal-7".to_owned());
        let work = ToolWork { tool, arguments: arguments.to_owned(), idempotency_key, files, ..Default::default() };
        tokio::time::timeout(Duration::from_secs(60), self.executor.call_tool(work)).await.expect("the call hangs")
    }

    async fn output(&self) -> ToolOutput {
        self.call("{}", Vec::new()).await.unwrap()
    }

    async fn fails(&self, kind: FailureKind, words: &str) -> Failure {
        let failure = self.call("{}", Vec::new()).await.map(|output| output.text.len()).unwrap_err();
        assert!(failure.kind() == kind && failure.message.contains(words), "{failure:?}");
        failure
    }
}

fn file(name: &str, content: &[u8]) -> Attachment {
    Attachment { name: name.to_owned(), content: content.to_vec().into() }
}

#[tokio::test]
async fn what_is_missing_fails_only_the_call_that_needs_it() {
    let project = Project::new("tools.t = { command = ['true'], env = ['UNSET'] }\nmodels.m.model = 'm'");
    project.fails(FailureKind::Permanent, "the tool `t` needs the environment variable UNSET").await;
    let prompt = muster_proto::Prompt { model: "m".to_owned(), ..Default::default() };
    let failure = project.executor.take_turn(prompt, &|_| {}).await.unwrap_err();
    assert!(failure.message.contains("the model `m` needs the environment variable OPENAI_API_KEY"), "{failure:?}");
    Project::new("tools.other.command = ['true']").fails(FailureKind::Permanent, "has no tool `t`").await;
}

#[tokio::test]
async fn an_sql_tool_sees_the_files_of_the_project() {
    let project = Project::new("tools.t.sql.files = ['orders.csv']");
    std::fs::write(project.folder.path().join("orders.csv"), "item,usd\na,700\nb,77\n").unwrap();
    let output = project.call(r#"{"query": "select sum(usd) from orders"}"#, Vec::new()).await.unwrap();
    assert!(output.text.contains("777"), "{}", output.text);
}
