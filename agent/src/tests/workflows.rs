use super::driver::*;

fn workflow(steps: &str, input: &str) -> Sim {
    let toml = format!("[agents.helper]\ntools = ['look']\n[agents.coordinator]\n{steps}");
    Sim::with(definitions(&toml), input, json!({}))
}

#[test]
fn steps_wait_for_what_they_name_and_the_output_sees_all() {
    let steps = r#"
        output = "{{ steps.a.n }} and {{ steps.c }}"
        steps = [
            { id = "c", tool = "save", args = { n = "{{ steps.a.n + 1 }}" }, after = ["b"] },
            { id = "a", tool = "look" },
            { id = "b", agent = "helper", task = "Help with {{ input }}" },
        ]"#;
    let mut sim = workflow(steps, "this");
    assert_eq!(sim.under_way(), ["look", "Help with this"]);
    sim.reply("look", json!({"n": 1}));
    assert_eq!(sim.under_way(), ["Help with this"]);
    sim.say("Help with this", "Done.");
    assert_eq!(sim.tool_work("save").arguments, r#"{"n":2}"#);
    sim.reply("save", "saved");
    assert_eq!(sim.ending(), (Some(StopReason::Completed), "1 and saved".into()));
}

#[test]
fn a_workflow_that_is_a_step_gets_only_its_task() {
    let steps = r#"
        steps = [{ id = "a", tool = "look" }, { id = "b", agent = "inner", task = "{{ steps.a }}" }]
        [agents.inner]
        steps = [{ id = "c", tool = "save", args = { n = "{{ size(inputs) }}" } }]"#;
    let mut sim = workflow(steps, "this");
    sim.reply("look", "seen");
    assert_eq!(sim.tool_work("save").arguments, r#"{"n":0}"#);
}

#[test]
fn for_each_keeps_the_order_of_the_wanted_items() {
    let steps = r#"steps = [{ id = "a", agent = "helper", task = "{{ index }}{{ item }}", for_each = "input", when = "item != 'y'" }]"#;
    let mut sim = workflow(steps, r#"["x", "y", "z"]"#);
    sim.say("2z", "[2]");
    sim.say("0x", "007");
    assert_eq!(sim.ending().1, r#"["007",[2]]"#);
    assert_eq!(workflow(steps, "[]").ending(), (Some(StopReason::Completed), "[]".into()));
    assert_has(workflow(steps, "text").ending().1, "must give a list");
}

#[test]
fn a_step_that_is_not_wanted_gives_null_and_later_steps_go_on() {
    let steps = r#"steps = [
        { id = "a", tool = "pay", args = { usd = 1 }, when = "input == 'pay'" },
        { id = "b", tool = "look", args = { a = "{{ steps.a }}" } },
    ]"#;
    assert_eq!(workflow(steps, "do not").tool_work("look").arguments, r#"{"a":null}"#);
    assert_eq!(workflow(steps, "pay").view().status, Status::Waiting);
}

#[test]
fn a_failed_step_fails_the_workflow_once_the_independent_ones_are_done() {
    let steps = r#"steps = [{ id = "a", tool = "look" }, { id = "b", tool = "send", after = ["a"] }, { id = "c", tool = "save" }]"#;
    let mut sim = workflow(steps, GOAL);
    sim.fail("look", FailureKind::Permanent);
    assert_eq!(sim.under_way(), ["save"]);
    sim.reply("save", "saved");
    assert_eq!(sim.ending(), (Some(StopReason::Error), "Step `a`: It broke.".into()));
}

#[test]
fn a_plan_gives_a_workflow_the_results_that_it_comes_after() {
    let mut sim = Sim::start(
        r#"
        [agents.coordinator]
        agents = ["helper"]
        [agents.helper]
        steps = [{ id = "a", tool = "look", args = { task = "{{ input }}", given = "{{ inputs }}" } }]"#,
    );
    sim.call(GOAL, "delegate", plan(&[("x", &[]), ("y", &["x"])]));
    sim.reply("look", "X");
    assert_eq!(sim.tool_work("look").arguments, r#"{"task":"y","given":{"x":"X"}}"#);
    sim.reply("look", "Y");
    assert_has(sim.last_result(GOAL), r#""result":"Y""#);
}

#[test]
fn a_workflow_that_calls_itself_ends_at_the_stated_depth() {
    let sim = workflow(r#"steps = [{ id = "a", agent = "coordinator", task = "again" }]"#, GOAL);
    assert_has(sim.ending().1, "nested 8 deep");
}

#[test]
fn a_workflow_whose_output_fails_its_check_is_not_complete() {
    let mut sim = workflow("done_when = 'output.rows > 0'\nsteps = [{ id = 'a', tool = 'look' }]", GOAL);
    sim.reply("look", json!({"rows": 0}));
    assert_eq!(sim.ending().0, Some(StopReason::Guard));
}
