//! The adapters against a real server that speaks all three APIs, such as llama.cpp.

use super::*;

/// A model of 135M parameters makes a call reliably only if it is dictated, here in the syntax of Qwen's template.
const DICTATED_CALL: &str =
    "<tool_call>\n{\"name\": \"calculator\", \"arguments\": {\"expression\": \"17 * 23\"}}\n</tool_call>";

#[tokio::test]
#[ignore = "needs a model server at MUSTER_TEST_MODEL_URL"]
async fn a_real_model_calls_a_tool_and_keeps_to_its_limits() {
    let url = std::env::var("MUSTER_TEST_MODEL_URL").unwrap();
    for &api in Api::ALL {
        let endpoint = || Endpoint {
            timeout: Duration::from_secs(300),
            ..with_options(endpoint(api, &url), json!({"temperature": 0}))
        };
        let parameters =
            json!({"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]});
        let tool = ToolSpec {
            name: "calculator".into(),
            description: "Computes an expression".into(),
            parameters: parameters.to_string(),
        };
        let system = "Repeat the user's message exactly.".into();
        let mut prompt = Prompt { system, tools: [tool].into(), max_output_tokens: 64, ..prompt(DICTATED_CALL) };

        let first = turn(endpoint(), &prompt).await.unwrap();
        assert!(
            matches!(calls(&first)[..], [("calculator", arguments)] if arguments.contains("17 * 23")),
            "{api}: {first:?}"
        );
        assert!(first.tokens.is_some_and(|tokens| tokens.input > 100 && tokens.output > 5), "{api}: {first:?}");

        let cut = turn(endpoint(), &Prompt { max_output_tokens: 16, ..prompt.clone() }).await.unwrap();
        assert_eq!((cut.finish(), cut.tokens.unwrap().output), (Finish::CutOff, 16), "{api}: {cut:?}");

        follow(&mut prompt, &first, "391");
        let answer = turn(endpoint(), &prompt).await.unwrap();
        assert!(message(&answer).text.contains("391"), "{api}: {answer:?}");

        prompt.messages.extend([user("One more thing."), user(&"word ".repeat(50_000))]);
        assert_eq!(turn(endpoint(), &prompt).await.unwrap_err().kind(), FailureKind::Overflow, "{api}");
    }
}
