use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use muster_proto::FailureKind::{Permanent, Unavailable, Uncertain, Unreachable};
use muster_proto::{Message, Prompt};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpSocket};

use super::{Project, SECRET, file};
use crate::Executor;

type Requests = Arc<Mutex<Vec<(HeaderMap, String)>>>;

async fn serve(reply: impl Fn() -> Response<Body> + Clone + Send + Sync + 'static) -> (String, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Requests::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    let app = axum::Router::new().fallback(move |headers: HeaderMap, body: String| async move {
        seen.lock().unwrap().push((headers, body));
        reply()
    });
    tokio::spawn(async move { axum::serve(listener, app).await });
    (url, requests)
}

pub(super) fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let start = Response::builder().status(status);
    headers.iter().fold(start, |reply, (name, value)| reply.header(*name, *value)).body(body.into()).unwrap()
}

fn tool(url: &str, timeout: &str) -> Project {
    let http = format!("{{ url = '{url}/hidden', headers_env.Authorization = 'AUTH' }}");
    Project::new(&format!("tools.t = {{ http = {http}, timeout = '{timeout}' }}"))
}

#[tokio::test]
async fn it_posts_the_arguments_with_their_files_and_key() {
    let (url, requests) = serve(|| reply(200, &[], format!("\u{feff} {SECRET} {}\r\n", json!(SECRET)))).await;
    let arguments = r#"{"file:a" : [ "file:\u0061", "see \"file:a", "file:b" ], "n": 123456789012345678901234567890}"#;
    let output = tool(&url, "30s").call(arguments, vec![file("a", b"\xff")]).await.unwrap();
    assert_eq!(output.text, "\u{feff} [redacted] \"[redacted]\"\r\n");
    let (headers, body) = requests.lock().unwrap().remove(0);
    assert_eq!(body, arguments.replace(r#""file:\u0061""#, r#"{"name":"a","size":1,"base64":"/w=="}"#));
    assert_eq!(headers["idempotency-key"], "goal-7");
    assert_eq!(headers["content-type"], "application/json");
    assert_eq!(headers["authorization"], format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn each_status_has_its_kind_of_failure_and_is_sent_once() {
    let kinds = [
        (Permanent, &[301, 307, 308, 400, 401, 404, 409, 422][..]),
        (Unavailable, &[408, 429]),
        (Uncertain, &[302, 303, 500, 502, 503, 504]),
    ];
    for (kind, status) in kinds.into_iter().flat_map(|(kind, all)| all.iter().map(move |status| (kind, *status))) {
        let headers = [("location", "/elsewhere"), ("retry-after", "7")];
        let (url, requests) = serve(move || reply(status, &headers, format!("bad token {SECRET}"))).await;
        let failure = tool(&url, "30s").fails(kind, &format!("HTTP {status}")).await;
        assert!(failure.message.ends_with(": bad token [redacted]"), "{failure:?}");
        assert_eq!((failure.retry_after_ms, requests.lock().unwrap().len()), (Some(7000), 1));
    }
}

#[tokio::test]
async fn only_a_request_that_was_not_sent_is_unreachable() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let refused = tool(&url, "30s").fails(Unreachable, &format!("could not connect to {url}: ")).await;
    assert!(!refused.message.contains("hidden"));

    let listener = socket.listen(8).unwrap();
    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let project = tool(&url, "30s");
    tokio::join!(hang_up, project.fails(Uncertain, "no complete reply"));
    tool(&url, "1s").fails(Uncertain, "timed out after 1s").await;
}

#[tokio::test]
async fn a_reply_that_is_broken_stalled_or_endless_is_uncertain() {
    let start = || stream::iter([Ok::<_, std::io::Error>(Bytes::from("start"))]);
    let broken = move || Body::from_stream(start().chain(stream::iter([Err(std::io::Error::other("gone"))])));
    let stalled = move || Body::from_stream(start().chain(stream::pending()));
    let endless = || Body::from_stream(stream::repeat(Bytes::from(vec![b'x'; 1 << 20])).map(Ok::<_, std::io::Error>));
    tool(&serve(move || reply(200, &[], broken())).await.0, "30s").fails(Uncertain, "no complete reply").await;
    tool(&serve(move || reply(200, &[], stalled())).await.0, "1s").fails(Uncertain, "timed out").await;
    tool(&serve(move || reply(200, &[], endless())).await.0, "30s").fails(Uncertain, "64 MiB").await;
    tool(&serve(move || reply(402, &[], stalled())).await.0, "2s").fails(Permanent, "Required: start").await;
}

#[tokio::test]
async fn an_attachment_becomes_a_file_with_a_safe_name() {
    for (disposition, name) in [
        ("attachment; filename=a.pdf", "a.pdf"),
        (r#"Attachment; size=2; FILENAME="a; \"b\".pdf""#, "a; \"b\".pdf"),
        ("attachment; filename=e.pdf; filename*=UTF-8''%C3%A9%0A.pdf", "é_.pdf"),
        (r#"attachment; filename="../up/a.pdf""#, "a.pdf"),
        ("attachment; filename=..", "output.bin"),
        ("attachment", "output.bin"),
        ("inline; filename=a.pdf", "output.bin"),
    ] {
        let (url, _) = serve(move || reply(200, &[("content-disposition", disposition)], &b"\xff\0"[..])).await;
        assert_eq!(tool(&url, "30s").output().await.files, [file(name, b"\xff\0")]);
    }
}

#[tokio::test]
async fn an_announcement_is_signed_and_any_refusal_is_retryable() {
    for (status, expected) in [(204, Ok(())), (404, Err(Unavailable)), (307, Err(Unavailable))] {
        let (url, requests) = serve(move || reply(status, &[], "")).await;
        let project =
            Project::new(&format!("webhook = {{ url = '{url}', secret_env = 'WEBHOOK' }}\ntools.t.sql = {{}}"));
        assert_eq!(project.executor.announce("goal-3", "{\"é\":1}").await.map_err(|f| f.kind()), expected);
        let (headers, body) = requests.lock().unwrap().remove(0);
        let header = |name: &str| headers[name].to_str().unwrap();
        let sent_at =
            std::time::UNIX_EPOCH + std::time::Duration::from_secs(header("webhook-timestamp").parse().unwrap());
        assert!(sent_at.elapsed().unwrap().as_secs() < 300);
        assert_eq!((header("webhook-id"), &*body), ("goal-3", "{\"é\":1}"));
        let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
        let key = Hmac::<sha2::Sha256>::new_from_slice(b"signing key").unwrap();
        key.chain_update(format!("goal-3.{}.{body}", header("webhook-timestamp"))).verify_slice(&signature).unwrap();
    }
}

#[tokio::test]
async fn a_turn_goes_to_its_model_with_its_key_and_options() {
    let chunk = json!({"choices": [{"index": 0, "delta": {"content": "Hello"}, "finish_reason": "stop"}]});
    let events = format!("data: {chunk}\n\ndata: [DONE]\n\n");
    let (url, requests) = serve(move || reply(200, &[("content-type", "text/event-stream")], events.clone())).await;
    let settings = format!("base_url = '{url}/v1'\nmodel = 'small'\napi_key_env = 'KEY'\noptions.temperature = 0.5");
    let messages = vec![Arc::new(Message { text: "Hi".to_owned(), ..Default::default() })];
    let prompt = Prompt { model: "m".to_owned(), messages, max_output_tokens: 100, ..Default::default() };
    let decision = Project::new(&format!("[models.m]\n{settings}")).executor.take_turn(prompt, &|_| {}).await.unwrap();
    assert_eq!(decision.message.unwrap().text, "Hello");
    let (headers, body) = requests.lock().unwrap().remove(0);
    let body: serde_json::Value = serde_json::from_str(&body).unwrap();
    assert_eq!((&body["model"], &body["temperature"]), (&json!("small"), &json!(0.5)));
    assert_eq!(headers["authorization"], format!("Bearer {SECRET}"));
}
