//! What the API asks of an owner.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use muster_agent::{Context, Definitions, Goal, Input};
use muster_bus::{Backoff, Shelf, StoreError, sha256};
use muster_proto::api::{self, Status};
use muster_proto::{Accepted, Entry, Messaged, event::Kind};
use prost::Message;
use tokio::time::Instant;

use super::{Owner, Page, Respond};
use crate::catalog::Version;
use crate::operations::{collect_uploads, parse_upload, shelve};
use crate::protocol::{Answered, Fault, FaultKind, Request, Response};
use crate::tools::with_call;

/// How long a request that waits is kept. Its sender then asks again.
pub(crate) const LOCAL_WAIT: Duration = Duration::from_secs(10);
const REMOTE_WAIT: Duration = Duration::from_secs(2);
const EVENT_PAGE_BYTES: usize = 256 << 10;

pub(super) struct Waiter {
    /// The last event that it has, if it waits for events rather than for the goal to rest.
    after: Option<u64>,
    deadline: Instant,
    respond: Respond<Answered>,
}

impl Waiter {
    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }
}

impl Owner {
    pub(super) async fn on_request(&mut self, request: Request, remote: bool, respond: Respond<Answered>) {
        // A goal that is watched stays loaded, so its alarm could not wake it.
        let is_due = self.copier.alarm.is_some() && request.waits();
        if request.changes_goal() || is_due {
            self.adopt(true).await;
        }
        let (changes_goal, entries_before) = (request.changes_goal(), self.pages.len());
        let deadline = Instant::now() + if remote { REMOTE_WAIT } else { LOCAL_WAIT };
        let answer = match request {
            Request::Rest => return self.waiters.push(Waiter { after: None, deadline, respond }),
            Request::Events { after } => return self.waiters.push(Waiter { after: Some(after), deadline, respond }),
            Request::Submit { input, accepted, tool } => self.submit(input, accepted, tool).await,
            Request::Callback { task: node, text, is_error } => {
                Box::pin(self.change(Input::Callback { node, text, is_error }, Vec::new())).await
            }
            Request::Message(message) => Box::pin(self.take_message(message)).await,
            Request::Answer { request, answer, actor, operation } => {
                let today = self.tenure.node.catalog.current();
                match self.goal.as_ref().ok().and_then(|goal| goal.bars(&actor, &request, &today)) {
                    Some(why) => Err(FaultKind::Forbidden.because(why)),
                    None => {
                        let answer = Input::Answer { request, answer, caller: actor.name, operation };
                        Box::pin(self.change(answer, Vec::new())).await
                    }
                }
            }
            Request::Cancel { caller } => Box::pin(self.change(Input::Cancel { caller }, Vec::new())).await,
            Request::Delete { unchanged_since_ms } => Box::pin(self.delete(unchanged_since_ms)).await,
            Request::Import { export, is_fork } => Box::pin(self.import(*export, is_fork)).await,
            Request::View => self.view(),
            Request::Summary => self.read(|goal| Ok(Response::Goal(Box::new(goal.summary(self.now_ms()))))),
            Request::Tasks { after_event } => self.read(|goal| Ok(Response::Tasks(goal.tasks_after(after_event)))),
            Request::Requests { after, most } => self.read(|goal| {
                let (requests, rest) = goal.requests_after(after, most);
                Ok(Response::Requests { requests, rest })
            }),
            Request::Input { task } => self.read(|goal| {
                let missing = || FaultKind::NotFound.because(format!("The goal has no task {task}."));
                Ok(Response::Text(goal.input_of(task).ok_or_else(missing)?.to_owned()))
            }),
            Request::Result { task } => self.read(|goal| {
                let missing = || FaultKind::NotFound.because(format!("The goal has no finished task {task}."));
                Ok(Response::Text(goal.result(task).ok_or_else(missing)?.to_owned()))
            }),
            Request::Prompt { task } => Box::pin(self.request_of(task)).await,
            Request::File { name } => self.read(|goal| {
                let missing = || FaultKind::NotFound.because("The goal has no file of that name.");
                Ok(Response::File(goal.file(&name).ok_or_else(missing)?.clone()))
            }),
            Request::Journal => self.read(|goal| {
                let definitions = serde_json::to_value(goal.definitions()).unwrap_or_default();
                let entries = self.pages.iter().map(Page::decode).filter(|entry| !entry.events.is_empty()).collect();
                Ok(Response::Journal { definitions, entries, files: goal.files().cloned().collect() })
            }),
        };
        // "No" and "nothing to do" are decisions too, which a stale owner must not make.
        let is_decision = changes_goal || (self.lacks_goal(FaultKind::NotFound) && !self.tenure.log.is_failing());
        if is_decision && self.pages.len() == entries_before {
            self.prove_ownership();
        }
        self.respond(respond, answer);
    }

