//! People, limits and rules stay in control of the whole tree.

mod approvals;
mod cancel;
mod conversations;
mod endings;
mod guards;
mod limits;
mod scene;
mod webhook;
