//! The variables that each kind of expression sees.

/// Guards and a tool's `approval`.
pub const GUARD: &[&str] = &["tool", "effect", "args", "agent", "caller", "now", "observations", "untrusted"];
pub const HOOK: &[&str] =
    &["tool", "effect", "args", "agent", "caller", "now", "observations", "untrusted", "result", "ok"];
pub const DONE_WHEN: &[&str] = &["input", "output", "agent", "caller", "now", "observations", "untrusted"];
/// A workflow's steps and output.
pub const STEP: &[&str] = &["input", "inputs", "files", "steps", "caller", "now"];
/// A step with `for_each` sees these too, except in `for_each` itself.
pub const ITEM: &[&str] = &["item", "index"];
