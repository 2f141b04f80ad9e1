//! JSON-RPC to a remote agent, at the address on its card.
//!
//! The SDK's client is not used, as it reads replies of any size, and does not tell a refused connection from a lost
//! reply. Its types and their ProtoJSON form are.

use std::time::Duration;

use a2a::{AgentCard, JsonRpcId, JsonRpcRequest, JsonRpcResponse, TRANSPORT_PROTOCOL_JSONRPC, error_code};
use a2a_pb::protojson_conv::{self, ProtoJsonPayload};
use muster_agent::text::excerpt;
use muster_config::{A2aSettings, Url, origin};
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{EffectClass, Failure, FailureKind};
use reqwest::RequestBuilder;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::sync::OnceCell;

use crate::outbound;
use crate::secrets::{Redactor, Secrets};
use crate::tools::http::{failure_kind, read_until_over};
use crate::tools::{QUOTED_BYTES, too_large, uncertain, with_words};

pub(super) struct Peer {
    card: Url,
    client: reqwest::Client,
    headers: HeaderMap,
    timeout: Duration,
    /// The address and the tenant of its JSON-RPC interface.
    interface: OnceCell<(Url, Option<String>)>,
    pub(super) redactor: Redactor,
}

impl Peer {
    pub(super) fn new(settings: &A2aSettings, timeout: Duration, secrets: &Secrets<'_>) -> Result<Self, Failure> {
        let (values, mut headers) = (secrets.headers(&settings.headers_env)?, HeaderMap::new());
        for (header, (name, value)) in settings.headers_env.iter().zip(&values) {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) =
                parsed.ok_or_else(|| secrets.fault(&header.variable, "cannot be sent in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        headers.insert("a2a-version", HeaderValue::from_static(a2a::VERSION));
        Ok(Self {
            card: settings.card.clone(),
            client: outbound::client(&settings.card, timeout, None)?,
            headers,
            timeout,
            interface: OnceCell::new(),
            redactor: Redactor::new(values.iter().map(|(_, value)| value.as_str()))?,
        })
    }

    /// `params` is given the tenant.
    pub(super) async fn call<P: ProtoJsonPayload, R: ProtoJsonPayload>(
        &self,
        method: &str,
        params: impl FnOnce(Option<String>) -> P,
    ) -> Result<R, Failure> {
        let (url, tenant) = self.interface.get_or_try_init(|| self.read_card()).await?;
        let params = protojson_conv::to_value(&params(tenant.clone()));
        let params = params.map_err(|fault| Failure::permanent(format!("the request was not sent: {fault}")))?;
        let request = JsonRpcRequest::new(JsonRpcId::Number(1), method, Some(params));
        let body = self.fetch(self.client.post(url.clone()).json(&request)).await?;
        let unreadable = |fault: String| uncertain(format!("the agent's reply is not A2A 1.0: {}", self.quote(fault)));
        let reply: JsonRpcResponse = serde_json::from_slice(&body).map_err(|fault| unreadable(fault.to_string()))?;
        if let Some(error) = reply.error {
            let may_have_acted = [error_code::INTERNAL_ERROR, error_code::INVALID_AGENT_RESPONSE].contains(&error.code);
            let message =
                with_words(format!("the agent answered with error {}", error.code), &self.quote(error.message));
            return Err(if may_have_acted { uncertain(message) } else { Failure::permanent(message) });
        }
        protojson_conv::from_value(reply.result.unwrap_or_default()).map_err(|fault| unreadable(fault.to_string()))
    }

    async fn read_card(&self) -> Result<(Url, Option<String>), Failure> {
        // No task has been sent yet, however this fails.
        let body = self.fetch(self.client.get(self.card.clone())).await.map_err(|failure| {
            let kind = if failure.kind() == FailureKind::Uncertain { FailureKind::Unavailable } else { failure.kind() };
            Failure { kind: kind.into(), message: format!("its card cannot be read: {}", failure.message), ..failure }
        })?;
        let unfit = |fault: String| Failure::permanent(format!("the agent's card {}", self.quote(fault)));
        let card: AgentCard =
            serde_json::from_slice(&body).map_err(|fault| unfit(format!("is not A2A 1.0: {fault}")))?;
        let mut interfaces = card.supported_interfaces.into_iter();
        let interface = interfaces
            .find(|one| one.protocol_binding == TRANSPORT_PROTOCOL_JSONRPC && one.protocol_version.starts_with("1."))
            .ok_or_else(|| unfit("lists no JSON-RPC interface of version 1".to_owned()))?;
        // Tasks and secrets go only where the project says.
        match self.card.join(&interface.url) {
            Ok(url) if url.origin() == self.card.origin() => Ok((url, interface.tenant)),
            _ => Err(unfit(format!(
                "sends callers to {}, which is not on {}: name that host in `a2a.url`",
                interface.url,
                origin(&self.card)
            ))),
        }
    }

    async fn fetch(&self, mut request: RequestBuilder) -> Result<Vec<u8>, Failure> {
        if let Some(traceparent) = muster_telemetry::current_traceparent() {
            request = request.header("traceparent", traceparent);
        }
        let lost = |error| outbound::failure(&self.card, error);
        let mut response = request.headers(self.headers.clone()).timeout(self.timeout).send().await.map_err(lost)?;
        let (status, mut body) = (response.status(), Vec::new());
        let is_whole = read_until_over(&mut response, MAX_VALUE_BYTES, &mut body).await;
        if !status.is_success() {
            let message = with_words(format!("the agent answered HTTP {status}"), &self.quote(body));
            let retry_after_ms = muster_models::retry_after_ms(response.headers());
            return Err(Failure { retry_after_ms, ..Failure::new(failure_kind(status, EffectClass::Write), message) });
        }
        is_whole.map_err(lost)?.then_some(body).ok_or_else(|| too_large("its reply", MAX_VALUE_BYTES))
    }

    pub(super) fn quote(&self, words: impl AsRef<[u8]>) -> String {
        excerpt(&self.redactor.text(words.as_ref()), QUOTED_BYTES)
    }
}
