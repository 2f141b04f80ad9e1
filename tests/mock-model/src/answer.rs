//! A scripted reply made concrete: cut to the output cap, with ids and usage.

use crate::reply::Form;
use crate::{Reply, Request};

const BYTES_PER_TOKEN: usize = 4;
/// What a reasoning item counts as.
pub(crate) const REASONING_BYTES: usize = 16;

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Complete,
    CutOff,
    Refused,
}

pub(crate) struct Answer {
    pub(crate) serial: usize,
    pub(crate) model: String,
    /// The seal of its reasoning item.
    pub(crate) seal: Option<String>,
    pub(crate) text: String,
    pub(crate) calls: Vec<WrittenCall>,
    pub(crate) ending: Ending,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) reasoning_tokens: u64,
    /// The output cap, in bytes.
    pub(crate) allowed: usize,
}

pub(crate) struct WrittenCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl WrittenCall {
    pub(crate) fn halves(&self) -> [&str; 2] {
        self.arguments.split_at(self.arguments.floor_char_boundary(self.arguments.len() / 2)).into()
    }
}

impl Answer {
    pub(crate) fn new(request: &Request, reply: &Reply, serial: usize, seal: Option<String>) -> Self {
        let cap = request.max_output_tokens.filter(|_| !reply.ignores_cap);
        let allowed = cap.map_or(usize::MAX, |cap| (cap as usize).saturating_mul(BYTES_PER_TOKEN));
        let seal = seal.filter(|_| allowed >= REASONING_BYTES);
        let reasoning = if seal.is_some() { REASONING_BYTES } else { 0 };
        let (mut used, mut is_cut_off) = (reasoning, false);
        let mut take = |text: &str| {
            let kept = if is_cut_off { 0 } else { text.floor_char_boundary(allowed - used) };
            used += kept;
            is_cut_off |= kept < text.len();
            text[..kept].to_owned()
        };
        let text = take(&reply.text);
        let calls = reply.calls.iter().enumerate().map_while(|(place, (name, arguments))| {
            let id = format!("call_{serial}_{place}");
            (take(name) == *name).then(|| WrittenCall { id, name: name.clone(), arguments: take(arguments) })
        });
        let calls: Vec<WrittenCall> = calls.collect();
        let ending = match reply.form {
            _ if is_cut_off => Ending::CutOff,
            Form::Refusal => Ending::Refused,
            _ => Ending::Complete,
        };
        let written = calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>();
        Self {
            serial,
            model: request.model.clone(),
            seal,
            output_tokens: tokens(reasoning + text.len() + written),
            text,
            calls,
            ending,
            input_tokens: request.input_tokens(),
            reasoning_tokens: tokens(reasoning),
            allowed,
        }
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }
}
