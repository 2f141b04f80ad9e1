//! Each way to fail gets its kind and one clear sentence.

use std::time::SystemTime;

use FailureKind::{Overflow, Permanent, Unavailable, Uncertain, Unpaid, Unreachable};
use muster_mock_model::{Gate, Quota};
use muster_proto::limits::MAX_VALUE_BYTES;

use super::*;

async fn failure(reply: Reply) -> Failure {
    outcome(Api::OpenAiChat, reply).await.unwrap_err()
}

fn error(status: u16, error: Value) -> Reply {
    Reply::raw(status, json!({"error": error}))
}

#[tokio::test]
async fn the_status_decides_and_nothing_is_tried_twice() {
    for (kind, statuses) in
        [(Unavailable, &[408, 409, 429, 500, 503, 529][..]), (Permanent, &[308, 400, 401, 403, 404, 422])]
    {
        for (&status, &api) in statuses.iter().zip(Api::ALL.iter().cycle()) {
            let server = always(Reply::error(status, "Their words"));
            let failure = turn(endpoint(api, &server.url()), &prompt("Go")).await.unwrap_err();
            assert_eq!((failure.kind(), server.requests().len()), (kind, 1), "{status}");
            assert!(failure.message.ends_with(": Their words."), "{}", failure.message);
        }
    }
}

#[tokio::test]
async fn x_should_retry_overrides_the_status() {
    assert_eq!(failure(Reply::error(500, "No").header("x-should-retry", false)).await.kind(), Permanent);
    assert_eq!(failure(Reply::error(400, "No").header("x-should-retry", true)).await.kind(), Unavailable);
}

#[tokio::test]
async fn wait_hints_are_read_in_order() {
    let gemini = || {
        Reply::raw(429, json!([{"error": {"code": 429, "message": "Quota", "details": [{}, {"retryDelay": "2s"}]}}]))
    };
    for (reply, wait) in [
        (gemini().header("retry-after", 9).header("retry-after-ms", 250), Some(250)),
        (gemini().header("retry-after", 1.5), Some(1500)),
        (gemini().header("retry-after", "-1"), Some(2000)),
        (gemini().header("retry-after", "1e15"), Some(86_400_000)),
        (gemini().header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(0)),
        (Reply::error(429, "Later"), None),
    ] {
        assert_eq!(failure(reply).await.retry_after_ms, wait);
    }
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let wait = failure(gemini().header("retry-after", date)).await.retry_after_ms.unwrap();
    assert!((3_500_000..=3_600_000).contains(&wait));
}

#[tokio::test]
async fn out_of_money_is_not_a_rate_limit() {
    let codes = "insufficient_quota credit_balance_exhausted billing_not_active billing_hard_limit_reached \
                 project_spend_limit_exceeded organization_usage_limit_exceeded";
    let of_openai = codes.split(' ').flat_map(|code| ["code", "type"].map(|field| error(429, json!({field: code}))));
    let of_anthropic = [
        error(429, json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}})),
        error(402, json!({"type": "billing_error"})),
        Reply::error(400, "Your credit balance is too low to access the API."),
        Reply::error(400, "You have reached your specified API usage limits."),
    ];
    for reply in of_openai.chain(of_anthropic) {
        let failure = failure(reply).await;
        assert_eq!(failure.kind(), Unpaid, "{}", failure.message);
    }
}

#[tokio::test]
async fn overflow_is_told_by_its_words() {
    for reply in [
        error(400, json!({"code": "context_length_exceeded", "message": "Too much"})),
        error(413, json!({"type": "request_too_large"})),
        error(
            400,
            json!({"code": 400, "message": "request (6033 tokens) exceeds the available context size (4096 tokens)"}),
        ),
        Reply::error(400, "Prompt is too long: 9 tokens > 8 maximum"),
        Reply::error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        Reply::raw(400, json!({"object": "error", "message": "This model's maximum context length is 8 tokens."})),
    ] {
        let failure = failure(reply).await;
        assert_eq!(failure.kind(), Overflow, "{}", failure.message);
    }
    let rate_limit = Reply::error(429, "It exceeds the maximum number of tokens per minute");
    assert_eq!(failure(rate_limit).await.kind(), Unavailable);
}

#[tokio::test]
async fn a_hard_window_and_a_quota_show_in_every_dialect() {
    for &api in Api::ALL {
        let quota = Some(Quota { tokens: 1000, per: Duration::from_secs(3600) });
        let server = MockModel::start_with(Options { context_tokens: Some(800), quota, ..Options::default() }, |_| {
            Reply::text("Hi")
        });
        let take = async |bytes: usize| turn(endpoint(api, &server.url()), &prompt(&"x".repeat(bytes))).await;
        assert_eq!(take(3200).await.unwrap_err().kind(), Overflow);
        take(2000).await.unwrap();
        let limited = take(2000).await.unwrap_err();
        assert!(limited.kind() == Unavailable && limited.retry_after_ms > Some(60_000), "{limited:?}");
    }
}

#[tokio::test]
async fn a_cut_stream_is_uncertain() {
    for &api in Api::ALL {
        let unfinished = Reply::raw(200, events([json!({"type": "ping", "choices": [{"delta": {"content": "a"}}]})]));
        for reply in [Reply::text("Half").and_call("search", "{}").cut(), unfinished, Reply::raw(200, "data: {\"a\n\n")]
        {
            assert_eq!(outcome(api, reply).await.unwrap_err().kind(), Uncertain, "{api}");
        }
    }
}

