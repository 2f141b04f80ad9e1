//! Scenarios that drive the core in memory, with a clock of their own.

mod budgets;
mod calls;
mod driver;
mod expressions;
mod fallbacks;
mod histories;
mod jobs;
mod journals;
mod plans;
mod prompts;
mod random;
mod reruns;
mod rules;
mod scale;
mod workflows;
mod workspaces;
