//! What `muster check` prints: the project as Muster understood it, with defaults filled in.

use std::time::Duration;

use indexmap::IndexMap;
use muster_agent::definitions::{Agent, Behaviour, DoneWhen, Model, Rule, RuleAction, Step, Target};
use muster_agent::text::{excerpt, from_value};
use muster_agent::tools::{Condition, Tool, Wait, family_of};
use muster_agent::{Expression, Template};
use muster_proto::api;

use crate::error::printable;
use crate::{Config, ModelSettings, ToolKind, ToolSettings, origin, rates};

impl Config {
    pub fn explain(&self) -> String {
        let definitions = &self.definitions;
        let is_default = |name: &str| definitions.default_agent() == Some(name);
        let mut sections = vec![
            section("Models", &definitions.models, |name, found| model(found, &self.models[name])),
            section("Agents", &definitions.agents, |name, found| agent(found, is_default(name))),
            section("Tools", &definitions.tools, |name, found| self.tool(found, &self.tools[family_of(name)])),
            section("Tools that a worker will list", &definitions.sources, |name, _| self.source(&self.tools[name])),
            section("Guards, in order", &definitions.guards, |_, found| rule(found)),
            section("Hooks, in order", &definitions.hooks, |_, found| rule(found)),
            section("Triggers", &self.triggers, |_, found| vec![found.describe()]),
        ];
        sections.retain(|section| !section.is_empty());
        let webhook = self.webhook.as_ref().map(|webhook| {
            format!(
                "Requests and endings are announced to {}, signed with {}.\n",
                origin(&webhook.url),
                webhook.secret_env
            )
        });
        let kept =
            self.retention.map_or("until they are deleted".to_owned(), |kept| format!("for {}", span(kept.ended)));
        sections.push(format!("{}Ended goals are kept {kept}.\n", webhook.unwrap_or_default()));
        sections.join("\n")
    }

    fn tool(&self, tool: &Tool, settings: &ToolSettings) -> Vec<String> {
        let approval = match &tool.approval {
            Condition::Fixed(true) => "needs approval".to_owned(),
            Condition::Fixed(false) => "no approval".to_owned(),
            Condition::Expression(expression) => format!("needs approval when {}", code(expression)),
        };
        let effect = tool.effect.as_str_name().trim_start_matches("EFFECT_CLASS_").to_lowercase();
        let trust = if tool.untrusted { ", untrusted results" } else { "" };
        let mut lines = vec![format!("{effect}, {approval}, pool {}{trust}", tool.pool), self.kind(settings)];
        lines.extend(tool.wait.iter().filter_map(|wait| match wait {
            Wait::Poll { poll, .. } => Some(format!("starts a job, which {} polls", poll.tool)),
            Wait::Callback { .. } => Some("starts a job, which calls back".to_owned()),
            Wait::Sleep { .. } => None,
        }));
        lines.extend(listing("rate", &rates::describe(tool.rate)));
        lines.extend(listing("secrets", &settings.kind.secrets()));
        lines
    }

    fn source(&self, settings: &ToolSettings) -> Vec<String> {
        let secrets = listing("secrets", &settings.kind.secrets());
        [format!("pool {}", settings.pool), self.kind(settings)].into_iter().chain(secrets).collect()
    }

    fn kind(&self, settings: &ToolSettings) -> String {
        match &settings.kind {
            kind @ (ToolKind::Sleep | ToolKind::External) => kind.describe(&self.root),
            kind => format!("{}, timeout {}", kind.describe(&self.root), span(settings.timeout)),
        }
    }
}

fn section<T>(title: &str, items: &IndexMap<String, T>, describe: impl Fn(&str, &T) -> Vec<String>) -> String {
    let Some(width) = items.keys().map(String::len).max() else { return String::new() };
    let mut text = format!("{title}\n");
    for (name, item) in items {
        for (index, line) in describe(name, item).iter().enumerate() {
            text += &format!("  {:width$}  {}\n", if index == 0 { name } else { "" }, printable(line));
        }
    }
    text
}

