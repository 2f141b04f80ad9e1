//! The other tests are worth only as much as the mock is strict.

use super::*;

#[tokio::test]
async fn the_mock_refuses_a_spoiled_request() {
    type Spoil = fn(&mut Prompt);
    fn change(prompt: &mut Prompt, change: impl FnOnce(&mut Message)) {
        change(Arc::make_mut(&mut prompt.messages[1]));
    }
    let spoilers: [(Spoil, &str); 5] = [
        (|prompt| prompt.messages[2] = user("Well?"), "have no result"),
        (|prompt| drop(prompt.messages.remove(1)), "has no call"),
        (|prompt| Arc::make_mut(&mut prompt.tools)[0].name = "files.read".into(), "does not match"),
        (|prompt| change(prompt, |turn| turn.native.as_mut().unwrap().json.clear()), "missing or changed"),
        (
            |prompt| {
                change(prompt, |turn| turn.native.iter_mut().for_each(|own| own.json = own.json.replace("+/==", "+/=")))
            },
            "missing or changed",
        ),
    ];
    for &api in Api::ALL {
        let server = MockModel::start_with(reasoning(), |_| Reply::call("search", "{}"));
        let mut sound = prompt("Go");
        let first = turn(endpoint(api, &server.url()), &sound).await.unwrap();
        follow(&mut sound, &first, "ok");
        for (spoil, reason) in spoilers {
            let mut spoiled = sound.clone();
            spoil(&mut spoiled);
            let failure = turn(endpoint(api, &server.url()), &spoiled).await.unwrap_err();
            assert!(failure.message.contains("HTTP 400") && failure.message.contains(reason), "{failure:?}");
        }
        let unknown = turn(with_options(endpoint(api, &server.url()), json!({"colour": 1})), &sound).await;
        assert!(unknown.unwrap_err().message.contains("Unknown parameter: 'colour'"));
        assert_eq!((server.requests().len(), server.refusals().len()), (1, 6));

        let redeployed = turn(endpoint(api, &server.url()), &Prompt { system: "Be long.".into(), ..sound }).await;
        assert_eq!(redeployed.is_err(), api == Api::Anthropic);
    }
}

/// No adapter sends these, so they are written out.
#[tokio::test]
async fn the_mock_refuses_empty_turns_and_broken_arguments() {
    let server = always(Reply::text("Hi"));
    let broken = json!([{"id": "x", "type": "function", "function": {"name": "f", "arguments": "{"}}]);
    for (turn, reason) in [
        (json!({"role": "assistant", "content": ""}), "must have content"),
        (json!({"role": "assistant", "tool_calls": broken}), "is not JSON"),
        (json!({"role": "system", "content": "Late"}), "cannot have the role"),
    ] {
        let body = json!({"model": "small", "stream": true, "messages": [{"role": "user", "content": "Go"}, turn]});
        let response = http().post(server.url() + "/chat/completions").json(&body).send().await.unwrap();
        assert_eq!(response.status(), 400);
        assert!(response.text().await.unwrap().contains(reason));
    }
}
