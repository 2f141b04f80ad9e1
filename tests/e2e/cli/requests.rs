//! Approvals, questions, limits and conversations.

use super::*;

/// It asks for a form, and answers with what it got.
fn asking_model() -> MockModel {
    let fields = json!({"seats": {"type": "integer", "maximum": 9}, "side": {"enum": ["window", "aisle"]}});
    let schema = json!({"type": "object", "properties": fields, "required": ["seats", "side"]});
    MockModel::start(move |request| match request.turns() {
        0 => Reply::call("ask_user", json!({"question": "Which seats?", "schema": schema})),
        _ => Reply::text(request.last_result()),
    })
}

#[tokio::test]
async fn on_a_terminal_a_call_is_approved_denied_edited_or_left_for_later() {
    let shop = Shop::open(receipt);
    let project = shop.project("");
    let mut terminal = Terminal::open(&project, &["run", "g refund refund refund refund"]);

    terminal.answer("[l]ater: ", "").await;
    assert_has(&terminal.screen(), &["r1: coordinator wants to call refund", r#""step": "g.0""#]);
    assert!(shop.tools.calls().is_empty());
    terminal.answer("[l]ater: ", "y").await;
    terminal.answer("[l]ater: ", "n").await;
    terminal.answer("(optional): ", "Too dear").await;
    terminal.answer("[l]ater: ", "e").await;
    terminal.answer("one by one: ", "").await;
    terminal.answer("[g.2]: ", "other").await;
    terminal.answer("[l]ater: ", "yes").await;
    terminal.answer("[l]ater: ", "l").await;

    let (code, screen) = terminal.finish().await;
    assert_eq!(code, Some(3), "{screen}");
    assert_has(&paste(&project, &screen, "deny").await.success().stdout, &["refund(g.0)", "Too dear", "refund(other)"]);
    assert!(shop.tools.calls().iter().map(|call| step_of(call)).eq(["g.0", "other"]));
}

#[tokio::test]
async fn a_prompt_goes_away_when_someone_else_answers() {
    let shop = Shop::open(receipt);
    let project = shop.project("");
    let mut terminal = Terminal::open(&project, &["run", "g refund", "--id", "g"]);
    terminal.shows("Approve?").await;

    project.run(&["approve", "g", "r1"]).await.success();

    let (code, screen) = terminal.finish().await;
    assert_eq!(code, Some(0), "{screen}");
    assert_has(&screen, &["r1 no longer needs your answer: approved by person admin", "\nrefund(g.0)\n"]);
    assert_eq!(project.run(&["deny", "g", "r1"]).await.code, Some(1));
}

#[tokio::test]
async fn on_a_terminal_a_form_is_asked_until_it_fits() {
    let model = asking_model();
    let project = Project::new(LONE_AGENT).with_model(&model);
    let mut terminal = Terminal::open(&project, &["run", "Book"]);

    terminal.answer("seats (a whole number): ", "two").await;
    terminal.answer("seats (a whole number): ", "12").await;
    terminal.answer("side (window | aisle): ", "Aisle").await;
    terminal.answer("[12]: ", "2").await;
    terminal.answer("[aisle]: ", "").await;

    let (code, screen) = terminal.finish().await;
    assert_eq!((code, screen.lines().last()), (Some(0), Some(r#"{"seats":2,"side":"aisle"}"#)), "{screen}");
    assert_has(&screen, &["Which seats?", "This takes a whole number.", "/seats"]);
}

#[tokio::test]
async fn without_a_terminal_a_form_exits_with_3_and_is_answered_by_a_command() {
    let model = asking_model();
    let project = Project::new(LONE_AGENT).with_model(&model);

    let run = project.run(&["run", "Book", "--id", "g"]).await;
    assert_eq!((run.code, &*run.stdout), (Some(3), ""));
    assert_has(&run.stderr, &["Which seats?", r#""maximum":9"#, "muster answer g r1 --value JSON"]);

    let misplaced = project.run(&["approve", "g", "r1"]).await;
    assert_eq!(misplaced.code, Some(2));
    assert_has(&misplaced.stderr, &["muster answer g r1 --value JSON"]);
    let refused = project.run(&["answer", "g", "r1", "--value", r#"{"seats": 12, "side": "aisle"}"#]).await;
    assert_eq!(refused.code, Some(2));
    assert_has(&refused.stderr, &["/seats"]);
    let answered = pipe(&project, &["answer", "g", "r1", "--value", "-"], r#"{"seats": 2, "side": "aisle"}"#).await;
    assert_eq!(answered.success().stdout, "{\"seats\":2,\"side\":\"aisle\"}\n");
}

#[tokio::test]
async fn at_a_limit_the_printed_command_raises_it_and_goes_on() {
    let shop = Shop::open(receipt);
    let project = shop.project("");

    let run = project.run(&["run", "g look look", "--max-turns", "1"]).await;

    assert_eq!(run.code, Some(1));
    assert_has(&run.stderr, &["stopped (turn_limit)"]);
    assert_eq!(paste(&project, &run.stderr, "send").await.success().stdout, "look(g.0),look(g.1)\n");
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_chat_is_saved_and_reopened_with_its_history() {
    let model = MockModel::start(|request| match request.last_user() {
        "Ramble" => Reply::endless(),
        said => Reply::text(format!("{said} is message {}", request.turns() + 1)),
    });
    let project = Project::new(LONE_AGENT).with_model(&model);
    let mut terminal = Terminal::open(&project, &["chat"]);
    terminal.answer("\n> ", "One").await;
    terminal.answer("message 1\n\n> ", "Two").await;
    terminal.shows("message 2\n\n> ").await;
    terminal.press(Terminal::CTRL_D);
    let (code, screen) = terminal.finish().await;
    assert_eq!((code, screen.matches("Two is message 2").count()), (Some(0), 1), "{screen}");
    let id = screen.split_whitespace().last().unwrap();

    let piped = pipe(&project, &["chat", id], "Three\r\n\r\nFour\r\n").await.success();
    assert_eq!(piped.stdout, "Three is message 3\nFour is message 4\n");

    let mut terminal = Terminal::open(&project, &["chat", id]);
    terminal.answer("saved.\n\n> ", "Ramble").await;
    assert_has(&terminal.shows("and and and").await, &["> One\nOne is message 1\n", "> Four\nFour is message 4\n"]);
}
