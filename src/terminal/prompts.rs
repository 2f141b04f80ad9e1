//! Asks the person at the terminal to settle a request.

use muster_proto::RequestKind;
use muster_proto::api::{Answer, Request};
use serde_json::Value;

use super::screen::{Tone, say};
use super::text::{pretty, quoted};
use super::{form, input, report};

pub(crate) fn present(request: &Request) {
    let (headline, body) = report::request(request);
    say(Tone::Attention, &format!("\n{headline}"));
    say(Tone::Plain, &body);
    input::forget_typeahead();
}

/// Gives nothing if the person leaves it for later. `refused` is their last answer, if it did not fit.
pub(crate) async fn settle(request: &Request, refused: Option<&Answer>) -> Option<Answer> {
    match request.kind {
        RequestKind::Approval => approval(request.arguments.as_ref().unwrap_or(&Value::Null)).await,
        RequestKind::Question => {
            let value = match &request.schema {
                Some(schema) => form::fill(schema, refused.and_then(|answer| answer.value.as_ref())).await?,
                None => words("Answer: ").await?,
            };
            Some(Answer { value: Some(value), ..Answer::default() })
        }
        RequestKind::OutcomeUnknown => {
            let prompt = "Check what happened. [v]alue: give the real result, [r]etry: call it again, [l]ater: ";
            match choose(prompt, &["value", "retry"]).await? {
                "retry" => Some(Answer { retry: Some(true), ..Answer::default() }),
                _ => Some(Answer { value: Some(words("The result: ").await?), ..Answer::default() }),
            }
        }
    }
}

async fn approval(proposed: &Value) -> Option<Answer> {
    let mut arguments = proposed.clone();
    loop {
        match choose("Approve? [y]es, [n]o, [e]dit, [l]ater: ", &["yes", "no", "edit"]).await? {
            "yes" => {
                let arguments = Some(arguments).filter(|arguments| arguments != proposed);
                return Some(Answer { approve: Some(true), arguments, ..Answer::default() });
            }
            "no" => {
                let reason = input::ask_text("Why not? The agent is told (optional): ").await?;
                let reason = Some(reason).filter(|reason| !reason.trim().is_empty());
                return Some(Answer { approve: Some(false), reason, ..Answer::default() });
            }
            _ => {
                arguments = edit(&arguments).await?;
                say(Tone::Plain, &quoted(&pretty(&arguments)));
            }
        }
    }
}

async fn edit(arguments: &Value) -> Option<Value> {
    loop {
        let typed = input::ask_text("New arguments as JSON, or Enter to change them one by one: ").await?;
        if typed.trim().is_empty() {
            return form::fill(&form::shape_of(arguments), Some(arguments)).await;
        }
        match serde_json::from_str(&typed) {
            Ok(arguments) => return Some(arguments),
            Err(fault) => say(Tone::Bad, &format!("That is not JSON: {fault}.")),
        }
    }
}

/// There is no default, so that Enter alone decides nothing.
async fn choose(prompt: &str, choices: &[&'static str]) -> Option<&'static str> {
    loop {
        let typed = input::ask(prompt).await?.trim().to_lowercase();
        let is_meant = |choice: &str| typed == choice || typed == choice[..1];
        let chosen = choices.iter().copied().find(|choice| is_meant(choice));
        if chosen.is_some() || is_meant("later") {
            return chosen;
        }
    }
}

async fn words(prompt: &str) -> Option<Value> {
    loop {
        let typed = input::ask_text(prompt).await?;
        if !typed.trim().is_empty() {
            return Some(typed.into());
        }
    }
}
