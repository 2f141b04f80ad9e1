//! Every stored message but a blob's chunk begins with a mark and the format's version. A long one is compressed.

use std::cell::RefCell;

use bytes::Bytes;
use muster_proto::FORMAT_VERSION;
use prost::Message;
use zstd::bulk::Compressor;

use crate::{StoreError, Stored};

const PLAIN: &[u8] = b"MSTR";
const COMPRESSED: &[u8] = b"MSTZ";
const HEADER_BYTES: usize = PLAIN.len() + 1;
const SHORTEST_COMPRESSED_BYTES: usize = 2 << 10;
/// The quickest that also codes bytes by their frequency.
const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
}

pub(crate) fn seal(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut plain = Vec::with_capacity(HEADER_BYTES + length);
    plain.extend_from_slice(PLAIN);
    plain.push(FORMAT_VERSION);
    message.encode(&mut plain).expect("a vector grows as needed");
    if length >= SHORTEST_COMPRESSED_BYTES
        && let Ok(short) = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&plain[HEADER_BYTES..]))
        && short.len() < length
    {
        return [COMPRESSED, &[FORMAT_VERSION], &short].concat().into();
    }
    plain.into()
}

/// Gives nothing for a message that Muster did not write.
pub fn open<M: Message + Default>(stored: &Stored) -> Result<Option<M>, StoreError> {
    let unreadable =
        |fault| StoreError::Unreadable(format!("message {} on `{}` {fault}", stored.sequence, stored.subject));
    let damaged = |fault: &dyn std::fmt::Display| unreadable(format!("is damaged: {fault}"));
    let body = match stored.payload.split_at_checked(PLAIN.len()) {
        Some((PLAIN, [FORMAT_VERSION, body @ ..])) => stored.payload.slice_ref(body),
        Some((COMPRESSED, [FORMAT_VERSION, body @ ..])) => {
            zstd::decode_all(body).map_err(|fault| damaged(&fault))?.into()
        }
        Some((PLAIN | COMPRESSED, [version, ..])) => return Err(unreadable(newer_format(version))),
        _ => return Ok(None),
    };
    M::decode(body).map(Some).map_err(|fault| damaged(&fault))
}

pub(crate) fn newer_format(version: impl std::fmt::Display) -> String {
    format!("has format {version}, and this Muster reads format {FORMAT_VERSION}: upgrade Muster")
}
