//! What is shown while a goal runs.

use super::*;

#[tokio::test]
async fn a_terminal_gets_a_tree_that_is_drawn_in_place() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("look", &gate));
    let project = shop.project("");
    let mut terminal = Terminal::open(&project, &["run", "g clerks:look"]);

    let tree = ["● coordinator", "└ ● delegate", "  ├ ● a: clerk", "  │ └ ● look", "  └ ● b: clerk", "    └ ● look"];
    until("the tree", async || {
        let screen = terminal.screen();
        screen.lines().count() > tree.len()
            && screen.lines().skip(1).zip(tree).all(|(row, start)| row.starts_with(start))
    })
    .await;
    gate.open();

    let (code, screen) = terminal.finish().await;
    assert_eq!((code, screen.matches("coordinator").count(), screen.matches('✓').count()), (Some(0), 1, 6), "{screen}");
    assert_eq!(screen.lines().last().unwrap(), right_answer("g clerks:look"));
}

#[tokio::test]
async fn elsewhere_each_change_is_a_plain_line_and_stdout_is_the_answer() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("look", &gate));
    let project = shop.project("");
    let mut run = project.spawn(project.muster(&["run", "g look"]));

    run.printed("] look running").await;
    gate.open();

    let output = run.finish().await.success();
    assert_eq!(output.stdout, "look(g.0)\n");
    assert_has(&output.stderr, &["] look done", "[0] coordinator done"]);
    assert!(output.stderr.lines().skip(1).all(|line| line.starts_with('[')), "{output:#?}");
    assert!(!output.stderr.contains(['\x1b', '\r']), "{output:#?}");
}

#[tokio::test]
async fn the_words_of_a_sub_agent_on_another_process_show_as_they_are_written() {
    let model =
        MockModel::start(|request| if request.first_user() == "g clerks:" { obey(request) } else { Reply::endless() });
    let shop = Shop { model, tools: ToolServer::start(receipt) };
    let cluster = Cluster::start(shop.project("")).await;
    cluster.api.submit(order("g clerks:")).await;

    let mut terminal = Terminal::open(&cluster.project, &["watch", "g"]);
    let is_writing = |row: &&str| row.contains("└ ● model") && row.contains("and and and");
    until("both clerks' words", async || terminal.screen().lines().filter(is_writing).count() == 2).await;
    cluster.run(&["cancel", "g"]).await.success();

    let (code, screen) = terminal.finish().await;
    assert_eq!(code, Some(1));
    assert!(!screen.contains("and and"), "{screen}");
}

#[tokio::test]
async fn the_words_of_a_cut_attempt_are_wiped_and_stdout_gets_the_stored_answer_once() {
    let (gate, tries) = (Gate::new(), std::sync::atomic::AtomicUsize::new(0));
    let held = gate.clone();
    let model = MockModel::start(move |_| match tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        0 => Reply::endless(),
        _ => Reply::text("The whole answer.").held(&held),
    });
    let mut cluster = Cluster::sized(Project::new(LONE_AGENT).with_model(&model), 1, 1, 0).await;
    let mut terminal = Terminal::shell(&cluster.project, r#"exec "$0" run Hello > answer"#, &[]);

    terminal.shows("and and and").await;
    cluster.coordinators[0].restart().await;
    model.wait_for_requests(2).await;
    until("the cut words to go", async || !terminal.screen().contains("and and")).await;
    gate.open();

    let (code, screen) = terminal.finish().await;
    assert_eq!((code, &*cluster.project.read("answer")), (Some(0), "The whole answer.\n"));
    assert!(!screen.contains("and and") && !screen.contains("whole"), "{screen}");
}

#[tokio::test]
async fn escape_sequences_from_models_and_tools_stay_text() {
    const UNRULY: &str = "a\x1b]0;title\x07\x1b[2J\u{9b}1m\rb";
    let model = MockModel::start(|request| match request.turns() {
        0 => Reply::text(UNRULY).and_call("refund", json!({"step": UNRULY})),
        _ => Reply::text(UNRULY),
    });
    let shop = Shop { model, tools: ToolServer::start(|_| ToolReply::text(UNRULY)) };
    let project = shop.project("");
    let escaped = r"a\u001b]0;title\u0007\u001b[2J\u009b1m\u000db";

    let mut terminal = Terminal::open(&project, &["run", UNRULY, "--id", "g"]);
    terminal.answer("[l]ater: ", "y").await;
    assert_eq!(terminal.finish().await.1.lines().last(), Some(escaped));

    for arguments in [&["show", "g"][..], &["show", "g", "--result", "0"], &["show", "g", "--prompt"], &["goals"]] {
        assert_has(&Terminal::open(&project, arguments).finish().await.1, &[r"a\u001b]0;title"]);
    }
    let piped = project.run(&["watch", "g"]).await.success();
    assert_eq!(piped.stdout.trim_end(), escaped);
    assert!(!piped.stderr.contains(['\x1b', '\x07', '\u{9b}']));
    assert_eq!(project.run(&["watch", "g", "--json"]).await.json()["output"], UNRULY);
}
