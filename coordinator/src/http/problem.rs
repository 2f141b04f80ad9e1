//! Faults as RFC 9457 problem documents.

use std::collections::BTreeMap;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_proto::api::Problem;
use utoipa::openapi::{self, Content, Ref, RefOr};

use crate::protocol::{Fault, FaultKind};

const PROBLEM_JSON: &str = "application/problem+json";

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let (status, advice) = match self.kind {
            FaultKind::Malformed => (StatusCode::BAD_REQUEST, None),
            FaultKind::Unauthorized => (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, "Bearer"))),
            FaultKind::Forbidden => (StatusCode::FORBIDDEN, None),
            FaultKind::NotFound => (StatusCode::NOT_FOUND, None),
            FaultKind::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, None),
            FaultKind::Conflict => (StatusCode::CONFLICT, None),
            FaultKind::Deleted => (StatusCode::GONE, None),
            FaultKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            FaultKind::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, None),
            FaultKind::Overloaded => (StatusCode::TOO_MANY_REQUESTS, Some((header::RETRY_AFTER, "1"))),
            FaultKind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, None),
            FaultKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Some((header::RETRY_AFTER, "1"))),
        };
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let problem = axum::Json(Problem { title, status: status.as_u16(), detail: self.detail });
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], problem).into_response();
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl utoipa::IntoResponses for Fault {
    fn responses() -> BTreeMap<String, RefOr<openapi::Response>> {
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = openapi::Response::builder().description("What went wrong").content(PROBLEM_JSON, problem);
        BTreeMap::from([("default".to_owned(), response.build().into())])
    }
}
