//! What reaches a partition's owner over NATS: workers' reports, and API calls that other coordinators pass on.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use muster_bus::subjects::{self, Route};
use muster_bus::{Bus, Incoming, StoreError};
use muster_proto::Report;
use muster_proto::limits::is_name;
use prost::Message;

use crate::owner::Mail;
use crate::protocol::{Forwarded, Request};
use crate::routing::without_stalling;
use crate::tenure::Tenure;

pub(crate) async fn subscribe(bus: &Bus, partition: usize) -> Result<BoxStream<'static, Incoming>, StoreError> {
    let reports = bus.subscribe(&subjects::reports_of_partition(partition)).await?;
    Ok(stream::select(reports, bus.subscribe(&subjects::owner(partition)).await?).boxed())
}

pub(crate) async fn serve(tenure: Arc<Tenure>, mut inbox: BoxStream<'static, Incoming>) {
    while let Some(incoming) = inbox.next().await {
        match without_stalling(incoming.payload.len(), || read(incoming)).filter(|(goal, _)| is_name(goal)) {
            Some((goal, mail)) => tenure.deliver(&goal, mail, false),
            None => tracing::debug!("dropped a message that is neither a report nor a request"),
        }
    }
}

fn read(Incoming { subject, payload, reply }: Incoming) -> Option<(String, Mail)> {
    if let Some(route) = Route::of_report(&subject) {
        let report = Report::decode(payload).ok()?;
        let goal = report.id.as_ref()?.goal.clone();
        let respond =
            Box::new(|ruling: muster_proto::Ruling| reply.send(ruling.encode_length_delimited_to_vec().into()));
        return Some((goal, Mail::Report(Box::new((route, report)), respond)));
    }
    let Forwarded::<Request> { goal, request } = serde_json::from_slice(&payload).ok()?;
    let bytes = request.bytes();
    let respond = Box::new(move |answer| {
        reply.send(without_stalling(bytes, || serde_json::to_vec(&answer)).unwrap_or_default().into());
    });
    Some((goal, Mail::Request { request: Box::new(request), remote: true, respond }))
}
