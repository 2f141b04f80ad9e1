//! Scenarios that drive the core in memory, with a clock of their own.

mod budgets;
mod calls;
mod driver;
mod expressions;
mod journals;
mod plans;
mod random;
mod rules;
mod scale;
mod workflows;
