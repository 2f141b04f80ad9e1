//! The object store: values of any size, in chunks, under their content's hash. A chunk is never overwritten.

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use crate::{Bus, StoreError};

const CHUNK_BYTES: usize = 512 << 10;
const CHUNKS_IN_FLIGHT: usize = 4;

pub fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

/// Whose a blob is.
#[derive(Clone, Copy)]
pub enum Shelf<'a> {
    Goal(&'a str),
    /// Shared by all goals, and kept for good.
    Definitions,
    /// One upload, kept for a day.
    Upload(&'a str),
}

impl Shelf<'_> {
    fn prefix(self) -> String {
        match self {
            Self::Goal(goal) => format!("blobs.{goal}"),
            Self::Definitions => "blobs.~definitions".to_owned(),
            Self::Upload(id) => format!("uploads.{id}"),
        }
    }
}

impl Bus {
    /// `hash` is [`sha256`] of `content`.
    pub async fn put_blob(&self, shelf: Shelf<'_>, hash: &str, content: &Bytes) -> Result<(), StoreError> {
        let prefix = shelf.prefix();
        let put = |chunk: usize| {
            let subject = format!("{prefix}.{hash}.{chunk}");
            let part = content.slice(chunk * CHUNK_BYTES..content.len().min((chunk + 1) * CHUNK_BYTES));
            async move {
                match self.append(&subject, Some(0), part).await {
                    Ok(_) | Err(StoreError::Conflict) => Ok(()),
                    Err(error) => Err(error),
                }
            }
        };
        let chunks = content.len().div_ceil(CHUNK_BYTES).max(1);
        stream::iter(0..chunks).map(put).buffered(CHUNKS_IN_FLIGHT).try_collect().await
    }

    pub async fn get_blob(&self, shelf: Shelf<'_>, hash: &str) -> Result<Bytes, StoreError> {
        let missing = || StoreError::Unreadable(format!("the blob `{}.{hash}` is missing or damaged", shelf.prefix()));
        if !muster_proto::limits::is_name(hash) {
            return Err(missing());
        }
        let mut content = BytesMut::new();
        // Each chunk by its own subject, since for a wildcard the server scans the whole stream. The first message
        // there counts, whatever someone else put after it.
        for chunk in 0.. {
            let first = self.read(&format!("{}.{hash}.{chunk}", shelf.prefix()), 0, 1).await?.pop();
            let part = first.map(|stored| stored.payload).unwrap_or_default();
            content.extend_from_slice(&part);
            if part.len() < CHUNK_BYTES {
                break;
            }
        }
        if sha256(&content) == hash { Ok(content.freeze()) } else { Err(missing()) }
    }

    pub async fn clear_shelf(&self, shelf: Shelf<'_>) -> Result<(), StoreError> {
        self.purge(&format!("{}.>", shelf.prefix()), None).await
    }
}
