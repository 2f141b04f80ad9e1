//! Agents with `steps` in place of a model.

use muster_proto::limits::{MAX_FAN_OUT, MAX_GOAL_BYTES};
use muster_proto::{NodeKind, Opened, Outcome, Purpose, Started, event::Kind};
use serde_json::Value;

use super::{Stepper, child, error, failure, success};
use crate::definitions::{Behaviour, Definitions, Step, Target, Workflow};
use crate::expression::Scope;
use crate::state::NodeId;
use crate::text::{excerpt, to_value};

fn workflow<'a>(definitions: &'a Definitions, agent: &str) -> Option<&'a Workflow> {
    match &definitions.agents.get(agent)?.behaviour {
        Behaviour::Workflow(workflow) => Some(workflow),
        Behaviour::Model(_) => None,
    }
}

fn target_node(parent: NodeId, step: &Step) -> Opened {
    match &step.target {
        Target::Tool(tool) => child(parent, NodeKind::Call, tool),
        Target::Agent(agent) => child(parent, NodeKind::Agent, agent),
    }
}

/// The step's input, unless its `when` is false.
fn input_if_wanted(step: &Step, scope: &mut Scope<'_>) -> Result<Option<String>, String> {
    let wanted = step.when.as_ref().map_or(Ok(true), |when| when.holds(scope))?;
    wanted.then(|| step.input.render(scope)).transpose()
}

/// The position and input of each item that is wanted.
fn items(step: &Step, list: Value, scope: &mut Scope<'_>) -> Result<Vec<(usize, String)>, String> {
    let Value::Array(list) = list else {
        return Err(format!("`for_each` must give a list, and gave {}", excerpt(&list.to_string(), 200)));
    };
    if list.len() > MAX_FAN_OUT {
        return Err(format!("`for_each` gave {} items, and the most is {MAX_FAN_OUT}", list.len()));
    }
    let (mut inputs, mut bytes) = (Vec::new(), 0);
    for (index, item) in list.iter().enumerate() {
        scope.set("item", item);
        scope.set("index", &index.into());
        let input = input_if_wanted(step, scope).map_err(|fault| format!("item {index}: {fault}"))?;
        bytes += input.as_ref().map_or(0, String::len);
        if bytes > MAX_GOAL_BYTES {
            return Err(format!("its items' inputs come to over {} MiB", MAX_GOAL_BYTES >> 20));
        }
        inputs.extend(input.map(|input| (index, input)));
    }
    Ok(inputs)
}

impl Stepper<'_> {
    /// None of the workflow's steps is under way: either none has begun, or all have finished.
    pub(super) fn advance_workflow(&mut self, id: NodeId) {
        let pinned = self.goal.pinned.clone();
        let Some(workflow) = workflow(&pinned, &self.goal.node(id).name) else { return };
        let steps: Vec<NodeId> =
            self.goal.node(id).children.iter().copied().filter(|&s| self.goal.node(s).is_work()).collect();
        let Some(&last) = steps.last() else {
            let node = |step: &Step| {
                let node = Opened { label: step.id.clone(), ..target_node(id, step) };
                if step.for_each.is_some() { Opened { kind: NodeKind::Each.into(), ..node } } else { node }
            };
            let opened =
                self.open_graph(workflow.steps.iter().map(|step| (node(step), step.after.as_slice())).collect());
            if opened.is_err() || workflow.steps.is_empty() {
                self.finish_agent(id, error("The workflow's steps do not form a graph."));
            }
            return;
        };
        if let Some(outcome) = self.first_failure(&steps, "Step") {
            return self.finish_agent(id, outcome);
        }
        let output = match &workflow.output {
            Some(output) => output.render(&mut self.goal.step_scope(id, &steps, self.now_ms)),
            None => Ok(self.goal.node(last).text().to_owned()),
        };
        match output {
            Ok(output) => self.offer_answer(id, output),
            Err(fault) => self.finish_agent(id, error(format!("The workflow's output could not be made: {fault}"))),
        }
    }

    /// What the step comes after has succeeded.
    pub(super) fn start_step(&mut self, id: NodeId) {
        if let Err(fault) = self.try_step(id) {
            self.finish(id, error(fault));
        }
    }

    fn try_step(&mut self, id: NodeId) -> Result<(), String> {
        let (pinned, node) = (self.goal.pinned.clone(), self.goal.node(id));
        let steps = workflow(&pinned, &self.goal.node(node.owner).name).map_or(&[][..], |workflow| &workflow.steps);
        let siblings = &self.goal.node(node.owner).children;
        let first_step = siblings.partition_point(|&sibling| self.goal.node(sibling).purpose == Purpose::Discovery);
        let position = siblings[first_step..].binary_search(&id).ok();
        let step = position.and_then(|position| steps.get(position)).ok_or("The workflow has no such step.")?;
        let mut scope = self.goal.step_scope(node.owner, &node.after, self.now_ms);
        let Some(for_each) = &step.for_each else {
            let input = input_if_wanted(step, &mut scope)?;
            drop(scope);
            match input {
                None => self.finish(id, Outcome { skipped: true, ..success("") }),
                input => self.emit(Kind::Started(Started { node: id, input })),
            }
            return Ok(());
        };
        let items = items(step, for_each.evaluate(&mut scope)?, &mut scope)?;
        drop(scope);
        self.emit(Kind::Started(Started { node: id, input: None }));
        for (index, input) in items {
            self.open(Opened { label: format!("{}[{index}]", step.id), input, ..target_node(id, step) });
        }
        Ok(())
    }

    /// Every item has finished.
    pub(super) fn finish_each(&mut self, id: NodeId) {
        let items = &self.goal.node(id).children;
        let results = || items.iter().map(|&item| to_value(self.goal.node(item).text())).collect::<Value>();
        let outcome = self.first_failure(items, "Item").unwrap_or_else(|| success(results().to_string()));
        let untrusted = items.iter().any(|&item| self.goal.node(item).is_untrusted());
        self.finish(id, Outcome { untrusted, ..outcome });
    }

    fn first_failure(&self, nodes: &[NodeId], noun: &str) -> Option<Outcome> {
        let outcomes =
            nodes.iter().map(|&id| self.goal.node(id)).filter_map(|node| Some((node, node.outcome.as_ref()?)));
        let mut failures = outcomes.filter(|(node, outcome)| !node.succeeded() && !outcome.skipped);
        let (node, outcome) = failures.next()?;
        let others = match failures.count() {
            0 => String::new(),
            more => format!(" ({more} more failed too.)"),
        };
        Some(failure(outcome.reason(), format!("{noun} `{}`: {}{others}", node.label, excerpt(&outcome.text, 4000))))
    }
}
