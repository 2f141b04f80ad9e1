//! What follows when a model fails, and what a turn asks of the cluster's quotas.

use std::sync::Arc;

use muster_proto::Failure;

use super::driver::*;
use crate::{Effect, Finding, Input, Outage};

const TWO_MODELS: &str = "
[models.spare]
model = 'spare'
price = { input = 100, output = 1000 }

[agents.coordinator]
model = ['default', 'spare']
tools = ['look']
";

fn pass_to_next_attempt(sim: &mut Sim) {
    while sim.under_way().is_empty() && !sim.goal.has_ended() {
        sim.pass(sim.goal.next_timer().unwrap() - sim.now_ms);
    }
}

fn turn_note(sim: &Sim) -> String {
    sim.goal.tasks().pop().unwrap().note.unwrap_or_default()
}

#[test]
fn any_failure_falls_back_at_once_and_the_next_turn_goes_home() {
    use FailureKind::*;
    for kind in [Permanent, Unavailable, Unreachable, Unpaid, Uncertain] {
        let mut sim = Sim::start(TWO_MODELS);
        sim.fail(GOAL, kind);
        assert_eq!(sim.prompt(GOAL).model, "spare", "{kind:?}");
        let before = sim.view().usage.cost_usd.unwrap();
        sim.call(GOAL, "look", json!({}));
        assert!((sim.view().usage.cost_usd.unwrap() - before - 0.02).abs() < 1e-9, "at the fallback's price");
        sim.reply("look", "Seen");
        assert_eq!((sim.prompt(GOAL).model.as_str(), sim.view().usage.turns), ("default", 2));
    }
}

#[test]
fn a_turn_fails_only_when_every_model_has_failed_for_good() {
    let mut sim = Sim::start(TWO_MODELS);
    sim.fail(GOAL, FailureKind::Unavailable);
    sim.fail(GOAL, FailureKind::Permanent);
    pass_to_next_attempt(&mut sim);
    assert_eq!(sim.prompt(GOAL).model, "default");
    sim.complete(sim.key(GOAL), Finding::Failure(Failure::permanent("Their words.")));
    assert_eq!(sim.ending(), (Some(StopReason::Error), "Their words. (Tried 3 times.)".to_owned()));
}

#[test]
fn a_wait_hint_holds_across_a_restart() {
    let mut sim = Sim::start(TEAM);
    let hinted = Failure { retry_after_ms: Some(90_000), ..Failure::new(FailureKind::Unavailable, "Later.") };
    sim.complete(sim.key(GOAL), Finding::Failure(hinted));
    assert_has(turn_note(&sim), "Later. The next attempt is at");
    sim.restart();
    sim.pass(89_999);
    assert!(sim.under_way().is_empty());
    sim.pass(251);
    assert_eq!(sim.under_way(), [GOAL]);
}

#[test]
fn a_lone_goal_outlasts_an_hour_of_any_passing_fault() {
    use FailureKind::*;
    for (kind, most) in [(Unavailable, 100), (Unreachable, 100), (Unpaid, 100), (Uncertain, 20)] {
        let mut sim = Sim { checks_replay: false, ..Sim::start(TEAM) };
        let (back_ms, mut attempts) = (sim.now_ms + HOUR_MS, 0);
        while sim.now_ms < back_ms {
            sim.fail(GOAL, kind);
            pass_to_next_attempt(&mut sim);
            attempts += 1;
        }
        sim.say(GOAL, "Done.");
        assert!(sim.view().status == Status::Completed && attempts <= most, "{kind:?}: {attempts}");
        assert_eq!(sim.view().usage.input_tokens > 100, kind == Uncertain, "only a doubtful attempt is charged");
    }
}

#[test]
fn attempts_that_may_be_billed_are_not_endless() {
    let mut sim = Sim::start(TEAM);
    while !sim.goal.has_ended() {
        sim.fail(GOAL, FailureKind::Uncertain);
        pass_to_next_attempt(&mut sim);
    }
    assert_eq!(sim.ending(), (Some(StopReason::Error), "It broke. (Tried 21 times.)".to_owned()));
}

#[test]
fn a_model_that_is_down_is_passed_over_or_waited_for_and_one_turn_probes_it() {
    let down = |sim: &mut Sim| {
        let outage = Outage { until_ms: sim.now_ms + 30_000, reason: "Overloaded.".into() };
        sim.outages = Arc::new([("default".to_owned(), outage)].into());
    };
    let mut sim = Sim::start(TWO_MODELS);
    down(&mut sim);
    sim.call(GOAL, "look", json!({}));
    sim.reply("look", "Seen");
    assert_eq!(sim.prompt(GOAL).model, "spare");

    let mut sim = Sim::start(TEAM);
    down(&mut sim);
    sim.call(GOAL, "delegate", plan(&[("a", &[]), ("b", &[]), ("c", &[])]));
    assert_eq!(turn_note(&sim), "It waits for the model `default` to be back. Overloaded.");
    let stored = sim.entries.len();
    sim.pass(29_000);
    assert_eq!((sim.entries.len(), sim.view().status), (stored, Status::Running));
    sim.pass(2000);
    assert_eq!(sim.under_way().len(), 1);
    sim.outages = Arc::default();
    sim.pass(2250);
    assert_eq!(sim.under_way().len(), 3);
}

#[test]
fn a_turn_is_scheduled_only_with_its_quotas_and_a_new_owner_asks_again() {
    let project = "[models.slow]\nmodel = 'm'\nmax_output_tokens = 100\nprice = { input = 1, output = 1 }\n\
        rate = { tokens_per_minute = 5000, concurrent = 2 }\n\
        [agents.coordinator]\nmodel = 'slow'\ncaps.daily_cost_usd = 1";
    let mut sim = Sim::start(project);
    assert_has(turn_note(&sim), "`agents.coordinator.caps.daily_cost_usd` and `models.slow.rate.tokens_per_minute`");
    sim.restart();
    assert!(sim.under_way().is_empty() && sim.effects.len() == 2 && sim.effects[0] == sim.effects[1]);
    let admit = |sim: &mut Sim| {
        let Some(Effect::Admit { node, quotas }) = sim.effects.pop() else { panic!("nothing is asked for") };
        sim.input(Input::Admitted { node, quotas }).unwrap();
    };
    sim.message("A message makes the prompt larger than what was asked for.", json!({})).unwrap();
    admit(&mut sim);
    assert!(sim.under_way().is_empty());
    admit(&mut sim);
    assert_eq!(sim.under_way(), [GOAL]);
}

#[test]
fn a_turn_that_no_day_could_pay_for_stops_the_goal() {
    let sim = Sim::start("[agents.coordinator]\ncaps.daily_cost_usd = 0.0001");
    assert_eq!(sim.ending().0, Some(StopReason::CostLimit));
    assert_has(sim.ending().1, "`caps.daily_cost_usd` of `coordinator`");
}
