//! A crash report, as text and as JSON.

mod data;
mod sections;
mod verdict;

pub use data::json;
pub(crate) use data::recorded_members;
pub(crate) use sections::{BRIEF, call_line, method, name, quoted};
pub use sections::{recorded_lines, short, text};
pub(crate) use verdict::verdict;
