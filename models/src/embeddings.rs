//! OpenAI's embeddings API, which the compatible servers also speak.

use serde::Deserialize;

use crate::failure::Fault;
use crate::{Api, Endpoint};

pub(crate) const PATH: &str = "/embeddings";

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Some servers leave out a zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

pub(crate) fn request(endpoint: &Endpoint, texts: &[String]) -> Result<Vec<u8>, Fault> {
    if endpoint.api == Api::Anthropic {
        return Err(Fault::Unsendable("the `anthropic` API has no embeddings".into()));
    }
    let mut request = endpoint.options_over([]);
    request.extend([("model".into(), endpoint.model.as_str().into()), ("input".into(), texts.into())]);
    Ok(serde_json::to_vec(&request)?)
}

pub(crate) fn vectors(body: String, count: usize) -> Result<Vec<Vec<f32>>, Fault> {
    let Ok(Reply { mut data }) = serde_json::from_str(&body) else { return Err(Fault::Foreign { body }) };
    data.sort_by_key(|item| item.index);
    let dimensions = data.first().map_or(0, |item| item.embedding.len());
    if data.len() != count || dimensions == 0 || data.iter().any(|item| item.embedding.len() != dimensions) {
        return Err(Fault::Unreadable(format!("it does not hold {count} vectors of one length")));
    }
    Ok(data.into_iter().map(|item| item.embedding).collect())
}
