//! The person behind one goal, who submits it and settles its unknown outcomes from the shop's books.

use std::sync::Mutex;

use muster_proto::api::Request;
use tokio::time::sleep;

use super::faults::LONGEST_FAULT;
use crate::harness::shop::*;
use crate::harness::*;

/// What a person did about an unknown outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Settlement {
    GaveResult,
    AskedForRetry,
    /// A late result came first, or the answer was sent twice since its reply was lost.
    CameTooLate,
}

pub(super) struct Customers<'a> {
    pub(super) apis: Vec<Api>,
    pub(super) shop: &'a Shop,
    pub(super) settlements: Mutex<Vec<Settlement>>,
}

impl Customers<'_> {
    /// Asks the coordinators in turn until one answers.
    async fn ask(&self, path: &str, body: Option<&Value>) -> Response {
        for api in self.apis.iter().cycle().skip(rand::random_range(0..self.apis.len())) {
            let request = match body {
                Some(body) => api.request(Method::POST, path).json(body),
                None => api.request(Method::GET, path),
            };
            match Response::to(request.timeout(Duration::from_secs(15))).await {
                Ok(response) if ![429, 503].contains(&response.status) => return response,
                _ => sleep(Duration::from_millis(250)).await,
            }
        }
        unreachable!("there is a coordinator")
    }

    /// Gives the goal as it was first seen to have ended.
    pub(super) async fn see_through(&self, task: &str) -> Goal {
        let path = format!("/v1/goals/{}", id_of(task));
        let mut goal: Goal = self.ask("/v1/goals", Some(&order(task))).await.json();
        while !goal.status.has_ended() {
            futures_util::future::join_all(goal.requests.iter().map(|request| self.settle(&path, request))).await;
            goal = self.ask(&format!("{path}?wait=true"), None).await.json();
        }
        goal
    }

    async fn settle(&self, goal: &str, request: &Request) {
        assert_eq!((request.kind, request.tool.as_deref()), (RequestKind::OutcomeUnknown, Some("pay")));
        let step = request.arguments.as_ref().unwrap()["step"].as_str().unwrap();
        let is_paid = || self.shop.tools.calls().iter().any(|call| step_of(call) == step);
        if !is_paid() {
            // A frozen worker may yet make the payment, so "it was not made" is true only later.
            sleep(LONGEST_FAULT + Duration::from_secs(3)).await;
        }
        let retry = !is_paid();
        let answer = if retry { json!({"retry": true}) } else { json!({"value": format!("pay({step})")}) };
        let response = self.ask(&format!("{goal}/requests/{}", request.id), Some(&answer)).await;
        let settlement = match (response.status, retry) {
            (200, true) => Settlement::AskedForRetry,
            (200, false) => Settlement::GaveResult,
            _ => {
                response.problem(409);
                Settlement::CameTooLate
            }
        };
        self.settlements.lock().unwrap().push(settlement);
    }
}
