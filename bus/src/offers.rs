//! What coordinators share about tools: the newest offer under each name, and the key that signs callbacks.

use bytes::Bytes;
use muster_proto::{Offered, SigningKey};

use crate::{Bus, Shelf, StoreError, envelope, sha256, subjects};

impl Bus {
    /// The offer's JSON.
    pub async fn read_offer(&self, source: &str) -> Result<Option<Bytes>, StoreError> {
        let stored = self.last(&subjects::offer(source)).await?;
        match stored.as_ref().map(envelope::open::<Offered>).transpose()?.flatten() {
            Some(offered) => self.get_blob(Shelf::Definitions, &offered.blob).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn store_offer(&self, source: &str, offer: &Bytes) -> Result<(), StoreError> {
        let (subject, blob) = (subjects::offer(source), sha256(offer));
        self.put_blob(Shelf::Definitions, &blob, offer).await?;
        let sequence = self.append(&subject, None, envelope::seal(&Offered { blob })).await?;
        self.publish(subjects::OFFERS_CHANGED, Bytes::new());
        self.purge(&subject, Some(sequence)).await
    }

    /// The first caller makes it.
    pub async fn signing_key(&self) -> Result<Bytes, StoreError> {
        let Some(stored) = self.last(subjects::SIGNING_KEY).await? else {
            let key = Bytes::from([self.random(), self.random()].map(u128::to_le_bytes).concat());
            self.append(subjects::SIGNING_KEY, Some(0), envelope::seal(&SigningKey { key: key.clone() })).await?;
            return Ok(key);
        };
        let key = envelope::open::<SigningKey>(&stored)?.map(|signing| signing.key);
        key.ok_or_else(|| StoreError::Unreadable("the key that signs callbacks is damaged".to_owned()))
    }
}
