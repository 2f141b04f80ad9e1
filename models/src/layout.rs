//! The order of a turn's parts, for APIs that want reasoning back in its place.
//!
//! Text and calls are stored once, in the neutral message; a layout only points at them.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::history::{Assistant, Call};

/// A list of these is the form of `Native.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Slot {
    Opaque(Box<RawValue>),
    /// The next so many bytes of the text.
    Text(usize, Labels),
    /// The next call.
    Call(Labels),
}

/// What the Responses API knows an item by.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Labels {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
}

pub(crate) enum Part<'a> {
    Opaque(Box<RawValue>),
    Text(&'a str, Labels),
    Call(Call<'a>, Labels),
}

/// All of the turn's text and calls, whether or not its layout names them.
pub(crate) fn parts(turn: Assistant<'_>) -> serde_json::Result<Vec<Part<'_>>> {
    let slots: Vec<Slot> = turn.native.filter(|json| !json.is_empty()).map_or(Ok(Vec::new()), serde_json::from_str)?;
    let (mut text, mut calls) = (turn.text, turn.calls.into_iter());
    let mut parts = Vec::new();
    for slot in slots.into_iter().chain([Slot::Text(usize::MAX, Labels::default())]) {
        match slot {
            Slot::Opaque(json) => parts.push(Part::Opaque(json)),
            Slot::Call(labels) => parts.extend(calls.next().map(|call| Part::Call(call, labels))),
            Slot::Text(length, labels) => {
                let (piece, rest) = text.split_at(text.floor_char_boundary(length));
                text = rest;
                // A labelled item stays even if blank, since the reasoning before it depends on it.
                if !piece.trim().is_empty() || labels.id.is_some() {
                    parts.push(Part::Text(piece, labels));
                }
            }
        }
    }
    parts.extend(calls.map(|call| Part::Call(call, Labels::default())));
    // Reasoning that led to nothing, in a turn that was cut off, is refused.
    while parts.pop_if(|part| matches!(part, Part::Opaque(_))).is_some() {}
    Ok(parts)
}
