//! How many tokens something comes to, without a tokenizer.

use std::iter::Sum;
use std::ops::Add;

use muster_proto::Message;

/// Tokenizers average four in English, and fewer in JSON and code.
pub(crate) const BYTES_A_TOKEN: u64 = 3;
/// For the markup that providers add.
pub(super) const MESSAGE_OVERHEAD: usize = 16;
/// Most models count under 2,000 tokens for an image, and the dearest count under 50,000.
const IMAGE: Weight = Weight { bound: 50_000, estimate: 2_000 };

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weight {
    /// For budgets. No tokenizer makes more tokens than there are bytes.
    pub(crate) bound: u64,
    /// For windows and rates.
    pub(crate) estimate: u64,
}

impl Weight {
    pub(super) fn counted(tokens: u64) -> Self {
        Self { bound: tokens, estimate: tokens }
    }

    pub(crate) fn of_bytes(bytes: usize) -> Self {
        Self { bound: bytes as u64, estimate: (bytes as u64).div_ceil(BYTES_A_TOKEN) }
    }

    pub(crate) fn of(message: &Message) -> Self {
        let calls = message.tool_calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        let native = message.native.as_ref().map_or(0, |native| native.json.len());
        let overhead = MESSAGE_OVERHEAD * (1 + message.tool_calls.len());
        let bytes = message.text.len() + message.tool_call_id.len() + native + calls.sum::<usize>() + overhead;
        Self::of_bytes(bytes) + message.images.iter().map(|_| IMAGE).sum()
    }
}

/// Saturating, since a provider can report any number.
impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bound: self.bound.saturating_add(other.bound), estimate: self.estimate.saturating_add(other.estimate) }
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Add::add)
    }
}
