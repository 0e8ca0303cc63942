//! A crash report, as text and as JSON.

mod data;
mod sections;
mod verdict;

pub use data::json;
pub use sections::{recorded_lines, short, text};
