//! Retries, permits, late results, redeploys and restores.

use muster_proto::{EffectClass, Role};

use super::driver::*;
use crate::definitions::Behaviour;
use crate::tools::Condition;
use crate::{AttemptKey, Definitions, Input, Refusal};

fn calling(tool: &str) -> Sim {
    let mut sim = Sim::start(TEAM);
    sim.call(GOAL, tool, json!({"usd": 1, "to": "x"}));
    sim
}

fn with_lost_write() -> (Sim, AttemptKey) {
    let mut sim = calling("send");
    let key = sim.key("send");
    sim.claim(key, "first");
    sim.input(Input::Lost(key)).unwrap();
    sim.pass(HOUR_MS);
    assert_eq!((sim.view().requests[0].kind, sim.under_way()), (RequestKind::OutcomeUnknown, vec![]));
    (sim, key)
}

#[test]
fn results_come_in_call_order_and_errors_are_results() {
    let mut sim = Sim::start(TEAM);
    let calls = [("look", json!("")), ("lok", json!({})), ("pay", json!("{")), ("pay", json!({})), ("save", json!({}))];
    sim.calls(GOAL, &calls);
    sim.reply("save", "saved");
    sim.reply("look", "seen");
    let expected = ["seen", "Did you mean `look`?", "not valid JSON", "\"usd\" is a required property", "saved"];
    assert_eq!(sim.texts(GOAL, Role::Tool).len(), expected.len());
    sim.texts(GOAL, Role::Tool).iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
}

#[test]
fn an_idempotent_call_keeps_its_key_until_it_is_known_to_have_worked() {
    let mut sim = calling("save");
    let key = sim.tool_work("save").idempotency_key;
    for _ in 0..3 {
        assert_eq!(sim.tool_work("save").idempotency_key, key);
        sim.fail("save", FailureKind::Uncertain);
        assert!(!sim.under_way().contains(&"save"));
        sim.pass(5000);
    }
    assert_eq!(sim.last_result(GOAL), "Error: It broke. (Tried 3 times.) (An attempt may have taken effect.)");
    sim.call(GOAL, "save", json!({"to": "x", "usd": 1}));
    assert_eq!(sim.tool_work("save").idempotency_key, key);
    sim.reply("save", "saved");
    sim.call(GOAL, "save", json!({"to": "x", "usd": 1}));
    assert_ne!(sim.tool_work("save").idempotency_key, key);
}

#[test]
fn a_retry_never_takes_the_key_of_its_twin() {
    let mut sim = Sim::start(TEAM);
    sim.calls(GOAL, &[("save", json!({})), ("save", json!({}))]);
    sim.fail("save", FailureKind::Uncertain);
    let (twin, key) = (sim.key("save"), sim.tool_work("save").idempotency_key);
    sim.pass(5000);
    sim.fail("save", FailureKind::Permanent);
    sim.complete(twin, fault(FailureKind::Uncertain));
    sim.pass(5000);
    assert_eq!(sim.tool_work("save").idempotency_key, key);
}

#[test]
fn a_permit_has_one_holder_who_may_ask_again() {
    let mut sim = calling("send");
    let key = sim.key("send");
    sim.report(key, "first", output("without a permit"));
    assert_eq!([sim.claim(key, "first"), sim.claim(key, "second")], [Standing::Granted, Standing::Settled]);
    sim.restart();
    assert_eq!([sim.claim(key, "second"), sim.claim(key, "first")], [Standing::Settled, Standing::Granted]);
    sim.report(key, "second", output("not the holder"));
    sim.report(key, "first", output("sent"));
    assert_eq!(sim.last_result(GOAL), "sent");
}

#[test]
fn a_late_result_closes_an_unknown_outcome_even_after_a_retry_was_queued() {
    for retried in [false, true] {
        let (mut sim, key) = with_lost_write();
        if retried {
            sim.answer("r1", json!({"retry": true})).unwrap();
        }
        sim.report(key, "first", output("sent"));
        assert_eq!((sim.last_result(GOAL).as_str(), sim.view().requests), ("sent", vec![]));
        assert_ne!(sim.claim(AttemptKey { attempt: 2, ..key }, "second"), Standing::Granted);
    }
}