#[tokio::test]
async fn errors_inside_a_stream_are_sorted_too() {
    let spoke = json!({"choices": [{"delta": {"content": "a"}}]});
    let failed = |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "Why"}}});
    for (api, stream, kind) in [
        (Api::OpenAiChat, vec![json!({"error": {"code": 502, "message": "Why"}})], Uncertain),
        (Api::OpenAiChat, vec![json!({"error": {"code": "400", "message": "Why"}})], Permanent),
        (Api::OpenAiChat, vec![json!({"error": "Why"})], Uncertain),
        (Api::OpenAiChat, vec![spoke, json!({"error": {"code": 400, "message": "Why"}})], Uncertain),
        (Api::OpenAiResponses, vec![failed("server_error")], Uncertain),
        (Api::OpenAiResponses, vec![failed("context_length_exceeded")], Overflow),
        (Api::OpenAiResponses, vec![json!({"type": "error", "code": "insufficient_quota", "message": "Why"})], Unpaid),
        (
            Api::Anthropic,
            vec![json!({"type": "error", "error": {"type": "overloaded_error", "message": "Why"}})],
            Unavailable,
        ),
        (Api::OpenAiResponses, vec![failed("rate_limit_exceeded")], Unavailable),
        (Api::Anthropic, vec![json!({"type": "error", "error": {"type": "api_error", "message": "Why"}})], Uncertain),
    ] {
        let failure = outcome(api, Reply::raw(200, events(stream))).await.unwrap_err();
        assert!(failure.kind() == kind && failure.message.ends_with(": Why."), "{failure:?}");
    }
}

#[tokio::test]
async fn silence_times_out() {
    let server = always(Reply::text("Never").held(&Gate::new()));
    let endpoint = Endpoint { timeout: Duration::from_millis(50), ..endpoint(Api::OpenAiChat, &server.url()) };
    let sentence = format!("The model `small` at {} sent nothing for 50ms.", server.url());
    assert_eq!(turn(endpoint, &prompt("Go")).await, Err(Failure::new(Uncertain, sentence)));
}

#[tokio::test]
async fn an_unreachable_model_names_its_url_without_secrets() {
    // Bound, so that it stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:hidden@{address}/v1?key=hidden");
    let failure = turn(endpoint(Api::OpenAiChat, &url), &prompt("Go")).await.unwrap_err();
    let start = format!("The model `small` at http://{address}/v1 cannot be reached: Connection refused");
    assert!(failure.kind() == Unreachable && failure.message.starts_with(&start), "{failure:?}");
}

#[tokio::test]
async fn a_wrong_key_names_its_variable_and_not_itself() {
    let server =
        MockModel::start_with(Options { key: Some("right".into()), ..Options::default() }, |_| Reply::text("Hi"));
    for &api in Api::ALL {
        let url = server.url();
        let sentence = format!(
            "The model `small` at {url} refused the key (HTTP 401), so check MY_KEY: Incorrect API key provided: [redacted]."
        );
        assert_eq!(turn(endpoint(api, &url), &prompt("Go")).await, Err(Failure::permanent(sentence)));
        let keyless = turn(Endpoint { api_key: None, ..endpoint(api, &url) }, &prompt("Go")).await;
        assert!(keyless.unwrap_err().message.contains("so set MY_KEY"));
        turn(Endpoint { api_key: Some("right\r\n".into()), ..endpoint(api, &url) }, &prompt("Go")).await.unwrap();
    }
}

#[tokio::test]
async fn quoted_words_are_one_short_line_without_secrets() {
    for padding in [0, 360, 390] {
        let words = format!("{}\n\u{1b}[2J{KEY} sk-gateway-secret {}", "é".repeat(padding), "x".repeat(5000));
        let server = always(Reply::raw(502, words));
        let headers = vec![("x-gateway".into(), "Bearer sk-gateway-secret".into())];
        let endpoint = Endpoint { headers, ..endpoint(Api::OpenAiChat, &server.url()) };
        let text = turn(endpoint, &prompt("Go")).await.unwrap_err().message;
        assert!(!text.contains("sk-") && !text.contains(char::is_control) && text.chars().count() < 520, "{text}");
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let page = always(Reply::raw(200, "<html>Welcome</html>"));
    let modern = always(Reply::error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."));
    let right = || endpoint(Api::OpenAiChat, &page.url());
    for (endpoint, words) in [
        (endpoint(Api::OpenAiChat, &modern.url()), "put `use_max_completion_tokens = true`"),
        (right(), "check `base_url` and `api`"),
        (Endpoint { base_url: page.url() + "/more", ..right() }, "check `model` and `base_url`"),
        (
            Endpoint { base_url: "localhost:11434".into(), ..right() },
            "`small` cannot be called: `base_url` is not a URL",
        ),
        (Endpoint { api_key: Some("a\nb".into()), ..right() }, "MY_KEY holds a control character"),
        (Endpoint { headers: vec![("a b".into(), "c".into())], ..right() }, "the header `a b`"),
    ] {
        let failure = turn(endpoint, &prompt("Go")).await.unwrap_err();
        assert!(failure.kind() == Permanent && failure.message.contains(words), "{failure:?}");
    }
}

#[tokio::test]
async fn a_reply_has_a_limit_of_size() {
    let mebibyte = events([json!({"choices": [{"delta": {"content": "x".repeat(1 << 20)}}]})]);
    for stream in [mebibyte.repeat(65), format!("data: {}", "x".repeat(MAX_VALUE_BYTES + (4 << 20)))] {
        let failure = failure(Reply::raw(200, stream)).await;
        assert!(failure.kind() == Uncertain && failure.message.ends_with("more than 64 MiB."), "{failure:?}");
    }
}
