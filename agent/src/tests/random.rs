//! Random trees under random results, faults and people. What must always hold is checked after each step.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use muster_proto::{
    Decision, EffectClass, File, Finish, NodeKind, Pending, Purpose, Role, Tokens, Verdict, event::Kind,
};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::driver::*;
use crate::state::total_tokens;
use crate::tools::Tool;
use crate::{AttemptKey, Definitions, Edit, Finding, Goal, Input, Output, Work};

const PROJECT: &str = r#"
[agents.coordinator]
tools = ["look", "browse", "save", "send", "pay", "export", "render", "nap", "disk.*"]
agents = ["helper", "frugal", "flow"]
question_timeout = "10m"

[agents.helper]
tools = ["look", "browse", "save", "send", "pay", "export", "render", "nap", "disk.*"]
agents = ["helper", "frugal", "flow"]
done_when = { tool = "look" }

[agents.frugal]
tools = ["look", "send", "pay"]
agents = ["helper", "frugal"]
limits = { turns = 5, tokens = 9000, cost_usd = 0.03, time = "20s" }

[agents.flow]
steps = [
    { id = "a", tool = "save", for_each = "[1, 2]" },
    { id = "b", agent = "frugal", task = "{{ input }}" },
    { id = "c", tool = "send", after = ["a", "b"] },
]

[tools.export]
command = ["export"]
approval = false
job = { poll = "look", args = {}, every = "1s", done = "result.done", timeout = "20s" }

[tools.render]
command = ["render"]
approval = false
job = { callback = true, timeout = "20s" }

[tools.nap]
sleep = {}

[mcp.disk]
command = ["server"]
tools.read = { effect = "read" }

[guards.wary]
when = "untrusted && effect != 'read'"
ask = "Outside text."

[guards.judge]
tools = ["pay"]
tool = "look"

[hooks.judge]
tools = ["send", "browse", "export", "render"]
tool = "look"

[webhook]
url = "http://localhost/hook"
secret_env = "HOOK_SECRET"
"#;

static DEFINITIONS: LazyLock<Arc<Definitions>> = LazyLock::new(|| definitions(PROJECT));

pub(super) struct Chaos {
    pub(super) sim: Sim,
    pub(super) rng: TestRng,
    /// No attempt fails, waits or changes files.
    pub(super) is_calm: bool,
    /// Attempts that were once granted, whose holders may still report.
    granted: Vec<AttemptKey>,
    checked_entries: usize,
    permitted_writes: BTreeSet<u32>,
    endings: u32,
    cancelled: bool,
}