fn model(model: &Model, settings: &ModelSettings) -> Vec<String> {
    let price = model.price.map_or("no price".to_owned(), |price| {
        format!("${} in and ${} out a million tokens", price.input, price.output)
    });
    let mut lines = vec![
        format!("{} at {} ({})", settings.model, origin(&settings.base_url), settings.api),
        format!("{} tokens of context, {} of output, {price}", model.context_tokens, model.max_output_tokens),
    ];
    lines.extend(listing("rate", &rates::describe(model.rate)));
    lines.extend(listing("secrets", &settings.secrets().collect::<Vec<_>>()));
    lines
}

fn agent(agent: &Agent, is_default: bool) -> Vec<String> {
    let (kind, details): (String, Vec<String>) = match &agent.behaviour {
        Behaviour::Model(agent) => {
            let context: Vec<&str> = agent.context.iter().map(|call| call.tool.as_str()).collect();
            let lists = [
                listing("falls back to", &agent.fallbacks),
                listing("tools", &agent.tools),
                listing("delegates to", &agent.agents),
                listing("calls before each turn", &context),
                agent.memory.as_ref().map(|_| "remembers across goals".to_owned()),
            ];
            (
                if agent.external { "external".to_owned() } else { format!("model {}", agent.model) },
                lists.into_iter().flatten().collect(),
            )
        }
        Behaviour::Workflow(workflow) => ("workflow".to_owned(), workflow.steps.iter().map(step).collect()),
    };
    let mut lines =
        vec![format!("{kind}, pool {}{}", agent.pool, if is_default { ", takes goals by default" } else { "" })];
    lines.extend(details);
    let limits = api::Limits::from(agent.limits);
    let limits = [
        limits.turns.map(|turns| format!("{turns} turns")),
        limits.tokens.map(|tokens| format!("{tokens} tokens")),
        limits.cost_usd.map(|usd| format!("${usd}")),
        limits.time,
        agent.caps.open_goals.map(|count| format!("{count} open goals")),
        agent.caps.daily_cost_nano_usd.map(|nano| format!("${} a day", nano as f64 / api::NANO_USD)),
    ];
    lines.extend(listing("limits", &limits.into_iter().flatten().collect::<Vec<_>>()));
    lines.extend(agent.done_when.as_ref().map(|done_when| match done_when {
        DoneWhen::Expression(expression) => format!("done when {}", code(expression)),
        DoneWhen::Tool(tool) => format!("done when the tool {tool} says so"),
    }));
    lines
}

fn step(step: &Step) -> String {
    let parts = [
        Some(match &step.target {
            Target::Tool(name) => format!("step {}: tool {name}", step.id),
            Target::Agent(name) => format!("step {}: agent {name}", step.id),
        }),
        step.for_each.as_ref().map(|items| format!("for each of {}", code(items))),
        step.when.as_ref().map(|condition| format!("when {}", code(condition))),
        (!step.after.is_empty()).then(|| format!("after {}", step.after.join(" and "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn rule(rule: &Rule) -> Vec<String> {
    let text = |template: &Template| excerpt(&from_value(template.clone().into()), 100);
    let action = match &rule.action {
        RuleAction::Deny(reason) => format!("deny: {}", text(reason)),
        RuleAction::Ask(reason) => format!("ask a person: {}", text(reason)),
        RuleAction::Stop(reason) => format!("stop the agent: {}", text(reason)),
        RuleAction::Rewrite(result) => format!("rewrite to: {}", text(result)),
        RuleAction::Context(context) => format!("add context: {}", text(context)),
        RuleAction::Redact(_) => "redact what its patterns match".to_owned(),
        RuleAction::Tool(tool) => format!("the tool {tool} decides"),
    };
    let names =
        |names: &Option<Vec<String>>, all: &str| names.as_ref().map_or(all.to_owned(), |names| names.join(", "));
    let when = rule.when.as_ref().map(|when| format!(", when {}", code(when))).unwrap_or_default();
    vec![format!("calls of {} by {}{when}", names(&rule.tools, "any tool"), names(&rule.agents, "any agent")), action]
}

fn listing<T: std::borrow::Borrow<str>>(label: &str, names: &[T]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
}

fn code(expression: &Expression) -> String {
    format!("`{}`", excerpt(expression.source().trim(), 100))
}

fn span(time: Duration) -> String {
    const DAY: u64 = 86_400;
    match time.as_secs() {
        seconds if seconds > DAY && seconds % DAY == 0 => format!("{} days", seconds / DAY),
        _ => humantime::format_duration(time).to_string(),
    }
}
