//! Sorts what goes wrong by whether the server may have acted.

use muster_config::Url;
use muster_proto::limits::MAX_VALUE_BYTES;
use muster_proto::{Failure, FailureKind};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ErrorData, ServiceError};

use super::super::{too_large, uncertain};
use crate::outbound;

pub(super) enum Fault {
    /// The server answered with a JSON-RPC error.
    Refused(ErrorData),
    Failed(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            // It is JSON-RPC's HTTP 500.
            Fault::Refused(error) if error.code == ErrorCode::INTERNAL_ERROR => {
                uncertain(format!("the server had an internal error: {}", error.message))
            }
            Fault::Refused(error) => {
                Self::permanent(format!("the server refused ({}): {}", error.code.0, error.message))
            }
            Fault::Failed(failure) => failure,
        }
    }
}

pub(super) fn of_request(error: ServiceError, url: Option<&Url>) -> Fault {
    match error {
        ServiceError::McpError(error) => Fault::Refused(error),
        ServiceError::TransportSend(error) => of_transport(error, url).into(),
        _ => uncertain("the server broke off before it answered").into(),
    }
}

/// No call has been sent.
pub(super) fn of_handshake(error: ClientInitializeError, url: Option<&Url>) -> Failure {
    let failure = match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => return of_handshake(*fallback, url),
        ClientInitializeError::TransportError { error, .. } => of_transport(error, url),
        ClientInitializeError::JsonRpcError(error) => Fault::Refused(error).into(),
        ClientInitializeError::ConnectionClosed(_) => uncertain("the server broke off before its greeting"),
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            let versions: Vec<&str> = server_supported.iter().map(|version| version.as_str()).collect();
            Failure::permanent(format!("the server speaks no revision of MCP that Muster knows: {versions:?}"))
        }
        _ => Failure::permanent("the server's greeting is not that of MCP"),
    };
    match failure.kind() {
        FailureKind::Uncertain => Failure { kind: FailureKind::Unreachable.into(), ..failure },
        _ => failure,
    }
}

fn of_transport(error: DynamicTransportError, url: Option<&Url>) -> Failure {
    let Some((error, url)) = error.error.downcast::<StreamableHttpError<reqwest::Error>>().ok().zip(url) else {
        // A message on stdin counts only with its line end, which is written last.
        return Failure::new(FailureKind::Unreachable, "the server does not take its input");
    };
    let advice = "Muster does no OAuth: give it a token with `headers_env`";
    match *error {
        StreamableHttpError::Client(error) => outbound::failure(url, error),
        StreamableHttpError::SessionExpired => Failure::new(FailureKind::Unreachable, "the server ended the session"),
        StreamableHttpError::AuthRequired(_) => Failure::permanent(format!("the server answered HTTP 401. {advice}")),
        StreamableHttpError::InsufficientScope(_) => Failure::permanent("the server answered HTTP 403"),
        StreamableHttpError::ReservedHeaderConflict(name) => {
            Failure::permanent(format!("`headers_env` cannot set `{name}`, which belongs to the protocol"))
        }
        StreamableHttpError::ResponseBodyTooLarge { .. } => too_large("its result", MAX_VALUE_BYTES),
        StreamableHttpError::HttpStatus(error) => {
            let wait = error.retry_after.and_then(|wait| Some((RETRY_AFTER, wait.try_into().ok()?)));
            Failure {
                retry_after_ms: muster_models::retry_after_ms(&HeaderMap::from_iter(wait)),
                ..Failure::new(kind_of(error.status), format!("the server answered HTTP {}", error.status))
            }
        }
        // rmcp gives the other statuses only as text.
        StreamableHttpError::UnexpectedServerResponse(words) => {
            let status = words.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
            Failure::new(status.map_or(FailureKind::Uncertain, kind_of), format!("the server answered {words}"))
        }
        error => uncertain(format!("the server's answer is not MCP: {error}")),
    }
}

fn kind_of(status: u16) -> FailureKind {
    match status {
        408 | 429 => FailureKind::Unavailable,
        300..500 => FailureKind::Permanent,
        _ => FailureKind::Uncertain,
    }
}
