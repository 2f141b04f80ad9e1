//! What the core's prompts lack, since it does no I/O: the contents of images.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_bus::{Backoff, Bus, Shelf, StoreError};
use muster_proto::{Message, Prompt};

use super::{Owner, Page};
use crate::protocol::{Answered, Fault, FaultKind, Response};

pub(super) fn has_images(prompt: &Prompt) -> bool {
    prompt.messages.iter().any(|message| !message.images.is_empty())
}

/// Waits out any outage. An image that is lost stays empty, which fails the turn.
pub(super) async fn fill_images(bus: &Bus, goal: &str, messages: &mut [Arc<Message>]) {
    for message in messages.iter_mut().filter(|message| !message.images.is_empty()) {
        for image in &mut Arc::make_mut(message).images {
            let mut backoff = Backoff::default();
            image.base64 = loop {
                match bus.get_blob(Shelf::Goal(goal), &image.hash).await {
                    Ok(content) => break BASE64_STANDARD.encode(content),
                    Err(StoreError::Unreadable(_)) => break String::new(),
                    Err(_) => backoff.wait().await,
                }
            };
        }
    }
}

impl Owner {
    /// The body of the request that a turn's latest attempt made.
    pub(super) async fn request_of(&self, turn: u32) -> Answered {
        let goal = self.goal.as_ref().map_err(Fault::clone)?;
        let prompt = goal.recall_prompt(&self.pages.iter().map(Page::decode).collect::<Vec<_>>(), turn);
        let no_turn = || FaultKind::NotFound.because(format!("The goal's task {turn} is not a turn that has begun."));
        let (mut prompt, node) = (prompt.ok_or_else(no_turn)?, &self.tenure.node);
        fill_images(&node.bus, &self.id, &mut prompt.messages).await;
        let body = node.executor.request_body(&prompt);
        let body =
            body.map_err(|fault| FaultKind::Conflict.because(format!("It cannot be shown: {}.", fault.message)))?;
        Ok(Response::Text(String::from_utf8_lossy(&body).into_owned()))
    }
}
