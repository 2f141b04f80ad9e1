use muster_proto::limits::{MAX_DEPTH, RESULT_PAGE_BYTES};

use super::driver::*;

fn statuses(report: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap();
    report["tasks"].as_array().unwrap().iter().map(|task| task["status"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_diamond_runs_its_sides_at_once_and_passes_results_on() {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "delegate", plan(&[("d", &["b", "c"]), ("a", &[]), ("b", &["a"]), ("c", &["a"])]));
    assert_eq!(sim.under_way(), ["a"]);
    sim.say("a", "A");
    assert_eq!(sim.under_way(), ["b", "c"]);
    sim.say("c", "C");
    sim.say("b", "B");
    assert_eq!(sim.last_told("d"), "d\n\nResult of task `b`:\nB\n\nResult of task `c`:\nC");
    sim.say("d", "D");
    assert_eq!(statuses(&sim.last_result(GOAL)), ["completed"; 4]);
}

#[test]
fn a_faulty_plan_goes_back_to_the_model_and_none_of_it_starts() {
    let task = |agent, task| json!({"tasks": [{"id": "a", "agent": agent, "task": task}]});
    for (arguments, complaint) in [
        (plan(&[("c", &[]), ("a", &["b"]), ("b", &["a"])]), "cycle: a after b after a"),
        (plan(&[("a", &["a"])]), "cycle: a after a"),
        (plan(&[("a", &[]), ("a", &[])]), "`a` is used twice"),
        (plan(&[("first", &[]), ("b", &["frist"])]), "Did you mean `first`?"),
        (plan(&[]), "do not fit"),
        (task("helpr", "x"), "Did you mean `helper`?"),
        (task("coordinator", "x"), "no agent named `coordinator`"),
        (task("helper", " "), "is empty"),
    ] {
        let mut sim = Sim::start(TEAM);
        sim.call(GOAL, "delegate", arguments);
        assert_eq!(sim.under_way(), [GOAL]);
        assert_has(sim.last_result(GOAL), complaint);
    }
}

#[test]
fn a_failure_skips_only_its_dependants_and_the_planner_can_plan_again() {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "delegate", plan(&[("a", &[]), ("b", &["a"]), ("c", &["b"]), ("d", &[])]));
    sim.fail("a", FailureKind::Permanent);
    assert_eq!(sim.under_way(), ["d"]);
    sim.say("d", "D");
    assert_eq!(statuses(&sim.last_result(GOAL)), ["failed", "skipped", "skipped", "completed"]);
    sim.call(GOAL, "delegate", plan(&[("a", &[])]));
    assert_eq!(sim.under_way(), ["a"]);
}

#[test]
fn delegation_ends_at_the_stated_depth() {
    let (mut sim, mut task) = (Sim::start(TEAM), GOAL.to_owned());
    for level in 0..MAX_DEPTH {
        sim.call(&task, "delegate", plan(&[(&level.to_string(), &[])]));
        task = level.to_string();
    }
    sim.call(&task, "delegate", plan(&[("too deep", &[])]));
    assert_has(sim.last_result(&task), "nested 8 deep");
}

#[test]
fn a_long_result_is_paged_without_losing_a_byte() {
    let mut sim = Sim::start(TEAM);
    let whole = format!("x{}", "é€".repeat(RESULT_PAGE_BYTES / 2));
    sim.call(GOAL, "browse", json!({}));
    sim.reply("browse", &whole);
    let mut read = String::new();
    while let Some((shown, rest)) = sim.last_result(GOAL).split_once("\n[Cut at byte ") {
        read += shown;
        assert_has(sim.last_told(GOAL), "untrusted");
        sim.call(GOAL, "read_result", json!({"handle": rest.split('"').nth(1), "offset": read.len()}));
    }
    assert_eq!(read + &sim.last_result(GOAL), whole);
    assert_has(sim.last_told(GOAL), "from read_result at 2027-01-15T08:00:00.000Z, untrusted");
}

#[test]
fn an_agent_reads_only_the_results_that_it_was_given() {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "look", json!({}));
    let handle = format!("result:{}", sim.key("look").node);
    sim.reply("look", "private");
    sim.call(GOAL, "delegate", plan(&[("a", &[])]));
    for handle in [&handle, "input:0", "result:9999", "nonsense"] {
        sim.call("a", "read_result", json!({"handle": handle}));
        assert_has(sim.last_result("a"), "You were given no handle");
    }
}

#[test]
fn a_sub_agents_files_reach_its_planner_and_never_change_under_their_names() {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "delegate", plan(&[("a", &[])]));
    let long = format!("{}.png", "n".repeat(251));
    for (name, hash) in [("a.png", "1"), ("a.png", "2"), ("a.png", "1"), (&long, "1"), (&long, "2")] {
        sim.call("a", "look", json!({"hash": hash, "name": name}));
        sim.complete(sim.key("look"), file_output(name, hash));
    }
    sim.say("a", "Drawn.");
    assert_has(sim.last_result(GOAL), r#""files":["file:a.png","file:a-2.png","#);
    assert_eq!(sim.goal.files().filter(|file| muster_proto::limits::is_file_name(&file.name)).count(), 4);
}
