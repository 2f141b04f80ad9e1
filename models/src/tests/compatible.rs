//! The ways in which servers that speak Chat Completions differ.

use super::*;

const CHAT: Api = Api::OpenAiChat;
const DONE: &str = "data: [DONE]\n\n";

fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
}

fn stream(deltas: impl IntoIterator<Item = Value>) -> String {
    events(deltas.into_iter().map(|delta| chunk(delta, None))) + DONE
}

fn piece(index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

async fn assert_two_calls(pieces: impl IntoIterator<Item = Value>) -> (Decision, Value) {
    let (decision, next) = replayed(CHAT, stream(pieces)).await;
    assert_eq!(calls(&decision), [("f", r#"{"a":1}"#), ("f", r#"{"b":2}"#)]);
    (decision, next)
}

/// Two calls in two pieces each, with these indexes and ids.
fn halves(indexes: [Option<u32>; 4], ids: [Option<&str>; 4]) -> [Value; 4] {
    let parts = [(Some("f"), r#"{"a""#), (None, ":1}"), (Some("f"), r#"{"b""#), (None, ":2}")];
    [0, 1, 2, 3].map(|at| piece(indexes[at], ids[at], parts[at].0, parts[at].1))
}

fn echoed_ids(next: &Value) -> [&str; 4] {
    let (messages, calls) = (&next["messages"], &next["messages"][2]["tool_calls"]);
    [&calls[0]["id"], &calls[1]["id"], &messages[3]["tool_call_id"], &messages[4]["tool_call_id"]]
        .map(|id| id.as_str().unwrap())
}

#[tokio::test]
async fn index_missing() {
    assert_two_calls(halves([None; 4], [Some("x"), None, Some("y"), None])).await;
}

#[tokio::test]
async fn index_always_zero() {
    assert_two_calls(halves([Some(0); 4], [Some("x"), None, Some("y"), None])).await;
}

#[tokio::test]
async fn fresh_id_on_every_piece() {
    let (_, next) = assert_two_calls(halves([0, 0, 1, 1].map(Some), ["w", "x", "y", "z"].map(Some))).await;
    assert_eq!(echoed_ids(&next), ["w", "y", "w", "y"]);
}

#[tokio::test]
async fn pieces_interleaved_and_each_with_its_name() {
    let pieces = [(0, "x", r#"{"a":"#), (1, "y", r#"{"b":"#), (0, "x", "1}"), (1, "y", "2}")];
    assert_two_calls(pieces.map(|(index, id, text)| piece(Some(index), Some(id), Some("f"), text))).await;
}

#[tokio::test]
async fn repeated_ids_are_echoed_as_given() {
    for indexes in [[0, 0, 1, 1], [0; 4]] {
        let (_, next) = assert_two_calls(halves(indexes.map(Some), [Some("functions.f:0"); 4])).await;
        assert_eq!(echoed_ids(&next), ["functions.f:0"; 4]);
    }
}

#[tokio::test]
async fn absent_ids_are_made_up() {
    let (_, next) = assert_two_calls(halves([None; 4], [None; 4])).await;
    assert_eq!(echoed_ids(&next), ["m00010000", "m00010001", "m00010000", "m00010001"]);
}

#[tokio::test]
async fn ids_are_rewritten_only_for_another_provider() {
    let (decision, _) = assert_two_calls(halves([0, 0, 1, 1].map(Some), [Some("functions.f:0"); 4])).await;
    let mut prompt = prompt("Go");
    follow(&mut prompt, &decision, "ok");
    let next = body(&Endpoint { model: "other".into(), ..endpoint(CHAT, "") }, &prompt);
    assert_eq!(echoed_ids(&next), ["c00000001", "c00000002", "c00000001", "c00000002"]);
}

#[tokio::test]
async fn arguments_empty() {
    let (decision, _) = replayed(CHAT, stream([piece(Some(0), Some("x"), Some("f"), "")])).await;
    assert_eq!(calls(&decision), [("f", "{}")]);
}

#[tokio::test]
async fn arguments_as_an_object() {
    assert_two_calls([json!({"a": 1}), json!({"b": 2})].map(|object| piece(None, None, Some("f"), object))).await;
}

#[tokio::test]
async fn broken_arguments_are_kept_but_not_replayed() {
    let (decision, next) = replayed(CHAT, stream([piece(Some(0), Some("x"), Some("f"), r#"{"a":"#)])).await;
    assert_eq!(calls(&decision), [("f", r#"{"a":"#)]);
    assert_eq!(next["messages"][2]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn calls_count_with_any_proper_ending() {
    let call = || piece(Some(0), Some("x"), Some("f"), "{}");
    let stopped = events([chunk(call(), Some("stop"))]);
    for text in [stopped.clone() + DONE, stopped.replace('\n', "\r\n"), stream([call()])] {
        let (decision, _) = replayed(CHAT, text).await;
        assert_eq!((calls(&decision), decision.finish(), decision.tokens), (vec![("f", "{}")], Finish::Complete, None));
    }
}

#[tokio::test]
async fn the_last_running_total_counts_and_hidden_reasoning_with_it() {
    let totals = [1, 2, 3].map(|output| {
        json!({"choices": [{"delta": {"content": "a"}}],
               "usage": {"prompt_tokens": 100, "completion_tokens": output, "total_tokens": 150 + output,
                         "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}})
    });
    let (decision, _) = replayed(CHAT, events(totals) + &stream([json!({})])).await;
    assert_eq!(
        decision.tokens,
        Some(Tokens { input: 100, output: 53, cache_read: 60, cache_write: 30, reasoning: 50 })
    );
}

#[tokio::test]
async fn usage_of_zero_is_unknown() {
    let zero = json!({"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 0, "completion_tokens": 0}});
    assert_eq!(replayed(CHAT, events([zero]) + DONE).await.0.tokens, None);
}

#[tokio::test]
async fn no_empty_assistant_message_and_one_leading_system_message_and_alternating_roles() {
    let (empty, _) = replayed(CHAT, stream([json!({"content": "\n", "reasoning": "Hm"})])).await;
    let mut prompt = prompt("Go");
    follow(&mut prompt, &empty, "");
    prompt.messages.push(user("Well?"));
    let parts = json!([{"type": "text", "text": "Go"}, {"type": "text", "text": "Well?"}]);
    let expected = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]);
    assert_eq!(body(&endpoint(CHAT, ""), &prompt)["messages"], expected);
}

#[tokio::test]
async fn reasoning_goes_back_under_its_own_name() {
    for name in ["reasoning_content", "reasoning"] {
        let (_, next) =
            replayed(CHAT, stream([json!({name: "Let "}), json!({name: "me"}), json!({"content": "Hi"})])).await;
        assert_eq!(next["messages"][2], json!({"role": "assistant", "content": "Hi", name: "Let me"}));
    }
}

#[tokio::test]
async fn reasoning_details_go_back_as_whole_blocks() {
    let text = |text: &str, signature: Option<&str>| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = json!({"type": "reasoning.encrypted", "data": "Zm9v", "new": [1.5]});
    let pieces = [text("Let ", None), text("me", Some("sig")), sealed.clone(), sealed.clone()];
    let deltas = pieces.map(|piece| json!({"reasoning_details": [piece], "content": "a"}));
    let (_, next) = replayed(CHAT, stream(deltas)).await;
    assert_eq!(next["messages"][2]["reasoning_details"], json!([text("Let me", Some("sig")), sealed, sealed]));
}

#[tokio::test]
async fn a_thought_signature_stays_on_its_call() {
    let extra = json!({"google": {"thought_signature": "c2ln"}});
    let mut pieces = halves([None; 4], [Some("x"), None, Some("y"), None]);
    pieces[2]["tool_calls"][0]["extra_content"] = extra.clone();
    let (_, next) = assert_two_calls(pieces).await;
    let calls = &next["messages"][2]["tool_calls"];
    assert_eq!([calls[0].get("extra_content"), calls[1].get("extra_content")], [None, Some(&extra)]);
}

#[test]
fn another_models_turn_gets_the_stand_ins_that_its_host_wants() {
    let tool_calls = vec![ToolCall { id: "x".into(), name: "f".into(), arguments: "{}".into() }];
    let message = Some(Message { role: Role::Assistant.into(), tool_calls, ..Message::default() });
    let mut prompt = prompt("Go");
    follow(&mut prompt, &Decision { message, ..Decision::default() }, "ok");
    let sent_to = |url| body(&endpoint(CHAT, url), &prompt)["messages"][2].take();
    assert_eq!(sent_to("https://api.deepseek.com")["reasoning_content"], "");
    let to_gemini = sent_to("https://generativelanguage.googleapis.com/v1beta/openai");
    assert_eq!(
        to_gemini["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
    assert!(!sent_to("https://api.openai.com/v1").to_string().contains("_content"));
}

#[test]
fn the_cap_goes_under_the_one_name_that_the_server_obeys() {
    for (url, model, options, name) in [
        ("http://localhost:11434/v1", "gpt-oss:20b", json!({}), "max_tokens"),
        ("https://api.deepseek.com", "deepseek-chat", json!({}), "max_tokens"),
        ("https://api.openai.com/v1", "gpt-4o", json!({}), "max_completion_tokens"),
        ("https://mine.openai.azure.com/openai/v1", "mine", json!({}), "max_completion_tokens"),
        ("https://gateway.example", "gpt-5-mini", json!({}), "max_completion_tokens"),
        ("https://gateway.example", "o3", json!({"use_max_completion_tokens": false}), "max_tokens"),
        ("https://gateway.example", "mine", json!({"use_max_completion_tokens": true}), "max_completion_tokens"),
    ] {
        let sent = body(&with_options(Endpoint { model: model.into(), ..endpoint(CHAT, url) }, options), &prompt("Go"));
        let caps: Vec<_> = sent.as_object().unwrap().iter().filter(|(name, _)| name.contains("max_")).collect();
        assert_eq!(caps, [(&name.to_owned(), &json!(1000))], "{url} {model}");
    }
}

#[tokio::test]
async fn a_reply_in_one_piece_is_taken() {
    let whole = json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]});
    assert_eq!(message(&outcome(CHAT, Reply::raw(200, whole)).await.unwrap()).text, "Hi");
}
