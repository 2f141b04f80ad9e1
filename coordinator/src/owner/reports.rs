//! What workers tell an owner: claims, heartbeats and results.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_agent::{AttemptKey, Edit, Finding, Output, Supplies, Work};
use muster_bus::subjects::Route;
use muster_bus::{Shelf, StoreError};
use muster_proto::limits::{is_file_path, is_name};
use muster_proto::{
    Attachment, Claim, Failure, File, FileChange, HistoryPrefix, Holder, Message, Report, Ruling, Standing, ToolOutput,
    ToolWork, TurnWork, WorkspaceFile, report::Kind, ruling,
};
use prost::Message as _;
use sha2::{Digest, Sha256};

use super::prompts::fill_images;
use super::{Owner, Respond};
use crate::lock;
use crate::operations::{describe, shelve};
use crate::protocol::FaultKind;

const FETCHES_AT_ONCE: usize = 16;

fn ruling(standing: Standing) -> Ruling {
    Ruling { standing: standing.into(), work: None }
}

/// Parts a tool's output from the contents of its files, which come with their hashes.
fn unpack(output: ToolOutput) -> (Output, Vec<(String, Bytes)>) {
    let ToolOutput { text, files, changes, is_error, pending } = output;
    let (files, mut blobs) = shelve(files);
    let edit = |FileChange { path, base_hash, content }| {
        let (file, blob) = content.map(|content| describe(path.clone(), content)).unzip();
        blobs.extend(blob);
        Edit { path, base_hash, file }
    };
    let edits = changes.into_iter().filter(|change| is_file_path(&change.path)).map(edit).collect();
    (Output { text, files, edits, is_error, pending }, blobs)
}

impl Owner {
    pub(super) async fn on_report(&mut self, route: Route, report: Report, respond: Respond<Ruling>) {
        let (Some(id), Some(holder), Some(kind)) = (report.id, report.holder, report.kind) else { return };
        if !self.adopted {
            Box::pin(self.adopt(false)).await;
        }
        let key = AttemptKey { node: id.node, attempt: id.attempt };
        // A worker may speak only for the tools and agents on whose subjects it may publish.
        let own_route = self.goal.as_ref().ok().and_then(|goal| goal.subject_of(key.node));
        let is_own = own_route.is_some_and(|(is_turn, name, pool)| route == Route::new(is_turn, name, pool));
        let ruled = match kind {
            _ if self.lacks_goal(FaultKind::Deleted) => Some(ruling(Standing::Settled)),
            _ if !is_own || !is_name(&holder.worker) => Some(ruling(Standing::Undecided)),
            Kind::Claim(claim) => Box::pin(self.on_claim(key, holder, claim)).await,
            Kind::Decision(decision) => self.on_finding(key, &holder, Finding::Decision(decision), Vec::new()).await,
            Kind::Failure(failure) => self.on_finding(key, &holder, Finding::Failure(failure), Vec::new()).await,
            Kind::Output(output) => {
                if let Some(source) = self.goal.as_ref().ok().and_then(|goal| goal.source_asked(key.node)) {
                    // If this fails, the next goal asks again.
                    let _ = Box::pin(self.tenure.node.catalog.take_offer(source, output.text.clone().into())).await;
                }
                let (output, blobs) = unpack(output);
                self.on_finding(key, &holder, Finding::Output(output), blobs).await
            }
        };
        if let Some(ruled) = ruled {
            self.respond(respond, ruled);
        }
    }

    async fn on_finding(
        &mut self,
        key: AttemptKey,
        holder: &Holder,
        finding: Finding,
        blobs: Vec<(String, Bytes)>,
    ) -> Option<Ruling> {
        let attempt = self.goal.as_ref().ok().and_then(|goal| goal.attempt(key));
        if let Some(model) = attempt.map(|attempt| attempt.model).filter(|model| !model.is_empty()) {
            let mut health = lock(&self.tenure.node.health);
            match &finding {
                Finding::Failure(failure) => health.failed(model, &self.id, key.node, failure, self.now_ms()),
                _ => health.answered(model),
            }
        }
        let Ok((standing, step)) = self.decide(|goal, context| Ok(goal.report(key, holder, finding, context))) else {
            return Some(ruling(Standing::Undecided));
        };
        if self.goal.as_ref().is_ok_and(|goal| goal.attempt(key).is_none()) {
            self.dispatcher.forget_holder(key);
        }
        self.commit(step, blobs).await;
        Some(ruling(standing))
    }

