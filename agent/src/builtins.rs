//! The tools that need no worker.

use std::sync::LazyLock;

use muster_proto::ToolSpec;
use serde_json::{Value, json};

use crate::schema::Schema;

pub const DELEGATE: &str = "delegate";
pub const ASK_USER: &str = "ask_user";
pub const GIVE_UP: &str = "give_up";
pub const READ_RESULT: &str = "read_result";
pub const NOTE: &str = "note";
pub const REMEMBER: &str = "remember";
pub const RECALL: &str = "recall";
pub const FORGET: &str = "forget";

/// No tool of a project may have one of these names.
pub const NAMES: [&str; 8] = [DELEGATE, ASK_USER, GIVE_UP, READ_RESULT, NOTE, REMEMBER, RECALL, FORGET];
/// An agent has these unless its `builtins` lists fewer. It has `delegate` if it has `agents`.
pub const OPTIONAL: [&str; 4] = [ASK_USER, GIVE_UP, READ_RESULT, NOTE];
/// An agent with `memory` has these. The coordinator serves them.
pub const MEMORY: [&str; 3] = [REMEMBER, RECALL, FORGET];

pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    description: &'static str,
    pub(crate) parameters: Schema,
}

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let task = object(
        json!({"id": text, "agent": text, "task": text, "after": {"type": "array", "items": text}}),
        &["id", "agent", "task"],
    );
    let causes = json!({"type": "string", "enum": ["impossible", "missing_information", "denied"]});
    let builtin = |name, description, parameters: Value| Builtin {
        name,
        description,
        parameters: parameters.try_into().expect("built-in schemas are valid"),
    };
    vec![
        builtin(
            DELEGATE,
            "Give tasks to other agents. Tasks run at once, except that a task waits for the ids in its `after` \
             and is given their results. An agent sees only its `task`, so put in all it needs. The agents:",
            object(json!({"tasks": {"type": "array", "minItems": 1, "items": task}}), &["tasks"]),
        ),
        builtin(
            ASK_USER,
            "Ask the user and wait. For a form, give a JSON Schema of the answer.",
            object(json!({"question": text, "schema": {"type": "object"}}), &["question"]),
        ),
        builtin(
            GIVE_UP,
            "Stop because the task cannot be done.",
            object(json!({"reason": text, "cause": causes}), &["reason"]),
        ),
        builtin(
            READ_RESULT,
            "Read on in a result that was cut short.",
            object(json!({"handle": text, "offset": {"type": "integer", "minimum": 0}}), &["handle"]),
        ),
        builtin(
            NOTE,
            "Keep an assumption, failed attempt or draft for when a long history is shortened. A key is overwritten.",
            object(json!({"key": text, "text": text}), &["key", "text"]),
        ),
        builtin(
            REMEMBER,
            "Keep one fact about this user for later conversations.",
            object(json!({"text": text}), &["text"]),
        ),
        builtin(
            RECALL,
            "Search what you have kept about this user in earlier conversations.",
            object(json!({"query": text, "limit": {"type": "integer", "minimum": 1}}), &["query"]),
        ),
        builtin(FORGET, "Delete a memory, by the id that `recall` gave.", object(json!({"id": text}), &["id"])),
    ]
});

/// Unknown fields are refused: a misspelt `after` would otherwise run tasks out of order.
fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

impl Builtin {
    pub(crate) fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name.to_owned(),
            description: self.description.to_owned(),
            parameters: self.parameters.source().to_string(),
        }
    }
}
