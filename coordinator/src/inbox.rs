//! The open requests of all goals.

use futures_util::{StreamExt, stream};
use muster_proto::api;
use serde::Deserialize;

use crate::listing::{bad_cursor, page_size};
use crate::protocol::{Fault, FaultKind, Request, Response, mismatch};
use crate::{Caller, Coordinator};

const GOALS_AT_ONCE: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InboxPage {
    /// 50 by default, and 1000 at most.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// A goal's place in the inbox, and the number of the last of its requests that was given.
#[derive(Clone, Default)]
struct Place {
    created_ms: u64,
    goal: String,
    after: u32,
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let [created_ms, goal, after] = text.split('.').collect::<Vec<_>>()[..] else { return None };
        Some(Self { created_ms: created_ms.parse().ok()?, goal: goal.to_owned(), after: after.parse().ok()? })
    }

    fn cursor(&self, after: u32) -> Option<String> {
        Some(format!("{}.{}.{after}", self.created_ms, self.goal))
    }
}

impl Coordinator {
    /// How many requests are open in the whole cluster.
    pub async fn open_requests(&self) -> Result<u64, Fault> {
        let (loaded, directory) = self.all_goals().await?;
        Ok(directory.with(&loaded).map(|(_, glance)| u64::from(glance.requests)).sum())
    }

    pub async fn inbox(&self, page: InboxPage, caller: &Caller) -> Result<api::Inbox, Fault> {
        let limit = page_size(page.limit);
        let from = page.cursor.as_deref().map(|text| Place::parse(text).ok_or_else(bad_cursor)).transpose()?;
        let (total, places, beyond) = self.places(&from.unwrap_or_default(), limit, caller).await?;
        let ask = |place: Place| async move {
            (self.ask(&place.goal, Request::Requests { after: place.after, most: limit }).await, place)
        };
        let mut answers = stream::iter(places).map(ask).buffered(GOALS_AT_ONCE);
        let mut inbox = api::Inbox { requests: Vec::new(), total, next: beyond.and_then(|place| place.cursor(0)) };
        while let Some((answer, place)) = answers.next().await {
            let (requests, rest) = match answer {
                Ok(Response::Requests { requests, rest }) => (requests, rest),
                Ok(_) => return Err(mismatch()),
                Err(fault) if fault.kind == FaultKind::Unavailable => return Err(fault),
                // It was deleted just now, or cannot be read, which must not hide the others.
                Err(_) => continue,
            };
            let mut after = place.after;
            for open in requests {
                if inbox.requests.len() == limit {
                    return Ok(api::Inbox { next: place.cursor(after), ..inbox });
                }
                after = open.request.id.trim_start_matches('r').parse().map_err(|_| mismatch())?;
                inbox.requests.push(open);
            }
            if let Some(after) = rest {
                return Ok(api::Inbox { next: place.cursor(after), ..inbox });
            }
        }
        Ok(inbox)
    }

    /// How many requests there are in all, the goals that fill a page, and the goal after those.
    async fn places(
        &self,
        from: &Place,
        limit: usize,
        caller: &Caller,
    ) -> Result<(u64, Vec<Place>, Option<Place>), Fault> {
        let (loaded, directory) = self.all_goals().await?;
        let asking = directory.with(&loaded).filter(|(_, glance)| glance.requests > 0 && caller.sees(&glance.agent));
        let mut asking: Vec<_> = asking.map(|(id, glance)| (glance.created_ms, id, glance.requests)).collect();
        let total = asking.iter().map(|&(.., requests)| u64::from(requests)).sum();
        asking.retain(|&(created_ms, id, _)| (created_ms, id) >= (from.created_ms, from.goal.as_str()));
        asking.sort_unstable();
        let (mut places, mut expected) = (Vec::new(), 0);
        for (created_ms, id, requests) in asking {
            let after = if id == from.goal { from.after } else { 0 };
            let place = Place { created_ms, goal: id.to_owned(), after };
            if expected >= limit {
                return Ok((total, places, Some(place)));
            }
            // How many are left of a goal that was begun is not known.
            expected += if after == 0 { requests as usize } else { 0 };
            places.push(place);
        }
        Ok((total, places, None))
    }
}
