//! Replays a trace on threads.
pub mod reduce;
pub mod report;

pub use report::{Outcome, Report};
