//! Streams with events lost, repeated, moved and altered.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::dialect::{Dialect, Reader};
use crate::turn::Turn;

const ODD: [&str; 7] = ["null", "18446744073709551615", "-1", "7", "\"\"", "[]", "{}"];

/// The data of each event of a real stream, for each API.
static STREAMS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let reply = Reply::text("Two calls").and_call("search", json!({"to": "é"})).and_call("search", json!({}));
    let server = MockModel::start_with(reasoning(), move |_| reply.clone());
    let record = async |api, path| {
        let request = http().post(format!("{}/{path}", server.url())).bearer_auth(KEY).header("x-api-key", KEY);
        let request = request
            .header("anthropic-version", "2023-06-01")
            .json(&body(&endpoint(api, "http://localhost"), &prompt("Go")));
        let stream = request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
        stream.lines().filter_map(|line| line.strip_prefix("data: ")).map(str::to_owned).collect()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let paths = Api::ALL.iter().zip(["chat/completions", "responses", "messages"]);
    paths.map(|(api, path)| runtime.block_on(record(*api, path))).collect()
});

/// What would be replayed to the provider, if the stream is taken.
fn read<D: Dialect>(events: &[String]) -> Option<String> {
    let (mut reader, mut turn) = (D::Reader::default(), Turn::new(1000, &|_| {}));
    events.iter().try_for_each(|data| reader.read(data, &mut turn)).ok()?;
    reader.into_native().ok()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_scrambled_stream_is_refused_or_leaves_valid_json(
        api in 0..3_usize,
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..10_usize), 1..4),
    ) {
        let mut events = STREAMS[api].clone();
        for (one, other, how) in changes {
            let at = one.index(events.len());
            let colons: Vec<usize> = events[at].match_indices("\":").map(|(place, _)| place + 2).collect();
            match ODD.get(how).filter(|_| !colons.is_empty()) {
                // The field's own value stays, under another name.
                Some(odd) => events[at].insert_str(*other.get(&colons), &format!("{odd},\"moved\":")),
                None if how % 2 == 0 => drop(events.remove(at)),
                None => events.insert(at, other.get::<String>(&events).clone()),
            }
        }
        let readers = [read::<crate::openai_chat::Chat>, read::<crate::openai_responses::Responses>, read::<crate::anthropic::Messages>];
        let native = readers[api](&events).filter(|native| !native.is_empty());
        prop_assert!(native.is_none_or(|native| serde_json::from_str::<Value>(&native).is_ok()));
    }
}