    fn read(&self, read: impl FnOnce(&Goal) -> Answered) -> Answered {
        read(self.goal.as_ref().map_err(Fault::clone)?)
    }

    fn view(&self) -> Answered {
        self.read(|goal| Ok(Response::Goal(Box::new(goal.view(self.now_ms())))))
    }

    async fn change(&mut self, input: Input, blobs: Vec<(String, Bytes)>) -> Answered {
        let step = self.decide(|goal, context| Ok(goal.handle(input, context)?))?;
        self.commit(step, blobs).await;
        self.view()
    }

    async fn submit(&mut self, input: String, mut accepted: Accepted, tool: Option<String>) -> Answered {
        if !self.lacks_goal(FaultKind::NotFound) {
            return self.view();
        }
        let node = self.tenure.node.clone();
        let blobs;
        (accepted.files, blobs) = shelve(Box::pin(collect_uploads(&node.bus, &accepted.uploads)).await?);
        let Version { definitions: mut pinned, hash } = node.catalog.today();
        accepted.definitions = hash;
        if let Some(tool) = tool {
            let (definitions, agent) = with_call(&pinned, &tool, &accepted.agent)?;
            (accepted.definitions, accepted.agent) = (Box::pin(node.catalog.add(&definitions)).await?, agent);
            pinned = Arc::new(definitions);
        }
        let context = self.tenure.context();
        let accept = AssertUnwindSafe(|| Goal::accept(self.id.clone(), pinned, accepted, input, context));
        let (goal, step) =
            catch_unwind(accept).map_err(|_| FaultKind::Internal.because("Muster failed on this goal."))??;
        (self.goal, self.adopted) = (Ok(Box::new(goal)), true);
        self.commit(step, blobs).await;
        self.view()
    }

    async fn take_message(&mut self, mut message: Messaged) -> Answered {
        let blobs;
        (message.files, blobs) = shelve(collect_uploads(&self.tenure.node.bus, &message.uploads).await?);
        self.change(Input::Message(message), blobs).await
    }

    async fn delete(&mut self, unchanged_since_ms: Option<u64>) -> Answered {
        match &self.goal {
            Err(fault) if fault.kind == FaultKind::Deleted => return Ok(Response::Done),
            // Deleting is the one thing that can be done with a goal that cannot be read.
            Err(fault) if fault.kind == FaultKind::Internal && unchanged_since_ms.is_none() => {}
            Err(fault) => return Err(fault.clone()),
            Ok(goal) if !goal.has_ended() => {
                return Err(FaultKind::Conflict.because("The goal has not ended. Cancel it first."));
            }
            Ok(goal) => {
                let view = goal.summary(self.now_ms());
                if view.requests.iter().any(|request| request.kind == muster_proto::RequestKind::OutcomeUnknown) {
                    return Err(FaultKind::Conflict.because("The goal has an unknown outcome. Settle that first."));
                }
                let in_use =
                    |since_ms| goal.updated_ms() > since_ms || goal.has_attempts() || goal.next_timer().is_some();
                if unchanged_since_ms.is_some_and(in_use) {
                    return Err(FaultKind::Conflict.because("The goal is still in use."));
                }
            }
        }
        self.delete_uploads().await?;
        self.commit_deletion().await;
        self.erase().await;
        Ok(Response::Done)
    }

    async fn delete_uploads(&self) -> Result<(), StoreError> {
        for event in self.pages.iter().flat_map(|page| page.decode().events) {
            if let Some(Kind::Accepted(Accepted { uploads, .. }) | Kind::Messaged(Messaged { uploads, .. })) =
                event.kind
            {
                for (shelf, _) in uploads.iter().filter_map(|id| parse_upload(id)) {
                    self.tenure.node.bus.clear_shelf(Shelf::Upload(shelf)).await?;
                }
            }
        }
        Ok(())
    }

