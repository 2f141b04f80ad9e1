//! What is journaled of a call that waits, so that any worker can go on with it. And the questions that it waits on.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub(super) next: Next,
    /// The server has asked without saying for which call.
    pub(super) asks_unmarked: bool,
    open: Vec<Open>,
    /// All that people have answered, by the question's digest, for when the call is made again from its start.
    answers: Vec<(String, Value)>,
    /// Those that the server has yet to get since then.
    #[serde(skip)]
    unused: Vec<(String, Value)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Next {
    /// From its start.
    #[default]
    Call,
    Round {
        request_state: Option<String>,
    },
    Task {
        id: String,
        /// The keys of the questions whose answers the server has.
        answered: Vec<String>,
        poll_ms: Option<u64>,
    },
}

/// A question that a person has been asked.
#[derive(Serialize, Deserialize)]
struct Open {
    key: String,
    digest: String,
    defaults: Map<String, Value>,
}

pub(super) struct Question {
    key: String,
    message: String,
    schema: Value,
}

impl Question {
    /// `params` are those of `elicitation/create`.
    pub(super) fn new(key: &str, params: &Value) -> Result<Self, String> {
        if params["mode"].as_str().is_some_and(|mode| mode != "form") {
            return Err("the server wants a person to open a URL, and Muster passes on only forms".to_owned());
        }
        let message = params["message"].as_str().filter(|message| !message.trim().is_empty());
        let has_fields = params["requestedSchema"]["properties"].as_object().is_some_and(|fields| !fields.is_empty());
        Ok(Self {
            key: key.to_owned(),
            message: message.unwrap_or("(The question has no text.)").to_owned(),
            schema: if has_fields { params["requestedSchema"].clone() } else { json!({"type": "boolean"}) },
        })
    }

    /// Those of `inputRequests`, but for the `answered`.
    pub(super) fn all_in(requests: &Value, answered: &[String]) -> Result<Vec<Self>, String> {
        let open = requests.as_object().into_iter().flatten().filter(|(key, _)| !answered.contains(key));
        open.map(|(key, request)| match request["method"].as_str() {
            Some("elicitation/create") => Self::new(key, &request["params"]),
            _ => Err(format!("the server asks for {}, which Muster does not offer", request["method"])),
        })
        .collect()
    }

    pub(super) fn start_over(words: &str) -> Self {
        let message = format!(
            "The server would not go on with the call ({words}). Make the call again from its start, with the answers \
             given so far? That repeats whatever it did before it asked."
        );
        Self { key: String::new(), message, schema: json!({"type": "boolean"}) }
    }

    fn digest(&self) -> String {
        hex::encode(&Sha256::digest(json!([self.message, self.schema]).to_string())[..16])
    }
}

impl State {
    pub(super) fn at(next: Next) -> Self {
        Self { next, ..Self::default() }
    }

    /// Gives the text and the schema of one question that stands for all.
    pub(super) fn open(&mut self, mut questions: Vec<Question>) -> (String, Value) {
        let open = |question: &Question| {
            let fields = question.schema["properties"].as_object().into_iter().flatten();
            let defaults = fields.filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())));
            Open { key: question.key.clone(), digest: question.digest(), defaults: defaults.collect() }
        };
        self.open = questions.iter().map(open).collect();
        if let [only] = &mut questions[..] {
            return (std::mem::take(&mut only.message), only.schema.take());
        }
        let lines: Vec<String> = questions.iter().map(|one| format!("{}: {}", one.key, one.message)).collect();
        let forms: Map<String, Value> = questions.into_iter().map(|one| (one.key, one.schema)).collect();
        let required: Vec<&String> = forms.keys().collect();
        (lines.join("\n"), json!({"type": "object", "properties": forms, "required": required}))
    }

    /// Gives the response to each open question, by its key. No answer declines them all.
    pub(super) fn take_answer(&mut self, answer: Option<&Value>) -> Map<String, Value> {
        let is_one = self.open.len() == 1;
        let respond = |Open { key, digest, mut defaults }| {
            let response = match answer.and_then(|answer| if is_one { Some(answer) } else { answer.get(&key) }) {
                Some(Value::Object(fields)) => {
                    defaults.extend(fields.clone());
                    json!({"action": "accept", "content": defaults})
                }
                Some(Value::Bool(true)) => json!({"action": "accept", "content": defaults}),
                _ => json!({"action": "decline"}),
            };
            self.answers.push((digest, response.clone()));
            (key, response)
        };
        std::mem::take(&mut self.open).into_iter().map(respond).collect()
    }

    /// The call starts again, so the server will ask again what it has asked.
    pub(super) fn rewind(&mut self) {
        self.unused = self.answers.clone();
    }

    /// The stored responses, if there is one to each of these very questions. Each is given once.
    pub(super) fn recall(&mut self, questions: &[Question]) -> Option<Map<String, Value>> {
        let recall = |question: &Question| {
            let digest = question.digest();
            let place = self.unused.iter().position(|(asked, _)| *asked == digest)?;
            Some((question.key.clone(), self.unused.remove(place).1))
        };
        questions.iter().map(recall).collect()
    }
}

pub(super) fn all_accepted(responses: &Map<String, Value>) -> bool {
    responses.values().all(|response| response["action"] == "accept")
}
