//! All that a person reads and types. Text reaches a terminal only through [`screen`], which makes it harmless.

pub(crate) mod drafts;
pub(crate) mod form;
pub(crate) mod hints;
pub(crate) mod input;
pub(crate) mod progress;
pub(crate) mod prompts;
pub(crate) mod report;
pub(crate) mod screen;
pub(crate) mod text;
mod tree;
