//! The pure core.
#![allow(dead_code)]

pub mod builtins;
pub mod definitions;
mod expression;
pub mod graph;
mod pattern;
mod schema;
mod template;
pub mod text;
pub mod variables;

pub use definitions::Definitions;
pub use expression::Expression;
pub use pattern::Pattern;
pub use schema::Schema;
pub use template::Template;
