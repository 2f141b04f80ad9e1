//! Calls that wait without a worker, declared results, and tools that only a worker knows.

use muster_proto::{EffectClass, Pending, Role};

use super::driver::*;
use crate::{Finding, Input, Output, Refusal};

const PROJECT: &str = r#"
[agents.coordinator]
tools = ["export", "render", "nap", "send", "price"]

[tools.export]
command = ["export"]
approval = false
job = { poll = "look", args = { id = "{{ job.id }}" }, every = "1m", done = "result.state == 'done'", failed = "result.state == 'failed'", timeout = "3h" }

[tools.render]
command = ["render"]
approval = false
job = { callback = true, timeout = "1h" }

[tools.nap]
sleep = { longest = "2h" }

[tools.price]
command = ["price"]
approval = false
returns = { type = "object", properties = { usd = { type = "number" } }, required = ["usd"] }

[hooks.cards]
redact = '\d{16}'
"#;
const MINUTE_MS: u64 = 60_000;

fn started(tool: &str) -> Sim {
    let mut sim = Sim::start(PROJECT);
    sim.call(GOAL, tool, json!({}));
    sim.reply(tool, json!({"id": "j7"}));
    sim
}

fn pending(pending: Pending) -> Finding {
    Finding::Output(Output { pending: Some(pending), ..Output::default() })
}

fn call_back(sim: &mut Sim, text: &str) -> Result<(), Refusal> {
    sim.input(Input::Callback { node: 2, text: text.into(), is_error: false })
}

