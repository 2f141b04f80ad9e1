//! Muster's pure core: one goal's whole tree of agents, as a state machine.
//!
//! It does no I/O and reads no clock. A driver gives a [`Goal`] an input and the time, stores the entry of the
//! [`Step`] that comes back, and then carries out its effects. [`Goal::replay`] rebuilds a goal from those entries.

mod approvers;
pub mod builtins;
mod decide;
pub mod definitions;
mod expression;
mod facts;
pub mod graph;
mod pattern;
mod quota;
pub mod replay;
mod schema;
mod state;
mod template;
#[cfg(test)]
mod tests;
pub mod text;
pub mod tools;
pub mod variables;
mod view;

pub use approvers::Actor;
pub use decide::{
    AttemptKey, Context, Edit, Effect, Finding, Fork, ForkOrder, Input, Outage, Outages, Output, Refusal, Step,
};
pub use definitions::Definitions;
pub use expression::Expression;
pub use facts::Facts;
pub use pattern::Pattern;
pub use quota::Quota;
pub use schema::Schema;
pub use state::{AttemptTimes, Goal, NodeId, ReplayError, WaitTimes};
pub use template::Template;
pub use view::{Attempt, Supplies, Work};
