//! MCP servers: the reference ones, one on the Python SDK, and one that misbehaves.

mod faults;
mod peers;
mod servers;
mod waits;

use muster_proto::api::Task;
use muster_proto::{NodeKind, Purpose};

use crate::harness::*;

/// A cluster whose model makes the calls that a goal's input lists, all at once.
struct Rig {
    cluster: Cluster,
    api: Api,
    model: MockModel,
}

/// `tables` define the servers, all of whose tools the agent has.
fn project(tables: &str) -> Project {
    let names = tables.lines().filter_map(|line| line.trim().strip_prefix("[mcp.")?.strip_suffix(']'));
    let tools: Vec<String> = names.map(|name| format!("{name}.*")).collect();
    let model = "[models.default]\nbase_url = '${MODEL_URL}'\nmodel = 'mock'";
    Project::new(&format!("{model}\n[agents.coordinator]\ntools = {tools:?}\n{tables}"))
}

/// Starts a server on `port`, and waits until it listens.
async fn serve(project: &Project, command: &[String], port: u16) -> Process {
    let mut started = project.command(&Host::LOCAL, &command[0], &[]);
    started.args(&command[1..]).env("PORT", port.to_string());
    let process = project.spawn(started);
    listening(port).await;
    process
}

async fn listening(port: u16) {
    until("the server to listen", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
}

fn desk_at(port: u16) -> Vec<String> {
    [peers::desk(), vec![port.to_string()]].concat()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:.3000}");
}

fn is_alive(pid: &str) -> bool {
    let listed = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    listed.is_ok_and(|fields| !fields.contains(") Z "))
}

impl Rig {
    async fn start(project: Project) -> Self {
        Self::with_workers(project, 1).await
    }

    async fn with_workers(project: Project, workers: usize) -> Self {
        let model = MockModel::start(|request| {
            let mut input = serde_json::Deserializer::from_str(request.first_user()).into_iter();
            let calls: Vec<(String, Value)> = input.next().unwrap().unwrap();
            match request.turns() {
                0 if !calls.is_empty() => Reply::calls(calls.iter().map(|(tool, given)| (&**tool, given.clone()))),
                _ => Reply::text("Done."),
            }
        });
        let cluster = Cluster::sized(project.with_model(&model), 1, 1, workers).await;
        Self { api: cluster.api.clone(), cluster, model }
    }

    /// `tool` is as the project names it.
    async fn submit(&self, tool: &str, arguments: Value) -> String {
        self.api.submit(json!([[tool.replacen('.', "__", 1), arguments]]).to_string()).await
    }

    /// The result of a call that needs no person.
    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.result(&self.submit(tool, arguments).await).await
    }

    async fn result(&self, id: &str) -> String {
        let goal = self.api.wait(id).await;
        assert_eq!(goal.status, Status::Completed, "{goal:#?}");
        String::from_utf8(self.api.result(id, self.task(id).await.id).await.into()).unwrap()
    }

    /// The model's call.
    async fn task(&self, id: &str) -> Task {
        self.api.task_when(id, |task| task.kind == NodeKind::Call && task.purpose == Purpose::Work).await
    }

    async fn request(&self, id: &str, kind: RequestKind) -> muster_proto::api::Request {
        let mut goal = self.api.wait(id).await;
        assert!(goal.requests.len() == 1 && goal.requests[0].kind == kind, "{goal:#?}");
        goal.requests.remove(0)
    }

    /// Gives the question that it has answered.
    async fn answer(&self, id: &str, answer: Value) -> String {
        let request = self.request(id, RequestKind::Question).await;
        self.api.answer(id, &request.id, answer).await;
        request.question.unwrap()
    }

    /// How often the Python server has noted `line`.
    fn done(&self, line: &str) -> usize {
        self.cluster.project.read("done").lines().filter(|done| *done == line).count()
    }
}
