//! Passes a model's answer on to whoever watches, as it is written.

use std::sync::Mutex;
use std::time::Duration;

use muster_proto::{Decision, Failure, Prompt, TextPiece};
use prost::Message;
use tokio::sync::Notify;

use super::{Assignment, Worker, lock};

/// Tokens are gathered for this long, so a quick turn sends nothing. The stored turn has all its text.
const GATHER_FOR: Duration = Duration::from_millis(30);
const LARGEST_PIECE_BYTES: usize = 64 << 10;

pub(super) async fn take_turn(worker: &Worker, assignment: &Assignment, prompt: Prompt) -> Result<Decision, Failure> {
    let (unsent, written) = (Mutex::new(String::new()), Notify::new());
    let on_text = |text: &str| {
        lock(&unsent).push_str(text);
        written.notify_one();
    };
    let relay = async {
        let (id, mut offset) = (&assignment.id, 0);
        loop {
            written.notified().await;
            tokio::time::sleep(GATHER_FOR).await;
            let gathered = std::mem::take(&mut *lock(&unsent));
            let mut rest = gathered.as_str();
            while !rest.is_empty() {
                let text;
                (text, rest) = rest.split_at(rest.floor_char_boundary(LARGEST_PIECE_BYTES));
                let piece = TextPiece { node: id.node, attempt: id.attempt, offset, text: text.to_owned() };
                worker.bus.publish(&assignment.route.text(&id.goal), piece.encode_to_vec().into());
                offset += text.len() as u64;
            }
        }
    };
    tokio::select! {
        biased;
        decided = worker.executor.take_turn(prompt, &on_text) => decided,
        never = relay => never,
    }
}
