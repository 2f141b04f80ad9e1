//! Every stored message but a blob's chunk begins with a mark and the format's version.

use bytes::Bytes;
use muster_proto::FORMAT_VERSION;
use prost::Message;

use crate::{StoreError, Stored};

const MARK: &[u8] = b"MSTR";

pub(crate) fn seal(message: &impl Message) -> Bytes {
    let mut payload = Vec::with_capacity(MARK.len() + 1 + message.encoded_len());
    payload.extend_from_slice(MARK);
    payload.push(FORMAT_VERSION);
    message.encode(&mut payload).expect("a vector grows as needed");
    payload.into()
}

/// Gives nothing for a message that Muster did not write.
pub(crate) fn open<M: Message + Default>(stored: &Stored) -> Result<Option<M>, StoreError> {
    let unreadable =
        |fault| StoreError::Unreadable(format!("message {} on `{}` {fault}", stored.sequence, stored.subject));
    match stored.payload.strip_prefix(MARK) {
        Some([FORMAT_VERSION, ..]) => {
            let message = M::decode(stored.payload.slice(MARK.len() + 1..));
            message.map(Some).map_err(|error| unreadable(format!("is damaged: {error}")))
        }
        Some([version, ..]) => Err(unreadable(newer_format(version))),
        _ => Ok(None),
    }
}

pub(crate) fn newer_format(version: impl std::fmt::Display) -> String {
    format!("has format {version}, and this Muster reads format {FORMAT_VERSION}: upgrade Muster")
}
