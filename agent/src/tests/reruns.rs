//! Forks and replays of random goals.

use muster_proto::{EffectClass, NodeKind, api::NewFork, event::Kind};
use proptest::prelude::RngExt;

use super::driver::*;
use super::random::{Chaos, for_seeds};
use crate::replay::Replay;
use crate::{Context, ForkOrder};

fn after(seed: u64, is_calm: bool, mut step: impl FnMut(&mut Chaos)) -> Chaos {
    let mut chaos = Chaos::new(seed);
    (chaos.sim.checks_replay, chaos.is_calm) = (false, is_calm);
    (0..120).for_each(|_| step(&mut chaos));
    chaos
}

#[test]
fn a_fork_from_any_step_changes_the_world_unasked_only_if_the_original_never_did_after_it() {
    for_seeds(40, |seed| {
        let mut chaos = after(seed, false, Chaos::step);
        let (original, sim) = (chaos.sim.replayed(), &mut chaos.sim);
        let at = chaos.rng.random_range(0..original.nodes.len() as u32);
        let changes = NewFork { at, result: seed.is_multiple_of(3).then(|| "{}".into()), ..NewFork::default() };
        let (caller, nonce, trace, limits) = Default::default();
        let order = ForkOrder { id: "g".into(), changes, limits, caller, nonce, trace };
        let context =
            Context { now_ms: sim.now_ms, current: sim.current.clone(), local: None, outages: Default::default() };
        let Ok(fork) = original.fork(&sim.entries, order, context) else { return };
        let (shared, is_acting) = (fork.entries.len() - 1, |effect| effect != EffectClass::Read);
        let acted_later = original.nodes.iter().enumerate().any(|(id, node)| {
            let acted = node.kind == NodeKind::Call
                && node.tries.as_ref().is_some_and(|tries| is_acting(tries.latest.effect()));
            acted && fork.goal.nodes.get(id).is_none_or(|own| own.outcome.is_none())
        });
        (sim.goal, sim.entries, sim.checks_replay) = (fork.goal, fork.entries, true);
        sim.restart();
        chaos.sim.checks_replay = false;
        for _ in 0..40 {
            chaos.sim.pass(100);
            chaos.work();
        }
        for event in chaos.sim.entries[shared..].iter().flat_map(|entry| &entry.events) {
            let Some(Kind::Claimed(claimed)) = &event.kind else { continue };
            let node = chaos.sim.goal.node(claimed.node);
            let acts = node.kind == NodeKind::Call && is_acting(node.tries.as_ref().unwrap().latest.effect());
            assert!(!(acts && acted_later), "{} runs unasked in a fork at {at}", node.name);
        }
    });
}

#[test]
fn nearly_all_calm_goals_replay_whole_under_an_unchanged_project() {
    let whole = (0..60_u64).filter(|&seed| {
        let Chaos { sim, .. } = after(seed, true, |chaos| match chaos.sim.view().requests.first() {
            _ if chaos.work() => {}
            Some(request) => {
                let answers = [json!({"approve": seed % 4 > 0}), json!({"value": 1})];
                answers.into_iter().find_map(|answer| chaos.sim.answer(&request.id, answer).ok());
            }
            None => chaos.sim.pass(500),
        });
        let mut replay = Replay::new("g", (*sim.current).clone(), &sim.entries, &sim.current, false).unwrap();
        assert!(replay.next_turn().is_none());
        replay.difference.is_none()
    });
    // The others turn on the order of jobs, timers and turns near a limit.
    assert!(whole.count() >= 56);
}
