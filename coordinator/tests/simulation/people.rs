//! The people of a simulation: they submit goals, answer what is asked, and change their minds.

use std::time::Duration;

use muster_coordinator::{Caller, Coordinator, Fault, FaultKind, Request, Response};
use muster_proto::api::{Answer, Goal, Limits, NewGoal, NewMessage};
use muster_proto::{RequestKind, StopReason};
use tokio::time::{sleep, timeout};

use crate::cluster::Cluster;
use crate::project::{answer_to, call_in, result_of};

#[derive(Clone, Copy, PartialEq)]
enum Whim {
    None,
    Cancel,
    Delete,
    Continue,
    TightBudget,
}

pub fn tester() -> Caller {
    Caller::admin("tester")
}

pub struct Person {
    pub cluster: Cluster,
    pub goal: String,
}

impl Person {
    /// Asks any coordinator until one gives a verdict.
    async fn insist<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        ask: impl Fn(Coordinator) -> F,
    ) -> Result<T, Fault> {
        loop {
            let (coordinator, link) = self.cluster.coordinator().await;
            match timeout(Duration::from_secs(5), ask(coordinator)).await {
                Ok(Err(fault)) if fault.kind == FaultKind::Unavailable => sleep(Duration::from_millis(200)).await,
                Ok(verdict) if link.is_alive() => return verdict,
                _ => {}
            }
        }
    }

    async fn expect<F: Future<Output = Result<Goal, Fault>>>(
        &self,
        excusable: &[FaultKind],
        ask: impl Fn(Coordinator) -> F,
    ) {
        let verdict = self.insist(ask).await;
        let oracle = &mut self.cluster.network.state().oracle;
        match verdict {
            Ok(view) => oracle.on_answer(&view),
            Err(fault) => {
                oracle.check(excusable.contains(&fault.kind), || format!("{} was refused: {fault}", self.goal))
            }
        }
    }

    pub async fn pursue(self, seed: u64) {
        let (network, id) = (&self.cluster.network, &self.goal);
        let whim =
            [Whim::Cancel, Whim::Delete, Whim::Continue, Whim::TightBudget].get(network.pick(0..8) as usize).copied();
        let whim = whim.unwrap_or(Whim::None);
        let (task, budget) = (format!("{id}@{seed}"), (whim == Whim::TightBudget).then(|| network.pick(2000..8000)));
        let limits = budget.map(|tokens| Limits { tokens: Some(tokens), ..Limits::default() });
        let goal = &NewGoal { input: task.clone().into(), id: Some(id.clone()), limits, ..NewGoal::default() };
        sleep(Duration::from_millis(network.pick(0..3000))).await;
        self.expect(&[], |coordinator| async move { coordinator.submit(goal.clone(), &tester(), None).await }).await;
        if whim == Whim::Cancel {
            sleep(Duration::from_millis(network.pick(0..500))).await;
            let cancel = || Request::Cancel { caller: "tester".to_owned() };
            self.expect(&[], |coordinator| async move { coordinator.ask(id, cancel()).await?.into_goal() }).await;
        }
        self.see_it_end().await;
        if let Some(budget) = budget {
            let oracle = &mut network.state().oracle;
            let billed = oracle.goals[id].billed_tokens;
            oracle.check(billed <= budget, || format!("{id} was billed {billed} tokens, over its limit of {budget}"));
        }
        if whim == Whim::Continue || whim == Whim::TightBudget {
            let limits = Some(Limits { tokens: Some(10_000_000), ..Limits::default() });
            let message =
                &NewMessage { input: Some("Go on".into()), id: Some("more".to_owned()), limits, files: Vec::new() };
            self.expect(&[], |coordinator| async move { coordinator.send(id, message.clone(), &tester()).await }).await;
            self.see_it_end().await;
        }
        self.judge(&task, whim);
        if whim == Whim::Delete {
            let deleted =
                self.insist(|coordinator| async move {
                    coordinator.ask(id, Request::Delete { unchanged_since_ms: None }).await
                })
                .await;
            let oracle = &mut network.state().oracle;
            oracle.check(matches!(deleted, Ok(Response::Done)) && oracle.goals[id].deleted, || {
                format!("{id} was not deleted: {deleted:?}")
            });
        }
    }

    /// With no whims, and patient while the model is down.
    pub async fn persist(self) {
        let task = format!("{}@0", self.goal);
        let goal = &NewGoal { input: task.clone().into(), id: Some(self.goal.clone()), ..NewGoal::default() };
        self.expect(&[], |coordinator| async move { coordinator.submit(goal.clone(), &tester(), None).await }).await;
        while self.cluster.network.state().outage.is_some() {
            sleep(Duration::from_secs(20)).await;
        }
        self.see_it_end().await;
        self.judge(&task, Whim::None);
    }

    /// Watches the store rather than the API, so that no request can wake a goal that Muster has forgotten.
    async fn see_it_end(&self) {
        let (network, id) = (&self.cluster.network, &self.goal);
        loop {
            sleep(Duration::from_millis(network.pick(100..700))).await;
            let (request, answer) = {
                let oracle = &network.state().oracle;
                let goal = &oracle.goals[id];
                let Some(asked) = goal.requests.values().next() else {
                    if goal.ending.is_some() { return } else { continue }
                };
                let call = call_in(&goal.nodes[&asked.node].input);
                let answer = match asked.kind() {
                    RequestKind::Approval => Answer { approve: Some(true), ..Answer::default() },
                    _ if oracle.ledger.contains_key(&call) || goal.ending.is_some() => {
                        Answer { value: Some(result_of(&call).into()), ..Answer::default() }
                    }
                    _ => Answer { retry: Some(true), ..Answer::default() },
                };
                (format!("r{}", asked.request), answer)
            };
            let (request, answer) = (&request, &answer);
            // Our own first answer, or a late result, may have closed it.
            let excusable = [FaultKind::Conflict];
            self.expect(&excusable, |coordinator| async move {
                coordinator.answer(id, request, answer.clone(), &tester()).await
            })
            .await;
        }
    }

    fn judge(&self, task: &str, whim: Whim) {
        let oracle = &mut self.cluster.network.state().oracle;
        let goal = &oracle.goals[&self.goal];
        let ending = goal.ending.clone().unwrap();
        let right = ending.reason() == StopReason::Completed && ending.output == answer_to(task);
        let excused = goal.gave_up_on_a_task || (whim == Whim::Cancel && ending.reason() == StopReason::Cancelled);
        oracle.check(right || excused, || format!("{} ended wrongly: {ending:?}", self.goal));
        oracle.count(if right { "right answers" } else { "goals cancelled or out of tries" });
    }
}
