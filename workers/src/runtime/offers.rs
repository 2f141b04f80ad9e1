//! Tells coordinators which tools this worker has, so that new goals see a change.

use std::time::Duration;

use futures_util::future::join_all;
use muster_bus::subjects::Route;
use tokio::time::sleep;

use super::Worker;

/// A server can change its tools at any time.
const LIST_EVERY: Duration = Duration::from_secs(60);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(2);
const ANSWER_TIME: Duration = Duration::from_secs(10);

impl Worker {
    pub(super) async fn keep_offering(&self, pools: &[String]) {
        let sources = self.executor.sources().into_iter().filter(|(_, pool)| pools.contains(pool));
        join_all(sources.map(async |(name, pool)| {
            loop {
                self.offer(&name, &pool).await;
                sleep(LIST_EVERY).await;
            }
        }))
        .await;
    }

    async fn offer(&self, name: &str, pool: &str) {
        match self.executor.list_tools(name).await {
            Ok(offer) => {
                let (subject, offer) = (Route::new(false, name, pool).offers(), bytes::Bytes::from(offer));
                while self.bus.ask_owner(&subject, offer.clone(), ANSWER_TIME).await.is_none() {
                    sleep(TRY_AGAIN_AFTER).await;
                }
            }
            Err(failure) => {
                tracing::warn!("the tools of `{name}` cannot be listed: {}", failure.message.escape_debug())
            }
        }
    }
}
