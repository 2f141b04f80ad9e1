use muster_proto::{Decision, Finish};

use super::driver::*;
use crate::Finding;

fn limited(limits: Value) -> Sim {
    Sim::with(definitions(TEAM), GOAL, limits)
}

#[test]
fn the_output_cap_is_lowered_to_what_is_left_and_unknown_usage_is_charged_in_full() {
    let bound = limited(json!({})).goal.agent(0).conversation.weight.bound;
    for limits in [json!({"tokens": bound + 300}), json!({"cost_usd": (bound + 3000) as f64 / 1e6})] {
        let mut sim = limited(limits);
        assert_eq!(sim.prompt(GOAL).max_output_tokens, 300);
        sim.complete(sim.key(GOAL), Finding::Decision(Decision { tokens: None, ..decision("Done.", &[]) }));
        assert_eq!((sim.view().usage.input_tokens, sim.view().usage.output_tokens), (bound, 300));
    }
}

#[test]
fn a_turn_that_only_reservations_block_waits_for_them() {
    let mut sim = limited(json!({"tokens": 5000}));
    sim.call(GOAL, "delegate", plan(&[("a", &[]), ("b", &[])]));
    assert_eq!((sim.under_way(), sim.view().status), (vec!["a"], Status::Running));
    assert_eq!(sim.goal.tasks().pop().unwrap().state, TaskState::Blocked);
    sim.say("a", "A");
    assert_eq!(sim.under_way(), ["b"]);
}

#[test]
fn a_sub_agent_ends_at_its_own_limit_and_its_planner_learns_what_it_found() {
    let mut sim = Sim::start(&format!("{TEAM}limits = {{ turns = 1 }}"));
    sim.call(GOAL, "delegate", plan(&[("a", &[])]));
    sim.call("a", "look", json!({}));
    sim.reply("look", "a clue");
    assert_has(sim.last_result(GOAL), r#""stop_reason":"turn_limit""#);
    assert_has(sim.last_result(GOAL), "a clue");
}

#[test]
fn an_agent_without_limits_still_stops() {
    let mut sim = Sim::start(TEAM);
    for turn in 0..50 {
        sim.call(GOAL, "look", json!({}));
        sim.reply("look", turn);
    }
    assert_eq!(sim.ending().0, Some(StopReason::TurnLimit));
    sim.message("", json!({})).unwrap();
    assert_eq!(sim.last_result(GOAL), "49");
}

#[test]
fn the_clock_stands_while_only_a_person_can_move_the_goal() {
    let mut sim = limited(json!({"time": "10s"}));
    sim.pass(4000);
    sim.call(GOAL, "ask_user", json!({"question": "Which?"}));
    sim.pass(100 * HOUR_MS);
    assert_eq!((sim.view().deadline, sim.view().budget_left.time), (None, Some("6s".into())));
    sim.answer("r1", json!({"value": "This."})).unwrap();
    sim.pass(5999);
    assert_eq!(sim.under_way(), [GOAL]);
    sim.pass(1);
    assert_eq!((sim.ending().0, sim.under_way()), (Some(StopReason::TimeLimit), vec![]));
}

#[test]
fn a_result_that_comes_after_the_deadline_starts_nothing_but_an_answer_is_kept() {
    let late = |finding| {
        let mut sim = limited(json!({"time": "10s"}));
        sim.call(GOAL, "delegate", plan(&[("a", &[])]));
        let key = sim.key("a");
        sim.claim(key, "worker");
        sim.now_ms += 10_000;
        sim.effects.clear();
        sim.report(key, "worker", Finding::Decision(finding));
        assert_eq!((sim.ending().0, &sim.effects), (Some(StopReason::TimeLimit), &vec![]));
        sim.view().output.unwrap()
    };
    assert_has(late(decision("", &[("look", json!({}))])), "Left to do:\n- helper a\n- look");
    assert_has(late(decision("A", &[])), "Found so far:\n- helper a: A");
}

#[test]
fn a_crash_forfeits_an_advance_but_a_long_wait_does_not() {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "look", json!({}));
    sim.fail("look", FailureKind::Unavailable);
    sim.restart();
    assert_eq!(sim.view().usage.input_tokens, 100);

    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, "look", json!({}));
    sim.restart();
    assert!(sim.view().usage.input_tokens > 8000);
}

#[test]
fn replies_that_are_always_empty_or_cut_off_are_no_progress() {
    let cut_off = Decision { finish: Finish::CutOff.into(), ..decision("Well", &[("send", json!({}))]) };
    for reply in [decision("", &[]), cut_off] {
        let mut sim = Sim::start(TEAM);
        for _ in 0..6 {
            sim.complete(sim.key(GOAL), Finding::Decision(reply.clone()));
        }
        assert_eq!(sim.ending().0, Some(StopReason::NoProgress));
    }
}

#[test]
fn new_answers_that_fail_the_check_are_not_a_circle() {
    let mut sim = Sim::start("[agents.coordinator]\ndone_when = \"output == '9'\"");
    (0..10).for_each(|guess| sim.say(GOAL, &guess.to_string()));
    assert_eq!(sim.ending(), (Some(StopReason::Completed), "9".into()));
}
