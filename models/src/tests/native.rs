//! What is particular to Responses and to Anthropic Messages.

use super::*;

fn block(index: u32, start: Value, deltas: &[Value]) -> String {
    let deltas = deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta}));
    events([json!({"type": "content_block_start", "index": index, "content_block": start})].into_iter().chain(deltas))
}

fn stop(reason: &str) -> String {
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}});
    events([delta, json!({"type": "message_stop"})])
}

#[tokio::test]
async fn anthropic_blocks_go_back_in_their_order_and_cache_counts_add_up() {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let (text, redacted) =
        (|text| json!({"type": "text", "text": text}), json!({"type": "redacted_thinking", "data": "Zm9v"}));
    let call = |input| json!({"type": "tool_use", "id": "toolu_1", "name": "f", "input": input});
    let stream = [
        events([json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "new_kind"})]),
        block(
            0,
            json!({"type": "thinking", "thinking": ""}),
            &[json!({"type": "signature_delta", "signature": "c2ln"})],
        ),
        block(1, text(""), &[json!({"type": "text_delta", "text": "Één"})]),
        block(2, redacted.clone(), &[]),
        block(3, call(json!({})), &[json!({"type": "input_json_delta", "partial_json": r#"{"a":1}"#})]),
        block(4, text("Two"), &[]),
        stop("tool_use"),
    ];
    let (decision, next) = replayed(Api::Anthropic, stream.concat()).await;
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "c2ln"});
    assert_eq!(
        next["messages"][1]["content"],
        json!([thinking, text("Één"), redacted, call(json!({"a": 1})), text("Two")])
    );
    assert_eq!(decision.tokens, Some(Tokens { input: 125, output: 9, cache_read: 100, cache_write: 20, reasoning: 0 }));
}

#[tokio::test]
async fn anthropic_stop_reasons() {
    for (reason, expected) in [
        ("stop_sequence", Ok(Finish::Complete)),
        ("some_new_reason", Ok(Finish::Complete)),
        ("pause_turn", Ok(Finish::CutOff)),
        ("model_context_window_exceeded", Ok(Finish::CutOff)),
        ("schema_enforcement_failed", Err(FailureKind::Uncertain)),
    ] {
        let outcome = outcome(Api::Anthropic, Reply::raw(200, stop(reason))).await;
        assert_eq!(outcome.map(|decision| decision.finish()).map_err(|failure| failure.kind()), expected);
    }
}

#[test]
fn anthropic_is_asked_to_cache_unless_the_options_say_no() {
    for (options, mark) in [(json!({}), json!({"type": "ephemeral"})), (json!({"cache_control": false}), Value::Null)] {
        let sent = body(&with_options(endpoint(Api::Anthropic, ""), options), &prompt("Go"));
        assert_eq!([&sent["cache_control"], &sent["system"][0]["cache_control"]], [&mark; 2]);
    }
}

async fn items_replayed(items: &[Value]) -> (Decision, Value) {
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let usage = json!({"input_tokens": 100, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}});
    let rest = [
        json!({"type": "response.new", "delta": {}}),
        json!({"type": "response.completed", "response": {"usage": usage}}),
    ];
    replayed(Api::OpenAiResponses, events(done.chain(rest))).await
}

#[tokio::test]
async fn responses_items_go_back_in_their_order_with_their_phase() {
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "Zm9v", "new": 1}),
        json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "status": "completed",
               "content": [{"type": "output_text", "text": "Één", "annotations": []}]}),
        json!({"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "YmFy"}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "f", "arguments": "{ }"}),
    ];
    let (decision, next) = items_replayed(&items).await;
    assert_eq!((&next["input"].as_array().unwrap()[1..5], &next["store"]), (&items[..], &json!(false)));
    assert_eq!(decision.tokens, Some(Tokens { input: 100, output: 9, cache_read: 60, cache_write: 30, reasoning: 0 }));
}

#[tokio::test]
async fn responses_reasoning_that_is_only_an_id_is_left_out_with_the_ids_that_need_it() {
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "f", "arguments": "{}"});
    let (_, next) = items_replayed(&[json!({"type": "reasoning", "id": "rs_1", "summary": []}), call]).await;
    assert_eq!(next["input"][1], json!({"type": "function_call", "call_id": "call_1", "name": "f", "arguments": "{}"}));
}

#[tokio::test]
async fn a_responses_turn_that_used_its_whole_cap_is_cut_off_whatever_the_server_says() {
    for (output, finish) in [(999, Finish::Complete), (1000, Finish::CutOff)] {
        let ending =
            json!({"type": "response.completed", "response": {"usage": {"input_tokens": 5, "output_tokens": output}}});
        assert_eq!(replayed(Api::OpenAiResponses, events([ending])).await.0.finish(), finish);
    }
}
