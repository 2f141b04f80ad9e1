use super::*;

#[tokio::test]
async fn every_api_gets_the_images_of_users_and_of_tools_in_order() {
    for &api in Api::ALL {
        let server = MockModel::start(|request| match request.turns() {
            0 => Reply::call("search", "{}").and_call("search", "{}"),
            _ => Reply::text("Seen."),
        });
        for result in ["ok", ""] {
            let mut prompt = prompt("Look");
            illustrate(&mut prompt, 0, 1);
            prompt.messages.push(user(" "));
            illustrate(&mut prompt, 1, 2);
            let decision = turn(endpoint(api, &server.url()), &prompt).await.unwrap();
            follow(&mut prompt, &decision, result);
            [(3, 3), (3, 4), (4, 5)].into_iter().for_each(|(place, mark)| illustrate(&mut prompt, place, mark));
            for remark in [None, Some(user("Go on"))] {
                prompt.messages.extend(remark);
                turn(endpoint(api, &server.url()), &prompt).await.unwrap();
                let request = server.requests().pop().unwrap();
                let marks: Vec<_> = request.images().iter().map(|image| image.bytes[6]).collect();
                assert_eq!(marks, [1, 2, 3, 4, 5], "{api}");
                assert_eq!(request.results(), [result; 2]);
                let in_results = request.messages.iter().filter(|message| !message.call_id.is_empty());
                let counts: Vec<_> = in_results.map(|message| message.images.len()).collect();
                assert_eq!(counts, if api == Api::OpenAiChat { [0, 0] } else { [2, 1] });
            }
        }
    }
}

#[tokio::test]
async fn an_image_that_is_empty_or_not_of_its_type_fails_the_turn() {
    for &api in Api::ALL {
        for (base64, why) in [("", "the image abc has no content"), ("AAAA", "not of the type 'image/gif'")] {
            let images = vec![Image { base64: base64.into(), ..image(0) }];
            let prompt = Prompt { messages: vec![Arc::new(Message { images, ..Message::default() })], ..prompt("") };
            let failure = turn(endpoint(api, &always(Reply::text("No")).url()), &prompt).await.unwrap_err();
            assert!(failure.kind() == FailureKind::Permanent && failure.message.contains(why), "{failure:?}");
        }
    }
}

#[test]
fn text_alone_stays_a_plain_string() {
    let mut prompt = prompt("Go");
    let tool_calls = vec![ToolCall { id: "a".into(), name: "search".into(), arguments: "{}".into() }];
    let message = Some(Message { role: Role::Assistant.into(), tool_calls, ..Message::default() });
    follow(&mut prompt, &Decision { message, ..Decision::default() }, "ok");
    let [chat, responses, anthropic] = [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic]
        .map(|api| body(&endpoint(api, "http://localhost"), &prompt));
    assert_eq!([&chat["messages"][1]["content"], &responses["input"][0]["content"]], ["Go"; 2]);
    let in_block = &anthropic["messages"][2]["content"][0]["content"];
    assert_eq!([&chat["messages"][3]["content"], &responses["input"][2]["output"], in_block], ["ok"; 3]);
}
