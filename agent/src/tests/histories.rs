//! Random conversations in a small window. Every turn goes through a real adapter to the mock model, which refuses a
//! call without its result, a result without its call, and reasoning that is changed or out of its place.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_mock_model::{MockModel, Options, Reply};
use muster_models::{Api, Endpoint};
use muster_proto::{Purpose, event::Kind};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::driver::*;
use super::random::for_seeds;
use crate::{AttemptKey, Finding, Input, Work};

const WINDOW: u64 = 4000;
const MAX_OUTPUT: u64 = 1000;

/// One mock behind all three APIs. A model's name is its API's.
struct Providers {
    mock: MockModel,
    reply: Arc<Mutex<Reply>>,
    models: BTreeMap<&'static str, Box<dyn muster_models::Model>>,
    runtime: tokio::runtime::Runtime,
}

impl Providers {
    fn start() -> Self {
        let reply = Arc::<Mutex<Reply>>::default();
        let (options, next) =
            (Options { reasoning: true, context_tokens: Some(WINDOW), ..Options::default() }, reply.clone());
        let mock = MockModel::start_with(options, move |_| next.lock().unwrap().clone());
        #[allow(deprecated, reason = "ring is the provider that Muster links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let connect = |&api: &Api| {
            let endpoint = Endpoint {
                api,
                base_url: mock.url(),
                model: "mock".into(),
                api_key: None,
                api_key_env: None,
                headers: Vec::new(),
                timeout: Duration::from_secs(60),
                options: Default::default(),
            };
            (api.name(), muster_models::connect(endpoint, http.clone()))
        };
        let models = Api::ALL.iter().map(connect).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { mock, reply, models, runtime }
    }

    fn take_turn(&self, prompt: &muster_proto::Prompt, reply: Reply) -> Finding {
        *self.reply.lock().unwrap() = reply;
        let turn = self.runtime.block_on(self.models[&*prompt.model].take_turn(prompt, &|_| {}));
        let refusals = self.mock.refusals();
        let is_overflow = |why: &str| why.contains("too long") || why.contains("context length");
        assert!(refusals.last().is_none_or(|(_, why)| is_overflow(why)), "{:?} for {prompt:#?}", refusals.last());
        turn.map_or_else(Finding::Failure, Finding::Decision)
    }
}

fn project(rng: &mut TestRng) -> String {
    let context_tokens = if rng.random_bool(0.5) { WINDOW + MAX_OUTPUT } else { 200_000 };
    let model = |api: &Api| {
        format!(
            "[models.{api}]\nmodel = 'mock'\nprice = {{ input = 0, output = 0 }}\n\
             context_tokens = {context_tokens}\nmax_output_tokens = {MAX_OUTPUT}\n"
        )
    };
    let mut agent = |name: &str| {
        let mut models: Vec<_> = Api::ALL.iter().map(|api| api.name()).collect();
        models.rotate_left(rng.random_range(0..3));
        let context = if rng.random_bool(0.3) { "['look']" } else { "[]" };
        format!(
            "[agents.{name}]\nmodel = {models:?}\ntools = ['look', 'browse', 'send']\nagents = ['helper']\n\
             context = {context}\ncompaction = {{ summary = {}, keep_turns = {} }}\n\
             examples = [{{ user = 'Hi', calls = [{{ tool = 'look', result = 'Seen' }}], answer = 'Hello' }}]\n",
            rng.random_bool(0.6),
            rng.random_range(1..6),
        )
    };
    Api::ALL.iter().map(model).chain(["coordinator", "helper"].map(&mut agent)).collect()
}

fn words(rng: &mut TestRng, sizes: &[usize]) -> String {
    let word = format!("{:07}é ", rng.random_range(0..10_000_000));
    // Few long words, since each is an event of the stream.
    word.replace(' ', "-").repeat(sizes[rng.random_range(0..sizes.len())] / word.len())
}

fn reply(rng: &mut TestRng, is_summary: bool) -> Reply {
    let said = Reply::text(words(rng, &[0, 0, 20, 20, 600, 2500]));
    let call = |reply: Reply, rng: &mut TestRng| match rng.random_range(0..12) {
        0 => reply.and_call("delegate", plan(&[("a", &[]), ("b", &["a"])])),
        1 => reply.and_call("note", json!({"key": "k", "text": words(rng, &[0, 100])})),
        2 => reply.and_call("no such tool", "{"),
        pick => reply.and_call(["look", "browse", "send"][pick % 3], json!({"n": rng.random_range(0..1000)})),
    };
    match rng.random_range(0..100) {
        0..10 => Reply::error([401, 402, 429, 503][rng.random_range(0..4)], "Not now."),
        10 => call(said, rng).cut(),
        11 => call(Reply::text(words(rng, &[3990, 5000])), rng),
        12 => Reply::refusal("No."),
        13..25 => said,
        _ if is_summary && rng.random_bool(0.9) => said,
        _ => (0..rng.random_range(1..4)).fold(said, |reply, _| call(reply, rng)),
    }
}

fn work(sim: &mut Sim, key: AttemptKey, rng: &mut TestRng, providers: &Providers) {
    let finding = match sim.goal.work(key).unwrap() {
        Work::Turn(prompt) => {
            providers.take_turn(&prompt, reply(rng, sim.goal.node(key.node).purpose == Purpose::Summary))
        }
        _ if rng.random_bool(0.1) => fault(FailureKind::Permanent),
        _ => output(&words(rng, &[0, 30, 30, 1000, 1000, 4000, 30_000])),
    };
    sim.complete(key, finding);
}

fn step(sim: &mut Sim, rng: &mut TestRng, providers: &Providers) {
    let keys: Vec<_> = sim.goal.attempts().map(|attempt| attempt.key).collect();
    match (rng.random_range(0..100), keys.get(rng.random_range(0..keys.len().max(1)))) {
        (0..3, _) => sim.cancel(),
        (3..5, _) => sim.restart(),
        (5..7, Some(&key)) => sim.input(Input::Lost(key)).unwrap(),
        (12.., Some(&key)) => work(sim, key, rng, providers),
        (12.., None) if !sim.goal.has_ended() => sim.pass(5000),
        _ => drop(sim.message(&words(rng, &[20, 20, 3000, 20_000]), json!({}))),
    }
}

#[test]
fn no_request_parts_a_call_from_its_result() {
    let seen = Mutex::new(BTreeMap::<_, u32>::new());
    for_seeds(24, |seed| {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let providers = Providers::start();
        let sim = Sim::with(definitions(&project(&mut rng)), GOAL, json!({"turns": 10_000}));
        let mut sim = Sim { checks_replay: false, ..sim };
        (0..120).for_each(|_| step(&mut sim, &mut rng, &providers));
        for event in sim.entries.iter().flat_map(|entry| &entry.events) {
            let what = match event.kind.as_ref().unwrap() {
                Kind::Compacted(cut) if cut.digest.contains("\nSummary") => "summaries",
                Kind::Compacted(cut) if cut.node != 0 => "cuts of sub-agents",
                Kind::Compacted(_) => "cuts",
                Kind::Narrowed(_) => "overflows",
                Kind::Halted(_) => "halts",
                Kind::Scheduled(turn) if !turn.model.is_empty() && turn.model != sim.goal.node(turn.node).name => {
                    "fallbacks"
                }
                _ => continue,
            };
            *seen.lock().unwrap().entry(what).or_default() += 1;
        }
    });
    let seen = seen.into_inner().unwrap();
    assert!(seen.len() == 6 && seen.values().all(|&times| times >= 5), "the hard cases are too rare: {seen:?}");
}
