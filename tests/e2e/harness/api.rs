//! A client of the HTTP API. The typed calls panic on any refusal; `get`, `post` and `send` give the reply as it is.

use bytes::Bytes;
use muster_proto::api::{Event, Goal, Problem, Request, Status, Task, Upload};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Duration, PATIENCE, TOKEN, eventually};

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) client: Client,
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Response {
    pub(crate) async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await? })
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body of a 2xx reply.
    #[track_caller]
    pub(crate) fn bytes(self) -> Bytes {
        assert!(self.status < 300, "HTTP {}: {}", self.status, self.text());
        self.body
    }

    /// The body of a 2xx reply.
    #[track_caller]
    pub(crate) fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_slice(&self.bytes()).unwrap()
    }

    /// The `detail` of a problem that has this status.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{:.2000}", self.text());
        serde_json::from_slice::<Problem>(&self.body).unwrap().detail
    }
}

impl Api {
    /// `address` is `HOST:PORT`.
    pub(crate) fn new(address: &str) -> Self {
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // No idle connections, since one to a killed process would fail the first call to its successor.
        let client = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).timeout(PATIENCE);
        Self { url: format!("http://{address}"), token: TOKEN.to_owned(), client: client.build().unwrap() }
    }

    /// With the token. Give it to [`Self::send`] or [`Response::to`].
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Response {
        Response::to(request).await.unwrap()
    }

    pub(crate) async fn get(&self, path: &str) -> Response {
        self.send(self.request(Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Response {
        self.send(self.request(Method::POST, path).json(&body)).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Response {
        self.send(self.request(Method::DELETE, path)).await
    }

    pub(crate) async fn is_ready(&self) -> bool {
        let request = self.request(Method::GET, "/readyz").timeout(Duration::from_secs(2));
        Response::to(request).await.is_ok_and(|response| response.status == 200)
    }

    /// `goal` is the input as text, or the whole body as a JSON object. Returns its id.
    pub(crate) async fn submit(&self, goal: impl Into<Value>) -> String {
        let goal = goal.into();
        let body = if goal.is_object() { goal } else { json!({"input": goal}) };
        self.post("/v1/goals", body).await.json::<Goal>().id
    }

    /// Submits, and waits until the goal has ended or waits for a person.
    pub(crate) async fn run(&self, goal: impl Into<Value>) -> Goal {
        self.wait(&self.submit(goal).await).await
    }

    pub(crate) async fn goal(&self, id: &str) -> Goal {
        self.get(&format!("/v1/goals/{id}")).await.json()
    }

    /// Waits until the goal has ended or waits for a person.
    pub(crate) async fn wait(&self, id: &str) -> Goal {
        self.goal_when(id, |goal| goal.status != Status::Running).await
    }

    pub(crate) async fn ended(&self, id: &str) -> Goal {
        self.goal_when(id, |goal| goal.status.has_ended()).await
    }

    /// Waits for its end, which must be `completed`, and gives its answer.
    pub(crate) async fn output(&self, id: &str) -> String {
        let goal = self.ended(id).await;
        assert_eq!(goal.status, Status::Completed, "{:.4000}", format!("{goal:#?}"));
        goal.output.unwrap()
    }

    /// Waits until at least `count` requests are open.
    pub(crate) async fn requests(&self, id: &str, count: usize) -> Vec<Request> {
        self.goal_when(id, |goal| goal.requests.len() >= count).await.requests
    }

    /// Waits through outages too.
    pub(crate) async fn goal_when(&self, id: &str, holds: impl Fn(&Goal) -> bool) -> Goal {
        self.poll(&format!("/v1/goals/{id}"), |goal: Goal| holds(&goal).then_some(goal)).await
    }

    /// Waits for the first task of which `holds` is true.
    pub(crate) async fn task_when(&self, id: &str, holds: impl Fn(&Task) -> bool) -> Task {
        self.poll(&format!("/v1/goals/{id}/tasks"), |tasks: Vec<Task>| tasks.into_iter().find(&holds)).await
    }

    async fn poll<T: DeserializeOwned, U>(&self, path: &str, find: impl Fn(T) -> Option<U>) -> U {
        let mut last = ShownOnPanic(String::new());
        eventually(path, async || {
            let response = Response::to(self.request(Method::GET, path)).await;
            last.0 = response.as_ref().map_or_else(ToString::to_string, Response::text);
            find(response.ok().filter(|response| response.status != 503)?.json())
        })
        .await
    }

    /// `answer` is such as `json!({"approve": true})`.
    pub(crate) async fn answer(&self, id: &str, request: &str, answer: Value) -> Goal {
        self.post(&format!("/v1/goals/{id}/requests/{request}"), answer).await.json()
    }

    pub(crate) async fn message(&self, id: &str, message: Value) -> Goal {
        self.post(&format!("/v1/goals/{id}/messages"), message).await.json()
    }

    pub(crate) async fn cancel(&self, id: &str) -> Goal {
        self.post(&format!("/v1/goals/{id}/cancel"), json!({})).await.json()
    }

    pub(crate) async fn tasks(&self, id: &str) -> Vec<Task> {
        self.get(&format!("/v1/goals/{id}/tasks")).await.json()
    }

    pub(crate) async fn result(&self, id: &str, task: u32) -> Bytes {
        self.get(&format!("/v1/goals/{id}/tasks/{task}/result")).await.bytes()
    }

    /// All its events, once it has ended.
    pub(crate) async fn events(&self, id: &str) -> Vec<Event> {
        let stream = self.get(&format!("/v1/goals/{id}/events")).await.bytes();
        let data = str::from_utf8(&stream).unwrap().lines().filter_map(|line| line.strip_prefix("data:"));
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// Returns the id for a goal's `files`.
    pub(crate) async fn upload(&self, name: &str, contents: impl Into<Bytes>) -> String {
        let request = self.request(Method::POST, "/v1/files").query(&[("name", name)]).body(contents.into());
        self.send(request).await.json::<Upload>().id
    }

    pub(crate) async fn file(&self, id: &str, name: &str) -> Bytes {
        self.get(&format!("/v1/goals/{id}/files/{name}")).await.bytes()
    }
}

struct ShownOnPanic(String);

impl Drop for ShownOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the last reply was: {:.4000}", self.0);
        }
    }
}
