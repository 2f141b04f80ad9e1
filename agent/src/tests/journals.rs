//! An import can bring any journal. It may be refused, but it must not break the core.

use muster_proto::Entry;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::driver::*;
use super::random::{Chaos, for_seeds};
use crate::{Goal, Input};

fn change_a_field(value: &mut Value, rng: &mut TestRng) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let name = fields.keys().nth(rng.random_range(0..fields.len())).unwrap().clone();
            match rng.random_range(0..8) {
                0 => drop(fields.remove(&name)),
                1 => {
                    let additions = json!([
                        ["after", [1, 99]],
                        ["planned", true],
                        ["parent", 2],
                        ["node", 1],
                        ["purpose", "guard"],
                        ["kind", "each"],
                        ["kind", "agent"],
                        ["kind", "call"],
                        ["kind", "turn"],
                        ["kind", "notice"],
                    ]);
                    let addition = &additions[rng.random_range(0..10)];
                    fields.insert(addition[0].as_str().unwrap().to_owned(), addition[1].clone());
                }
                _ => change_a_field(&mut fields[&name], rng),
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let position = rng.random_range(0..items.len());
            change_a_field(&mut items[position], rng);
        }
        Value::Number(number) => {
            let near = number.as_u64().unwrap().saturating_sub(2).saturating_add(rng.random_range(0..5));
            *value = [0, near, near, u32::MAX.into(), u64::MAX][rng.random_range(0..5)].into();
        }
        Value::String(_) => *value = ["", "flow", "helper", "delegate", "é", "{}"][rng.random_range(0..6)].into(),
        _ => *value = Value::Bool(rng.random()),
    }
}

fn damage(entries: &mut Vec<Entry>, rng: &mut TestRng) {
    let (at, other) = (rng.random_range(0..entries.len()), rng.random_range(0..entries.len()));
    match rng.random_range(0..8) {
        0 => entries.swap(at, other),
        1 => entries.insert(at, entries[other].clone()),
        2 => {
            let (kept, stranger) =
                (rng.random_range(0..=entries[at].events.len()), entries[other].events.last().cloned());
            entries[at].events.truncate(kept);
            entries[at].events.extend(stranger.filter(|_| rng.random()));
        }
        _ => {
            let mut entry = serde_json::to_value(&entries[at]).unwrap();
            change_a_field(&mut entry, rng);
            entries[at] = serde_json::from_value(entry).unwrap_or_else(|_| entries[other].clone());
        }
    }
    // Later events would mostly give the damage away.
    entries.truncate(at + rng.random_range(1..10));
}

#[test]
fn a_damaged_journal_is_refused_or_gives_a_goal_that_can_be_shown_and_driven() {
    for_seeds(20, |seed| {
        let mut source = Chaos::new(seed);
        source.sim.checks_replay = false;
        (0..80).for_each(|_| source.step());
        let (mut refused, mut taken) = (0, 0);
        for _ in 0..60 {
            let mut entries = source.sim.entries.clone();
            (0..source.rng.random_range(1..3)).for_each(|_| damage(&mut entries, &mut source.rng));
            let Ok(goal) = Goal::replay("g".into(), source.sim.current.clone(), &entries) else {
                refused += 1;
                continue;
            };
            taken += 1;
            let mut chaos = Chaos::new(seed);
            chaos.sim = Sim { goal, entries, checks_replay: false, ..chaos.sim };
            chaos.sim.input(Input::Restore).unwrap();
            for _ in 0..10 {
                let goal = &chaos.sim.goal;
                goal.tasks().iter().for_each(|task| _ = goal.result(task.id));
                goal.attempts().for_each(|attempt| _ = goal.work(attempt.key));
                chaos.sim.pass(0);
                chaos.work();
            }
            chaos.sim.checks_replay = true;
            chaos.sim.cancel();
        }
        assert!(refused > 0 && taken > 0);
    });
}
