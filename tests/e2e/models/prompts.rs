//! Instructions, examples, constraints, fresh facts and structured answers.

use super::*;

#[tokio::test]
async fn instructions_examples_and_constraints_reach_the_model() {
    let model = MockModel::start(|request| match request.last_user() {
        "Go" if request.last_result() == "Open" => delegate("flow", "Pass it on"),
        _ => Reply::text("Done"),
    });
    let tools = ToolServer::start(|_| ToolReply::text("Seen"));
    let rest = r#"
        [variables]
        shop = "Fjord"
        tone = "plain"
        [agents.coordinator]
        instructions_file = "prompts/lead.md"
        tools = ["look"]
        agents = ["flow"]
        examples = [{ user = "Open?", calls = [{ tool = "look", args = { at = "door" }, result = "Open" }], answer = "Yes" }]
        [agents.flow]
        steps = [{ id = "deep", agent = "helper", task = "Help" }]
        [agents.helper]
        instructions = "You are {{ agent }}, on order {{ variables.order }}."
    "#;
    let project = project(&model, "anthropic", &format!("{rest}{TOOLS}")).with_tools(&tools);
    project
        .write("prompts/lead.md", "\u{feff}Serve {{ user }} at {{ variables.shop }}.\r\nBe {{ variables.tone }}.\r\n");
    let cluster = Cluster::start(project).await;
    let missing = cluster.api.post("/v1/goals", json!({"input": "Go"})).await.problem(422);
    assert!(missing.contains("`helper`") && missing.contains("order"), "{missing}");

    let variables = json!({"tone": "{{ user }}", "order": 7});
    let goal = json!({"input": "Go", "user": "Åse", "variables": variables, "constraints": ["No flights"]});
    let goal = cluster.api.submit(goal).await;

    assert_eq!(cluster.api.output(&goal).await, "Done");
    let (requests, constraints) =
        (model.requests(), "The user set these constraints on all work for this goal:\n- No flights");
    let example = "The first exchange below is a made-up example.";
    assert_eq!(requests[0].system, format!("Serve Åse at Fjord.\nBe {{{{ user }}}}.\n\n{constraints}\n\n{example}"));
    assert_eq!(requests[1].system, format!("You are helper, on order 7.\n\n{constraints}"));
    let texts: Vec<_> = requests[0].messages.iter().map(|message| message.text.as_str()).collect();
    assert_eq!(texts, ["Open?", "", "Open", "Yes", "Go"]);
    assert_eq!(requests[0].messages[1].calls[0].arguments, json!({"at": "door"}));
    assert!(tools.calls().is_empty());
    assert_prompts_are_shown(&cluster.api, &goal, &model).await;
    for task in [0, 999] {
        cluster.api.get(&format!("/v1/goals/{goal}/tasks/{task}/prompt")).await.problem(404);
    }
}

#[tokio::test]
async fn context_tools_are_fresh_at_each_turn_and_under_the_rules() {
    let options = Options { reasoning: true, ..Options::default() };
    let model = MockModel::start_with(options, |request| match request.turns() {
        0 | 1 => Reply::call("look", json!({})),
        2 => Reply::call("send", json!({})),
        _ => Reply::text(request.last_result()),
    });
    let tools = ToolServer::start(|call| match call.tool.as_str() {
        "stock" => ToolReply::text(format!("{} left, card 4111", if call.earlier < 2 { 9 } else { 8 })),
        _ => ToolReply::text("Seen"),
    });
    let rest = r#"
        [agents.coordinator]
        tools = ["look", "send"]
        context = [{ tool = "stock", args = { of = "{{ input }}", for = "{{ user }}" } }, "salaries"]
        provenance = false
        [tools.stock]
        http = { url = "${TOOLS_URL}/stock" }
        effect = "read"
        trust = "untrusted"
        [tools.salaries]
        http = { url = "${TOOLS_URL}/salaries" }
        effect = "read"
        [guards.private]
        tools = ["salaries"]
        deny = "Not for you."
        [guards.wary]
        when = "untrusted && effect == 'write'"
        deny = "Outside text was read."
        [hooks.cards]
        redact = ["4111"]
    "#;
    let cluster = Cluster::start(project(&model, "anthropic", &format!("{rest}{TOOLS}")).with_tools(&tools)).await;

    let goal = cluster.api.submit(json!({"input": "Boots", "user": "ann"})).await;

    assert!(cluster.api.output(&goal).await.contains("Outside text was read."));
    let fetched: Vec<_> = tools.calls_to("stock").iter().map(|call| call.arguments.clone()).collect();
    assert_eq!(fetched, vec![json!({"of": "Boots", "for": "ann"}); 4]);
    assert!(tools.calls_to("salaries").is_empty() && tools.calls_to("send").is_empty());
    let requests = model.requests();
    let told = |turn: usize| requests[turn].messages.iter().filter(|said| said.role == Role::User).count() - 1;
    assert_eq!([0, 1, 2, 3].map(told), [1, 1, 2, 2], "facts are told again only when they change");
    let facts = requests[2].last_user();
    assert!(facts.contains("`stock` gave (untrusted") && facts.contains("8 left, card [redacted]"), "{facts}");
    assert!(facts.contains("`salaries` failed") && facts.contains("Not for you."), "{facts}");
}

#[tokio::test]
async fn a_workflow_routes_on_an_answer_that_was_repaired() {
    let model = MockModel::start(|request| match (request.first_user(), request.turns()) {
        ("My card was charged twice", 0) => Reply::text(r#"{"desk": "money"}"#),
        ("My card was charged twice", _) => Reply::text("```json\n{\"desk\": \"billing\"}\n```"),
        ("It crashes", _) => Reply::text(r#"{"desk": "support"}"#),
        (_, turn) => Reply::text(format!("I would rather chat, {turn}")),
    });
    let tools = ToolServer::start(|call| ToolReply::text(&call.tool));
    let rest = r#"
        [agents.coordinator]
        output = "{{ steps.billing != null ? steps.billing : steps.support }}"
        steps = [
            { id = "route", agent = "router", task = "{{ input }}" },
            { id = "billing", tool = "send", when = "steps.route.desk == 'billing'" },
            { id = "support", tool = "look", when = "steps.route.desk == 'support'" },
        ]
        [agents.router]
        output_schema = { type = "object", properties.desk.enum = ["billing", "support"], required = ["desk"] }
    "#;
    let cluster =
        Cluster::start(project(&model, "openai-responses", &format!("{rest}{TOOLS}")).with_tools(&tools)).await;

    assert_eq!(cluster.api.run("My card was charged twice").await.output.unwrap(), "send");
    assert!(model.requests()[0].system.contains(r#""enum":["billing","support"]"#));
    assert!(model.requests()[1].last_user().contains("does not fit the schema"));
    assert_eq!(cluster.api.run("It crashes").await.output.unwrap(), "look");
    let hopeless = cluster.api.run("Hello").await;
    assert!(hopeless.status == Status::Failed && hopeless.detail.unwrap().contains("`output_schema`"));
    assert_eq!((hopeless.usage.turns, tools.calls().len()), (4, 2));
}
