//! Replays a trace on threads.
pub mod report;

pub use report::{Outcome, Report};