    async fn import(&mut self, mut export: api::Export, is_fork: bool) -> Answered {
        let invalid =
            |fault: String| FaultKind::Invalid.because(format!("The export of `{}` is not valid: {fault}.", export.id));
        let pinned: Definitions =
            serde_json::from_value(export.definitions).map_err(|fault| invalid(fault.to_string()))?;
        let Some(Kind::Accepted(accepted)) =
            export.entries.first_mut().and_then(|entry| entry.events.first_mut()?.kind.as_mut())
        else {
            return Err(invalid("its first event is not `accepted`".to_owned()));
        };
        match &self.goal {
            Err(fault) if fault.kind == FaultKind::NotFound => {}
            Err(fault) => return Err(fault.clone()),
            Ok(goal) if goal.nonce() == accepted.nonce => return self.view(),
            Ok(_) => return Err(FaultKind::Conflict.because(format!("Another goal has the id `{}`.", self.id))),
        }
        accepted.definitions = self.tenure.node.catalog.add(&pinned).await?;
        let mut goal = Goal::replay(self.id.clone(), Arc::new(pinned), &export.entries)
            .map_err(|fault| invalid(fault.to_string()))?;
        let bus = self.tenure.node.bus.clone();
        for file in goal.files() {
            let content = export.files.get(&file.hash).and_then(|text| BASE64_STANDARD.decode(text).ok());
            let content = content
                .filter(|content| sha256(content) == file.hash && muster_proto::limits::is_file_path(&file.name));
            let content = content
                .ok_or_else(|| invalid(format!("the file `{}` is missing or damaged", file.name.escape_debug())))?;
            bus.put_blob(Shelf::Goal(&self.id), &file.hash, &content.into()).await?;
        }
        let context = Context { local: None, ..self.tenure.context() };
        let restoring =
            catch_unwind(AssertUnwindSafe(|| goal.handle(if is_fork { Input::Tick } else { Input::Restore }, context)));
        export.entries.push(restoring.map_err(|_| invalid("its events do not make a goal".to_owned()))??.entry);
        self.copier.alarm = Some(bus.set_alarm(&self.id, 0).await?);
        let entries: Vec<Bytes> = export.entries.iter().map(|entry| entry.encode_to_vec().into()).collect();
        let mut backoff = Backoff::default();
        while self.lacks_goal(FaultKind::NotFound) {
            if bus.import_journal(&self.id, self.copier.position, entries.clone()).await.is_err() {
                backoff.wait().await;
            }
            self.load(Vec::new()).await;
        }
        // From here on it is a takeover like any other. The empty entry proves that we are still the owner.
        self.adopt(false).await;
        self.append(&Entry { at_ms: self.now_ms(), events: Vec::new() }, false, Vec::new()).await;
        self.view()
    }

    /// Answers those who wait, if their wait is over.
    pub(super) fn serve_waiters(&mut self) {
        let (goal, now) = (self.goal.as_ref().ok(), Instant::now());
        let is_over = |waiter: &mut Waiter| {
            let has_news = |goal: &Goal| {
                waiter.after.map_or(goal.status() != Status::Running, |after| goal.events() > after || goal.has_ended())
            };
            waiter.deadline <= now || goal.is_none_or(|goal| has_news(goal))
        };
        for waiter in self.waiters.extract_if(.., is_over).collect::<Vec<_>>() {
            let answer =
                waiter.after.map_or_else(|| self.view(), |after| self.read(|goal| Ok(self.events(goal, after))));
            self.respond(waiter.respond, answer);
        }
    }

    fn events(&self, goal: &Goal, after: u64) -> Response {
        let (mut events, mut bytes) = (Vec::new(), 0);
        for page in &self.pages[self.pages.partition_point(|page| page.last_event <= after)..] {
            let entry = page.decode();
            let (first, at) = (page.last_event + 1 - entry.events.len() as u64, api::timestamp(entry.at_ms));
            let numbered = (first..).zip(entry.events).filter(|(id, _)| *id > after);
            events
                .extend(numbered.filter_map(|(id, event)| Some(api::Event { id, at: at.clone(), kind: event.kind? })));
            bytes += page.entry.len();
            if bytes > EVENT_PAGE_BYTES {
                break;
            }
        }
        let last = goal.has_ended() && events.last().is_none_or(|event: &api::Event| event.id == goal.events());
        Response::Events { events, last }
    }
}
