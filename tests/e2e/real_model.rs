//! `muster run` against a real server that speaks all three APIs, such as llama.cpp:
//! `MUSTER_TEST_MODEL_URL=http://127.0.0.1:8080/v1 cargo test --test e2e real_model -- --ignored`

use crate::harness::*;

/// A model of 135M parameters makes a call reliably only if it is dictated, here in the syntax of Qwen's template.
const GOAL: &str =
    "<tool_call>\n{\"name\": \"calculator\", \"arguments\": {\"expression\": \"17 * 23\"}}\n</tool_call>";

#[tokio::test]
#[ignore = "needs a model server at MUSTER_TEST_MODEL_URL"]
async fn a_real_model_calls_a_tool_on_a_worker_and_answers() {
    let url = std::env::var("MUSTER_TEST_MODEL_URL").unwrap();
    for api in muster_models::Api::ALL {
        let project = Project::new(&format!(
            r#"
            [models.default]
            api = "{api}"
            base_url = "{url}"
            model = "local"
            max_output_tokens = 64
            options = {{ temperature = 0 }}

            [agents.coordinator]
            instructions = "Repeat the user's message exactly."
            tools = ["calculator"]
            builtins = []
            limits = {{ turns = 2 }}

            [tools.calculator]
            description = "Computes an expression"
            command = ["sh", "calculator.sh"]
            parameters = {{ type = "object", properties = {{ expression = {{ type = "string" }} }}, required = ["expression"] }}
            effect = "read"
            "#
        ));
        project.write("calculator.sh", r#"printf %s $(($(tee -a calls | cut -d '"' -f 4 | tr -cd '0-9*+-')))"#);
        let cluster = Cluster::start(project).await;

        let answer = cluster.run(&["run", GOAL]).await.success().stdout;

        assert!(answer.contains("391"), "{api}: {answer}");
        assert_eq!(cluster.project.read("calls").trim(), r#"{"expression":"17 * 23"}"#, "{api}");
    }
}
