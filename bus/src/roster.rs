//! The one record of which coordinators there are and which partitions each holds. It changes by compare-and-set.
//!
//! A lease only says who should work. The guard on that member's log enforces it.

use bytes::Bytes;
use muster_proto::{Lease, Roster};
use tokio::sync::futures::Notified;

use crate::subjects::{PARTITIONS, ROSTER, ROSTER_CHANGED};
use crate::{Bus, StoreError, envelope};

#[derive(Clone, Debug, Default)]
pub struct RosterVersion {
    pub roster: Roster,
    pub sequence: u64,
}

impl Bus {
    pub async fn read_roster(&self) -> Result<RosterVersion, StoreError> {
        let mut version = RosterVersion::default();
        for stored in self.read(ROSTER, 0, usize::MAX).await? {
            version.sequence = stored.sequence;
            version.roster = envelope::open(&stored)?.unwrap_or(version.roster);
        }
        version.roster.leases.resize(PARTITIONS, Lease::default());
        Ok(version)
    }

    pub async fn replace_roster(&self, sequence: u64, roster: Roster) -> Result<RosterVersion, StoreError> {
        let stored = self.append(ROSTER, Some(sequence), envelope::seal(&roster)).await?;
        self.announce_roster();
        let bus = self.clone();
        tokio::spawn(async move { bus.purge(ROSTER, Some(stored)).await });
        Ok(RosterVersion { roster, sequence: stored })
    }

    /// Tells everyone to look at the roster, and to ask again what they have asked of owners.
    pub fn announce_roster(&self) {
        self.publish(ROSTER_CHANGED, Bytes::new());
    }

    /// A hint, which can be lost.
    pub fn roster_announced(&self) -> Notified<'_> {
        self.roster_changed.notified()
    }
}
