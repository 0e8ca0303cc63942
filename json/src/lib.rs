//! A trace for people and other tools: calls, summaries and crash reports as text and JSON, the timeline in the
//! explorer and for Perfetto, and the layer's manifests.
//!
//! No output holds a control character from a trace, and no JSON reader need lose a digit of a number.

mod call;
pub mod comparison;
pub mod control;
pub mod crash;
pub mod draws;
pub mod dump;
mod escape;
pub mod explorer;
pub mod findings;
pub mod info;
pub mod manifest;
mod notes;
pub mod perfetto;
mod statistics;
mod values;
pub mod words;
mod writer;

pub use escape::printable;
