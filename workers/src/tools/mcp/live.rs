//! Under the older handshake a server asks its questions as requests of its own, while the call runs.
//!
//! Over HTTP such a request is marked by the stream it comes on. On stdio nothing says which call it belongs to, and
//! one goal must never get another's question. So an unmarked one is taken only while a single call is under way.

use std::collections::HashSet;
use std::sync::Mutex;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProtocolVersion, RequestId,
    TASKS_EXTENSION_ID,
};
use rmcp::service::{InboundStreamOrigin, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{RwLock, mpsc, oneshot};
use tokio_util::either::Either;

use super::lock;

const MOST_UNREAD: usize = 16;

pub(super) enum Heard {
    Question {
        params: Value,
        is_marked: bool,
        reply: oneshot::Sender<Value>,
    },
    /// It may have been this call's. It was refused.
    SomeonesQuestion,
}

#[derive(Default)]
pub(super) struct Client {
    /// Each call under way, with its id once it is known.
    calls: Mutex<Vec<(mpsc::Sender<Heard>, Option<RequestId>)>>,
}

pub(super) struct Listener<'a> {
    client: &'a Client,
    own: mpsc::Sender<Heard>,
    heard: mpsc::Receiver<Heard>,
}

impl Client {
    pub(super) fn listen(&self) -> Listener<'_> {
        let (own, heard) = mpsc::channel(MOST_UNREAD);
        lock(&self.calls).push((own.clone(), None));
        Listener { client: self, own, heard }
    }

    fn pass_on(&self, params: Value, origin: Option<&RequestId>, reply: oneshot::Sender<Value>) {
        let calls = lock(&self.calls);
        let may_ask = |id: &Option<RequestId>| origin.zip(id.as_ref()).is_none_or(|(origin, id)| origin == id);
        let marked = calls.iter().find(|(_, id)| origin.is_some() && id.as_ref() == origin);
        let candidates: Vec<_> =
            marked.map_or_else(|| calls.iter().filter(|(_, id)| may_ask(id)).collect(), |call| vec![call]);
        match candidates[..] {
            [(call, _)] => drop(call.try_send(Heard::Question { params, is_marked: origin.is_some(), reply })),
            _ => candidates.iter().for_each(|(call, _)| drop(call.try_send(Heard::SomeonesQuestion))),
        }
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let able = json!({"elicitation": {"form": {}}, "extensions": {TASKS_EXTENSION_ID: {}}});
        let able: ClientCapabilities = serde_json::from_value(able).expect("the capabilities are valid");
        ClientConfig::new(able, Implementation::new("muster", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let (reply, response) = oneshot::channel();
        self.pass_on(json!(request), origin, reply);
        // An error stops most tools where they stand. After the action `cancel`, one might go on without its answer.
        let response = response.await.ok().and_then(|response| serde_json::from_value(response).ok());
        response.ok_or_else(|| ErrorData::invalid_request("Nobody can answer now.", None))
    }
}

impl Listener<'_> {
    pub(super) fn follow(&self, id: RequestId) {
        if let Some(call) = lock(&self.client.calls).iter_mut().find(|(call, _)| call.same_channel(&self.own)) {
            call.1 = Some(id);
        }
    }

    pub(super) async fn next(&mut self) -> Heard {
        self.heard.recv().await.expect("it holds a sender itself")
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        lock(&self.client.calls).retain(|(call, _)| !call.same_channel(&self.own));
    }
}

/// Lets the tools that ask unmarked questions run alone, and all others side by side.
#[derive(Default)]
pub(super) struct Turns {
    floor: RwLock<()>,
    apart: Mutex<HashSet<String>>,
}

impl Turns {
    pub(super) fn keep_apart(&self, tool: &str) {
        lock(&self.apart).insert(tool.to_owned());
    }

    /// The turn lasts until it is dropped.
    pub(super) async fn take(&self, tool: &str, will_ask: bool) -> impl Send {
        let is_alone = will_ask || lock(&self.apart).contains(tool);
        if is_alone { Either::Left(self.floor.write().await) } else { Either::Right(self.floor.read().await) }
    }
}
