//! What every adapter must do.

use muster_mock_model::Gate;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const ODD_TEXT: &str = "nul \0, \"quotes\" \\ \r\n\ndata: [DONE]\n\n \u{2028} 😀 end";

#[tokio::test]
async fn parallel_calls_and_reasoning_go_round_on_one_connection() {
    for &api in Api::ALL {
        let server =
            MockModel::start_with(Options { key: Some(KEY.into()), ..reasoning() }, |request| match request.turns() {
                0 => Reply::text("Looking now.").and_call("search", json!({"to": "Oslo"})).and_call("search", "{}"),
                _ => Reply::text(request.results().concat()),
            });
        let (model, mut prompt) = (connect(endpoint(api, &server.url())), prompt(ODD_TEXT));
        let first = model.take_turn(&prompt, &|_| ()).await.unwrap();
        assert_eq!(calls(&first), [("search", r#"{"to":"Oslo"}"#), ("search", "{}")]);
        follow(&mut prompt, &first, ODD_TEXT);
        prompt.messages.extend([user("Hurry."), user("Please.")]);
        let second = model.take_turn(&prompt, &|_| ()).await.unwrap();

        assert_eq!((message(&second).text.clone(), second.finish()), (ODD_TEXT.repeat(2), Finish::Complete));
        let seen = &server.requests()[1];
        assert_eq!((seen.system.as_str(), seen.first_user(), seen.last_user()), ("Be brief.", ODD_TEXT, "Please."));
        assert_eq!((seen.messages[1].text.as_str(), seen.tool_names()), ("Looking now.", vec!["search"]));
        assert!(seen.messages[1].reasoning.is_some());
        let (first, second, bill) = (first.tokens.unwrap(), second.tokens.unwrap(), server.bill());
        assert_eq!((first.input + second.input, first.output + second.output), (bill.input_tokens, bill.output_tokens));
        assert_eq!((first.reasoning, server.connections(), server.dropped_streams()), (4, 1, 0), "{api}");
    }
}

#[tokio::test]
async fn reasoning_goes_to_no_other_model() {
    for &api in Api::ALL {
        let server = MockModel::start_with(reasoning(), |_| Reply::call("search", "{}"));
        let mut prompt = prompt("Go");
        let first = turn(endpoint(api, &server.url()), &prompt).await.unwrap();
        follow(&mut prompt, &first, "ok");
        turn(Endpoint { model: "other".into(), ..endpoint(api, &server.url()) }, &prompt).await.unwrap();
        assert!(!server.requests()[1].body.contains("seal"));
    }
}

#[tokio::test]
async fn the_output_cap_binds_whatever_the_options_say() {
    for &api in Api::ALL {
        let server = always(Reply::call("search", json!({"to": "x".repeat(500)})));
        let options = json!({"max_tokens": 900, "max_output_tokens": 900, "n": 5, "n_predict": -1, "stream": false,
                             "model": "large", "service_tier": "auto"});
        let prompt = Prompt { max_output_tokens: 20, ..prompt("Go") };
        let decision = turn(with_options(endpoint(api, &server.url()), options), &prompt).await.unwrap();
        assert_eq!((decision.finish(), decision.tokens.unwrap().output), (Finish::CutOff, 20));
        let sent = server.requests()[0].json();
        assert_eq!(
            [&sent["model"], &sent["service_tier"], &sent["n"]],
            [&json!("small"), &json!("auto"), &Value::Null]
        );
    }
}

#[tokio::test]
async fn a_server_that_ignores_the_cap_is_left() {
    for &api in Api::ALL {
        let server = always(Reply::endless().ignoring_cap());
        let prompt = Prompt { max_output_tokens: 16, ..prompt("Go") };
        let decision = turn(endpoint(api, &server.url()), &prompt).await.unwrap();
        assert_eq!((decision.finish(), decision.tokens), (Finish::CutOff, None));
        server.wait_for_dropped_streams(1).await;
    }
}

#[tokio::test]
async fn a_cap_too_low_to_send_cuts_the_turn_off_for_free() {
    let server = always(Reply::text("Hello"));
    for (api, max_output_tokens) in [(Api::OpenAiChat, 0), (Api::OpenAiResponses, 15), (Api::Anthropic, 0)] {
        let decision = turn(endpoint(api, &server.url()), &Prompt { max_output_tokens, ..prompt("Go") }).await.unwrap();
        assert_eq!((decision.finish(), decision.tokens), (Finish::CutOff, Some(Tokens::default())));
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_refusal_is_marked() {
    for &api in Api::ALL {
        for text in ["I cannot help.", ""] {
            let decision = outcome(api, Reply::refusal(text)).await.unwrap();
            assert_eq!((decision.finish(), message(&decision).text.as_str()), (Finish::Refused, text));
        }
    }
}

#[tokio::test]
async fn dropping_the_future_drops_the_stream() {
    let server = always(Reply::endless());
    let (model, prompt) = (connect(endpoint(Api::OpenAiChat, &server.url())), prompt("Go"));
    let spoke = tokio::sync::Notify::new();
    let on_text = |_: &str| spoke.notify_one();
    tokio::select! {
        outcome = model.take_turn(&prompt, &on_text) => panic!("it ended: {outcome:?}"),
        () = spoke.notified() => {}
    }
    server.wait_for_dropped_streams(1).await;
    assert!(server.bill().output_tokens > 0);
}

#[tokio::test]
async fn a_held_reply_comes_once_its_gate_opens() {
    let gate = Gate::new();
    let server = always(Reply::text("Now").held(&gate));
    let open = async {
        server.wait_for_requests(1).await;
        assert_eq!(server.bill().output_tokens, 0);
        gate.open();
    };
    let prompt = prompt("Go");
    let (decision, ()) = tokio::join!(turn(endpoint(Api::OpenAiChat, &server.url()), &prompt), open);
    assert_eq!(message(&decision.unwrap()).text, "Now");
}

#[tokio::test]
async fn a_base_url_is_taken_as_people_paste_it() {
    let server = always(Reply::text("Hello"));
    let url = server.url();
    for (&api, path) in Api::ALL.iter().zip(["chat/completions", "responses", "messages"]) {
        for base in [format!("{url}/"), format!("{url}/{path}"), format!("{url}?api-version=1"), url.replace("/v1", "")]
        {
            let headers = vec![("Authorization".into(), "Basic mine".into())];
            turn(Endpoint { headers, ..endpoint(api, &base) }, &prompt("Go")).await.unwrap();
        }
    }
    assert!(server.requests().iter().all(|request| request.headers["authorization"] == "Basic mine"));
}

#[test]
fn api_names_go_round() {
    assert!(Api::ALL.iter().all(|api| api.to_string().parse() == Ok(*api)));
    let error = "openai".parse::<Api>().unwrap_err().to_string();
    assert_eq!(error, "`openai` is not a model API; use one of openai-chat, openai-responses, anthropic");
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![Just(String::new()), Just(" \n".to_owned()), Just(ODD_TEXT.to_owned()), "(?s).{0,80}"]
}

fn any_call() -> impl Strategy<Value = (String, String)> {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(130), "]".repeat(130));
    let odd = ["{}", r#" {"to": "é"} "#, r#"{"to":"#, "[1]", r#"{"a":"\ud800"}"#, r#"{"a":1e999}"#, "{}{}", &deep];
    let arguments = prop_oneof![3 => prop::sample::select(odd.map(String::from).to_vec()), 1 => any_text()];
    (prop_oneof![Just("search".to_owned()), any_text()], arguments)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_that_a_model_writes_poisons_a_history_for_any_provider(
        steps in prop::collection::vec(
            (0..3_usize, any_text(), prop::collection::vec(any_call(), 0..4), any_text(), prop_oneof![16..40_u64, Just(1000)]),
            1..7,
        )
    ) {
        let next = Arc::new(Mutex::new(Reply::default()));
        let script = next.clone();
        let server = MockModel::start_with(reasoning(), move |_| script.lock().unwrap().clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut prompt = prompt("Go");
        for (api, text, calls, result, cap) in steps {
            let reply = calls.iter().fold(Reply::text(text), |reply, (name, arguments)| reply.and_call(name, arguments));
            *next.lock().unwrap() = reply;
            prompt.max_output_tokens = cap;
            let decision = runtime.block_on(turn(endpoint(Api::ALL[api], &server.url()), &prompt)).unwrap();
            if decision.finish() == Finish::Complete {
                prop_assert_eq!(message(&decision).tool_calls.len(), calls.len());
            }
            follow(&mut prompt, &decision, &result);
            if message(&decision).tool_calls.is_empty() || result.len() % 2 == 0 {
                prompt.messages.push(user(&result));
            }
        }
    }
}