    async fn on_claim(&mut self, key: AttemptKey, holder: Holder, claim: Claim) -> Option<Ruling> {
        let Ok((standing, step)) = self.decide(|goal, context| Ok(goal.claim(key, holder.clone(), context))) else {
            return Some(ruling(Standing::Undecided));
        };
        self.commit(step, Vec::new()).await;
        let goal = self.goal.as_ref().ok()?;
        let Some(attempt) = goal.attempt(key).filter(|_| standing == Standing::Granted) else {
            return Some(ruling(standing));
        };
        self.dispatcher.hear_from_holder(&self.tenure, attempt);
        let work = match goal.work(key).filter(|_| claim.wants_work) {
            Some(Work::Turn(mut prompt)) => {
                let hashes = self.dispatcher.histories.entry(attempt.agent).or_default();
                hashes.follow(&prompt.messages);
                // The start of the history is left out if the worker has it.
                let cached = claim.cached.filter(|cached| hashes.prefix(cached.length).as_ref() == Some(cached));
                let (cached, whole) =
                    (cached.map_or(0, |cached| cached.length), hashes.prefix(prompt.messages.len() as u32));
                let mut news = prompt.messages.split_off(cached as usize);
                fill_images(&self.tenure.node.bus, &self.id, &mut news).await;
                Some(ruling::Work::Turn(TurnWork {
                    model: prompt.model,
                    system: prompt.system.to_string(),
                    tools: prompt.tools.to_vec(),
                    cached,
                    whole,
                    messages: news.into_iter().map(Arc::unwrap_or_clone).collect(),
                    max_output_tokens: prompt.max_output_tokens,
                }))
            }
            Some(Work::Tool(mut work, supplies)) => {
                match self.supply(&mut work, supplies, key.node, claim.cached_files.into_iter().collect()).await {
                    Ok(()) => Some(ruling::Work::Tool(*work)),
                    Err(StoreError::Unreadable(fault)) => {
                        let failure = Failure::permanent(format!("The call cannot be made, since {fault}."));
                        return self.on_finding(key, &holder, Finding::Failure(failure), Vec::new()).await;
                    }
                    Err(_) => return None,
                }
            }
            Some(Work::Notice { .. }) | None => None,
        };
        Some(Ruling { work, ..ruling(standing) })
    }

    async fn supply(
        &self,
        work: &mut ToolWork,
        supplies: Supplies,
        task: u32,
        cached: BTreeSet<String>,
    ) -> Result<(), StoreError> {
        let node = &self.tenure.node;
        let fetch = |file: File, is_wanted: bool| async move {
            let content =
                if is_wanted { node.bus.get_blob(Shelf::Goal(&self.id), &file.hash).await? } else { Bytes::new() };
            Ok::<_, StoreError>(WorkspaceFile { path: file.name, hash: file.hash, content })
        };
        let named = stream::iter(supplies.files).map(|file| fetch(file, true)).buffered(FETCHES_AT_ONCE);
        work.files = named.map_ok(|file| Attachment { name: file.path, content: file.content }).try_collect().await?;
        let workspace = stream::iter(supplies.workspace).map(|file| {
            let is_wanted = !cached.contains(&file.hash);
            fetch(file, is_wanted)
        });
        work.workspace = workspace.buffered(FETCHES_AT_ONCE).try_collect().await?;
        if supplies.callback_url {
            work.callback_url = node.callbacks.url(&self.id, task).await?;
        }
        Ok(())
    }
}

/// Each message of a history, with a hash that names it and all before it.
#[derive(Default)]
pub(super) struct RunningHashes(Vec<(Arc<Message>, [u8; 32])>);

impl RunningHashes {
    /// After a compaction, `history` shares little or nothing with the last one.
    fn follow(&mut self, history: &[Arc<Message>]) {
        let same = self.0.iter().zip(history).take_while(|((known, _), message)| Arc::ptr_eq(known, message)).count();
        self.0.truncate(same);
        for message in &history[same..] {
            let before = self.0.last().map(|(_, hash)| *hash).unwrap_or_default();
            let hash = Sha256::new().chain_update(before).chain_update(message.encode_to_vec()).finalize();
            self.0.push((message.clone(), hash.into()));
        }
    }

    fn prefix(&self, length: u32) -> Option<HistoryPrefix> {
        Some(HistoryPrefix { length, hash: self.0.get((length as usize).checked_sub(1)?)?.1.to_vec().into() })
    }
}
