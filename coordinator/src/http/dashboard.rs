//! The dashboard's files. They hold no data, so they need no token.

use std::borrow::Cow;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use muster_bus::sha256;

use crate::protocol::{Fault, FaultKind};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

type Contents = std::io::Result<Cow<'static, [u8]>>;

/// A debug build reads the file at each request, so that the dashboard can be changed without building Muster.
macro_rules! built {
    ($name:literal) => {{
        #[cfg(debug_assertions)]
        let read = || std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboard/dist/", $name)).map(Cow::Owned);
        #[cfg(not(debug_assertions))]
        let read = || Ok(Cow::Borrowed(&include_bytes!(concat!("../../../dashboard/dist/", $name))[..]));
        read
    }};
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let file =
        |kind: &'static str, read: fn() -> Contents| get(move |headers| async move { reply(kind, read(), headers) });
    Router::new()
        .route("/", file("text/html; charset=utf-8", built!("index.html")))
        .route("/app.js", file("text/javascript; charset=utf-8", built!("app.js")))
        .route("/app.css", file("text/css; charset=utf-8", built!("app.css")))
        .route("/icon.svg", file("image/svg+xml", built!("icon.svg")))
}

fn reply(kind: &str, contents: Contents, request: HeaderMap) -> Result<Response, Fault> {
    let contents =
        contents.map_err(|cause| FaultKind::Internal.because(format!("The dashboard is not built: {cause}.")))?;
    let tag = format!("\"{}\"", sha256(&contents));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::ETAG, &tag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    // A proxy that compresses marks the tag as weak.
    let is_cached =
        request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok()).is_some_and(|tags| tags.contains(&tag));
    Ok(if is_cached {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, contents).into_response()
    })
}