impl Chaos {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let limits =
            [json!({}), json!({"turns": 6}), json!({"tokens": 9000}), json!({"cost_usd": 0.03}), json!({"time": "9s"})];
        let sim = Sim::with(DEFINITIONS.clone(), GOAL, limits[rng.random_range(0..limits.len())].clone());
        let (granted, permitted_writes) = Default::default();
        Self { sim, rng, is_calm: false, granted, checked_entries: 0, permitted_writes, endings: 0, cancelled: false }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.rng.random_range(0..choices.len().max(1))).cloned()
    }

    fn any<T: Clone>(&mut self, choices: &[T]) -> T {
        self.pick(choices).unwrap()
    }

    fn call(&mut self) -> (&'static str, Value) {
        match self.rng.random_range(0..20) {
            0..6 => {
                let task = |n: usize| {
                    let after: Vec<_> = (0..n).filter(|_| self.rng.random_bool(0.3)).map(|n| n.to_string()).collect();
                    let agent = self.any(&["helper", "frugal", "flow"]);
                    json!({"id": n.to_string(), "agent": agent, "task": "Work.", "after": after})
                };
                ("delegate", json!({"tasks": (0..3).map(task).collect::<Value>()}))
            }
            6 => ("ask_user", json!({"question": "Which?"})),
            7 => self.any(&[("give_up", json!({"reason": "No."})), ("nothing", json!({})), ("pay", json!("{"))]),
            8..11 => (self.any(&["export", "render", "nap", "disk__read", "disk__write"]), json!({"seconds": 2})),
            _ => (self.any(&["look", "browse", "save", "send", "send", "pay"]), json!({"usd": 1})),
        }
    }

    /// A model keeps within what was reserved for it.
    fn decision(&mut self, key: AttemptKey) -> Decision {
        let calls: Vec<_> = (0..self.any(&[0, 0, 1, 1, 2, 3])).map(|_| self.call()).collect();
        let reserved = self.sim.goal.node(key.node).tries.as_ref().unwrap().latest.reserved.unwrap_or_default();
        let input = self.rng.random_range(0..=reserved.input_tokens);
        let tokens = Tokens { input, output: self.rng.random_range(0..=reserved.output_tokens), ..Tokens::default() };
        let finish =
            if self.rng.random_bool(0.95) { Finish::Complete } else { self.any(&[Finish::CutOff, Finish::Refused]) };
        let text = self.any(&["Done.", "Done.", "Finished.", ""]);
        Decision {
            tokens: self.rng.random_bool(0.9).then_some(tokens),
            finish: finish.into(),
            ..decision(text, &calls)
        }
    }

    fn finding(&mut self, key: AttemptKey) -> Finding {
        use FailureKind::*;
        if !self.is_calm && self.rng.random_bool(0.15) {
            return fault(self.any(&[Permanent, Unavailable, Unreachable, Uncertain, Uncertain, Overflow]));
        }
        if self.sim.goal.node(key.node).kind == NodeKind::Turn {
            return Finding::Decision(self.decision(key));
        }
        if self.sim.goal.source_asked(key.node).is_some() {
            return output(&json!({"tools": [{"name": "read"}, {"name": "write"}]}).to_string());
        }
        let other = self.any(&["deny", "ask", "stop", "rewrite", "context", "nonsense"]);
        let action = self.any(&["allow", "allow", "allow", other]);
        let text = json!({"action": action, "text": "Because.", "done": self.rng.random_bool(0.8)}).to_string();
        if self.is_calm {
            return output(&text);
        }
        let question = self.any(&["", "Sure?"]).to_owned();
        let pending = self.rng.random_bool(0.15).then(|| Pending { state: "s".into(), question, ..Pending::default() });
        let edits = Vec::from_iter(self.rng.random_bool(0.2).then(|| self.edit()));
        Finding::Output(Output { text, pending, edits, is_error: self.rng.random_bool(0.05), files: Vec::new() })
    }

    fn edit(&mut self) -> Edit {
        let [path, base_hash, hash] =
            [&["a", "a/b", "c"], &["", "1", "2"], &["", "1", "2"]].map(|of| self.any(of).to_owned());
        let file = (!hash.is_empty()).then(|| File { name: path.clone(), hash, ..File::default() });
        Edit { path, base_hash, file }
    }

    /// Takes one attempt a step further. False if there is none.
    pub(super) fn work(&mut self) -> bool {
        let attempts: Vec<_> = self.sim.goal.attempts().map(|a| (a.key, a.worker.map(str::to_owned))).collect();
        let Some((key, worker)) = self.pick(&attempts) else { return false };
        if worker.is_none() && self.rng.random_bool(0.9) {
            self.sim.claim(key, "worker");
            self.granted.push(key);
        } else {
            let finding = self.finding(key);
            self.sim.report(key, worker.as_deref().unwrap_or("worker"), finding);
        }
        true
    }

    /// A person's input may be refused, which must change nothing.
    pub(super) fn step(&mut self) {
        let view = self.sim.view();
        let old = self.pick(&self.granted.clone());
        match (self.rng.random_range(0..100), old) {
            (0, _) => self.sim.cancel(),
            (1..4, _) => self.sim.restart(),
            (4..10, _) => {
                let ms = self.any(&[300, 300, 1000, 1000, 5000, 30_000, HOUR_MS]);
                // A result may overtake the timer.
                if self.rng.random_bool(0.7) { self.sim.pass(ms) } else { self.sim.now_ms += ms }
            }
            (10..14, _) => {
                let running: Vec<_> = self.sim.goal.attempts().map(|attempt| attempt.key).collect();
                self.pick(&running).into_iter().for_each(|key| self.sim.input(Input::Lost(key)).unwrap());
            }
            (14..19, Some(key)) => {
                let (finding, worker) = (self.finding(key), self.any(&["worker", "worker", "stranger"]));
                self.sim.report(key, worker, finding);
            }
            (19..21, Some(key)) => drop(self.sim.claim(key, "stranger")),
            (38..42, Some(key)) => {
                drop(self.sim.input(Input::Callback { node: key.node, text: "Done.".into(), is_error: false }));
            }
            (21..36, _) if !view.requests.is_empty() => {
                let edit = json!({"approve": true, "arguments": {"usd": 2}});
                let answers = [
                    json!({"approve": true}),
                    json!({"approve": false}),
                    json!({"value": 1}),
                    json!({"retry": true}),
                    edit,
                ];
                let (request, answer) = (self.any(&view.requests).id, self.any(&answers));
                drop(self.sim.answer(&request, answer));
            }
            (roll, _) if roll == 36 || (roll > 70 && view.status.has_ended()) => {
                let limits = view.limits;
                let raised = json!({
                    "turns": limits.turns.unwrap() + 5, "tokens": limits.tokens.unwrap() + 9000,
                    "cost_usd": limits.cost_usd.unwrap() + 0.03, "time": limits.time.unwrap() + " 9s",
                });
                let (input, limits) = (self.any(&["", "More."]), self.any(&[json!({}), raised.clone(), raised]));
                drop(self.sim.message(input, limits));
            }
            _ => drop(self.work()),
        }
    }

    fn check(&mut self) {
        self.check_events();
        let goal = &self.sim.goal;
        assert_eq!(self.endings, goal.run() - u32::from(!goal.has_ended()), "each run ends once");
        for meter in goal.nodes.iter().filter_map(|node| node.agent.as_ref()).map(|agent| &agent.meter) {
            let within = |used, limit: Option<u64>| assert!(limit.is_none_or(|limit| used <= limit), "{meter:?}");
            within(meter.turns, meter.limits.turns);
            within(total_tokens(&meter.spent) + meter.reserved_tokens, meter.limits.tokens);
            within(meter.spent.cost_nano_usd + meter.reserved_nano_usd, meter.limits.cost_nano_usd);
        }
        for attempt in goal.attempts() {
            assert!(attempt.kind == NodeKind::Notice || !goal.has_ended(), "{attempt:?} outlives its run");
            let Work::Turn(prompt) = goal.work(attempt.key).unwrap() else { continue };
            let mut awaited = Vec::new();
            for message in &prompt.messages {
                assert_eq!(awaited.pop(), (message.role() == Role::Tool).then_some(&message.tool_call_id));
                awaited.extend(message.tool_calls.iter().rev().map(|call| &call.id));
            }
            assert_ne!(prompt.messages.last().unwrap().role(), Role::Assistant);
            assert!(awaited.is_empty(), "calls without results in {prompt:?}");
        }
        let is_folder_too =
            |file: &File| goal.workspace().any(|other| other.name.starts_with(&format!("{}/", file.name)));
        assert!(!goal.workspace().any(is_folder_too), "{:?}", goal.workspace().collect::<Vec<_>>());
        if goal.status() == Status::Running {
            assert!(goal.has_attempts() || goal.next_timer().is_some(), "nothing will move {:?}", unfinished(goal));
        }
    }

    fn check_events(&mut self) {
        let goal = &self.sim.goal;
        for event in self.sim.entries[self.checked_entries..].iter().flat_map(|entry| &entry.events) {
            let is_work = |node| goal.node(node).kind != NodeKind::Notice;
            match event.kind.as_ref().unwrap() {
                Kind::Scheduled(scheduled) => assert!(!self.cancelled || !is_work(scheduled.node), "{event:?}"),
                Kind::Claimed(claimed) if is_work(claimed.node) => {
                    let node = goal.node(claimed.node);
                    assert!(
                        !self.cancelled && (node.name != "pay" || node.approved || node.purpose == Purpose::Job),
                        "{event:?}"
                    );
                    let is_write = |tool: &Tool| tool.effect == EffectClass::Write && node.label != "check";
                    if goal.definitions().tools.get(&node.name).is_some_and(is_write) {
                        assert!(self.permitted_writes.insert(claimed.node), "a second permit: {event:?}");
                    }
                }
                Kind::Answered(answered) if answered.verdict() == Verdict::Retry => {
                    self.permitted_writes.remove(&answered.node);
                }
                Kind::Halted(halted) => self.cancelled |= halted.node == 0,
                Kind::Messaged(_) => self.cancelled = false,
                Kind::Ended(_) => self.endings += 1,
                _ => {}
            }
        }
        self.checked_entries = self.sim.entries.len();
    }

    /// With nobody answering, it must end or wait for a person.
    fn come_to_rest(&mut self) {
        self.sim.checks_replay = false;
        self.sim.message("", json!({"turns": self.sim.view().usage.turns + 20})).ok();
        for _ in 0..5000 {
            if self.sim.goal.status() != Status::Running {
                return assert!(self.sim.goal.has_ended() || !self.sim.view().requests.is_empty());
            }
            if !self.work() {
                self.sim.pass(self.sim.goal.next_timer().unwrap().saturating_sub(self.sim.now_ms));
            }
            self.check();
        }
        panic!("it does not come to rest: {:?}", unfinished(&self.sim.goal));
    }
}

fn unfinished(goal: &Goal) -> Vec<(u32, String, TaskState)> {
    goal.tasks().into_iter().filter(|task| task.result.is_none()).map(|task| (task.id, task.name, task.state)).collect()
}

/// `SEEDS` asks for a longer search.
pub(super) fn for_seeds(usual: u64, test: impl Fn(u64) + std::panic::RefUnwindSafe) {
    let seeds = 0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap());
    let failed: Vec<_> = seeds.filter(|&seed| std::panic::catch_unwind(|| test(seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn the_promises_hold_whatever_happens() {
    for_seeds(60, |seed| {
        let mut chaos = Chaos::new(seed);
        // Replaying after each step takes far longer than the steps themselves.
        let replays_each_step = seed % 20 == 0;
        for step in 1..=200 {
            chaos.sim.checks_replay = replays_each_step || step % 25 == 0;
            chaos.step();
            chaos.check();
        }
        chaos.come_to_rest();
    });
}
