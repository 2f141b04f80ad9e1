//! Local mode: interrupts, kills, and several commands on one folder.

use super::*;

fn nats_pid(project: &Project) -> String {
    project.read(".muster/nats/server.pid").trim().to_owned()
}

/// A zombie has no command line.
fn is_running(pid: &str) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| !words.is_empty())
}

#[tokio::test]
async fn ctrl_c_loses_nothing_and_the_printed_command_resumes() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let project = shop.project("");
    let mut terminal = Terminal::open(&project, &["run", "g look pay look", "--data-dir", "my goals"]);
    shop.tools.wait_for("pay", 1).await;
    terminal.shows("● pay").await;

    terminal.press(Terminal::CTRL_C);
    terminal.shows("Letting running work finish").await;
    gate.open();

    let (code, screen) = terminal.finish().await;
    assert_eq!((code, shop.tools.calls().len()), (Some(130), 2), "{screen}");
    assert_eq!(paste(&project, &screen, "watch").await.success().stdout.trim_end(), right_answer("g look pay look"));
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn kill_9_leaves_no_nats_server_and_a_cut_write_waits_for_a_person() {
    let shop =
        Shop::open(|call| if call.tool == "pay" && call.earlier == 0 { ToolReply::never() } else { receipt(call) });
    let project = shop.project("");
    let mut run = project.spawn(project.muster(&["run", "g look pay", "--id", "g"]));
    shop.tools.wait_for("pay", 1).await;
    let server = nats_pid(&project);
    assert!(is_running(&server));

    run.kill();

    until("the server to end", async || !is_running(&server)).await;
    let watch = project.run(&["watch", "g"]).await;
    assert_eq!((watch.code, shop.tools.calls().len()), (Some(3), 2), "{watch:#?}");
    assert_has(&watch.stderr, &["outcome unknown", "answer g r1 --value RESULT", "answer g r1 --retry"]);
    assert_eq!(project.run(&["answer", "g", "r1", "--retry"]).await.success().stdout, "look(g.0),pay(g.1)\n");
    assert!(!is_running(&nats_pid(&project)));
}

#[tokio::test]
async fn a_second_command_joins_the_first_and_carries_on_when_that_one_ends() {
    let (first_gate, second_gate) = (ToolGate::new(), ToolGate::new());
    let scripts = (holding("pay", &first_gate), holding("reserve", &second_gate));
    let shop = Shop::open(move |call| if call.tool == "pay" { scripts.0(call) } else { scripts.1(call) });
    let project = shop.project("");
    let mut first = project.spawn(project.muster(&["run", "one pay", "--id", "one"]));
    shop.tools.wait_for("pay", 1).await;
    let server = nats_pid(&project);

    let mut second = project.spawn(project.muster(&["run", "two reserve look", "--id", "two"]));
    shop.tools.wait_for("reserve", 1).await;
    let listed = project.run(&["goals", "--status", "running", "--json"]).await.json();
    assert_eq!((listed.as_array().unwrap().len(), nats_pid(&project)), (2, server));
    first_gate.open();
    first.printed("Letting running work finish").await;
    second_gate.open();

    assert_eq!(first.finish().await.success().stdout, "pay(one.0)\n");
    assert_eq!(second.finish().await.success().stdout, "reserve(two.0),look(two.1)\n");
    shop.assert_nothing_repeated();
}

#[tokio::test]
async fn a_submitted_goal_waits_for_up_which_other_commands_then_steer() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("look", &gate));
    let project = shop.project("");
    let submitted = project.run(&["submit", "g look", "--id", "g"]).await.success();
    assert_eq!((&*submitted.stdout, shop.model.requests().len()), ("g\n", 0));
    assert_has(&submitted.stderr, &["no server", "muster up"]);

    let mut up = project.spawn(project.muster(&["up", "--listen", &Host::LOCAL.free_address()]));
    up.printed("ready: ").await;
    shop.tools.wait_for("look", 1).await;
    assert_has(&project.run(&["send", "g", "Be quick"]).await.success().stderr, &["Sent."]);
    assert_has(&project.run(&["cancel", "g", "--wait"]).await.success().stderr, &["has ended: cancelled"]);
    assert_eq!(project.run(&["watch", "g"]).await.code, Some(1));
    project.run(&["send", "g", "Go on", "--wait"]).await.success();

    assert_has(&shop.model.requests()[1].body, &["Be quick", "Go on"]);
    up.terminate().await.success();
    assert!(!is_running(&nats_pid(&project)));
}
