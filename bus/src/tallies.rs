//! What the whole cluster has taken of a quota: one record for each, changed by compare-and-set.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use muster_proto::Tally;

use crate::{Bus, StoreError, envelope, subjects};

#[derive(Clone, Debug, Default)]
pub struct TallyVersion {
    pub tally: Tally,
    pub sequence: u64,
}

impl Bus {
    pub async fn read_tally(&self, key: &str) -> Result<TallyVersion, StoreError> {
        let Some(stored) = self.last(&subjects::tally(key)).await? else { return Ok(TallyVersion::default()) };
        Ok(TallyVersion { tally: envelope::open(&stored)?.unwrap_or_default(), sequence: stored.sequence })
    }

    /// `writer` names the caller to those who watch.
    pub async fn replace_tally(
        &self,
        key: &str,
        sequence: u64,
        tally: Tally,
        writer: &str,
    ) -> Result<TallyVersion, StoreError> {
        let sequence = self.append(&subjects::tally(key), Some(sequence), envelope::seal(&tally)).await?;
        self.publish(&subjects::tally_changed(key), Bytes::copy_from_slice(writer.as_bytes()));
        Ok(TallyVersion { tally, sequence })
    }

    /// Hints, which can be lost, that someone other than `watcher` has changed the tally.
    pub async fn watch_tally(&self, key: &str, watcher: String) -> Result<BoxStream<'static, ()>, StoreError> {
        let notices = self.subscribe(&subjects::tally_changed(key)).await?;
        Ok(notices.filter(move |notice| std::future::ready(notice.payload != watcher.as_bytes())).map(drop).boxed())
    }
}
