//! Kill anything: no goal is lost, no step repeated, and no payment made twice.

mod coordinators;
mod effects;
mod nats;
mod timers;
mod workers;

use crate::harness::shop::*;
use crate::harness::*;

/// Submits `count` goals that have the same steps, and gives their tasks.
async fn submit_many(api: &Api, count: usize, steps: &str) -> Vec<String> {
    let tasks: Vec<String> = (0..count).map(|number| format!("g{number} {steps}")).collect();
    for task in &tasks {
        api.submit(order(task)).await;
    }
    tasks
}

async fn assert_all_answered(api: &Api, tasks: &[String]) {
    for task in tasks {
        assert_answered(api, task).await;
    }
}
