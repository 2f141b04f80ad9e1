//! What triggers remember. Each record changes by compare-and-set.

use std::time::Duration;

use muster_proto::Bookmark;

use crate::{Bus, StoreError, envelope, subjects};

impl Bus {
    /// With its sequence, which is 0 if there is none.
    pub async fn read_bookmark(&self, name: &str) -> Result<(Bookmark, u64), StoreError> {
        let Some(stored) = self.last(&subjects::bookmark(name)).await? else { return Ok(Default::default()) };
        Ok((envelope::open(&stored)?.unwrap_or_default(), stored.sequence))
    }

    pub async fn replace_bookmark(
        &self,
        name: &str,
        sequence: u64,
        bookmark: &Bookmark,
        lifetime: Option<Duration>,
    ) -> Result<u64, StoreError> {
        self.replace(&subjects::bookmark(name), Some(sequence), envelope::seal(bookmark), lifetime).await
    }
}