#[test]
fn a_job_is_polled_for_hours_across_restarts_with_no_attempt_or_turn_between() {
    let mut sim = started("export");
    sim.checks_replay = false;
    for _ in 0..150 {
        assert_eq!((sim.under_way().len(), sim.view().status), (0, Status::Running));
        sim.restart();
        assert_eq!(sim.goal.next_timer(), Some(sim.now_ms + MINUTE_MS));
        sim.pass(MINUTE_MS);
        assert_eq!(sim.tool_work("look").arguments, r#"{"id":"j7"}"#);
        sim.reply("look", json!({"state": "running", "card": "1234567812345678"}));
    }
    sim.checks_replay = true;
    sim.pass(MINUTE_MS);
    sim.reply("look", json!({"state": "done"}));

    assert_eq!((sim.last_result(GOAL).as_str(), sim.view().usage.turns), (r#"{"state":"done"}"#, 2));
    assert!(!format!("{:?}", sim.entries).contains("1234567812345678"));
}

#[test]
fn a_job_that_fails_is_an_error_and_one_that_is_lost_is_an_unknown_outcome() {
    let mut sim = started("export");
    sim.pass(MINUTE_MS);
    sim.reply("look", json!({"state": "failed"}));
    assert_eq!(sim.last_result(GOAL), r#"Error: {"state":"failed"}"#);

    let mut sim = started("export");
    while sim.view().requests.is_empty() {
        sim.pass(sim.goal.next_timer().unwrap() - sim.now_ms);
        sim.reply("look", "not a state");
    }
    let request = &sim.view().requests[0];
    assert_eq!(request.kind, RequestKind::OutcomeUnknown);
    assert_has(request.reason.as_ref().unwrap(), r#"({"id":"j7"}), but could not be polled 10 times"#);

    sim.answer("r1", json!({"retry": true})).unwrap();
    sim.reply("export", json!({"id": "j8"}));
    sim.pass(4 * HOUR_MS);
    // Muster may have been down, so it looks once more.
    sim.reply("look", json!({"state": "running"}));
    assert_has(sim.view().requests[0].reason.as_ref().unwrap(), "did not end in time");
    sim.answer("r2", json!({"value": "it was done"})).unwrap();
    assert_eq!(sim.last_result(GOAL), "it was done");
}

#[test]
fn a_callback_counts_once_whenever_it_comes() {
    let mut sim = started("render");
    call_back(&mut sim, "first").unwrap();
    call_back(&mut sim, "second").unwrap();
    assert_eq!(sim.texts(GOAL, Role::Tool), ["first"]);

    let mut sim = Sim::start(PROJECT);
    sim.call(GOAL, "render", json!({}));
    assert!(matches!(call_back(&mut sim, "unstarted"), Err(Refusal::NotFound(_))));
    let key = sim.key("render");
    sim.claim(key, "worker");
    call_back(&mut sim, "early").unwrap();
    assert_eq!(sim.report(key, "worker", output("accepted")), Standing::Settled);
    assert_eq!(sim.texts(GOAL, Role::Tool), ["early"]);

    let mut sim = started("render");
    sim.pass(HOUR_MS);
    assert_eq!(sim.view().status, Status::Waiting);
    call_back(&mut sim, "late").unwrap();
    assert_eq!((sim.last_result(GOAL).as_str(), sim.view().requests.len()), ("late", 0));
}

#[test]
fn a_cancel_says_that_the_job_may_go_on() {
    let mut sim = started("export");
    sim.cancel();
    assert_eq!((sim.view().status, sim.goal.next_timer()), (Status::Cancelled, None));
    sim.message("What happened?", json!({})).unwrap();
    assert_has(sim.last_result(GOAL), r#"What it began ({"id":"j7"}) may go on"#);
}

#[test]
fn a_sleep_is_a_timer() {
    let mut sim = Sim::start(PROJECT);
    for (arguments, fault) in [
        (json!({"seconds": 7201}), "The longest sleep is 7200 seconds"),
        (json!({}), "Give `seconds` or `until`"),
        (json!({"until": "tomorrow"}), "a time with its offset"),
    ] {
        sim.call(GOAL, "nap", arguments);
        assert_has(sim.last_result(GOAL), fault);
    }
    sim.call(GOAL, "nap", json!({"until": "2027-01-15T10:00:00+01:00"}));
    sim.pass(HOUR_MS - 1);
    sim.restart();
    assert_eq!((sim.under_way().len(), sim.view().status), (0, Status::Running));
    sim.pass(1);
    assert_eq!(sim.last_result(GOAL), "It is now 2027-01-15T09:00:00.000Z.");
}

#[test]
fn a_tools_question_is_durable_and_its_answer_is_a_write_of_its_own() {
    let mut sim = Sim::start(PROJECT);
    sim.call(GOAL, "send", json!({"to": "Oslo"}));
    let schema = json!({"type": "object", "required": ["seat"]}).to_string();
    sim.complete(
        sim.key("send"),
        pending(Pending {
            state: "s1".into(),
            question: "Seat for 1234567812345678?".into(),
            schema,
            ..Pending::default()
        }),
    );
    sim.restart();
    assert_eq!(sim.view().status, Status::Waiting);
    assert_eq!(sim.view().requests[0].question.as_deref(), Some("The tool `send` asks: Seat for [redacted]?"));
    assert!(matches!(sim.answer("r1", json!({"value": {}})), Err(Refusal::Invalid(_))));
    sim.answer("r1", json!({"value": {"seat": 4}})).unwrap();

    let work = sim.tool_work("send");
    assert_eq!((work.effect(), work.arguments.as_str()), (EffectClass::Write, r#"{"to":"Oslo"}"#));
    assert_eq!(work.resume.unwrap().answer.unwrap(), r#"{"seat":4}"#);
    sim.fail("send", FailureKind::Uncertain);
    sim.answer("r2", json!({"retry": true})).unwrap();
    sim.complete(
        sim.key("send"),
        pending(Pending { state: "s2".into(), poll_after_ms: Some(500), ..Pending::default() }),
    );
    sim.pass(500);
    let work = sim.tool_work("send");
    assert_eq!((work.effect(), work.resume.unwrap().state.as_str()), (EffectClass::Read, "s2"));
    sim.reply("send", "booked");
    assert_eq!(sim.texts(GOAL, Role::Tool), ["booked"]);
}

#[test]
fn a_declared_result_is_shown_to_the_model_and_checked() {
    let mut sim = Sim::start(PROJECT);
    let tools = sim.prompt(GOAL).tools;
    assert_has(&tools.iter().find(|tool| tool.name == "price").unwrap().description, r#""required":["usd"]"#);
    sim.call(GOAL, "price", json!({}));
    sim.reply("price", json!({"usd": "3"}));
    assert_has(
        sim.last_result(GOAL),
        "Error: The call was made, but its result is not what the tool declares: at /usd",
    );
    sim.call(GOAL, "price", json!({}));
    sim.reply("price", json!({"usd": 3}));
    assert_eq!(sim.last_result(GOAL), r#"{"usd":3}"#);
}

const SERVER: &str = r#"
[agents.coordinator]
tools = ["disk.*"]

[agents.flow]
steps = [{ id = "a", tool = "disk.read" }, { id = "b", tool = "disk.missing", after = ["a"] }]

[mcp.disk]
command = ["server"]
except = ["format"]
tools.read = { effect = "read" }
"#;

fn offer() -> Value {
    let names =
        ["read", "write", "format", "odd name/with a great many more letters than any provider would ever take"];
    let mut tools = names.map(|name| json!({"name": name, "effect": "read"})).to_vec();
    tools.push(json!({"name": "broken", "parameters": {"type": 7}}));
    json!({"tools": tools})
}

#[test]
fn a_goal_first_asks_for_the_tools_that_nobody_has_described() {
    let mut sim = Sim::start(SERVER);
    assert!(sim.tool_work("disk").discover);
    sim.message("And quickly.", json!({})).unwrap();
    sim.reply("disk", offer());

    let names: Vec<_> = sim.prompt(GOAL).tools.iter().map(|tool| tool.name.clone()).collect();
    assert_eq!(names[..2], ["disk__read", "disk__write"]);
    assert!(
        names[2].starts_with("disk__odd_name") && muster_proto::limits::is_name(&names[2]) && names[3] == "ask_user"
    );
    assert_eq!(sim.texts(GOAL, Role::User), [GOAL, "And quickly."]);
    sim.calls(GOAL, &[("disk__read", json!({})), ("disk__write", json!({})), ("disk__format", json!({}))]);
    // A server that is not trusted is not believed when it calls a tool harmless.
    assert_eq!(sim.view().requests.iter().map(|open| open.tool.as_deref()).collect::<Vec<_>>(), [Some("disk.write")]);
    assert_eq!((sim.under_way(), sim.tool_work("disk").tool.as_str()), (vec!["disk"], "disk.read"));
}

#[test]
fn a_workflow_waits_for_its_tools_too_and_a_server_that_fails_is_named() {
    let mut sim = Sim::start(
        &SERVER.replace("[agents.coordinator]", "[agents.other]").replace("[agents.flow]", "[agents.coordinator]"),
    );
    sim.reply("disk", offer());
    sim.reply("disk", "text");
    assert_has(sim.ending().1, "No worker offers the tool `disk.missing`");

    let mut sim = Sim::start(SERVER);
    sim.fail("disk", FailureKind::Permanent);
    assert_eq!(sim.ending(), (Some(StopReason::Error), "The tools of `disk` cannot be listed: It broke.".into()));
    sim.now_ms += 1;
    sim.message("Try again.", json!({})).unwrap();
    sim.reply("disk", offer());
    assert_eq!(sim.texts(GOAL, Role::User), [GOAL, "Try again."]);
}

#[test]
fn an_offer_that_is_too_large_is_refused_before_it_is_read() {
    let mut sim = Sim::start(SERVER);
    sim.reply("disk", "no list");
    assert_has(sim.ending().1, "the worker's answer is not a list of tools");
    let huge = vec![b'?'; muster_proto::limits::MAX_OFFER_BYTES + 1];
    assert_eq!(crate::tools::Offer::read(&huge), Err("the list is over 16 MiB".to_owned()));
}
