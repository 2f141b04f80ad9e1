//! A model with a hard window, overfilled first by talk and then by one huge result.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use muster_proto::event::Kind;

use super::*;

const WINDOW: u64 = 4000;
const MAX_OUTPUT: u64 = 600;
const TASK: &str = "Audit the ledger.";
const HUGE_BYTES: usize = 2_000_000;

fn talk(step: usize) -> String {
    format!("Thought{step}{}", ".".repeat(1500))
}

fn is_summary(request: &Request) -> bool {
    request.system.starts_with("You shorten")
}

fn start_model() -> MockModel {
    let steps = AtomicUsize::new(0);
    let options = Options { reasoning: true, context_tokens: Some(WINDOW), ..Options::default() };
    MockModel::start_with(options, move |request| match request.first_user() {
        _ if is_summary(request) => Reply::text("Nothing is amiss so far."),
        "Lead" if request.turns() == 0 => delegate("auditor", TASK),
        "Lead" => Reply::text("Audited"),
        "Count" => Reply::text("Seven accounts"),
        _ => match steps.fetch_add(1, Relaxed) {
            0 => Reply::call("note", json!({"key": "assumption", "text": "Amounts are in euros"})),
            1 => delegate("counter", "Count"),
            2 => Reply::call("send", json!({"to": "the bank"})),
            step @ 3..20 => Reply::text(talk(step)).and_call("look", json!({"step": step})),
            20 => Reply::call("look", json!({"huge": true})),
            21 => Reply::call("look", json!({"huge": true})).and_call("look", json!({"huge": true})),
            _ => Reply::text("Audited"),
        },
    })
}

/// Gives how many requests were too large.
async fn overfill(api: &str, first_agent: &str, context_tokens: u64, summary: bool) -> usize {
    let model = start_model();
    let tools = ToolServer::start(|call| match call.arguments["huge"] == true {
        true => ToolReply::text("7".repeat(HUGE_BYTES)),
        false => ToolReply::text("Fine"),
    });
    let rest = format!(
        "context_tokens = {context_tokens}\nmax_output_tokens = {MAX_OUTPUT}\n[agents.lead]\nagents = ['auditor']\n\
         [agents.auditor]\ntools = ['look', 'send']\nagents = ['counter']\ncompaction.summary = {summary}\n\
         [agents.counter]\n{TOOLS}"
    );
    let cluster = Cluster::sized(project(&model, api, &rest).with_tools(&tools), 1, 1, 2).await;
    let input = if first_agent == "lead" { "Lead" } else { TASK };

    let goal = cluster.api.submit(json!({"agent": first_agent, "input": input})).await;

    assert_eq!(cluster.api.output(&goal).await, "Audited");
    let requests = model.requests();
    assert_eq!(requests.iter().any(|request| is_summary(request)), summary);
    let last = requests.iter().rfind(|request| request.first_user() == TASK).unwrap();
    let digest = &last.messages[1].text;
    for kept in ["assumption: Amounts are in euros", "Count gave: Seven accounts", r#"send {"to":"the bank"} gave"#] {
        assert!(digest.contains(kept), "{digest}");
    }
    assert_eq!((digest.contains("Nothing is amiss"), last.body.contains("Thought3.")), (summary, false));
    assert_eq!(tools.calls_to("send").len(), 1);

    let events = cluster.api.events(&goal).await;
    let spoken = events.iter().filter_map(|event| match &event.kind {
        Kind::Decided(decided) => Some(decided.decision.clone()?.message?.text),
        _ => None,
    });
    assert!(spoken.filter(|text| text.starts_with("Thought")).eq((3..20).map(talk)));
    let huge = cluster.api.task_when(&goal, |task| task.input.contains("huge") && task.name == "look").await;
    assert_eq!(cluster.api.result(&goal, huge.id).await.len(), HUGE_BYTES);
    assert_prompts_are_shown(&cluster.api, &goal, &model).await;
    let refusals = model.refusals();
    assert!(refusals.iter().all(|(_, why)| why.contains("too long") || why.contains("context length")), "{refusals:?}");
    refusals.len()
}

#[tokio::test]
async fn with_the_right_window_no_request_is_too_large() {
    assert_eq!(overfill("anthropic", "auditor", WINDOW + MAX_OUTPUT, true).await, 0);
    assert_eq!(overfill("openai-responses", "lead", WINDOW + MAX_OUTPUT, true).await, 0);
    assert_eq!(overfill("openai-chat", "lead", WINDOW + MAX_OUTPUT, false).await, 0);
}

#[tokio::test]
async fn a_window_that_is_given_as_far_too_large_is_found_out() {
    for (api, first_agent) in [("openai-chat", "auditor"), ("anthropic", "lead")] {
        let too_large = overfill(api, first_agent, 1_000_000, true).await;
        assert!((1..=3).contains(&too_large), "{api}: {too_large}");
    }
}
