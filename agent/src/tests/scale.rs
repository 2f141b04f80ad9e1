//! Goals at the stated limits of size. A step whose cost grows with the goal would make these take minutes.

use muster_proto::limits::MAX_FAN_OUT;
use muster_proto::{NodeKind, Role};

use super::driver::*;
use crate::{AttemptKey, Effect, Finding};

fn large(toml: &str, input: &str) -> Sim {
    let limits = json!({"turns": 1_000_000, "tokens": 1u64 << 40, "cost_usd": 1e6});
    Sim { checks_replay: false, ..Sim::with(definitions(toml), input, limits) }
}

/// Serves all that is offered to workers, and says how much that was.
fn serve(sim: &mut Sim, finding: impl Fn(AttemptKey) -> Finding) -> usize {
    let mut served = 0;
    while let Some(effect) = sim.effects.pop() {
        if let Some(attempt) = if let Effect::Enqueue(key) = effect { sim.goal.attempt(key) } else { None } {
            let (key, is_turn) = (attempt.key, attempt.kind == NodeKind::Turn);
            sim.complete(key, if is_turn { Finding::Decision(decision("Done.", &[])) } else { finding(key) });
            assert!(sim.goal.summary(sim.now_ms).requests.len() <= 20);
            served += 1;
        }
    }
    served
}

#[test]
fn the_widest_plan_and_the_longest_chain() {
    for chained in [false, true] {
        let task = |n: usize| {
            let after: Vec<_> = n.checked_sub(1).filter(|_| chained).map(|n| n.to_string()).into_iter().collect();
            json!({"id": n.to_string(), "agent": "helper", "task": "Work.", "after": after})
        };
        let mut sim = large(TEAM, GOAL);
        sim.call(GOAL, "delegate", json!({"tasks": (0..MAX_FAN_OUT).map(task).collect::<Value>()}));
        assert_eq!(serve(&mut sim, |_| output("")), MAX_FAN_OUT);
        assert_eq!(sim.replayed().tasks().iter().filter(|task| task.state != TaskState::Done).count(), 2);
    }
}

#[test]
fn the_most_calls_in_a_turn_in_doubt_and_then_each_with_a_file() {
    let vast = "[models.vast]\nmodel = 'm'\ncontext_tokens = 100_000_000\nprice = { input = 1, output = 1 }";
    let mut sim = large(&format!("{vast}\n[agents.coordinator]\nmodel = 'vast'\ntools = ['save']"), GOAL);
    sim.redeploy(|today| today.tools["save"].retries = 0);
    let calls: Vec<_> = (0..MAX_FAN_OUT).map(|n| ("save", json!({"n": n}))).collect();
    sim.calls(GOAL, &calls);
    serve(&mut sim, |_| fault(FailureKind::Uncertain));
    sim.calls(GOAL, &calls);
    serve(&mut sim, |key| file_output("out.csv", &key.node.to_string()));
    assert_eq!((sim.texts(GOAL, Role::Tool).len(), sim.goal.files().count()), (2 * MAX_FAN_OUT, MAX_FAN_OUT));
}

/// Answers the turns that summarise, and says how many bytes they were shown.
fn summarise(sim: &mut Sim) -> usize {
    let mut shown = 0;
    while sim.prompt(GOAL).tools.is_empty() {
        shown += sim.last_told(GOAL).len();
        sim.say(GOAL, "So far, so good.");
    }
    shown
}

#[test]
fn the_most_calls_in_a_turn_are_summarised_once_each() {
    let mut sim = large(TEAM, GOAL);
    sim.calls(GOAL, &(0..MAX_FAN_OUT).map(|n| ("save", json!({"n": n}))).collect::<Vec<_>>());
    serve(&mut sim, |_| output(&"x".repeat(100)));
    assert!((100 * MAX_FAN_OUT..150 * MAX_FAN_OUT).contains(&summarise(&mut sim)));
    assert_has(sim.last_told(GOAL), "- (and earlier ones)");
}

#[test]
fn thousands_of_turns_send_and_store_in_proportion_to_what_was_said() {
    const TURNS: usize = 2000;
    let mut sim = large(TEAM, GOAL);
    let mut summarised = 0;
    for turn in 0..TURNS {
        let uncounted = muster_proto::Decision { tokens: None, ..decision("", &[("save", json!({"turn": turn}))]) };
        sim.complete(sim.key(GOAL), Finding::Decision(uncounted));
        serve(&mut sim, |_| output(&"x".repeat(2000)));
        summarised += summarise(&mut sim);
        assert!(sim.prompt(GOAL).messages.len() < 400);
    }
    assert!((1800 * TURNS..2400 * TURNS).contains(&summarised), "{summarised}");
    assert!(sim.replayed().bytes < 4500 * TURNS);
}

#[test]
fn the_most_items_each_with_an_approval() {
    let steps =
        "[agents.coordinator]\nsteps = [{ id = 'a', tool = 'pay', for_each = 'input', args = { usd = '{{ item }}' } }]";
    let mut sim = large(steps, &(0..MAX_FAN_OUT).collect::<Value>().to_string());
    for request in 1..=MAX_FAN_OUT {
        sim.answer(&format!("r{request}"), json!({"approve": true})).unwrap();
        assert_eq!(serve(&mut sim, |_| output("paid")), 1);
    }
    assert_eq!(sim.view().status, Status::Completed);
}

#[test]
fn thousands_of_turns_and_runs_under_guards_that_read_the_history() {
    let guards = "[guards.failing]\nwhen = 'size(observations) > 0 && !observations[size(observations) - 1].ok'\n\
        deny = 'No.'\n[guards.judge]\ntools = ['save']\ntool = 'look'";
    let mut sim = large(&format!("{TEAM}{guards}"), GOAL);
    for turn in 0..MAX_FAN_OUT / 10 {
        sim.call(GOAL, "save", json!({"turn": turn}));
        assert_eq!(serve(&mut sim, |_| output(r#"{"action": "allow"}"#)), 2);
        sim.say(GOAL, "Saved.");
        sim.message("Again.", json!({})).unwrap();
    }
    assert_eq!(sim.replayed().run() as usize, MAX_FAN_OUT / 10 + 1);
}
