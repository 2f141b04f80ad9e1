//! OpenAI's embeddings API.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::answer::tokens;
use crate::dialect::{list, only, string};
use crate::request::ensure;

const DIMENSIONS: u64 = 256;
const MOST_INPUTS: usize = 2048;
const MOST_TOKENS: u64 = 8192;

/// Gives the reply, and the texts that it embeds.
pub(crate) fn answer(body: &str, synonyms: &[&[&str]]) -> Result<(Value, Vec<String>), String> {
    let body: Value = serde_json::from_str(body).map_err(|error| error.to_string())?;
    only(&body, "model input dimensions encoding_format user")?;
    ensure(body.get("encoding_format").is_none_or(|form| form == "float"), || "this mock only sends floats".into())?;
    let dimensions = body.get("dimensions").map_or(Some(DIMENSIONS), Value::as_u64).filter(|count| *count > 0);
    let dimensions = dimensions.ok_or("'dimensions' must be 1 or more")?;
    let inputs = if body["input"].is_string() { std::slice::from_ref(&body["input"]) } else { list(&body, "input")? };
    ensure((1..=MOST_INPUTS).contains(&inputs.len()), || format!("'input' must have 1 to {MOST_INPUTS} items"))?;
    let text = |input: &Value| {
        let fitting = input.as_str().filter(|text| (1..=MOST_TOKENS).contains(&tokens(text.len())));
        fitting.map(str::to_owned).ok_or(format!("each input must be a string of 1 to {MOST_TOKENS} tokens"))
    };
    let texts: Vec<String> = inputs.iter().map(text).collect::<Result<_, _>>()?;
    let model = string(&body, "model")?;
    let item = |(index, text): (usize, &String)| json!({"object": "embedding", "index": index, "embedding": vector(model, text, synonyms, dimensions)});
    let used: u64 = texts.iter().map(|text| tokens(text.len())).sum();
    let data: Vec<Value> = texts.iter().enumerate().map(item).collect();
    let usage = json!({"prompt_tokens": used, "total_tokens": used});
    Ok((json!({"object": "list", "model": model, "data": data, "usage": usage}), texts))
}

/// Counts words, each in a place that depends on the model.
fn vector(model: &str, text: &str, synonyms: &[&[&str]], dimensions: u64) -> Vec<f32> {
    let mut vector = vec![0.0; dimensions as usize];
    for word in text.to_lowercase().split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let meaning = synonyms.iter().find(|group| group.contains(&word)).map_or(word, |group| group[0]);
        let mut hasher = DefaultHasher::new();
        (model, meaning).hash(&mut hasher);
        vector[(hasher.finish() % dimensions) as usize] += 1.0;
    }
    vector
}