#[test]
fn a_late_result_ends_the_wait_for_a_retry_also_when_a_hook_holds_it() {
    let mut sim = Sim::start(&format!("{TEAM}[hooks.judge]\ntools = ['save']\ntool = 'look'"));
    sim.call(GOAL, "save", json!({}));
    let key = sim.key("save");
    sim.fail("save", FailureKind::Uncertain);
    sim.report(key, "slow", output("saved"));
    sim.reply("look", json!({"action": "allow"}));
    assert_eq!(sim.last_result(GOAL), "saved");
}

#[test]
fn a_cancelled_goal_goes_on_only_when_its_unknown_outcome_is_settled() {
    let (mut sim, _) = with_lost_write();
    sim.cancel();
    assert_eq!(sim.view().status, Status::Cancelled);
    assert!(matches!(sim.message("Go on.", json!({})), Err(Refusal::Conflict(_))));
    assert!(matches!(sim.answer("r1", json!({"retry": true})), Err(Refusal::Conflict(_))));
    sim.answer("r1", json!({"value": "It went out."})).unwrap();
    sim.message("Go on.", json!({})).unwrap();
    assert_eq!(sim.last_result(GOAL), "It went out.");
}

#[test]
fn a_task_that_keeps_losing_its_worker_fails() {
    let mut sim = calling("look");
    for _ in 0..5 {
        let key = sim.key("look");
        sim.claim(key, "worker");
        sim.input(Input::Lost(key)).unwrap();
    }
    assert_has(sim.last_result(GOAL), "Tried 5 times");
}

#[test]
fn a_redeploy_that_removes_or_restricts_a_tool_reaches_calls_that_are_already_queued() {
    type Change = fn(&mut Definitions);
    let changes: [(Change, &str); 3] = [
        (|today| drop(today.tools.shift_remove("send")), "has been withdrawn"),
        (|today| today.tools["send"].parameters = json!({"required": ["cc"]}).try_into().unwrap(), "\"cc\" is a"),
        (
            |today| {
                let Behaviour::Model(agent) = &mut today.agents["coordinator"].behaviour else { panic!() };
                agent.tools.clear();
            },
            "has been withdrawn",
        ),
    ];
    for (change, complaint) in changes {
        let mut sim = calling("send");
        sim.redeploy(change);
        assert_eq!(sim.claim(sim.key("send"), "worker"), Standing::Settled);
        assert_has(sim.last_result(GOAL), complaint);
        assert!(sim.prompt(GOAL).tools.iter().any(|tool| tool.name == "send"));
    }
    let mut sim = calling("send");
    sim.redeploy(|today| today.tools["send"].approval = Condition::Fixed(true));
    assert_eq!(sim.claim(sim.key("send"), "worker"), Standing::Settled);
    sim.answer("r1", json!({"approve": true})).unwrap();
    sim.reply("send", "sent");
}

#[test]
fn the_stricter_of_a_tools_effects_holds() {
    let mut sim = Sim::start(TEAM);
    sim.redeploy(|today| today.tools["send"].effect = EffectClass::Read);
    sim.call(GOAL, "send", json!({}));
    assert_eq!(sim.tool_work("send").effect(), EffectClass::Write);

    let mut sim = calling("save");
    sim.fail("save", FailureKind::Uncertain);
    sim.redeploy(|today| today.tools["save"].effect = EffectClass::Write);
    sim.pass(5000);
    assert_eq!(sim.view().requests[0].kind, RequestKind::OutcomeUnknown);
    sim.answer("r1", json!({"retry": true})).unwrap();
    assert_eq!(sim.tool_work("save").effect(), EffectClass::Write);
}

#[test]
fn after_a_restore_no_write_is_made_without_a_person() {
    let mut sim = calling("send");
    sim.input(Input::Restore).unwrap();
    sim.answer("r1", json!({"value": "sent"})).unwrap();
    sim.call(GOAL, "send", json!({}));
    assert_has(sim.view().requests[0].reason.as_ref().unwrap(), "restored from a backup");
    sim.cancel();
    sim.message("Send another.", json!({})).unwrap();
    sim.call(GOAL, "send", json!({}));
    assert_eq!(sim.under_way(), ["send"]);
}

#[test]
fn only_a_repeatable_result_may_reach_the_model_before_it_is_stored() {
    for (tool, deferrable) in [("look", true), ("save", true), ("send", false)] {
        let mut sim = calling(tool);
        assert!(!sim.deferrable);
        sim.reply(tool, "done");
        assert_eq!(sim.deferrable, deferrable);
    }
}
