//! Asks the workers of pools who they are. A reply reaches the asker from one worker only, so they answer on a subject.

use std::future::ready;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use crate::{Bus, StoreError, subjects};

/// Asks each worker to try out what its pool needs, before it answers.
pub const EXAMINE: &[u8] = b"examine";

/// What a worker may say in a roll call.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// These two are of the whole process.
    pub slots: Option<u32>,
    pub busy: Option<u32>,
    /// In answer to [`EXAMINE`].
    pub examined: Option<Vec<Examined>>,
}

/// Something that was tried out, and what is wrong with it.
pub type Examined = (String, Option<String>);

impl Bus {
    /// Each answer comes with its pool and its worker. The stream does not end.
    pub async fn roll_call<'a>(
        &self,
        pools: impl IntoIterator<Item = &'a str>,
        question: &'static [u8],
    ) -> Result<impl Stream<Item = (String, String, Presence)>, StoreError> {
        let answers = self.subscribe(&subjects::present("*", "*")).await?;
        pools.into_iter().for_each(|pool| self.publish(&subjects::pool(pool), Bytes::from_static(question)));
        Ok(answers.filter_map(|answer| {
            let presence = serde_json::from_slice(&answer.payload).unwrap_or_default();
            let names = answer.subject.split_once('.').and_then(|(_, names)| names.split_once('.'));
            ready(names.map(|(pool, worker)| (pool.to_owned(), worker.to_owned(), presence)))
        }))
    }

    pub fn answer_roll_call(&self, pool: &str, worker: &str, presence: &Presence) {
        self.publish(&subjects::present(pool, worker), serde_json::to_vec(presence).unwrap_or_default().into());
    }
}
