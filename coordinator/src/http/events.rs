//! A goal's events, and its models' words, as server-sent events.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use futures_util::{Stream, StreamExt, stream};
use muster_bus::subjects;
use muster_proto::{AttemptFailed, Decided, TextPiece, api, event::Kind};
use prost::Message;
use serde::Deserialize;

use super::Shared;
use super::extract::{Bearer, Path, Query};
use crate::Coordinator;
use crate::protocol::{Fault, FaultKind, Request, Response};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// Also send models' answers as they are written, in events named `text`.
    #[serde(default)]
    text: bool,
}

/// One event of a stream.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes what axum writes")]
struct ServerSentEvent {
    /// Absent from pieces of text.
    id: Option<String>,
    event: Option<String>,
    /// JSON.
    data: String,
}

enum News {
    /// None, if there were none for a while.
    Events(Vec<api::Event>),
    Text(TextPiece),
    End,
}

fn stored_events(coordinator: Coordinator, goal: String, after: u64) -> impl Stream<Item = News> {
    let pages = stream::unfold(Some(after), move |after| {
        let (coordinator, goal) = (coordinator.clone(), goal.clone());
        async move {
            let (events, last) = match coordinator.ask(&goal, Request::Events { after: after? }).await {
                Ok(Response::Events { events, last }) => (events, last),
                Err(fault) if fault.kind == FaultKind::Unavailable => (Vec::new(), false),
                _ => return None,
            };
            let next = events.last().map(|event| event.id).or(after).filter(|_| !last);
            Some((News::Events(events), next))
        }
    });
    pages.chain(stream::once(ready(News::End)))
}

/// Text and events travel apart, so a piece can come after the event that ends its attempt. It is then dropped.
#[derive(Default)]
struct Framer {
    /// For each node, the first attempt that may still be under way.
    open_from: BTreeMap<u32, u32>,
}

impl Framer {
    fn frame(&mut self, news: News) -> Option<Vec<Event>> {
        Some(match news {
            News::End => return None,
            News::Events(events) if events.is_empty() => vec![Event::default().comment("")],
            News::Events(events) => {
                events.iter().for_each(|event| self.note(&event.kind));
                events.iter().flat_map(|event| Event::default().id(event.id.to_string()).json_data(event)).collect()
            }
            News::Text(piece) if self.open_from.get(&piece.node).is_some_and(|&from| piece.attempt < from) => {
                Vec::new()
            }
            News::Text(TextPiece { node, attempt, offset, text }) => {
                Vec::from_iter(Event::default().event("text").json_data(api::Text { node, attempt, offset, text }))
            }
        })
    }

    fn note(&mut self, event: &Kind) {
        match event {
            Kind::Scheduled(scheduled) => self.open_from.insert(scheduled.node, scheduled.attempt),
            Kind::AttemptFailed(AttemptFailed { node, .. }) | Kind::Decided(Decided { node, .. }) => {
                self.open_from.insert(*node, u32::MAX)
            }
            _ => None,
        };
    }
}

/// The goal's journal as server-sent events, live. The stream closes when the goal has ended.
#[utoipa::path(
    get, path = "/v1/goals/{id}/events",
    params(("id" = String, Path), Options, ("Last-Event-ID" = Option<u64>, Header, description = "Resume after this event")),
    responses((status = 200, body = ServerSentEvent, content_type = "text/event-stream"), Fault),
)]
pub(super) async fn follow(
    State(api): Shared,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Fault> {
    let after = headers.get("last-event-id").map_or(Some(0), |value| value.to_str().ok()?.parse::<u64>().ok());
    let after = after.ok_or_else(|| FaultKind::Malformed.because("`Last-Event-ID` must be the id of an event."))?;
    api.coordinator.ask_for(&caller, &id, Request::Summary).await?;
    let pieces = match options.text {
        true => api.coordinator.node.bus.subscribe(&subjects::text_of_goal(&id)).await?,
        false => stream::empty().boxed(),
    };
    let text = pieces.filter_map(|incoming| ready(TextPiece::decode(incoming.payload).ok().map(News::Text)));
    let news = stream::select(stored_events(api.coordinator.clone(), id, after), text);
    let frames = news.scan(Framer::default(), |framer, news| ready(framer.frame(news).map(stream::iter)));
    Ok(Sse::new(frames.flatten().map(Ok::<_, Infallible>)))
}
