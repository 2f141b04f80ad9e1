//! The variables that each kind of expression sees.

pub const INSTRUCTIONS: &[&str] = &["agent", "caller", "user", "variables", "now"];
/// The arguments of an agent's `context` tools.
pub const CONTEXT: &[&str] = &["input", "agent", "caller", "user", "variables", "now"];
/// Guards and a tool's `approval`.
pub const GUARD: &[&str] = HOOK.split_at(HOOK.len() - 2).0;
pub const HOOK: &[&str] = &[
    "tool",
    "effect",
    "args",
    "agent",
    "caller",
    "user",
    "variables",
    "now",
    "observations",
    "untrusted",
    "result",
    "ok",
];
pub const DONE_WHEN: &[&str] =
    &["input", "output", "agent", "caller", "user", "variables", "now", "observations", "untrusted"];
/// A workflow's steps and output.
pub const STEP: &[&str] = &["input", "inputs", "files", "steps", "caller", "user", "variables", "now"];
/// What a remote agent is sent: its task, and the results of the tasks that it comes after in a plan.
pub const WHOLE_TASK: &str = "whole_task";
/// A step with `for_each` sees these too, except in `for_each` itself.
pub const ITEM: &[&str] = &["item", "index"];
/// The arguments of a poll: those of the call that started the job, and what that call gave.
pub const POLL: &[&str] = &["args", "job"];
pub const POLLED: &[&str] = &["args", "job", "result"];
